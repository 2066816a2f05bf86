"""How replies become items, and trajectories samples."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.envs import Task
from skillrc.evolve.distill.distiller import (
    PROCEDURE,
    MalformedError,
    read_insights,
    read_procedure,
)
from skillrc.evolve.distill.trajectories import Trajectory, draw_samples

RULES = ["Look first.", "Take the `mug` next.", "Deliver it last."]
STEPS = "1. Take it.\n2. Heat it."


@pytest.mark.parametrize(
    "reply",
    [
        "- {}\n- {}\n- {}",
        "Here are the rules:\r\n\r\n* {}\r\n* {}\r\n* {}\r\n\r\nGood luck!",
        "```markdown\n1. {}\n2. {}\n3. {}\n```",
        "## Rules\n• {}\n• {}\n• {}",
        "1) {}\n\n2) {}\n\n3) {}",
        "- {0}\n- {0}\n-\n- {1}\n- {2}",
    ],
)
def test_rules_are_read_however_they_are_listed(reply):
    assert read_insights(reply.format(*RULES)) == RULES


def test_wrapped_and_nested_lines_stay_with_their_rule():
    reply = "- Look\n  first.\n- Search:\n  - tables\n  - drawers\n- Deliver it."
    assert read_insights(reply) == ["Look first.", "Search: tables drawers", "Deliver it."]


@pytest.mark.parametrize(
    "reply",
    [
        f"### Heat food\nApplies when food must be hot.\n{STEPS}",
        f"Sure:\n\n# Heat food\n\n**Applies when:** food must\nbe hot.\n\nSteps:\n{STEPS}\n\nBye.",
        "```\n**Heat food**\napplies when food must be hot.\n1) Take it.\n1) Heat it.\n```",
    ],
)
def test_procedures_come_out_in_one_form(reply):
    assert read_procedure(reply) == [f"### Heat food\nApplies when food must be hot.\n{STEPS}"]


@pytest.mark.parametrize(
    ("read", "reply", "problem"),
    [
        (read_insights, "", "0 different"),
        (read_insights, "> go to desk 1\n> take mug 1", "0 different"),
        (read_insights, "- Look.\n" * 6, "1 different"),
        (read_procedure, "### Heat\nApplies when hot.\nTake it and heat it.", "numbered steps"),
        (read_procedure, f"### Heat\n{STEPS}", "Applies when"),
        (read_procedure, f"Here it is:\nApplies when hot.\n{STEPS}", "no title"),
        (read_procedure, PROCEDURE, "repeated the form"),
        (read_procedure, f"### Heat\nApplies when {'very ' * 200}hot.\n{STEPS}", "211 words"),
    ],
)
def test_malformed_replies_are_named(read, reply, problem):
    with pytest.raises(MalformedError, match=problem):
        read(reply)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["- a", "- b", "* c", "1. d", "  2. e", "# f", "", "> g", "```"])))
def test_any_reply_gives_whole_rules_or_is_malformed(lines):
    with suppress(MalformedError):
        rules = read_insights("\n".join(lines))
        assert 3 <= len(set(rules)) == len(rules) <= 6
        assert all(rule and "\n" not in rule for rule in rules)


@settings(max_examples=40)
@given(st.lists(st.sampled_from("abc"), max_size=40), st.integers(1, 4), st.integers(1, 6))
def test_samples_have_one_shape_and_share_no_task(families, pools, examples):
    wins = [Trajectory(Task(str(n), "", family, ""), "") for n, family in enumerate(families)]
    samples = draw_samples(wins, pools, examples, seed=0)
    assert samples == draw_samples(wins[::-1], pools, examples, seed=0)
    drawn = [it for sample in samples for members in sample.values() for it in members]
    assert len(set(drawn)) == len(drawn)
    for family in "abc":
        (size,) = {len(sample.get(family, [])) for sample in samples}
        assert size == examples or families.count(family) < (size + 1) * pools
        assert size <= examples
