"""Analyses evolution studies: from their stored rounds to `evolution.json`."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypedDict, cast

import numpy as np
import polars as pl

from skillrc.audit.bounded import Bounded
from skillrc.audit.estimator import Contrast, Estimator
from skillrc.audit.panel import Part
from skillrc.audit.results import interval_warnings
from skillrc.base.errors import InputError
from skillrc.base.text import listing, one_line
from skillrc.base.version import RESULTS_FORMAT
from skillrc.engine.recorder import chief_reason
from skillrc.evolve.drafts import write_draft
from skillrc.evolve.rounds import starting_skill
from skillrc.lint.lines import lines_of
from skillrc.lint.rules import apply, in_order
from skillrc.report.labels import AnyRow, Note, Row
from skillrc.skills.read import read_skill
from skillrc.sources.outcomes import SCHEMA, examples
from skillrc.sources.studies import history_notices
from skillrc.stats import retention
from skillrc.stats.sample import Floats
from skillrc.store.evolution import SPLITS, Draft, Effort, Round, split_of, unscored
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Cell, EvolutionPlan, Notice, Plan
from skillrc.store.records import REFINER, Call, Episode, SetAside

_CEILING = 0.9
_OFTEN_UNUSABLE = 0.2
_LIMITS = {
    "out_of_context": ("overflow", "outgrew the context window"),
    "out_of_time": ("time_limit", "ran out of time"),
}
_LONGEST_QUOTE = 200

_Scores = tuple[float | None, ...]
"""One for each of the plan's tasks. None where an episode was set aside."""


class Gain(TypedDict):
    """A paired difference, whose 95% interval is None with too few tasks."""

    estimate: float
    low: float | None
    high: float | None
    verdict: str


Retention = TypedDict(
    "Retention",
    {"estimate": float, "low": float | None, "high": float | None, "class": str, "uncertain": bool},
)


class Means(TypedDict):
    train: float
    validation: float
    held_out: float


class Standing(Means):
    """A skill's mean scores, and its gains over No Skill by split."""

    gains: dict[str, Gain]
    retention: Retention | None


class Checkpoint(Standing):
    round: int
    path: str | None
    """None for an empty skill."""


class RoundResults(Means):
    round: int
    changed: bool
    overfit: bool
    changes: dict[str, dict[str, int]]
    skill_tokens: int
    path: str | None
    findings: int
    new_findings: list[dict[str, str]]
    decisions: list[Row]
    effort: Row
    stopped: bool


class MethodResults(TypedDict):
    method: str
    study: str
    simulated: bool
    complete: bool
    rounds_run: int
    stop: Row | None
    retention: float | None
    checkpoint: Checkpoint | None
    """The reported round, which is the best on validation. None before round 1 ends."""
    last: Checkpoint | None
    change: dict[str, Gain] | None
    """From round 1 to the last."""
    effort: Row
    rounds: list[RoundResults]


class StudySummary(TypedDict):
    study: str
    benchmark: str
    executor: str
    refiner: str
    simulated: list[str]
    """The roles that no real model played."""
    complete: bool
    rounds: int
    tasks: dict[str, int]
    repeats: int
    no_skill: Means | None
    start: Standing | None
    below_no_skill: dict[str, int]
    settings: Row
    analysis: Row
    hash: str
    frozen_at: str
    skillrc: str


class Results(TypedDict):
    """What `evolution.json` holds. `docs/evolution.md` explains it."""

    format: int
    complete: bool
    below_no_skill: dict[str, int]
    studies: list[StudySummary]
    methods: list[MethodResults]
    warnings: list[Note]


