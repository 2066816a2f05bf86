"""Analyses an attribution: from its folder to `attribution.json` and the pruned skill."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import numpy as np
import polars as pl

from skillrc.attribution.effects import (
    STAGES,
    ItemEffects,
    Pairs,
    allowing_for_executors,
    item_effects,
)
from skillrc.attribution.pruning import write_pruned
from skillrc.audit import schema
from skillrc.audit.advice import ONE_CLUSTER, Advice
from skillrc.audit.estimator import Estimate, Estimator
from skillrc.audit.panel import tidy
from skillrc.audit.results import analyze_source, analyze_study, executor_summary, reanalysed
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
from skillrc.skills.contents import StudyFiles
from skillrc.skills.read import read_skill
from skillrc.skills.skill import join
from skillrc.sources.judging import Judging, judges_of
from skillrc.sources.outcomes import WAS_CUT
from skillrc.sources.studies import read_study
from skillrc.stats.attribution import Attribution, detectable_item_effect
from skillrc.stats.sample import Intervals, TooFewError
from skillrc.store.attribution import DRAW, FULL, PRUNED, AttributionPlan, Pruning
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Notice, Plan

_SAYINGS = {
    "hurts": ("hurts", "hurt"),
    "helps": ("helps", "help"),
    "equivalent": (
        "is within ±{margin:g} of its placebo",
        "are within ±{margin:g} of their placebo",
    ),
    "undecided": ("is undecided", "are undecided"),
}
_STANDINGS = ("worse than", "not shown to be as good as", "no worse than", "better than")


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
    small: NotRequired[bool]
    bounds: NotRequired[list[float]]
    withheld: NotRequired[schema.Withheld]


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
    in_doubt: dict[str, int]
    """The number of episodes in doubt, by cause."""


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
    reading: str
    bounds: NotRequired[list[float]]
    withheld: NotRequired[schema.Withheld]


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
    trust: list[str]
    executors: list[ExecutorSummary]
    items: list[Item]
    effects: list[Effect]
    pruned: PrunedSkill | None
    test: list[Comparison]
    warnings: list[Note]
    judges: NotRequired[list[Judging]]


class AttributionAnalysis(NamedTuple):
    results: Results
    outcomes: pl.DataFrame


def analyze_attribution(folder: StudyFolder, **changes: Any) -> AttributionAnalysis:
    """`changes` are to the frozen analysis plan."""
    study = read_study(folder)
    plan, attribution = study.plan, study.plan.attribution
    assert attribution
    method, changed = reanalysed(plan, changes)
    estimator = Estimator(method, plan.seed, advice=Advice(folder))
    notices, executors = [*changed, *plan.warnings, *study.notices], []
    found: dict[str, ItemEffects] = {}
    for name in plan.executors:
        rows = study.table.filter(pl.col("executor") == name)
        summary, own, warnings = _of_an_executor(plan, attribution, rows, estimator)
        executors.append(summary)
        found |= {name: own} if own else {}
        notices += warnings
    numbers = [n for n, passage in enumerate(attribution.passages, 1) if passage.tested]
    effects = [
        _effect(it, found[it.names["executor"]].cases[0], numbers)
        for it in allowing_for_executors([*found.values()], attribution.settings.fdr)
    ]
    wanted = None
    # A prompt that is refused for good must not hold up the pruning for good.
    if study.table.filter(WAS_CUT).is_empty() and len(found) == len(executors):
        wanted, of_the_doubts = _wanted(plan, [*found.values()], numbers)
        notices += of_the_doubts
    items = list(_items(plan, attribution, wanted))
    pruned, test, of_the_pruning = _pruned_results(folder, items, changes if changed else {})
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
        "trust": list(method.trust),
        "executors": executors,
        "items": items,
        "effects": effects,
        "pruned": pruned,
        "test": test,
        "warnings": [Note(kind=it.kind, message=it.message) for it in dict.fromkeys(notices)],
    }
    if plan.judge:
        results["judges"] = judges_of([(folder, plan), (folder.test, folder.test.plan())])
    results["sentence"] = _sentence(results)
    return AttributionAnalysis(results, _with_halves(study.table, attribution))


def _of_an_executor(
    plan: Plan, attribution: AttributionPlan, rows: pl.DataFrame, estimator: Estimator
) -> tuple[ExecutorSummary, ItemEffects | None, list[Notice]]:
    pairs = Pairs(plan.tasks, attribution, rows, estimator.plan.trust)
    name, fdr = pairs.executor, attribution.settings.fdr
    episodes = rows.unique("episode", maintain_order=True)
    summary: ExecutorSummary = {
        **executor_summary(episodes),
        "mean": None if pairs.mean is None else tidy(pairs.mean),
        "tasks": {stage: int(used.sum()) for stage, used in pairs.seen.used.items()},
        "detectable": None,
        "in_doubt": pairs.in_doubt,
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
        found = item_effects(pairs, estimator, fdr)
    except TooFewError as error:
        message = f"{name}: no effect can be estimated, because {error}."
        return summary, None, [*notices, Notice(kind="too_few", message=message)]
    seen = found.cases[0]
    errors = [float(np.median(it.se)) for it in (seen.screen, seen.confirmation, seen.both)]
    summary["detectable"] = round(detectable_item_effect(errors, len(found.estimates), fdr), 3)
    return summary, found, notices


def _effect(estimate: Estimate, seen: Attribution, numbers: list[int]) -> Effect:
    """`numbers` has each tested item's number in the skill."""
    n: int = estimate.names["place"]

    def interval(of: Intervals) -> Interval:
        estimate, low, high = (tidy(np.clip(it[n], -1, 1)) for it in (of.estimate, of.low, of.high))
        return {"estimate": estimate, "low": low, "high": high}

    def stage(of: Intervals, passed: bool) -> StageTest:
        return {**interval(of), "p": float(f"{of.p_zero[n]:.6g}"), "passed": bool(passed)}

    row = {key: it for key, it in estimate.row().items() if key in Effect.__annotations__}
    stages = {
        "screen": stage(seen.screen, seen.screened[n]),
        "confirmation": stage(seen.confirmation, seen.confirmed[n]),
    }
    return cast(Effect, {"item": numbers[n], **row, **stages})


