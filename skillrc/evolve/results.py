"""Analyses evolution studies: from their stored rounds to `evolution.json`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import polars as pl

from skillrc.audit.advice import Advice
from skillrc.audit.estimator import Estimator
from skillrc.audit.results import interval_warnings, reanalysed
from skillrc.base.errors import InputError
from skillrc.base.text import listing, one_line
from skillrc.base.version import RESULTS_FORMAT
from skillrc.engine.recorder import chief_reason
from skillrc.evolve.drafts import write_draft
from skillrc.evolve.gains import Gain, Means, Scoring, Standing, Verdicts
from skillrc.evolve.rounds import starting_skill
from skillrc.evolve.scores import Outcome, Scores
from skillrc.lint.lines import lines_of
from skillrc.lint.rules import apply, in_order
from skillrc.report.labels import Note, Row
from skillrc.skills.read import read_skill
from skillrc.sources.judging import Judging, judges_of
from skillrc.sources.outcomes import MISSING, SCHEMA, examples
from skillrc.sources.studies import history_notices
from skillrc.store.evolution import Draft, Effort, Round, unscored
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import AnalysisPlan, Cell, EvolutionPlan, Notice, Plan
from skillrc.store.records import REFINER, Call, Episode, SetAside

_CEILING = 0.9
_OFTEN_UNUSABLE = 0.2
_LONGEST_QUOTE = 200

_TaskMeans = tuple[float | None, ...]
"""One for each of the plan's tasks. None where an episode was set aside."""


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
    judges: NotRequired[list[Judging]]


@dataclass(frozen=True)
class Study:
    """What the analysis reads from an evolution study's folder."""

    name: str
    """Unique among those in one report."""
    folder: StudyFolder
    plan: Plan
    protocol: EvolutionPlan
    analysis: AnalysisPlan
    departures: list[Notice]
    """Says so if that is not the frozen plan."""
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
    def no_skill(self) -> Scores | None:
        cell, stored = self.plan.cells[0], (it[0].scores for it in self.rounds.values() if it)
        means = next(stored, None) or self._means(cell)
        return self._scores("No Skill", cell.keys, means) if means else None

    @cached_property
    def start(self) -> Draft:
        return starting_skill(self.plan)

    @cached_property
    def start_scores(self) -> Scores | None:
        cell = self.plan.cells[-1]
        means = self._means(cell) if len(self.plan.cells) > 1 else None
        return self._scores("the starting skill", cell.keys, means) if means else None

    @cached_property
    def set_aside(self) -> dict[str, SetAside]:
        return self.folder.episodes_set_aside()

    @cached_property
    def left_out(self) -> set[int]:
        """The places of the tasks that any skill has no score on. All means are over the rest."""
        stored = (it.scores for rounds in self.rounds.values() for it in rounds)
        return unscored([*(self._means(it) or () for it in self.plan.cells), *stored])

    def scores(self, record: Round) -> Scores:
        if record.number:
            name = f"{record.method}'s round {record.number}"
            return self._scores(name, record.episodes, record.scores)
        assert self.no_skill
        return self.no_skill

    def before(self, record: Round) -> tuple[Draft, Scores]:
        """The skill that a round began with, and its scores."""
        if record.number == 1 and self.start_scores:
            return self.start, self.start_scores
        earlier = self.rounds[record.method][max(record.number - 1, 0)]
        return earlier.skill, self.scores(earlier)

    def _scores(self, name: str, keys: Sequence[str], means: _TaskMeans) -> Scores:
        def outcome(key: str, mean: float | None) -> Outcome:
            if (episode := self.episodes.get(key)) and episode.score is not None:
                return Outcome(episode.score, episode.doubt)
            return Outcome(mean, MISSING if mean is None else None)

        outcomes = [
            [outcome(f"{key}-{n}", mean) for n in range(self.plan.repeats)]
            for key, mean in zip(keys, means, strict=True)
        ]
        return Scores.of(name, keys, outcomes, self.analysis.trust)

    def _means(self, cell: Cell) -> _TaskMeans | None:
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


def analyze_evolution(folders: Sequence[StudyFolder], **changes: Any) -> EvolutionAnalysis:
    """`changes` are to each study's frozen analysis plan."""
    studies, verdicts = _read_studies(folders, changes), Verdicts()
    scorings = [
        Scoring(it.plan, it.analysis, it.left_out, Advice(it.folder), verdicts) for it in studies
    ]
    by_study = [
        [_method(study, scoring, name) for name in study.protocol.methods]
        for study, scoring in zip(studies, scorings, strict=True)
    ]
    summaries = list(map(_summary, studies, scorings, by_study))
    verdicts.settle()
    methods, warnings = [], []
    for study, scoring, own, summary in zip(studies, scorings, by_study, summaries, strict=True):
        methods += own
        summary["below_no_skill"] = _below_no_skill(own)
        prefix = f"{study.name}: " * (len(studies) > 1)
        warnings += [
            Note(kind=it.kind, message=prefix + it.message)
            for it in _study_warnings(study, summary, own, scoring.estimator)
        ]
    results: Results = {
        "format": RESULTS_FORMAT,
        "complete": all(it["complete"] for it in methods),
        "below_no_skill": _below_no_skill(methods),
        "studies": summaries,
        "methods": methods,
        "warnings": [*warnings, *_joint_warnings(studies)],
    }
    if judges := judges_of((it.folder, it.plan) for it in studies):
        results["judges"] = judges
    return EvolutionAnalysis(results, studies)


