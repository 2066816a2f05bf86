"""What a report on a few tasks leads with, and what its dry run says."""

import io

import numpy as np
import pytest
from rich.console import Console

from skillrc import analyze
from skillrc.audit.dry_run import power_lines
from skillrc.audit.figures import forest
from skillrc.audit.methods import methods_paragraph
from skillrc.audit.report import audit_report
from skillrc.audit.results import analyze_source
from skillrc.report.terminal import print_report
from skillrc.stats.randomisation import find_draws, within_tasks
from skillrc.stats.repeats import can_decide, detectable, fewest_steady_tasks
from tests.support.outcomes import rows, tagged
from tests.support.repeats import HALF, HIGH, LOW, repeated
from tests.support.stopping import ask_questions
from tests.support.studies import design_of, preview

LIMIT = (
    "That does not show that it {} on other tasks: on tasks like these, the verdict is undecided."
)


def printed(results):
    screen = io.StringIO()
    print_report(audit_report(results), Console(file=screen, width=80))
    return screen.getvalue()


def sentence(table, **options):
    return analyze(table, **options)["conclusions"][0]["sentence"]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            repeated(none=LOW, placebo=LOW, irrelevant=LOW, true=HIGH),
            "On these 6 tasks, the skill helps a; the gain is at least partly content. "
            + LIMIT.format("helps"),
        ),
        (
            repeated(none=LOW, placebo=HIGH, irrelevant=HIGH, true=HIGH),
            "On these 6 tasks, the skill helps a; the gain is at least partly context, and the "
            "content's part is undecided. " + LIMIT.format("helps"),
        ),
        (
            repeated(none=LOW, true=HIGH)
            + repeated(executor="b", none=HALF, true=HALF)
            + repeated(executor="c", none=HIGH, true=LOW),
            "On these 6 tasks, the skill hurts c, and helps a, and may or may not help b; on a, no "
            "control was run to tell content from context. " + LIMIT.format("hurts or helps"),
        ),
        (
            repeated(3, none=HALF, true=HALF),
            "On these 3 tasks, whether the skill helps a is undecided. On tasks like these it is "
            "undecided too.",
        ),
        (
            repeated(19, none=LOW, true=HIGH),
            "On these 19 tasks, the skill helps a. That alone does not show that it helps on other "
            "tasks. On tasks like these, the skill helps a, and transfer is untested; no control "
            "was run to tell content from context.",
        ),
        (
            repeated(20, none=LOW, true=HIGH),
            "The skill helps a, and transfer is untested; no control was run to tell content from "
            "context.",
        ),
        (
            rows(none=[1] * 5, true=[0] * 5),
            "On tasks like these, the skill hurts a. On these 5 tasks, whether the skill helps a "
            "is undecided.",
        ),
        (
            rows(none=[0] * 5, true=[1] * 5),
            "On tasks like these, the skill helps a, and transfer is untested; no control was run "
            "to tell content from context. On these 5 tasks, whether the skill helps a is "
            "undecided.",
        ),
    ],
)
def test_the_conclusion(table, expected):
    assert sentence(table) == expected


def test_a_verdict_that_is_withheld_on_these_tasks_says_why_and_advises_only_that():
    table = repeated(none=LOW, true=HIGH)
    results = analyze([it | {"doubt": None if it["score"] else "cut_reply"} for it in table])
    report = audit_report(results)
    assert report.verdict.startswith(
        "On these 6 tasks, whether the skill helps a is undecided; episodes with a reply that was "
        "cut could decide it."
    )
    assert "gain, on these tasks, is withheld" in report.notes[0]
    assert not report.next_step


def test_a_skill_that_hurts_on_these_tasks_comes_first():
    good, bad = repeated(none=HALF, true=[1] * 5), repeated(none=HALF, true=[0] * 5)
    results = analyze(tagged(good, representation="good") + tagged(bad, representation="bad"))
    assert [it.scope for it in audit_report(results).verdicts] == ["bad", "good"]


