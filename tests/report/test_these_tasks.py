"""The answer on these tasks: from tables, under every guard, and through the whole product."""

import random
import re
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from skillrc import analyze
from skillrc.audit.effects import aligned
from skillrc.audit.estimator import Contrast, Estimator
from skillrc.audit.results import analyze_source
from skillrc.audit.these_tasks import Arm, effects_on_these_tasks, on_these_tasks
from skillrc.config.project import with_project
from skillrc.stats.sequential import Level
from skillrc.store.plan import AnalysisPlan
from tests.support.outcomes import find, tagged
from tests.support.server import completion
from tests.support.studies import Studies
from tests.support.tickets import PROJECT, RULE, SKILL, write_skill

WON, LOST = [1, 1, 1], [0, 0, 0]


def runs(executor="a", **arms):
    """Each arm has a list of scores for each task. A run with `...` has no row."""
    return [
        {"executor": executor, "content": arm, "task": f"t{task:03d}", "repeat": n, "score": score}
        for arm, tasks in arms.items()
        for task, scores in enumerate(tasks)
        for n, score in enumerate(scores)
        if score is not ...
    ]


def marked(table, where, **columns):
    blank = dict.fromkeys(columns)
    return [it | (columns if it.items() >= where.items() else blank) for it in table]


def by_task(table, column, value):
    return [it | {column: value(int(it["task"][1:]))} for it in table]


def answer(table, effect="gain", executor="a", **options):
    return find(analyze(table, **options)["effects"], effect=effect, executor=executor)[
        "these_tasks"
    ]


@pytest.mark.parametrize("noise", [0, 0.1])
def test_six_tasks_that_each_gain_help_on_these_tasks_only(noise):
    rng = np.random.default_rng(0)
    base = np.linspace(0.2, 0.5, 6)[:, None]
    none, true = (base + gain + rng.uniform(-noise, noise, (6, 3)) for gain in (0, 0.3))
    (row,) = analyze(runs(none=none.tolist(), true=true.tolist()))["effects"]
    found = row["these_tasks"]
    assert (row["verdict"], found["verdict"]) == ("undecided", "helps")
    assert found["p"] == pytest.approx(2 / (20 if noise else 2) ** 6)
    assert found["counted_once"] == (0 if noise else 6)
    assert 0 < found["low"] < 0.3 < found["high"]


@pytest.mark.parametrize("wins", [0, 1, 2])
def test_six_binary_tasks_that_each_win_once_more_help(wins):
    none, true = ([[int(n < it) for n in range(3)]] * 6 for it in (wins, wins + 1))
    assert answer(runs(none=none, true=true))["verdict"] == "helps"
    assert answer(runs(none=true, true=none))["verdict"] == "hurts"


def test_copies_are_no_evidence_and_replies_of_new_lengths_are():
    table = runs(none=[LOST] * 3, true=[WON] * 3)
    assert answer(table).items() >= {"verdict": "undecided", "p": 0.25, "counted_once": 3}.items()
    varied = [it | {"output_tokens": 10 + it["repeat"]} for it in table]
    assert answer(varied).items() >= {"verdict": "helps", "p": 2 / 20**3}.items()
    assert answer(tagged(varied, greedy=True))["p"] == 0.25


@pytest.mark.parametrize(("tasks", "verdict"), [(3, "undecided"), (6, "helps")])
def test_at_temperature_0_a_graders_noise_makes_no_draws(tasks, verdict):
    table = runs(none=[[0.4, 0.41, 0.42]] * tasks, true=[[0.7, 0.71, 0.72]] * tasks)
    expected = {"verdict": verdict, "p": 2 / 2**tasks, "counted_once": tasks}
    assert answer(tagged(table, greedy=True)).items() >= expected.items()


def test_tied_tasks_are_equivalent_only_in_numbers():
    assert answer(runs(none=[WON] * 6, true=[WON] * 6))["verdict"] == "undecided"
    table = runs(none=[[1] * 20] * 6, true=[[1] * 20] * 6)
    assert answer(table)["verdict"] == "undecided"
    varied = [it | {"output_tokens": it["repeat"]} for it in table]
    assert answer(varied)["verdict"] == "equivalent"