@dataclass(frozen=True)
class Study:
    """What the analysis reads from an evolution study's folder."""

    name: str
    """Unique among those in one report."""
    folder: StudyFolder
    plan: Plan
    protocol: EvolutionPlan
    rounds: dict[str, list[Round]]
    episodes: dict[str, Episode]
    refiner_model: str
    """The refiner's model, as its server reports it."""

    @property
    def executor(self) -> str:
        return self.plan.cells[0].levels["executor"]

    @cached_property
    def models(self) -> list[str]:
        return sorted({model for it in self.episodes.values() for model in it.models})

    @cached_property
    def simulated(self) -> list[str]:
        """The roles that no real model played. A stand-in server tells by its model's name."""
        roles = {
            "executor": (self.plan.executors[self.executor], self.models),
            "refiner": (self.protocol.refiner, [self.refiner_model]),
        }
        return [
            role
            for role, (planned, models) in roles.items()
            if planned.identity.get("simulated") or any(it.startswith("simulated") for it in models)
        ]

    @cached_property
    def no_skill(self) -> _Scores | None:
        stored = (rounds[0].scores for rounds in self.rounds.values() if rounds)
        return next(stored, None) or self._scores(self.plan.cells[0])

    @cached_property
    def start(self) -> Draft:
        return starting_skill(self.plan)

    @cached_property
    def start_scores(self) -> _Scores | None:
        return self._scores(self.plan.cells[1]) if len(self.plan.cells) > 1 else None

    @cached_property
    def set_aside(self) -> dict[str, SetAside]:
        return self.folder.episodes_set_aside()

    @cached_property
    def left_out(self) -> set[int]:
        """The places of the tasks that any skill has no score on. All are compared on the rest."""
        stored = (it.scores for rounds in self.rounds.values() for it in rounds)
        return unscored([self.no_skill or (), self.start_scores or (), *stored])

    def before(self, record: Round) -> tuple[Draft, _Scores]:
        """The skill that a round began with, and its scores."""
        if record.number == 1 and self.start_scores:
            return self.start, self.start_scores
        earlier = self.rounds[record.method][max(record.number - 1, 0)]
        return earlier.skill, earlier.scores

    def _scores(self, cell: Cell) -> _Scores | None:
        """The cell's scores, once all are in: the episodes that end first are mostly wins."""
        means: list[float | None] = []
        for key in cell.keys:
            played = [self.episodes.get(f"{key}-{n}") for n in range(self.plan.repeats)]
            scores = [it.score for it in played if it and it.score is not None]
            aside = sum(f"{key}-{n}" in self.set_aside for n in range(self.plan.repeats))
            if len(scores) + aside < len(played):
                return None
            means.append(None if aside else fmean(scores))
        return tuple(means)


class EvolutionAnalysis(NamedTuple):
    results: Results
    studies: list[Study]


def analyze_evolution(folders: Sequence[StudyFolder]) -> EvolutionAnalysis:
    studies = _read_studies(folders)
    summaries, methods, warnings = [], [], []
    for study in studies:
        scoring = _Scoring(study.plan, study.left_out)
        own = [_method(study, scoring, name) for name in study.protocol.methods]
        methods += own
        summaries.append(_summary(study, scoring, own))
        prefix = f"{study.name}: " * (len(studies) > 1)
        warnings += [
            Note(kind=it.kind, message=prefix + it.message)
            for it in _study_warnings(study, summaries[-1], own, scoring.estimator)
        ]
    results: Results = {
        "format": RESULTS_FORMAT,
        "complete": all(it["complete"] for it in methods),
        "below_no_skill": _below_no_skill(methods),
        "studies": summaries,
        "methods": methods,
        "warnings": [*warnings, *_joint_warnings(studies)],
    }
    return EvolutionAnalysis(results, studies)


def _read_studies(folders: Sequence[StudyFolder]) -> list[Study]:
    if not folders:
        raise InputError("Name at least one evolution study.")
    try:
        plans = [folder.require_plan() for folder in folders]
        names, hashes = [it.study for it in plans], [it.hash for it in plans]
        for folder, plan in zip(folders, plans, strict=True):
            if plan.evolution is None:
                raise InputError(f"{folder.path} is an audit. Name only evolution studies.")
            if hashes.count(plan.hash) > 1:
                raise InputError(f"The study {plan.study} is named twice. Name it only once.")
        return [
            _read(plan.study + f"#{n}" * (names.count(plan.study) > 1), folder, plan)
            for n, (folder, plan) in enumerate(zip(folders, plans, strict=True), 1)
        ]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}).") from None


def _read(name: str, folder: StudyFolder, plan: Plan) -> Study:
    assert plan.evolution
    rounds = {method: folder.rounds(plan, method) for method in plan.evolution.methods}
    replies = (it.reply for it in folder.reader(Call) if it.executor == REFINER)
    model = next(filter(None, (reply.model for reply in replies)), "")
    return Study(name, folder, plan, plan.evolution, rounds, folder.episodes(), model)


