"""Analyses an attribution: from its folder to `attribution.json` and the pruned skill."""

import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
import polars as pl

from skillrc.attribution.pruning import write_pruned
from skillrc.audit import schema
from skillrc.audit.panel import tidy
from skillrc.audit.results import analyze_study, executor_summary
from skillrc.audit.warnings import (
    CEILING,
    FLOOR,
    executor_warnings,
    set_aside_message,
    unfinished_message,
)
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.text import listing
from skillrc.base.version import RESULTS_FORMAT
from skillrc.report.labels import Note, executor_label
from skillrc.skills.read import read_skill
from skillrc.skills.skill import join
from skillrc.sources.outcomes import NOT_RUN, WAS_CUT
from skillrc.sources.studies import read_study
from skillrc.stats.attribution import Attribution, Stage, attribute, detectable_item_effect
from skillrc.stats.sample import Intervals, Mask, Sample, TooFewError
from skillrc.store.attribution import DRAW, FULL, PRUNED, AttributionPlan, Pruning
from skillrc.store.evolution import split_of
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Notice, Plan

_STAGES = {"screen": "train", "confirmation": "validation"}
"""The split of tasks that each stage plays."""
_SAYINGS = {
    "helps": ("helps", "help"),
    "hurts": ("hurts", "hurt"),
    "equivalent": (
        "is within ±{margin:g} of its placebo",
        "are within ±{margin:g} of their placebo",
    ),
    "undecided": ("is undecided", "are undecided"),
}


class Interval(TypedDict):
    estimate: float
    low: float
    high: float


class StageTest(Interval):
    """An item's effect in one stage, and whether it passed that stage's test."""

    p: float
    passed: bool


class Effect(Interval):
    """An item's effect on one executor, over both stages."""

    item: int
    executor: str
    verdict: str
    screen: StageTest
    confirmation: StageTest


class Item(TypedDict):
    """An item or a section of the skill. They are numbered from 1."""

    item: int
    text: str
    file: str
    line: int
    tokens: int
    tested: bool
    kept: bool | None
    """None until all episodes are played."""


class ExecutorSummary(schema.ExecutorTotals):
    mean: float | None
    tasks: dict[str, int]
    """The number of finished tasks in each stage."""
    detectable: float | None


class PrunedSkill(TypedDict):
    path: str
    items: int
    tokens: int
    full_tokens: int


class Comparison(Interval):
    """The pruned skill's score less the full one's, on held-out tasks."""

    executor: str
    full: float
    pruned: float
    tasks: int
    no_worse: bool


class Results(TypedDict):
    """What `attribution.json` holds. `docs/attribute.md` explains it."""

    format: int
    study: str
    skill: str
    complete: bool
    sentence: str
    by: str
    fdr: float
    keep: str
    margin: float
    executors: list[ExecutorSummary]
    items: list[Item]
    effects: list[Effect]
    pruned: PrunedSkill | None
    test: list[Comparison]
    warnings: list[Note]


class AttributionAnalysis(NamedTuple):
    results: Results
    outcomes: pl.DataFrame


def analyze_attribution(folder: StudyFolder) -> AttributionAnalysis:
    study = read_study(folder)
    plan, attribution = study.plan, study.plan.attribution
    assert attribution
    notices, executors, effects = [*plan.warnings, *study.notices], [], []
    for name in plan.executors:
        rows = study.table.filter(pl.col("executor") == name)
        summary, own, found = _of_an_executor(plan, attribution, name, rows)
        executors.append(summary)
        effects += own
        notices += found
    # A prompt that is refused for good must not hold up the pruning for good.
    is_decided = study.table.filter(WAS_CUT).is_empty() and all(
        it["detectable"] for it in executors
    )
    items = list(_items(plan, attribution, effects if is_decided else None))
    pruned, test, of_the_pruning = _pruned_results(folder, items, plan.analysis.margin)
    notices += of_the_pruning
    results: Results = {
        "format": RESULTS_FORMAT,
        "study": plan.study,
        "skill": plan.cells[0].levels["representation"],
        "complete": not any(it.kind in ("unfinished", "untested") for it in notices),
        "sentence": "",
        "by": attribution.settings.by,
        "fdr": attribution.settings.fdr,
        "keep": attribution.settings.keep,
        "margin": plan.analysis.margin,
        "executors": executors,
        "items": items,
        "effects": effects,
        "pruned": pruned,
        "test": test,
        "warnings": [Note(kind=it.kind, message=it.message) for it in dict.fromkeys(notices)],
    }
    results["sentence"] = _sentence(results)
    return AttributionAnalysis(results, _with_halves(study.table, attribution))