def test_every_output_leads_with_these_tasks():
    analysis = analyze_source(repeated(none=LOW, true=HIGH))
    results, screen = analysis.results, printed(analysis.results)
    assert screen.index("Effects on these 6 tasks") < screen.index("Effects on tasks like these")
    assert "Undecided: the tasks" not in screen
    table = audit_report(results).tables["effects"]
    assert table.headings[4::2] == ["on these tasks", "on tasks like these"]
    assert table.rows[0][4::2] == ["helps", "undecided"]
    assert "show nothing of others" in table.note
    assert "we report first the effect on these 6 tasks" in methods_paragraph(analysis)
    texts = [it.get_text() for it in forest(results)[0].axes[0].texts]
    assert (texts[0], texts[2].split()[-1]) == ("On these tasks: a", "helps")


def test_with_more_tasks_that_answer_is_a_column():
    table = audit_report(analyze(repeated(20, none=LOW, true=HALF))).tables["effects"]
    assert table.headings[3:] == ["95% interval", "verdict", "on these tasks"]


def test_an_earlier_releases_results_are_shown_as_they_were():
    results = analyze(repeated(none=LOW, true=HIGH))
    results.pop("next_step", None)
    (row,) = results["effects"]
    results["effects"] = [{k: v for k, v in row.items() if k not in ("these_tasks", "top_up_size")}]
    screen = printed(results)
    assert "Undecided: the tasks" in screen
    assert "Effects on these" not in screen
    assert audit_report(results).tables["effects"].headings[-1] == "verdict"


def power_on_these_tasks(tasks, repeats, effect, alpha):
    rng, weights = np.random.default_rng(0), np.full(tasks, 1 / tasks)
    rates = 0.5 + np.reshape([effect, -effect], (2, 1, 1, 1)) / 2
    found = []
    for scores in 1.0 * (rng.random((150, 2, tasks, 1, repeats)) < rates):
        draws = find_draws(scores, rng.integers(999, size=scores.shape), scores < 0, greedy=False)
        found.append(within_tasks(scores, weights, draws, 0.05, alpha=alpha).low[0] > 0)
    return np.mean(found)


@pytest.mark.parametrize(("tasks", "repeats", "alpha"), [(6, 3, 0.05), (3, 12, 0.004)])
def test_the_effect_that_repeats_are_said_to_show_is_shown(tasks, repeats, alpha):
    effect = detectable(tasks * repeats, alpha)
    assert 0.75 < power_on_these_tasks(tasks, repeats, effect, alpha) < 0.95


@pytest.mark.parametrize(("tasks", "repeats"), [(5, 1), (6, 1), (2, 2), (3, 2), (1, 3), (1, 4)])
def test_a_verdict_is_called_possible_just_if_the_best_scores_get_one(tasks, repeats):
    table = repeated(tasks, none=[0] * repeats, true=[1] * repeats)
    (row,) = analyze([it | {"output_tokens": n} for n, it in enumerate(table)])["effects"]
    assert can_decide(tasks, repeats, 0.05) == (row["these_tasks"]["verdict"] == "helps")


def test_a_steady_model_needs_as_many_tasks_as_the_sign_test():
    # Two in 2 ** 6 is the first under 0.05, and two in 2 ** 9 the first under 0.004.
    assert [fewest_steady_tasks(it) for it in (0.05, 0.004)] == [6, 9]


@pytest.mark.slow
def test_a_dry_run_says_what_a_few_tasks_can_show(studies):
    study = ask_questions(studies)
    study.arguments.remove("stop.verdicts=gain")

    def lines(*arguments):
        design = design_of(*study.command(*arguments, "dry_run=true"))
        return "\n".join(power_lines(design, preview(design, print)[0]))

    assert "Warning: on these 3 tasks, with gpt, no verdict of either kind" in lines("tasks=3")
    cold = lines("tasks=6", "repeats=3")
    assert cold.startswith("Warning: at temperature 0, the 3 repeats of gpt are paid for")
    assert "a verdict takes 6 tasks that differ, all one way" in cold
    # 2.8 * sqrt(0.5 / 18) + 1 / 18
    hot = lines("tasks=6", "repeats=3", "executor.temperature=1")
    assert hot.startswith("On these 6 tasks, with gpt, an effect of about 0.52 shows")
    assert "these" not in lines("tasks=20")