def _wanted(
    plan: Plan, found: list[ItemEffects], numbers: list[int]
) -> tuple[set[int], list[Notice]]:
    """The tested items that earn their place on some executor, however its doubts are scored."""

    def kept(cases: list[Attribution]) -> set[int]:
        assert plan.attribution
        earns = [it.directions > 0 for it in cases]
        if plan.attribution.settings.keep == "promising":
            ends = ((it.both.low.round(12), it.both.high.round(12)) for it in cases)
            earns += [(low > 0) | (high >= plan.analysis.margin) for low, high in ends]
        return set(compress(numbers, np.any(earns, axis=0)))

    guarded, seen = (
        kept([case for it in found for case in it.cases]),
        kept([it.cases[0] for it in found]),
    )
    if plan.format > 1 or guarded == seen:
        return guarded, []
    # Another pruned skill would make a resume buy another test.
    message = (
        f"This study keeps the pruning of the version that began it, which drops "
        f"{len(guarded - seen)} item(s) that episodes in doubt could show to help. "
        + _to_prune_anew(plan, {})
    )
    return seen, [Notice(kind="earlier_pruning", message=message)]


def _to_prune_anew(plan: Plan, changes: Mapping[str, Any]) -> str:
    words = [
        f"analysis.{k}={it if isinstance(it, str) else ','.join(it)}" for k, it in changes.items()
    ]
    words += ["study=NAME", f"reuse={plan.study}"]
    return f"To prune it anew from these episodes, launch with {' '.join(words)}."


def _items(plan: Plan, attribution: AttributionPlan, wanted: set[int] | None) -> Iterator[Item]:
    """The skill's items, and whether each is kept. Without `wanted`, that is still open."""
    true = plan.block(plan.cells[0].selected[0])
    for number, passage in enumerate(attribution.passages, 1):
        yield {
            "item": number,
            "text": join([true[n] for n in passage.items]),
            "file": passage.file,
            "line": passage.line,
            "tokens": passage.tokens,
            "tested": passage.tested,
            "kept": None if wanted is None else number in wanted or not passage.tested,
        }


def _with_halves(table: pl.DataFrame, attribution: AttributionPlan) -> pl.DataFrame:
    """Adds each episode's stage, and the numbers of the items that were true in it."""
    numbers = [n for n, passage in enumerate(attribution.passages, 1) if passage.tested]

    def true_items(position: int, draw: str) -> str:
        pair, second = divmod(int(draw), 2)
        states = zip(numbers, attribution.halves[position][pair], strict=True)
        return " ".join(str(number) for number, digit in states if int(digit) != second)

    by_split = {split: stage for stage, split in STAGES.items()}
    return table.drop("setup").with_columns(
        stage=pl.col("task").str.split("/").list.first().replace_strict(by_split),
        true_items=pl.Series(map(true_items, table["position"], table[DRAW]), dtype=pl.String),
    )