def _of_an_executor(
    plan: Plan, attribution: AttributionPlan, name: str, rows: pl.DataFrame
) -> tuple[ExecutorSummary, list[Effect], list[Notice]]:
    pairs, episodes = Pairs(plan, attribution, rows), rows.unique("episode", maintain_order=True)
    summary: ExecutorSummary = {
        **executor_summary(episodes),
        "mean": None if pairs.mean is None else tidy(pairs.mean),
        "tasks": pairs.tasks,
        "detectable": None,
    }
    notices = list(executor_warnings(episodes))
    if message := unfinished_message(rows):
        notices.append(Notice(kind="unfinished", message=f"{name}: {message}"))
    if message := set_aside_message(rows):
        notices.append(Notice(kind="set_aside", message=f"{name}: {message}"))
    if pairs.mean is not None and not FLOOR < pairs.mean < CEILING:
        kind, how = ("floor", "hard") if pairs.mean <= FLOOR else ("ceiling", "easy")
        message = f"{name}: the mean score is {pairs.mean:.2f}. These tasks may be too {how} to "
        notices.append(Notice(kind=kind, message=f"{message}show an item's effect."))
    try:
        found = attribute(*pairs.stages(), plan.analysis.margin, attribution.settings.fdr)
    except TooFewError as error:
        message = f"{name}: no effect can be estimated, because {error}."
        return summary, [], [*notices, Notice(kind="too_few", message=message)]
    errors = [float(np.median(it.se)) for it in (found.screen, found.confirmation, found.both)]
    smallest = detectable_item_effect(errors, len(found.verdicts), attribution.settings.fdr)
    numbers = [n for n, passage in enumerate(attribution.passages, 1) if passage.tested]
    summary["detectable"] = round(smallest, 3)
    return summary, [_effect(found, n, item, name) for n, item in enumerate(numbers)], notices


def _effect(found: Attribution, n: int, item: int, executor: str) -> Effect:
    """The effect of the `n`th tested item, whose number in the skill is `item`."""

    def interval(of: Intervals) -> Interval:
        estimate, low, high = (tidy(np.clip(it[n], -1, 1)) for it in (of.estimate, of.low, of.high))
        return {"estimate": estimate, "low": low, "high": high}

    def stage(of: Intervals, passed: bool) -> StageTest:
        return {**interval(of), "p": float(f"{of.p_zero[n]:.6g}"), "passed": bool(passed)}

    return {
        "item": item,
        "executor": executor,
        **interval(found.both),
        "verdict": found.verdicts[n],
        "screen": stage(found.screen, found.screened[n]),
        "confirmation": stage(found.confirmation, found.confirmed[n]),
    }


def _items(
    plan: Plan, attribution: AttributionPlan, effects: list[Effect] | None
) -> Iterator[Item]:
    """The skill's items, and whether each is kept. Without `effects`, that is still open."""

    def earns_its_place(row: Effect) -> bool:
        may_help = row["high"] >= plan.analysis.margin or row["low"] > 0
        return bool(
            row["verdict"] == "helps" or (may_help and attribution.settings.keep == "promising")
        )

    true = plan.block(plan.cells[0].selected[0])
    wanted = {row["item"] for row in effects or () if earns_its_place(row)}
    for number, passage in enumerate(attribution.passages, 1):
        yield {
            "item": number,
            "text": join([true[n] for n in passage.items]),
            "file": passage.file,
            "line": passage.line,
            "tokens": passage.tokens,
            "tested": passage.tested,
            "kept": None if effects is None else number in wanted or not passage.tested,
        }


