import asyncio
import itertools
from types import SimpleNamespace

import pytest

from skillrc.agent.player import first_line
from skillrc.agent.react import ReAct
from skillrc.envs.alfworld.environment import Alfworld
from skillrc.envs.house import House
from skillrc.executors import ContextOverflowError, ExecutorError, Reply
from tests.support.toy_games import game, write_game

WIN = ["go to drawer 1", "open drawer 1", "take mug 1 from drawer 1", "go to desk 1"]


def play(env, replies, skill=(), lenient=True):
    script, sent = iter(replies), []

    async def ask(request):
        sent.append((request.system, request.user))
        if isinstance(reply := next(script), Exception):
            raise reply
        return reply if isinstance(reply, Reply) else Reply(reply)

    return asyncio.run(
        ReAct(env, (0, 1), lenient).play(env.tasks()[0], skill, SimpleNamespace(ask=ask))
    ), sent


@pytest.fixture
def env(tmp_path):
    write_game(tmp_path, "pick_and_place_simple-1", game(verb="move"))
    return Alfworld(data=tmp_path, download_url="")


@pytest.mark.parametrize(
    ("reply", "line"),
    [
        ("\n \n> go to desk 1 \nYou arrive.", "go to desk 1"),
        (">> look", "> look"),
        ("look\r\ninventory", "look"),
        ("<think>\nopen drawer 1\n</think>\n\nlook", "look"),
        ("open drawer 1?\n</think>look", "look"),
        ("<think>open drawer 1", ""),
        (" > ", ""),
    ],
)
def test_the_first_line_counts(reply, line):
    assert first_line(reply) == line


def test_the_prompt_follows_the_protocol(env):
    played, sent = play(env, ["Think: hmm", "dance", *WIN, "put mug 1 on desk 1"], ["A b.", "C."])
    assert (played.end, played.score) == ("won", 1)
    assert [turn.valid for turn in played.turns] == [True, False, *[True] * 5]
    assert played.turns[-1].reply == "put mug 1 on desk 1"
    assert played.turns[-1].command == "move mug 1 to desk 1"
    assert len({system for system, _ in sent}) == 1
    assert sent[0][0].endswith("next message.\n\n## Retrieved experience\n\nA b.\n\nC.")
    assert sent[2][1] == (
        f"{played.opening}\n> Think: hmm\nOK.\n> dance\nNothing happens.\nAdmissible commands: "
        "go to countertop 1; go to desk 1; go to drawer 1; go to fridge 1; go to microwave 1; "
        "go to shelf 1; go to sinkbasin 1; inventory; look\n\n>"
    )


@pytest.mark.parametrize(
    ("replies", "end", "calls", "empty"),
    [
        (itertools.repeat("look"), "out_of_steps", 30, 0),
        (itertools.repeat("think: wait"), "out_of_calls", 60, 0),
        (itertools.cycle([" ", "", "look"]), "out_of_steps", 30, 20),
        (["look", ContextOverflowError()], "out_of_context", 2, 0),
        ([*["look"] * 25, *WIN, "move mug 1 to desk 1"], "won", 30, 0),
    ],
)
def test_only_a_win_scores(env, replies, end, calls, empty):
    played, sent = play(env, replies)
    assert (played.end, len(sent), sum(turn.lapse == "empty" for turn in played.turns)) == (
        end,
        calls,
        empty,
    )
    assert played.score == (end == "won")


def test_a_reply_without_an_answer_is_a_recorded_invalid_step(env):
    replies = [
        "<think>go to desk 1</think>go to drawer 1",
        Reply("<think>open drawer 1", truncated=True),
        Reply("", truncated=True),
        Reply("look", refused=True),
        "",
    ]
    played, _ = play(env, [*replies, *WIN[1:], "move mug 1 to desk 1"])
    assert [(turn.command, turn.valid, turn.lapse) for turn in played.turns[:5]] == [
        ("go to drawer 1", True, None),
        ("", False, "no_answer"),
        ("", False, "no_answer"),
        ("", False, "refusal"),
        ("look", True, "empty"),
    ]


def test_a_model_that_never_gets_to_an_answer_has_not_lost(env):
    with pytest.raises(ExecutorError, match=r"higher executor\.max_tokens"):
        play(env, itertools.repeat(Reply("<think>First,", truncated=True)))


def test_an_outage_is_no_wrong_answer_in_a_game_of_one_step():
    played, sent = play(House(), ["", " ", House().tasks()[0].family])
    assert (played.end, len(sent), len(played.turns)) == ("won", 3, 1)
    for silence in ("", Reply("<think>First,", truncated=True)):
        with pytest.raises(ExecutorError, match="Check the server"):
            play(House(), itertools.repeat(silence))


def test_an_outage_is_no_loss_in_a_game_too_short_for_three_silences(env):
    with pytest.raises(ExecutorError, match="All replies were empty"):
        play(env.model_copy(update={"max_steps": 2}), itertools.repeat(""))


def test_a_prompt_repeats_the_one_before_up_to_its_list_of_commands(env):
    _, sent = play(env, ["think: hmm", *WIN, "move mug 1 to desk 1"], ["A b."])
    for before, after in itertools.pairwise("".join(prompt) for prompt in sent):
        assert after.startswith(before.rpartition("\nAdmissible")[0])


def test_the_house_takes_one_named_place_as_its_answer():
    home = House().tasks()[0].family
    other = "attic" if home != "attic" else "box"
    replies = [f"In the {home.upper()}!", f"The {home} or the {other}.", other]
    assert [play(House(), [reply])[0].end for reply in replies] == ["won", "lost", "lost"]
    assert home not in " ".join(play(House(), ["?"])[1][0])


@pytest.mark.parametrize(
    ("reply", "lenient", "doubt"),
    [
        ("dance", False, None),
        ("Action: go to desk 1", True, None),
        ("Action: go to desk 1", False, "reading"),
        ("think: It may be there.\ngo to desk 1", False, "reading"),
        ("", True, "empty_reply"),
        (Reply("I think that I should", truncated=True), True, "cut_reply"),
        (Reply("Let me see.\nI think that", truncated=True), True, "cut_reply"),
        (Reply("Let me see.\nI think that", truncated=True), False, None),
        (Reply("Well.\nAction: go to desk 1\nYou arrive", truncated=True), True, None),
    ],
)
def test_a_loss_is_in_doubt_if_our_reading_or_limit_cost_a_move(env, reply, lenient, doubt):
    lost, _ = play(env, [reply, *["look"] * 30], lenient=lenient)
    won, _ = play(env, [reply, *WIN, "put mug 1 on desk 1"], lenient=lenient)
    assert (lost.end, lost.doubt, won.end, won.doubt) == ("out_of_steps", doubt, "won", None)


def test_our_call_cap_and_an_overflow_are_doubts(env):
    assert play(env, itertools.repeat("think: hmm"))[0].doubt == "call_cap"
    assert play(env, ["look", ContextOverflowError()])[0].doubt == "overflow"
