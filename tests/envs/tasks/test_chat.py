import asyncio
import json
from types import SimpleNamespace

import pytest

from skillrc.agent.answerer import Answerer
from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.protocol import Reply, chat_of
from skillrc.skills.skill import render_block

SYSTEM = {"role": "system", "content": "Name the capital."}
SHOT = [{"role": "user", "content": "Peru"}, {"role": "assistant", "content": "Lima"}]
NAMED = [{"role": "system", "name": "example_user", "content": "Peru"}]
ASKED = {"role": "user", "content": "Norway"}
ANSWERED = {"role": "assistant", "content": "Oslo"}
SPEAKERS = {"system": "system", "user": "human", "assistant": "gpt"}


@pytest.fixture
def suite(tmp_path):
    def make(*rows, **keys):
        (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return OwnTasks(path=str(tmp_path / "t.jsonl"), **keys)

    return make


def sent(env, skill=()):
    requests = []

    async def ask(request):
        requests.append(request)
        return Reply("Oslo")

    calls = SimpleNamespace(ask=ask, judge=None)
    played = asyncio.run(Answerer(env, simulated=False).play(env.tasks()[0], skill, calls))
    assert played.score == 1
    (request,) = requests
    messages = chat_of(request)["messages"]
    # Transcripts and token counts read these two.
    assert all(it["content"] in request.system + request.user for it in messages)
    return messages


@pytest.mark.parametrize("between", [[], SHOT, NAMED])
@pytest.mark.parametrize(
    "row",
    [
        lambda chat: {"input": chat, "ideal": "Oslo"},
        lambda chat: {"input": json.dumps(chat), "ideal": ["Oslo", "Christiania"]},
        lambda chat: {"messages": [*chat, ANSWERED]},
        lambda chat: {"messages": [*chat, ANSWERED], "answer": "Oslo"},
        lambda chat: {
            "conversations": [
                {"from": SPEAKERS[it["role"]], "value": it["content"], "name": it.get("name")}
                for it in (*chat, ANSWERED)
            ]
        },
    ],
)
def test_all_messages_are_sent_and_arms_differ_in_the_skill_alone(suite, row, between):
    env = suite(row([SYSTEM, *between, ASKED]))
    assert sent(env) == [SYSTEM, *between, ASKED]
    joined = {**SYSTEM, "content": f"Name the capital.\n\n{render_block(['Be brief.'])}"}
    assert sent(env, ["Be brief."]) == [joined, *between, ASKED]
    opening = env.opening(env.tasks()[0])
    assert [it in opening for it in ("capital", "Norway", "Oslo")] == [True, True, False]


def test_the_users_system_message_comes_first_and_ours_only_for_want_of_any(suite):
    own = sent(suite({"input": [SYSTEM, ASKED], "ideal": "Oslo"}, system="Mine."))
    assert own[0]["content"] == "Mine.\n\nName the capital."
    env = suite({"input": [*SHOT, ASKED], "ideal": "Oslo"})
    assert sent(env) == [{"role": "system", "content": env.system}, *SHOT, ASKED]


def test_a_task_is_known_by_all_its_messages_and_one_message_is_a_plain_question(suite):
    chats = [[SYSTEM, ASKED], [{**SYSTEM, "content": "Other."}, ASKED], [*SHOT, ASKED], [ASKED]]
    tasks = suite(*({"input": it, "ideal": "Oslo"} for it in chats)).tasks()
    assert len({it.content_hash for it in tasks}) == 4
    assert tasks[3:] == suite({"input": "Norway", "ideal": "Oslo"}).tasks()


def test_a_message_that_cannot_be_sent_is_refused(suite):
    with pytest.raises(InputError, match=r"Line 1 .* message from tool"):
        suite({"input": [ASKED, {"role": "tool", "content": "x"}], "ideal": "a"}).tasks()