class Pairs:
    """One executor's pairs of episodes as arrays, by stage."""

    def __init__(self, plan: Plan, attribution: AttributionPlan, rows: pl.DataFrame) -> None:
        self._plan = plan
        self._halves = np.array([[[*digits] for digits in it] for it in attribution.halves]) == "1"
        scores = np.full((len(plan.tasks), 2 * self._halves.shape[1]), np.nan)
        places = (rows["position"].to_numpy(), rows[DRAW].cast(pl.Int64).to_numpy())
        scores[places] = rows["score"].to_numpy()
        self._differences = scores[:, ::2] - scores[:, 1::2]
        usable = np.asarray(~np.isnan(scores).any(axis=1))
        if (rows["end"] == NOT_RUN).any():
            # Past the first gap, the tasks that did finish are the short, winning ones.
            usable[rows.filter(WAS_CUT)["position"].to_numpy().min() :] = False
        splits = np.array([split_of(task) for task in plan.tasks])
        self._used = {stage: usable & (splits == split) for stage, split in _STAGES.items()}
        self.tasks = {stage: int(used.sum()) for stage, used in self._used.items()}
        self.mean = float(scores[usable].mean()) if usable.any() else None

    def stages(self) -> tuple[Stage, Stage, Stage]:
        """The screen, the confirmation, and both together."""
        screen, confirmation = self._used.values()
        return self._stage(screen), self._stage(confirmation), self._stage(screen | confirmation)

    def _stage(self, used: Mask) -> Stage:
        if not (tasks := [self._plan.tasks[n] for n in np.flatnonzero(used)]):
            raise TooFewError("a stage has no finished task")
        sample = Sample.for_method(
            np.unique([task.family for task in tasks], return_inverse=True)[1],
            np.unique([task.cluster for task in tasks], return_inverse=True)[1],
            self._plan.analysis.resample,
            self._plan.analysis.weights,
        )
        return Stage(self._differences[used], self._halves[used], sample)


def _with_halves(table: pl.DataFrame, attribution: AttributionPlan) -> pl.DataFrame:
    """Adds each episode's stage, and the numbers of the items that were true in it."""
    numbers = [n for n, passage in enumerate(attribution.passages, 1) if passage.tested]

    def true_items(position: int, draw: str) -> str:
        pair, second = divmod(int(draw), 2)
        states = zip(numbers, attribution.halves[position][pair], strict=True)
        return " ".join(str(number) for number, digit in states if int(digit) != second)

    by_split = {split: stage for stage, split in _STAGES.items()}
    return table.drop("setup").with_columns(
        stage=pl.col("task").str.split("/").list.first().replace_strict(by_split),
        true_items=pl.Series(map(true_items, table["position"], table[DRAW]), dtype=pl.String),
    )


# The pruned skill, and its test against the full one


def store_pruned(
    folder: StudyFolder, source: Path, task_file: Path | None, items: list[Item]
) -> None:
    """Writes the skill that `items` call for, and sets aside a test of any other."""
    plan, out, kept = folder.require_plan(), folder.path / PRUNED, _kept(items)
    assert plan.attribution
    if kept and read_skill(source).as_written != plan.block(plan.cells[0].selected[0]):
        raise InputError(f"{source} was edited after the launch. Restore it, to have it pruned.")
    if _tested(folder) and not _current_pruning(folder):
        # Its replies are taken over, and graded as the stages now are.
        folder.set_test_aside()
    folder.set_pruning(None)
    if not kept:
        shutil.rmtree(out, ignore_errors=True)
        return
    places = [n for it in kept for n in plan.attribution.passages[it].items]
    path = write_pruned(source, places, out, tasks=task_file)
    written = digest(read_skill(path).as_written)
    if _tested(folder) not in (None, written):
        folder.set_test_aside()
    relative = path.absolute().relative_to(folder.path.absolute()).as_posix()
    folder.set_pruning(
        Pruning(kept=kept, path=relative, items_hash=written, regrades=_regrades(folder))
    )


def _pruned_results(
    folder: StudyFolder, items: list[Item], margin: float
) -> tuple[PrunedSkill | None, list[Comparison], list[Notice]]:
    """The pruned skill's size, its test's results, and their warnings."""
    if not (kept := _kept(items)):
        return None, [], []
    if (pruning := _current_pruning(folder)) is None or pruning.kept != kept:
        return None, [], _still_to_be("written")
    summary: PrunedSkill = {
        "path": pruning.path,
        "items": len(kept),
        "tokens": sum(items[n]["tokens"] for n in kept),
        "full_tokens": sum(item["tokens"] for item in items),
    }
    if _tested(folder) != pruning.items_hash:
        return summary, [], _still_to_be("tested yet")
    test = read_study(folder.test)
    # As counted whole: the pruned skill may keep a heading or a link of an item that has gone.
    own = [it for it in test.plan.cells if it.levels["executor"] == next(iter(test.plan.executors))]
    summary["tokens"], summary["full_tokens"] = own[-1].skill_tokens[0], own[0].skill_tokens[0]
    return summary, *_read_the_test(analyze_study(test).results, margin)