def _summary(study: Study, scoring: "_Scoring", methods: list[MethodResults]) -> StudySummary:
    plan, no_skill, start = study.plan, study.no_skill, study.start_scores
    return {
        "study": study.name,
        "benchmark": study.protocol.benchmark,
        "executor": study.executor,
        "refiner": cast(str, study.protocol.refiner.identity.get("model", study.refiner_model)),
        "simulated": study.simulated,
        "complete": all(it["complete"] for it in methods),
        "rounds": study.protocol.rounds,
        "tasks": {split: len(positions) for split, positions in scoring.positions.items()},
        "repeats": plan.repeats,
        "no_skill": scoring.means(no_skill) if no_skill else None,
        "start": scoring.standing(no_skill, start) if no_skill and start else None,
        "below_no_skill": _below_no_skill(methods),
        "settings": study.protocol.settings.model_dump(),
        "analysis": {**plan.analysis.model_dump(mode="json"), "seed": plan.seed},
        "hash": plan.hash,
        "frozen_at": plan.created,
        "skillrc": plan.skillrc,
    }


def _below_no_skill(methods: list[MethodResults]) -> dict[str, int]:
    reported = (it["checkpoint"] for it in methods if it["rounds_run"])
    gains = [it["gains"]["held_out"] for it in reported if it]
    return {
        "count": sum(it["estimate"] < 0 for it in gains),
        "clearly": sum((it["high"] or 0) < 0 for it in gains),
        "of": len(gains),
    }


def _method(study: Study, scoring: "_Scoring", name: str) -> MethodResults:
    stored = study.rounds[name]
    rounds = list(_rounds(study, scoring, stored))
    checkpoint = last = change = None
    if learned := stored[1:]:
        # `max` keeps the earliest of equals.
        best = max(learned, key=lambda it: rounds[it.number]["validation"])
        checkpoint, last = (_checkpoint(scoring, stored[0], it) for it in (best, learned[-1]))
        change = scoring.gains(learned[0].scores, learned[-1].scores) if learned[1:] else None
    stops = ({"round": it.number, "reason": it.stopped} for it in stored if it.stopped)
    kept = checkpoint["retention"] if checkpoint else None
    return {
        "method": name,
        "study": study.name,
        "simulated": bool(study.simulated),
        "complete": len(learned) >= study.protocol.rounds,
        "rounds_run": sum(not it.stopped for it in learned),
        "stop": next(stops, None),
        "retention": kept["estimate"] if kept else None,
        "checkpoint": checkpoint,
        "last": last,
        "change": change,
        "effort": _effort(stored[-1].effort if stored else Effort()),
        "rounds": rounds,
    }


def _checkpoint(scoring: "_Scoring", no_skill: Round, record: Round) -> Checkpoint:
    standing = scoring.standing(no_skill.scores, record.scores)
    return {"round": record.number, "path": _path(record), **standing}


def _rounds(study: Study, scoring: "_Scoring", stored: list[Round]) -> Iterator[RoundResults]:
    for record in stored:
        skill, scores = study.before(record)
        was, now = scoring.means(scores), scoring.means(record.scores)
        yield {
            "round": record.number,
            **now,
            "changed": record.skill != skill,
            "overfit": now["train"] > was["train"] and now["held_out"] < was["held_out"],
            "changes": scoring.changes(scores, record.scores),
            "skill_tokens": record.skill_tokens,
            "path": _path(record),
            "findings": len(_hints(record.skill)),
            "new_findings": [it._asdict() for it in new_hints(skill, record.skill)],
            "decisions": [it.model_dump(exclude={"diff"}) for it in record.decisions],
            "effort": _effort(record.effort),
            "stopped": bool(record.stopped),
        }


def _path(record: Round) -> str | None:
    return f"checkpoints/{record.number:02d}/{record.method}" if record.skill else None


def _effort(effort: Effort) -> Row:
    return {**effort.model_dump(), "tokens": effort.tokens}