def _read_studies(folders: Sequence[StudyFolder], changes: Mapping[str, Any]) -> list[Study]:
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
            _read(plan.study + f"#{n}" * (names.count(plan.study) > 1), folder, plan, changes)
            for n, (folder, plan) in enumerate(zip(folders, plans, strict=True), 1)
        ]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}).") from None


def _read(name: str, folder: StudyFolder, plan: Plan, changes: Mapping[str, Any]) -> Study:
    assert plan.evolution
    rounds = {method: folder.rounds(plan, method) for method in plan.evolution.methods}
    replies = (it.reply for it in folder.reader(Call) if it.executor == REFINER)
    model = next(filter(None, (reply.model for reply in replies)), "")
    analysis = reanalysed(plan, changes)
    return Study(name, folder, plan, plan.evolution, *analysis, rounds, folder.episodes(), model)


def _summary(study: Study, scoring: Scoring, methods: list[MethodResults]) -> StudySummary:
    plan, no_skill, start = study.plan, study.no_skill, study.start_scores
    return {
        "study": study.name,
        "benchmark": study.protocol.benchmark,
        "executor": study.executor,
        "refiner": cast(str, study.protocol.refiner.identity.get("model", study.refiner_model)),
        "simulated": study.simulated,
        "complete": all(it["complete"] for it in methods),
        "rounds": study.protocol.rounds,
        "tasks": scoring.tasks,
        "repeats": plan.repeats,
        "no_skill": scoring.means(no_skill) if no_skill else None,
        "start": scoring.standing(no_skill, start, "start") if no_skill and start else None,
        "below_no_skill": {},
        "settings": study.protocol.settings.model_dump(),
        "analysis": {**study.analysis.model_dump(mode="json"), "seed": plan.seed},
        "hash": plan.hash,
        "frozen_at": plan.created,
        "skillrc": plan.skillrc,
    }


def _below_no_skill(methods: list[MethodResults]) -> dict[str, int]:
    reported = (it["checkpoint"] for it in methods if it["rounds_run"])
    gains = [it["gains"]["held_out"] for it in reported if it]
    return {
        "count": sum(max(it["estimate"], *it.get("bounds", [-1])) < 0 for it in gains),
        "clearly": sum(it["verdict"] == "hurts" for it in gains),
        "of": len(gains),
    }


def _method(study: Study, scoring: Scoring, name: str) -> MethodResults:
    stored = study.rounds[name]
    rounds = list(_rounds(study, scoring, stored))
    checkpoint = last = change = None
    if learned := stored[1:]:
        # `max` keeps the earliest of equals.
        best = max(learned, key=lambda it: rounds[it.number]["validation"])
        checkpoint = _checkpoint(study, scoring, best, "reported")
        last = _checkpoint(study, scoring, learned[-1], "last")
        if learned[-1].episodes == best.episodes:
            # One skill has one verdict, in whichever round it is shown.
            last["gains"] = checkpoint["gains"]
        if learned[1:]:
            change = scoring.gains(study.scores(learned[0]), study.scores(learned[-1]), "change")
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


def _checkpoint(study: Study, scoring: Scoring, record: Round, question: str) -> Checkpoint:
    assert study.no_skill
    standing = scoring.standing(study.no_skill, study.scores(record), question)
    return {"round": record.number, "path": _path(record), **standing}


def _rounds(study: Study, scoring: Scoring, stored: list[Round]) -> Iterator[RoundResults]:
    for record in stored:
        (skill, was), now = study.before(record), study.scores(record)
        yield {
            "round": record.number,
            **scoring.means(now),
            "changed": record.skill != skill,
            "overfit": scoring.overfits(was, now),
            "changes": scoring.changes(was, now),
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


# Warnings


def _study_warnings(
    study: Study, summary: StudySummary, methods: list[MethodResults], estimator: Estimator
) -> Iterator[Notice]:
    found = (
        *_progress(study, methods),
        *_set_aside(study),
        *_models(study),
        *_limits(summary, methods),
    )
    yield from (Notice(kind=kind, message=message) for kind, message in found)
    yield from (*study.departures, *study.plan.warnings)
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
            message += f" So {len(tasks):,} task(s) count as missing, and are in no mean: "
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


def _limits(summary: StudySummary, methods: list[MethodResults]) -> Iterator[tuple[str, str]]:
    if summary["no_skill"] and summary["no_skill"]["held_out"] >= _CEILING:
        yield "ceiling", f"No Skill scores {_CEILING} or more, which leaves little room to gain."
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