# The pruned skill, and its test against the full one


def store_pruned(folder: StudyFolder, source: Path, study: StudyFiles, items: list[Item]) -> None:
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
    path = write_pruned(source, places, out, study=study)
    written = digest(read_skill(path).as_written)
    if _tested(folder) not in (None, written):
        folder.set_test_aside()
    relative = path.absolute().relative_to(folder.path.absolute()).as_posix()
    folder.set_pruning(
        Pruning(kept=kept, path=relative, items_hash=written, regrades=_regrades(folder))
    )


def _pruned_results(
    folder: StudyFolder, items: list[Item], changes: Mapping[str, Any]
) -> tuple[PrunedSkill | None, list[Comparison], list[Notice]]:
    """The pruned skill's size, its test's results, and their warnings."""
    if not (kept := _kept(items)):
        return None, [], []
    if (pruning := _current_pruning(folder)) is None or pruning.kept != kept:
        if not changes:
            return None, [], _still_to_be("written")
        message = (
            f"This analysis keeps other items. {_to_prune_anew(folder.require_plan(), changes)}"
        )
        return None, [], [Notice(kind="other_pruning", message=message)]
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
    audit = analyze_source(folder.test.path, **changes) if changes else analyze_study(test)
    resample = changes.get("resample", test.plan.analysis.resample)
    is_one_cluster = resample in ("auto", "cluster") and not audit.parts[0].clusters.any()
    return summary, *_read_the_test(audit.results, is_one_cluster)


def _still_to_be(done: str) -> list[Notice]:
    message = f"The pruned skill has not been {done}. The launching command does that."
    return [Notice(kind="untested", message=message)]


def _read_the_test(
    audit: schema.Results, is_one_cluster: bool
) -> tuple[list[Comparison], list[Notice]]:
    means = {(it["executor"], it["where"]["representation"]): it["mean"] for it in audit["means"]}
    rows = []
    for row in audit["comparisons"]:
        own = {key: it for key, it in row.items() if key in Comparison.__annotations__}
        if is_one_cluster and (row["no_worse"] or row["reading"] != "undecided"):
            own |= {"no_worse": False, "reading": "undecided", "withheld": ONE_CLUSTER}
        rows.append(
            cast(Comparison, own | {it: means[row["executor"], it] for it in (FULL, PRUNED)})
        )
    known = {"suite", "skill", "simulated", "parameter_refused", "plan_changed"}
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
    harmed = {row["executor"] for row in results["effects"] if row["verdict"] == "hurts"}
    names = sorted((it["executor"] for it in results["executors"]), key=lambda it: it not in harmed)
    return " ".join([*(_on(results, it) for it in names), _of_the_pruning(results)])


def _on(results: Results, executor: str) -> str:
    who = executor_label(results, executor)
    rows = [row for row in results["effects"] if row["executor"] == executor]
    counts = Counter(row["verdict"] for row in rows)
    if not counts:
        return f"On {who}, too few episodes have been played to tell."
    parts = [
        f"{counts[verdict]} {sayings[counts[verdict] > 1].format(**results)}"
        for verdict, sayings in _SAYINGS.items()
        if counts[verdict]
    ]
    causes = Counter(row["withheld"]["cause"] for row in rows if "withheld" in row)
    reasons = "".join(
        f"; for {count} of them, {schema.why_withheld(it)}" for it, count in causes.items()
    )
    return f"On {who}, of {counts.total()} {results['by']}s, {listing(parts)}{reasons}."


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
    for row in sorted(results["test"], key=lambda it: _STANDINGS.index(_standing(it))):
        groups.setdefault(_standing(row), []).append(executor_label(results, row["executor"]))
    standings = [f"{it} the full one on {listing(names)}" for it, names in groups.items()]
    causes = {it["withheld"]["cause"]: None for it in results["test"] if "withheld" in it}
    clauses = [f"{size}, and is {listing(standings)}", *map(schema.why_withheld, causes)]
    return f"{'; '.join(clauses)}."


def _standing(row: Comparison) -> str:
    worse, unknown, no_worse, better = _STANDINGS
    readings = {"lower": worse, "higher": better}
    return readings.get(row["reading"], no_worse if row["no_worse"] else unknown)