class _Scoring:
    """Means, gains and retention on each split, by the study's frozen analysis plan."""

    def __init__(self, plan: Plan, left_out: Collection[int] = ()) -> None:
        self.estimator = Estimator(plan.analysis, plan.seed)
        # A bootstrap has no width where no task differs, which would make a class look certain.
        cautious = plan.analysis.model_copy(update={"interval": "adjusted_t"})
        self._for_retention = Estimator(cautious, plan.seed)
        by_id = sorted({*range(len(plan.tasks))} - {*left_out}, key=lambda n: plan.tasks[n].id)
        self.positions: dict[str, list[int]] = {
            split: [n for n in by_id if split_of(plan.tasks[n]) == split] for split in SPLITS
        }
        for split in (it for it in SPLITS if not self.positions[it]):
            raise InputError(f"In {plan.study}, the server rejected every task of {split}.")
        self._parts = {split: _part(plan, positions) for split, positions in self.positions.items()}

    def means(self, scores: _Scores) -> Means:
        train, validation, held_out = (
            self.estimator.mean(self._parts[split], np.array(scores, float)[positions])
            for split, positions in self.positions.items()
        )
        return {"train": train, "validation": validation, "held_out": held_out}

    def changes(self, before: _Scores, after: _Scores) -> dict[str, dict[str, int]]:
        moved = _moves(before, after).round(12)
        return {
            split: {
                "repairs": int((moved[at] > 0).sum()),
                "regressions": int((moved[at] < 0).sum()),
            }
            for split, at in self.positions.items()
        }

    def gains(self, before: _Scores, after: _Scores) -> dict[str, Gain]:
        return {split: self._gain(self.estimator, split, before, after) for split in SPLITS}

    def standing(self, no_skill: _Scores, scores: _Scores) -> Standing:
        return {
            **self.means(scores),
            "gains": self.gains(no_skill, scores),
            "retention": self._retention(no_skill, scores),
        }

    def _gain(self, estimator: Estimator, split: str, before: _Scores, after: _Scores) -> Gain:
        part, differences = self._parts[split], _moves(before, after)[self.positions[split]]
        contrast = Contrast({"effect": "gain", "executor": split}, Bounded.sure(differences))
        for it in estimator.estimate(part, [contrast]):
            return {"estimate": it.estimate, "low": it.low, "high": it.high, "verdict": it.verdict}
        estimate = estimator.mean(part, differences)
        return {"estimate": estimate, "low": None, "high": None, "verdict": "undecided"}

    def _retention(self, no_skill: _Scores, scores: _Scores) -> Retention | None:
        rows: list[AnyRow] = [
            self._gain(self._for_retention, it, no_skill, scores) for it in ("held_out", "train")
        ]
        has_intervals = all(row["low"] is not None for row in rows)
        held_out, train = (
            retention.Gain(
                row["estimate"], *((row["low"], row["high"]) if has_intervals else (-1, 1))
            )
            for row in rows
        )
        if (found := retention.retention(held_out, train)) is None:
            return None
        low, high = found.bounds or (None, None)
        return {
            "estimate": found.estimate,
            "low": low,
            "high": high,
            "class": retention.class_of(found.estimate),
            "uncertain": found.uncertain,
        }


def _moves(before: _Scores, after: _Scores) -> Floats:
    return np.asarray(np.array(after, float) - np.array(before, float))


def _part(plan: Plan, positions: list[int]) -> Part:
    tasks = [plan.tasks[n] for n in positions]
    names, families = np.unique([task.family for task in tasks], return_inverse=True)
    return Part(
        where={},
        tasks=pl.Series([task.id for task in tasks]),
        family_names=names.tolist(),
        families=families,
        clusters=np.unique([task.cluster for task in tasks], return_inverse=True)[1],
        all_panels=[],
        placebo_seeds=None,
        in_subset=np.zeros(len(tasks), bool),
        pool_method=None,
        pool_hash=None,
    )


# Warnings


def _study_warnings(
    study: Study, summary: StudySummary, methods: list[MethodResults], estimator: Estimator
) -> Iterator[Notice]:
    found = (
        *_progress(study, methods),
        *_set_aside(study),
        *_models(study),
        *_limits(study, summary, methods),
    )
    yield from (Notice(kind=kind, message=message) for kind, message in found)
    yield from study.plan.warnings
    # Without outcomes, it tells only of the judge and of discarded replies.
    yield from history_notices(study.folder, study.plan, pl.DataFrame(schema=SCHEMA))
    yield from interval_warnings(estimator)


def _joint_warnings(studies: Sequence[Study]) -> Iterator[Note]:
    if len({it.protocol.rounds for it in studies}) > 1:
        counts = ", ".join(f"{it.name} {it.protocol.rounds}" for it in studies)
        message = f"The studies differ in their number of rounds: {counts}."
        yield Note(kind="unequal_rounds", message=message)


