"""From an attribution's episodes to each item's verdict."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from skillrc.attribution.effects import Pairs, allowing_for_executors, item_effects
from skillrc.audit.estimator import Estimator
from skillrc.envs import Task
from skillrc.stats.attribution import balanced_halves
from skillrc.store.plan import AnalysisPlan

ITEMS, PAIRS = 4, 2


def played(score, count=200, *, cluster=1, trust=(), executor="e", seed=0):
    """`score(true, task)` is an episode's score, or None, or a cause of doubt in a loss."""
    splits = ["train", "validation"]
    tasks = [
        Task(f"{splits[n % 2]}/{n}", "", "", f"{n % 2}-{n // 2 // cluster}") for n in range(count)
    ]
    halves = balanced_halves(count * PAIRS, ITEMS, np.random.default_rng(seed))
    halves = halves.reshape(count, PAIRS, ITEMS)
    rows = []
    for n, draw in np.ndindex(count, 2 * PAIRS):
        found = score(halves[n, draw // 2] ^ bool(draw % 2), n)
        doubt, found = (found, 0) if isinstance(found, str) else (None, found)
        end = "set_aside" if found is None else "lost"
        rows.append((executor, n, str(draw), f"{n}-{draw}", found and float(found), doubt, end))
    names = ("executor", "position", "draw", "episode", "score", "doubt", "end")
    kinds = {"score": pl.Float64, "doubt": pl.String}
    table = pl.DataFrame(rows, names, schema_overrides=kinds, orient="row")
    return Pairs(tasks, SimpleNamespace(halves=np.where(halves, "1", "0")), table, trust)


def effects(pairs, **plan):
    return item_effects(pairs, Estimator(AnalysisPlan(**plan), 0), 0.1)


def verdicts(estimates):
    return [it.withheld["cause"] if it.withheld else it.verdict for it in estimates]


def test_the_screen_and_the_confirmation_share_no_task():
    # A pair's difference tells which task it is of.
    stages = played(lambda true, n: true[0] * n / 8, 5).seen.stages(AnalysisPlan())
    used = [np.abs(8 * stage.differences[:, 0]).tolist() for stage in stages]
    assert used == [[0, 2, 4], [1, 3], [0, 1, 2, 3, 4]]


def test_an_item_is_not_called_harmful_because_its_replies_were_cut():
    def score(true, n):
        return "cut_reply" if true[0] and n % 5 else n % 10 < 4 + 3 * true[0]

    first = effects(played(score)).estimates[0]
    assert (first.verdict, first.withheld["cause"]) == ("undecided", "cut_reply")
    assert first.bounds == pytest.approx((0.2 - 0.4, 1 - 0.4))
    assert "320 skill episode(s) with a reply that was cut" in first.withheld["message"]
    assert effects(played(score, trust=["cut_reply"])).estimates[0].verdict == "hurts"


def test_an_item_is_not_called_helpful_because_its_placebos_replies_were_cut():
    found = effects(played(lambda true, n: 1 if true[0] or n % 3 else "cut_reply"))
    assert verdicts(found.estimates)[0] == "cut_reply"


@pytest.mark.parametrize("doubt", ["cut_reply", None])
def test_real_effects_keep_their_verdicts_beside_a_few_doubts(doubt):
    def score(true, n):
        return doubt if n % 100 == 7 and true[2] else 0.4 + 0.3 * true[0] - 0.3 * true[1]

    assert verdicts(effects(played(score)).estimates) == ["helps", "hurts", *["equivalent"] * 2]


def test_tasks_that_lack_an_episode_are_missing_and_not_left_out():
    def score(true, n):
        """The item wins some tasks, and has the server reject more."""
        return true[0] if n % 5 == 0 else None if true[0] and n % 5 < 3 else 1

    assert verdicts(effects(played(score)).estimates)[0] == "missing"
    assert verdicts(effects(played(score, trust=["missing"])).estimates)[0] == "helps"
    rejected_anyway = played(lambda true, n: true[0] if n % 5 < 2 else None)
    assert verdicts(effects(rejected_anyway).estimates)[0] == "helps"


def test_an_item_that_serves_one_of_few_clusters_is_not_said_to_help_others():
    pairs = played(lambda true, n: true[0] and n < 50, cluster=25)
    assert verdicts(effects(pairs).estimates)[0] == "few_clusters"
    # Pruning goes by all the cases, so it keeps the item.
    assert any(it.directions[0] > 0 for it in effects(pairs).cases)
    assert verdicts(effects(pairs, resample="task").estimates)[0] == "helps"
    assert verdicts(effects(played(lambda true, n: true[0], cluster=5)).estimates)[0] == "helps"


def test_verdicts_allow_for_the_number_of_executors():
    def of(executor, tasks):
        return effects(played(lambda true, n: true[0] and n < tasks, executor=executor))

    slight, clear, idle = of("a", 13), of("a", 100), [of(name, 0) for name in "bcdefghijklm"]
    assert verdicts(allowing_for_executors([slight], 0.1))[0] == "helps"
    assert verdicts(allowing_for_executors([slight, *idle], 0.1))[0] == "multiplicity"
    assert verdicts(allowing_for_executors([clear, *idle], 0.1))[0] == "helps"