def test_doubt_that_could_decide_it_withholds_it_unless_trusted():
    table = runs(none=[LOST] * 6, true=[WON] * 6)
    table = marked(table, {"content": "none", "task": "t000"}, doubt="cut_reply")
    found = answer(table)
    assert (found["verdict"], found["withheld"]["cause"]) == ("undecided", "cut_reply")
    assert answer(table, trust=["cut_reply"])["verdict"] == "helps"


def test_a_run_in_doubt_does_not_turn_copies_into_draws():
    table = runs(none=[[0] * 5] * 3, true=[[0, 1, 1, 1, 1]] * 3)
    assert answer(table)["verdict"] == "helps"
    found = answer(marked(table, {"content": "true", "repeat": 0}, doubt="time_limit"))
    assert (found["verdict"], found["p"], found["counted_once"]) == ("undecided", 0.25, 3)


@pytest.mark.parametrize("lacking", [[None] * 3, [...] * 3, [None, 0, 0]])
def test_missing_episodes_count_at_their_worst(lacking):
    found = answer(runs(none=[WON, *[LOST] * 6], true=[lacking, *[WON] * 6]))
    assert (found["p"], found["withheld"]["cause"]) == (2 / 2**6, "missing")
    assert answer(runs(none=[WON, *[LOST] * 9], true=[lacking, *[WON] * 9]))["verdict"] == "helps"


def test_one_executor_of_two_could_be_luck():
    table = runs(none=[LOST] * 6, true=[WON] * 6)
    same, flat = (runs("b", none=[LOST] * 6, true=[it] * 6) for it in (WON, LOST))
    assert answer(table + same)["verdict"] == "helps"
    assert answer(table + flat)["withheld"]["cause"] == "multiplicity"


def test_content_is_held_to_both_controls():
    table = runs(none=[LOST] * 6, placebo=[LOST] * 6, irrelevant=[WON] * 6, true=[WON] * 6)
    assert answer(table, "content")["withheld"]["cause"] == "other_control"


def test_a_control_that_was_not_loaded_is_none():
    table = runs(none=[LOST] * 12, placebo=[LOST] * 12, true=[WON] * 12)
    table = [it | {"loaded": it["content"] == "true"} for it in table]
    assert answer(table, "content")["withheld"]["cause"] == "unloaded_control"
    assert answer(table)["verdict"] == "helps"


def test_the_forced_arm_counts_only_the_tasks_that_should_trigger():
    table = runs(none=[LOST] * 9, true=[WON] * 9, forced=[WON] * 9)
    table = by_task(table, "should_trigger", lambda task: task < 7)
    assert (answer(table)["p"], answer(table, "forced_gain")["p"]) == (2 / 2**9, 2 / 2**7)


def test_families_weigh_as_the_plan_says():
    table = runs(none=[[0]] * 10 + [[1]] * 2, true=[[1]] * 10 + [[0]] * 2)
    table = by_task(table, "family", lambda task: f"f{task // 10}")
    assert answer(table)["verdict"] == "helps"
    assert answer(table, weights="family")["p"] == 1


def test_steady_tasks_of_a_cluster_are_one_draw():
    def clustered(none, true):
        return by_task(runs(none=[none] * 8, true=[true] * 8), "cluster", lambda it: f"c{it // 4}")

    assert answer(clustered(LOST, WON))["p"] == answer(clustered([0], [1]))["p"] == 2 / 2**2
    assert answer(clustered(LOST, WON), resample="task")["p"] == 2 / 2**8
    assert answer(tagged(clustered([0], [1]), greedy=False))["p"] == 2 / 2**8
    assert answer(clustered(LOST, [1, 0, 0]))["p"] == 2 / 2**8


@pytest.mark.parametrize(("seeds", "verdict"), [(1, "helps"), (2, "undecided"), (15, "helps")])
def test_a_shuffle_that_many_tasks_share_is_a_draw_of_its_own(seeds, verdict):
    table = runs(placebo=[LOST, WON] * 8, true=[WON] * 16)
    table = by_task(table, "placebo_seed", lambda task: task % seeds)
    assert answer(table, "content")["verdict"] == verdict


def test_the_order_of_rows_changes_nothing():
    none, true = np.random.default_rng(0).random((2, 7, 4)).tolist()
    table = runs(none=none, true=true)
    assert answer(table) == answer(random.Random(0).sample(table, len(table)))


