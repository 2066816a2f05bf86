import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillrc.agent.actions import action_or_thought
from tests.support.dressing import DRESSES
from tests.support.server import completion, is_probe
from tests.support.studies import ARMS, GPT

COMMANDS = ["go to shelf 1", "look", "move mug 1 to desk 1", "click[Buy Now]", "cd .."]


def read(reply):
    return action_or_thought(reply, COMMANDS.__contains__)


@given(st.sampled_from(DRESSES), st.sampled_from([*COMMANDS[:4], "open shelf 9"]))
def test_a_dressed_action_is_the_action_even_if_the_game_will_refuse_it(dress, command):
    assert read(dress.format(command)) == command


@pytest.mark.parametrize(
    ("reply", "line"),
    [
        ("Go to shelf 1.", "go to shelf 1"),
        ("cd ..", "cd .."),
        ("The next action is: go to shelf 1", "go to shelf 1"),
        ('The best action is "go to shelf 1".', "go to shelf 1"),
        ("It is not here. I will go to shelf 1.", "go to shelf 1"),
        ("go to shelf 1 (to look)", "go to shelf 1"),
        ("Action: **go to shelf 1**  # search there", "go to shelf 1"),
        ("ACTION - go to shelf 1", "go to shelf 1"),
        ("I should not go to shelf 1.", "I should not go to shelf 1"),
        ("I will look for a mug.", "I will look for a mug"),
        ("There is no need to go to shelf 1.", "There is no need to go to shelf 1"),
        ("Go to cabinet 9 and look.", "Go to cabinet 9 and look"),
        ("Action: <action>go to shelf 1</action>", "go to shelf 1"),
        ("Final answer: $\\boxed{go to shelf 1}$", "go to shelf 1"),
        ("Thought: I could <action>look</action>, but no.\nAction: go to shelf 1", "go to shelf 1"),
        ("[thinking]\ngo to shelf 1", "go to shelf 1"),
        ("go to shelf 12", "go to shelf 12"),
        ("look\nYou see a shelf 1.\n> go to shelf 1", "look"),
        ("The mug may be there, so I will `go to shelf 1` first.", "go to shelf 1"),
        ("Either `look` or `go to shelf 1`.", "Either `look` or `go to shelf 1`"),
        ("think: I should go to shelf 1.", "think: I should go to shelf 1."),
        ("**Thought:** I need a mug.", "think: I need a mug."),
        ("think: I need to:\n1. find a mug\n2. clean it", "think: I need to:"),
        ("think: I need to:\n1. look\n2. take the mug", "think: I need to:"),
        ("Options:\n1. look\n2. go to shelf 1\n\ngo to shelf 1", "go to shelf 1"),
        ("My plan:\n- find a mug\n- heat it\ngo to shelf 1", "go to shelf 1"),
        ("1. go to shelf 1\n2. look", "go to shelf 1"),
        ("think: Clean. Next action: store it.", "think: Clean. Next action: store it."),
        ("think: Clean. Next action: look", "look"),
        ("Thought: It is shut. Action: open shelf 9", "open shelf 9"),
        ("think: I need a mug.\nit may be on a shelf.", "think: I need a mug."),
        ("let me try the shelf.\ngo to shelf 1", "go to shelf 1"),
        ("I need the pot.\nTeleport to kitchen", "Teleport to kitchen"),
        ("Look around\nIn the kitchen, you see:\n\tthe agent\n\ta stove", "Look around"),
        ("<think>look</think>", ""),
        ("", ""),
    ],
)
def test_only_what_the_model_chose_is_played(reply, line):
    assert read(reply) == line


@pytest.mark.parametrize(
    "reply",
    [
        "It belongs in the drawer rather than the cellar.",
        "Either the drawer, or the cellar.",
        "Answer: drawer, no, cellar",
        "Answer: drawer (or cellar)",
    ],
)
def test_a_hedge_is_no_answer_where_any_text_that_names_one_place_is(reply):
    def names_one(text):
        return ("drawer" in text) != ("cellar" in text)

    assert not names_one(action_or_thought(reply, names_one))


@given(st.lists(st.sampled_from([*'*_`>.:\n "-1', "Action", "look", "think"])).map("".join))
def test_any_reply_gives_one_line(reply):
    assert "\n" not in read(reply)


@pytest.mark.slow
def test_a_model_that_dresses_every_action_plays_as_a_terse_one(studies, server):
    arguments = (*GPT, ARMS, "demo_pair=01")
    same = ["score", "steps", "calls", "end"]
    terse = studies.play(*arguments, "study=terse").outcomes.table[same]
    draw = random.Random(0)

    async def dressed(request, buy):
        line = buy()
        return completion(line if line.startswith("think") else draw.choice(DRESSES).format(line))

    server.intercept = lambda body: None if is_probe(body) else dressed
    assert studies.play(*arguments).outcomes.table[same].equals(terse)
    assert terse["score"].sum() > 0
    as_written = studies.play(*arguments, "actions=as_written", "tasks=2", "study=strict")
    assert as_written.outcomes.table["score"].sum() == 0
    kinds = {warning["kind"] for warning in as_written.results["warnings"]}
    assert kinds & {"floor", "invalid_actions"} == {"invalid_actions"}