def _still_to_be(done: str) -> list[Notice]:
    message = f"The pruned skill has not been {done}. The launching command does that."
    return [Notice(kind="untested", message=message)]


def _read_the_test(audit: schema.Results, margin: float) -> tuple[list[Comparison], list[Notice]]:
    means = {(it["executor"], it["where"]["representation"]): it["mean"] for it in audit["means"]}
    rows: list[Comparison] = [
        {
            "executor": row["executor"],
            "full": means[row["executor"], FULL],
            "pruned": means[row["executor"], PRUNED],
            "estimate": row["estimate"],
            "low": row["low"],
            "high": row["high"],
            "tasks": row["tasks"],
            "no_worse": audit["complete"] and row["low"] > -margin,
        }
        for row in audit["comparisons"]
    ]
    known = {"suite", "skill", "simulated", "parameter_refused"}
    notices = [
        Notice(kind=it["kind"], message=f"In the test: {it['message']}")
        for it in audit["warnings"]
        if it["kind"] not in known
    ]
    return rows, notices


def _kept(items: list[Item]) -> tuple[int, ...]:
    """The places of the kept items. Empty unless some tested items stay and some go."""
    fates = {item["kept"] for item in items if item["tested"]}
    return tuple(n for n, item in enumerate(items) if item["kept"]) if len(fates) == 2 else ()


def _regrades(folder: StudyFolder) -> int:
    return sum(notice.kind == "regraded" for notice in folder.require_plan().warnings)


def _current_pruning(folder: StudyFolder) -> Pruning | None:
    pruning = folder.pruning()
    return pruning if pruning and pruning.regrades == _regrades(folder) else None


def _tested(folder: StudyFolder) -> str | None:
    """A hash of the pruned skill that the test plays."""
    plan = folder.test.plan()
    return digest(plan.block(plan.cells[-1].selected[0])) if plan else None


# The results in plain words


def _sentence(results: Results) -> str:
    found = [_on(results, it["executor"]) for it in results["executors"]]
    return " ".join([*found, _of_the_pruning(results)])


def _on(results: Results, executor: str) -> str:
    who = executor_label(results, executor)
    counts = Counter(row["verdict"] for row in results["effects"] if row["executor"] == executor)
    if not counts:
        return f"On {who}, too few episodes have been played to tell."
    parts = [
        f"{counts[verdict]} {sayings[counts[verdict] > 1].format(**results)}"
        for verdict, sayings in _SAYINGS.items()
        if counts[verdict]
    ]
    return f"On {who}, of {counts.total()} {results['by']}s, {listing(parts)}."


def _of_the_pruning(results: Results) -> str:
    fates = {item["kept"] for item in results["items"] if item["tested"]}
    if fates == {None}:
        return "Nothing is pruned until all episodes are played."
    if fates == {True}:
        return f"No {results['by']} can be ruled out, so nothing is pruned."
    if fates == {False}:
        return f"No {results['by']} is shown to earn its tokens, so there is no pruned skill."
    if not (pruned := results["pruned"]):
        return "The pruned skill has yet to be written."
    size = f"The pruned skill has {pruned['tokens']:,} of the {pruned['full_tokens']:,} tokens"
    if not results["test"]:
        return f"{size}, and is untested."
    groups: dict[str, list[str]] = {}
    for row in results["test"]:
        groups.setdefault(_standing(row), []).append(executor_label(results, row["executor"]))
    standings = [f"{it} the full one on {listing(names)}" for it, names in groups.items()]
    return f"{size}, and is {listing(standings)}."


def _standing(row: Comparison) -> str:
    if row["no_worse"]:
        return "better than" if row["low"] > 0 else "no worse than"
    return "worse than" if row["high"] < 0 else "not shown to be as good as"
