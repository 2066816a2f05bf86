"""An audited skill beside baselines, which have no controls."""

import pytest

from skillrc import analyze
from skillrc.audit.figures import comparisons
from skillrc.audit.methods import methods_paragraph
from skillrc.audit.results import analyze_source
from skillrc.audit.schema import without_baselines
from tests.support.outcomes import rows, tagged

NONE, HALF, ALL = [0] * 40, [0, 1] * 20, [1] * 40


def table(mine=100, theirs=900):
    audited = rows(none=NONE, placebo=NONE, true=ALL)
    return [
        *tagged(audited, representation="mine", skill_tokens=mine),
        *tagged(rows(none=NONE, true=HALF), representation="theirs", skill_tokens=theirs),
    ]


def test_figures_of_one_skill_leave_the_baselines_out():
    whole = analyze_source(table())
    audited, remark = without_baselines(whole.results)
    assert [(it["content"], it["mean"]) for it in audited["means"]] == [
        ("none", 0),
        ("placebo", 0),
        ("true", 1),
    ]
    assert remark == " For mine."
    assert len(whole.results["means"]) == 5
    assert "The controls were run only for mine." in methods_paragraph(whole)


def test_without_any_control_nothing_is_a_baseline():
    whole = analyze_source([row for row in table() if row["content"] != "placebo"])
    assert without_baselines(whole.results) == (whole.results, "")


@pytest.mark.slow
def test_the_comparison_shows_each_gain_and_its_difference_from_the_first():
    figure, _ = comparisons(analyze(table()))
    gains, differences = (
        [(*line.get_xdata(), *line.get_ydata()) for line in axes.lines if line.get_label() == "a"]
        for axes in figure.axes
    )
    assert [it.get_text() for it in figure.axes[0].get_yticklabels()] == ["mine", "theirs"]
    assert (gains, differences) == ([(1, 0), (0.5, 1)], [(-0.5, 1)])


@pytest.mark.parametrize(
    ("tokens", "answer"),
    [((100, 900), "-0.500, and reads lower"), ((900, 100), "+0.500, and reads higher")],
)
def test_more_context_is_judged_whichever_skill_is_longer(tokens, answer):
    first, *_, last = analyze(table(*tokens), rule="paper")["questions"]
    # A table has no plan to say that a baseline lacks its control on purpose.
    assert first["answer"].startswith("For mine; The data are incomplete; a +1.000")
    assert answer in last["answer"]
    assert ("reads higher" in last["answer"]) == (tokens[0] > tokens[1])
