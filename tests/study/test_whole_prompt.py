"""Servers that drop part of a long prompt, in the ways that Ollama 0.24.0 was seen to."""

import pytest

from skillrc.base.text import count_words
from skillrc.store.records import Call, Fault, Probe
from tests.support.server import completion, failure
from tests.support.studies import GPT, write_skill

WINDOW = 4096


@pytest.fixture
def audit(tmp_path):
    items = [f"Rule {n}: " + "look in every drawer first. " * 40 for n in range(20)]
    skill = write_skill(tmp_path / "skill.jsonl", items)
    study = ("content=none,true", "tasks=2", "demo_pair=01", "budget=9000", f"skill={skill}")
    return (*GPT, *study, "executor.model=m")


def counting(count):
    def intercept(body):
        tokens = count(count_words(" ".join(it["content"] for it in body["messages"])) + 12)

        async def answer(request, buy):
            return completion(buy(), read=tokens)

        return answer if tokens else failure(400, "Too long", "context_length_exceeded")

    return intercept


@pytest.mark.parametrize("kept", [WINDOW, WINDOW // 2])
def test_a_cut_prompt_stops_the_study_which_resumes_once_it_fits(studies, server, audit, kept):
    server.intercept = counting(lambda tokens: tokens if tokens <= WINDOW else kept)
    table = studies.play(*audit).outcomes.table
    assert table.filter(content="true")["score"].count() == 0
    assert "drops part of a long prompt" in studies.folder.stop_reason(1)
    assert "OLLAMA_CONTEXT_LENGTH" in studies.folder.stop_reason(1)
    assert {it.kind for it in studies.folder.reader(Fault)} == {"prompt_cut"}
    assert all(it.reply.prompt_tokens != kept for it in studies.folder.reader(Call))

    server.intercept = counting(lambda tokens: tokens)
    assert studies.play(*audit).results["complete"]


@pytest.mark.parametrize(
    "count",
    [
        lambda tokens: tokens,
        lambda tokens: round(tokens * 1.4),
        lambda tokens: 1000,
    ],
    ids=["as we do", "more than we do", "not at all"],
)
def test_a_server_that_reads_it_all_costs_no_further_call(studies, server, audit, count):
    server.intercept = counting(count)
    assert studies.play(*audit).results["complete"]
    assert len(list(studies.folder.reader(Probe))) == 1


@pytest.mark.parametrize("refuses_past", [10**6, 7000])
def test_a_thriftier_tokenizer_is_no_cut(studies, server, audit, refuses_past):
    def intercept(body):
        text = " ".join(it["content"] for it in body["messages"])
        is_filler = " the" * 50 in text
        count = counting(lambda n: (n * (n < refuses_past)) if is_filler else round(0.8 * n))
        return count(body)

    server.intercept = intercept
    assert studies.play(*audit).results["complete"]
    assert 1 < len(list(studies.folder.reader(Probe))) <= 4


@pytest.mark.parametrize(
    ("status", "said"), [(413, "Request too large for m"), (422, "Input validation error")]
)
def test_no_reply_is_lost_when_the_longer_prompt_is_refused(studies, server, audit, status, said):
    def intercept(body):
        if " the" * 50 in body["messages"][0]["content"]:
            return failure(status, said)
        return counting(lambda n: round(0.8 * n))(body)

    server.intercept = intercept
    assert studies.play(*audit).results["complete"]
    assert len(list(studies.folder.reader(Call))) == len(server.calls)
