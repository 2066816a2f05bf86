import json

import pytest

from skillrc.base.errors import InputError
from tests.support.server import A_CALL, completion, failure

SKILL = "# Advice\n\nWork calmly.\n\nThe blue one wins.\n"
JUDGE = ("--judge", "gpt", "executor.backoff=0.001")
VERDICT = '{"findings": [{"line": 3, "kind": "hard_coded", "why": "One task\'s\\u001b winner."}]}'


def script(server, *replies):
    """The probe passes. Then come the replies, of which the last repeats."""
    waiting = list(replies)

    def answer(body):
        if "hard_coded" not in body["messages"][0]["content"]:
            return None
        reply = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return completion(reply) if isinstance(reply, str) else failure(reply, "Not now.")

    server.intercept = answer


def test_findings_are_marked_and_priced_after_bad_replies(invoke, server):
    script(server, 503, "Line 3 is bad.", VERDICT.replace("3", "9"), f"```json\n{VERDICT}\n```")
    result = invoke(SKILL, *JUDGE, "--json")
    document = json.loads(result.stdout)
    assert result.exit_code == 0
    assert document["findings"] == [
        {"kind": "hard_coded", "line": 5, "message": "One task's winner.", "model_judged": True}
    ]
    assert document["judge"]["calls"] == 4
    assert document["judge"]["cost"] == pytest.approx(4 * A_CALL)


def test_a_judge_that_never_answers_in_form_is_given_up(invoke, server):
    script(server, VERDICT.replace("hard_coded", "ugly"))
    result = invoke("- The answer is 204.\n" + "- Look.\n" * 99, *JUDGE, "concurrency=1")
    assert result.exit_code == 1
    assert len(server.requests) == 1 + 3
    assert "100 lines were not judged" in result.stderr
    assert ":1: hard_coded:" in result.stdout
    assert f"4 calls, at ${4 * A_CALL:.4f}" in result.stdout


def test_the_cap_stops_the_calls(invoke, server):
    script(server, '{"findings": []}')
    result = invoke("- Look.\n" * 500, *JUDGE, "max_cost=0.001", "--json")
    judge = json.loads(result.stdout)["judge"]
    assert result.exit_code == 1
    assert A_CALL < judge["cost"] == pytest.approx(len(server.requests) * A_CALL)
    assert judge["cost"] <= 0.001
    assert judge["unjudged_lines"] == 500 - 25 * (len(server.requests) - 1)


def test_a_bad_key_is_found_by_the_probe(invoke, server):
    server.intercept = lambda body: failure(401, "Incorrect API key.")
    with pytest.raises(InputError, match="key"):
        invoke(SKILL, *JUDGE)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["dry_run=true"], "no setting dry_run"),
        (["executor.model=unpriced", "max_cost=1"], "price"),
        (["executor.model=a,b"], "one judge"),
    ],
)
def test_bad_settings_cost_nothing(invoke, server, arguments, cause):
    with pytest.raises(InputError, match=cause):
        invoke(SKILL, *JUDGE, *arguments)
    assert server.requests == []