def _progress(study: Study, methods: list[MethodResults]) -> Iterator[tuple[str, str]]:
    if waiting := [it for it in methods if not it["complete"]]:
        counts = [f"{it['method']} has {len(it['rounds'][1:])}" for it in waiting]
        message = f"Of {study.protocol.rounds} rounds, {listing(counts)}."
        if len({len(it["rounds"][1:]) for it in methods}) > 1:
            message += " Methods with fewer rounds cannot be compared with the others yet."
        unfinished = (it for it in study.episodes.values() if not it.finished)
        errors = Counter(
            it.error for it in unfinished if it.error and it.key not in study.set_aside
        )
        launch = study.folder.newest_launch()
        if study.folder.capped_at(launch) is not None:
            message += " The study stopped at its max_cost."
        elif cause := study.folder.stop_reason(launch) or max(
            errors, key=errors.__getitem__, default=""
        ):
            message += f" Chief cause: {cause}"
        yield "unfinished", message
    stops: dict[str, list[str]] = {}
    for it in methods:
        if it["stop"]:
            stops.setdefault(it["stop"]["reason"], []).append(
                f"{it['method']} ran {it['rounds_run']}"
            )
    for reason, counts in stops.items():
        yield (
            "stopped",
            f"Of {study.protocol.rounds} rounds, {listing(counts)}. {reason} Later rounds repeat "
            "the last skill.",
        )


def _set_aside(study: Study) -> Iterator[tuple[str, str]]:
    if notes := study.set_aside.values():
        message = f"{len(notes):,} episode(s) are set aside, since the server rejects them."
        if tasks := [study.plan.tasks[n].id for n in sorted(study.left_out)]:
            message += f" So {len(tasks):,} task(s) are left out of every score: "
            message += f"{examples(pl.Series(tasks))}."
        yield "set_aside", f"{message} Chief cause: {chief_reason(notes)}"


def _models(study: Study) -> Iterator[tuple[str, str]]:
    if roles := study.simulated:
        yield (
            "simulated",
            f"The {listing(roles)} {'are' if roles[1:] else 'is'} simulated, so these effects are "
            "planted, not found in a model.",
        )
    if len(study.models) > 1:
        models = examples(pl.Series(study.models))
        yield "model_changed", f"The server reported several models: {models}."


def _limits(
    study: Study, summary: StudySummary, methods: list[MethodResults]
) -> Iterator[tuple[str, str]]:
    if summary["no_skill"] and summary["no_skill"]["held_out"] >= _CEILING:
        yield "ceiling", f"No Skill scores {_CEILING} or more, which leaves little room to gain."
    for end, (kind, what) in _LIMITS.items():
        ended = {key for key, it in study.episodes.items() if it.end == end}
        arms = {"No Skill": study.plan.cells[0].keys} | {
            it["method"]: study.rounds[it["method"]][it["checkpoint"]["round"]].episodes
            for it in methods
            if it["checkpoint"]
        }
        counts = {
            name: sum(f"{key}-{n}" in ended for key in keys for n in range(study.plan.repeats))
            for name, keys in arms.items()
        }
        if hit := [f"{name} {count:,}" for name, count in counts.items() if count]:
            yield kind, f"Episodes that {what}: {', '.join(hit)}. That may be part of the gains."
    garbled = [
        "{method} {effort[unusable_replies]:,} of {effort[refiner_calls]:,}".format(**it)
        for it in methods
        if it["effort"]["unusable_replies"] > _OFTEN_UNUSABLE * it["effort"]["refiner_calls"]
    ]
    if garbled:
        yield (
            "unusable_replies",
            f"Many of the refiner's replies were unusable: {', '.join(garbled)}. These scores may "
            "say more about the refiner than about the methods.",
        )
    if silent := [it["method"] for it in methods if it["effort"]["without_usage"]]:
        yield (
            "missing_usage",
            f"Some replies came without token counts, so those of {listing(silent)} are too low.",
        )


# Lint findings


class _Hint(NamedTuple):
    """A lint finding. It has its line's text and not its number, which an edit above changes."""

    kind: str
    file: str
    text: str
    message: str


def new_hints(before: Draft, after: Draft) -> list[_Hint]:
    """The lint findings in a skill that were not in the one before."""
    return list((Counter(_hints(after)) - Counter(_hints(before))).elements())


@lru_cache(maxsize=32)
def _hints(skill: Draft) -> tuple[_Hint, ...]:
    if not skill:
        return ()
    with TemporaryDirectory(prefix="skillrc-") as scratch:
        write_draft(skill, folder := Path(scratch).resolve() / "skill")
        lines = lines_of(read_skill(folder))
    texts = {(line.file, line.number): one_line(line.text, _LONGEST_QUOTE) for line in lines}
    return tuple(
        _Hint(it.kind, it.file.relative_to(folder).as_posix(), texts[it.file, it.line], it.message)
        for it in in_order(apply(lines), lines)
    )