@pytest.mark.parametrize("stricter", [{"share": 0.5}, {"level": Level((6, 12), 1)}])
def test_it_is_judged_at_the_estimators_level(stricter):
    for tasks, verdict in ((6, "undecided"), (8, "helps")):
        (part,) = analyze_source(runs(none=[LOST] * tasks, true=[WON] * tasks)).parts
        (found,) = effects_on_these_tasks(part, Estimator(AnalysisPlan(), 0, **stricter))
        assert (found.verdict, found.low > 0) == (verdict, verdict == "helps")


def test_a_duels_runs_are_flipped_one_by_one():
    (part,) = analyze_source(runs(none=[[0, 0, 0, 1]] * 4, true=[[1, 1, 1, 0]] * 4)).parts
    part.panels[0].is_duel = True
    (found,) = effects_on_these_tasks(part, Estimator(AnalysisPlan(), 0))
    # Twelve or more heads in sixteen tosses.
    assert found.p == pytest.approx(2 * 2517 / 2**16, rel=1e-5)


@pytest.mark.parametrize(("varies", "p"), [("output_tokens", 1), ("work_length", 2 / 2**10)])
def test_a_judgement_that_repeats_share_counts_once(varies, p):
    table = tagged(runs(none=[[0] * 10], true=[[1] * 10]), work_length=7, output_tokens=5)
    table = marked(table, {"content": "true"}, shown_before_none=1, shown_after_none=1)
    found = answer([it | {varies: 50 + it["repeat"]} for it in table])
    assert found["p"] == pytest.approx(p, rel=1e-5)


def test_two_studies_are_compared_on_the_tasks_that_they_share():
    def arm(true):
        (part,) = analyze_source(runs(none=[LOST] * len(true), true=true)).parts
        return Arm(part, part.panels[0], "true")

    new, old = arm([[...] * 3, *[LOST] * 7]), arm([[1] * 5] * 9)
    before = aligned(old.panel.bounded_arm("true"), old.part, new.part)
    contrast = Contrast({"effect": "previous"}, new.panel.bounded_arm("true") - before)
    found = on_these_tasks(contrast, new, old, Estimator(AnalysisPlan(), 0))
    assert (found.estimate, found.p, found.tasks, found.counted_once) == (-1, 2 / 2**7, 7, 7)


def played(server, tasks, reply, *overrides):
    """The gain's row of a study. `reply` gets whether the skill was there, and the task."""

    def respond(body):
        system, user = (it["content"] for it in body["messages"])
        number = re.search(r"\d+|$", user)[0] or "0"
        is_right, length = reply(RULE in system, int(number))
        return completion(number.zfill(3) if is_right else "none", written=length)

    server.intercept = respond
    write_skill(SKILL, RULE)
    Path("skillrc.yaml").write_text(PROJECT)
    questions = [f"What is the code of ticket {n}?,{n:03d}\n" for n in range(1, tasks + 1)]
    Path("tasks.csv").write_text("".join(["question,answer\n", *questions]))
    studies = Studies(None, Path("outputs"))
    studies.arguments = with_project(["content=none,true", "repeats=3", *overrides])
    return find(studies.play().results["effects"], effect="gain")


@pytest.mark.slow
class TestThroughTheWholeProduct:
    @pytest.fixture(autouse=True)
    def in_a_project(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)

    def test_six_tasks_that_each_win_one_more_run_of_three(self, server):
        calls, lengths = {}, count(5)

        def reply(has_skill, task):
            return next(calls.setdefault((has_skill, task), count())) < has_skill, next(lengths)

        row = played(server, 6, reply, "executor.temperature=1")
        assert (row["estimate"], row["verdict"]) == (pytest.approx(1 / 3), "undecided")
        expected = {"verdict": "helps", "p": 2 / 2**6, "counted_once": 0}
        assert row["these_tasks"].items() >= expected.items()

    @pytest.mark.parametrize(
        ("temperature", "is_varied", "p"), [(1, False, 0.25), (0, True, 0.25), (1, True, 2 / 20**3)]
    )
    def test_three_tasks_that_always_gain(self, server, temperature, is_varied, p):
        lengths = count(5, is_varied)
        setting = [f"executor.temperature={temperature}"] if temperature else []
        row = played(server, 3, lambda has_skill, _: (has_skill, next(lengths)), *setting)
        assert row["these_tasks"]["p"] == p
