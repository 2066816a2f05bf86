import pytest

from skillrc import InputError
from tests.support.studies import ARMS, write_skill


@pytest.mark.slow
@pytest.mark.parametrize("rates", [(0, 0, 1), (0, 1, 1), (1, 0, 0), (1, 1, 0), (1, 0, 1)])
def test_certain_rates_come_out_exactly(studies, rates):
    none, placebo, true = rates
    planted = {
        "base_rate": none,
        "context_effect": placebo - none,
        "content_effect": true - placebo,
    }
    settings = [f"executor.{name}={value}" for name, value in planted.items()]
    results = studies.play(ARMS, "demo_pair=01", *settings).results
    assert tuple(row["mean"] for row in results["means"]) == rates
    assert results["executors"][0]["simulated"]


@pytest.mark.slow
def test_the_default_effects_are_recovered(studies):
    results = studies.play(ARMS, "repeats=12", "executor.noise=1", "env.max_steps=12").results
    for row, planted in zip(results["effects"], (0.25, 0.1, 0.15), strict=True):
        # Two arms of 432 independent episodes.
        assert row["estimate"] == pytest.approx(planted, abs=3 * (0.5 / 432) ** 0.5)


def test_rates_outside_0_and_1_are_refused(studies):
    with pytest.raises(InputError, match=r"0\.9, 1, 1\.15"):
        studies.plan("executor.base_rate=0.9")


def test_a_skill_of_fragments_gets_its_planted_effect(studies, tmp_path):
    skill = write_skill(tmp_path / "terse.jsonl", ["search drawers first"])
    rates = ("executor.base_rate=0", "executor.context_effect=0", "executor.content_effect=1")
    results = studies.play(ARMS, "demo_pair=01", "tasks=4", f"skill={skill}", *rates).results
    assert [row["mean"] for row in results["means"]] == [0, 0, 1]
