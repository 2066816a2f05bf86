"""A reply that our default limit cut is asked for again with more room."""

import json
import zlib

import pytest

from skillrc.executors import Request
from skillrc.store.records import Call
from tests.support.server import completion, failure, is_probe
from tests.support.studies import ARMS, GPT, design_of

GAMES = (*GPT, ARMS, "demo_pair=01")
SAME = ["score", "steps", "end"]


def limit_of(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


def thinking(tokens=1500, share=0.3, shown=True):
    """The same prompt always sets the model thinking, as it would at temperature 0."""

    def intercept(body):
        if is_probe(body) or zlib.crc32(json.dumps(body["messages"]).encode()) >= share * 2**32:
            return None
        if limit_of(body) <= tokens:
            start = "<think>Hm" if shown else ""
            return completion(start, finish_reason="length", written=limit_of(body))

        async def answer(request, buy):
            return completion("<think>Hm</think>" * shown + buy(), written=tokens + 10)

        return answer

    return intercept


@pytest.mark.parametrize("shown", [True, False])
def test_a_model_that_thinks_at_length_plays_as_a_terse_one(studies, server, shown):
    terse = studies.play(*GAMES, "tasks=6", "study=terse").outcomes.table
    server.intercept = thinking(shown=shown)
    table = studies.play(*GAMES, "tasks=6").outcomes.table
    assert table[SAME].equals(terse[SAME])
    assert table["truncated_replies"].sum() == table["unanswered_turns"].sum() == 0

    calls = list(studies.folder.reader(Call))
    cut = sum(call.reply.truncated for call in calls)
    assert 0.2 < cut / terse["calls"].sum() < 0.4
    assert table["calls"].sum() == len(calls) == terse["calls"].sum() + cut
    # Each thought costs a wasted call, with its 256 tokens, and 1,500 more tokens in the next.
    more = cut * (600 * 0.10 + 400 * 0.01 + 256 * 0.50 + 1500 * 0.50) / 1e6
    assert table["cost"].sum() == pytest.approx(terse["cost"].sum() + more)


def test_a_resume_buys_neither_the_cut_reply_nor_the_whole_one_again(studies, server):
    one, think = (*GAMES, "content=none", "tasks=1"), thinking(share=1)
    server.intercept = think
    whole = studies.play(*one, "study=whole").outcomes.table
    needed = [it for it in server.requests if not is_probe(it)]
    answered = []

    def three_a_launch(body):
        if is_probe(body):
            return None
        if len(answered) >= 3 * launch:
            return failure(401, "Revoked")
        answered.append(body)
        return think(body)

    server.intercept = three_a_launch
    for launch in range(1, len(needed) // 3 + 2):  # noqa: B007
        table = studies.play(*one).outcomes.table
    assert answered == needed
    assert table[*SAME, "cost"].equals(whole[*SAME, "cost"])


def test_a_resume_keeps_replies_whose_action_is_below_a_lone_prompt_sign(studies, server):
    async def on_the_next_line(request, buy):
        return completion(f">\n{buy()}")

    def three_replies(body):
        return on_the_next_line if is_probe(body) or len(server.calls) < 3 else failure(401, "No")

    one = (*GAMES, "content=none", "tasks=1")
    server.intercept = three_replies
    studies.play(*one)
    server.intercept = lambda body: on_the_next_line
    assert studies.play(*one).outcomes.table["calls"].to_list() == [len(server.calls)]


def test_a_pictures_bytes_take_no_room_from_the_reply():
    (design,) = design_of(*GPT, "executor.context_window=8000").executors.values()
    design = design.adjusted({"max_tokens": 4096})
    picture = {"messages": [{"content": "data:image/png;base64," + "A" * 10**5}]}
    assert design.first_limit(Request("", "", chat=picture)) is None
    assert design.first_limit(Request("", "A" * 10**5)) == 256


def test_a_limit_that_the_user_set_stays(studies, server):
    server.intercept = thinking()
    table = studies.play(*GAMES, "tasks=2", "executor.max_tokens=256").outcomes.table
    assert {*map(limit_of, server.requests)} == {256}
    assert table["truncated_replies"].sum() > 0


def test_room_grows_up_to_the_window_and_no_further(studies, server):
    server.models = {"data": [{"id": "m", "max_model_len": 9000}]}
    server.intercept = thinking(tokens=10**6, share=1)
    studies.play(*GAMES, "content=none", "tasks=1", "executor.model=m")
    assert [*map(limit_of, server.requests[1:5])] == [256, 2048, 9000 - 1000, 256]


def test_a_default_limit_past_the_window_is_lowered_to_fit(studies, server):
    refusal = "max_tokens=4096 cannot be greater than max_model_len=4000."
    server.models = {"data": [{"id": "m", "max_model_len": 4000}]}
    server.intercept = lambda body: failure(400, refusal) if limit_of(body) > 4000 else None
    reasoning = ("executor.model=m", "executor.reasoning_effort=low")
    assert studies.play(*GAMES, "content=none", "tasks=1", *reasoning).results["complete"]


def test_room_that_the_service_refuses_comes_down_until_it_is_taken(studies, server):
    think = thinking(tokens=3000)

    def with_a_ceiling(body):
        if limit_of(body) > 4096:
            return failure(400, "max_tokens is too large. This model supports at most 4096.")
        return think(body)

    terse = studies.play(*GAMES, "tasks=2", "study=terse").outcomes.table
    server.intercept = with_a_ceiling
    assert studies.play(*GAMES, "tasks=2").outcomes.table[SAME].equals(terse[SAME])


def test_a_cut_reply_that_starts_with_its_action_is_enough(studies, server):
    async def ramble(request, buy):
        return completion(f"{buy()}\nYou arrive at", finish_reason="length", written=256)

    server.intercept = lambda body: None if is_probe(body) else ramble
    studies.play(*GAMES, "content=none", "tasks=1")
    asked_again = [it.reply.text for it in studies.folder.reader(Call) if it.next_limit]
    assert all(text.startswith("think:") for text in asked_again)
    assert len(asked_again) < len(server.calls) / 2


@pytest.mark.parametrize(("given", "score"), [((), 1), (("env.max_tokens=1024",), 0)])
def test_on_a_table_too_unless_the_user_set_the_limit(studies, server, tmp_path, given, score):
    rows = (json.dumps({"question": f"What is {n} + 1?", "answer": n + 1}) for n in range(3))
    (path := tmp_path / "sums.jsonl").write_text("\n".join(rows))

    def work_at_length(body):
        words = body["messages"][1]["content"].split()
        if "+" not in words:
            return None
        if limit_of(body) < 5000:
            return completion("Let me see: 99", finish_reason="length", written=limit_of(body))
        return completion(str(int(words[words.index("+") - 1]) + 1), written=5000)

    server.intercept = work_at_length
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    analysis = studies.play(*GPT, "env=tasks", f"env.path={path}", "content=none", *given)
    assert analysis.outcomes.table["score"].to_list() == [score] * 3


def test_a_reply_that_is_cut_just_below_the_limit_is_bought_once(studies, server):
    think = thinking(share=1)

    def a_little_early(body):
        if not is_probe(body) and limit_of(body) == 256:
            return completion("", finish_reason="length", written=192)
        return think(body)

    server.intercept = a_little_early
    table = studies.play(*GAMES, "content=none", "tasks=1").outcomes.table
    limits = [limit_of(it) for it in server.requests if not is_probe(it)]
    assert limits == [256, 2048] * len(server.calls)
    assert table["calls"].sum() == len(limits)


def test_a_prompt_that_fits_only_with_less_room_is_no_overflow(studies, server):
    """The server does not tell its window, or the prompt has more tokens than was foreseen."""
    game = (*GAMES, "content=none", "tasks=1", "executor.model=m", "executor.reasoning_effort=low")
    roomy = studies.play(*game, "study=roomy").outcomes.table
    server.calls.clear()

    def tight_from_the_third_call(body):
        if len(server.calls) >= 2 and limit_of(body) > 1000:
            return failure(400, "Too long", "context_length_exceeded")
        return None

    server.intercept = tight_from_the_third_call
    assert studies.play(*game).outcomes.table[SAME].equals(roomy[SAME])
