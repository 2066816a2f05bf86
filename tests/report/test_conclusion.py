import pytest

from skillrc import analyze
from tests.support.outcomes import rows

LOW, MID, HIGH = ([1] * wins + [0] * (200 - wins) for wins in (40, 100, 160))
NOISY = MID[::-1]
ARMS = {
    "content": (LOW, LOW, HIGH),
    "context": (LOW, HIGH, HIGH),
    "both": (LOW, MID, HIGH),
    "nothing": (MID, MID, MID),
    "harm": (HIGH, HIGH, LOW),
    "noise": (MID, NOISY, NOISY),
}


def conclusion(rule="default", **executors):
    table = []
    for name, kind in executors.items():
        none, control, true = ARMS[kind]
        table += rows(name, none=none, placebo=control, irrelevant=control, true=true)
    return analyze(table, rule=rule)["conclusions"][0]


@pytest.mark.parametrize(
    ("executors", "sentence"),
    [
        ({"a": "noise"}, "Whether the skill helps a is undecided."),
        ({"a": "content"}, "The skill helps a, and transfer is untested; the gain is content."),
        (
            {"a": "both", "b": "both"},
            "The skill helps a and b, so the gain transfers; the gain is both content and context.",
        ),
        (
            {"a": "context", "b": "harm"},
            "The skill hurts b, and helps a, so the gain does not transfer; "
            "on a, the gain is context, not content.",
        ),
        (
            {"a": "noise", "b": "content"},
            "The skill helps b, but the gain does not fully transfer to a; "
            "on b, the gain is content.",
        ),
        (
            {"a": "nothing", "b": "noise"},
            "No gain that matters is shown: the skill is within ±0.05 of no skill on a, "
            "and may or may not help b.",
        ),
    ],
)
def test_the_sentence(executors, sentence):
    assert conclusion(**executors)["sentence"] == sentence


@pytest.mark.parametrize(
    ("first", "second", "gate", "moderation"),
    [
        ("content", "context", "executor_dependent", False),
        ("context", "nothing", "prompt_effect", True),
        ("content", "content", "inconclusive", False),
        ("nothing", "content", "prompt_effect", False),
    ],
)
def test_the_papers_gate_starts_from_whichever_executor_is_first(first, second, gate, moderation):
    found = conclusion("paper", z=first, a=second)
    assert (found["gate"], found["moderation"]) == (gate, moderation)


def test_context_is_not_claimed_without_a_context_effect():
    arms = {"none": 400, "placebo": 404, "true": 408}
    table = rows(**{arm: [1] * wins + [0] * (1000 - wins) for arm, wins in arms.items()})
    assert analyze(table)["conclusions"][0]["sentence"].endswith("not shown to be content.")


def test_what_is_missing_is_part_of_the_sentence():
    table = rows("a", none=[0] * 20 + [1] * 30, true=[1] * 20 + [None] * 30) + rows("b", true=[1])
    assert analyze(table)["conclusions"][0]["sentence"].endswith(
        "b could not be judged; episodes with no score could decide it."
    )


def test_the_gate_does_not_pass_on_a_bootstrap_of_no_width():
    table = rows("a", placebo=[0] * 3, true=[1] * 3) + rows("b", placebo=[1] * 3, true=[1] * 3)
    results = analyze(table, rule="paper", interval="bootstrap")
    assert results["conclusions"][0]["gate"] == "inconclusive"
    assert results["effects"][0]["withheld"]["cause"] == "narrow_bootstrap"
