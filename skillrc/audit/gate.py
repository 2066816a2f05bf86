"""Decides whether a skill passes. `docs/gate.md` explains each rule."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Self

import polars as pl

from skillrc.audit.bounded import Bounded
from skillrc.audit.effects import aligned
from skillrc.audit.estimator import Contrast, Estimate, Estimator
from skillrc.audit.leave_out import whole_libraries
from skillrc.audit.limits import OF_A_LIMIT, Limit, Usage, measured
from skillrc.audit.panel import Panel, Part
from skillrc.audit.results import Analysis, advice_for, level_of
from skillrc.audit.schema import BARS
from skillrc.audit.task_changes import TESTS_CHANGED, changed_tests
from skillrc.audit.tries import Tries, Try, share_of_alpha
from skillrc.audit.versions import UNTESTED, untested, versions
from skillrc.audit.warnings import INCOMPLETE, part_warnings, reported_models
from skillrc.base.errors import InputError, suggest
from skillrc.base.version import RESULTS_FORMAT
from skillrc.report.labels import AnyRow, Row, where_label
from skillrc.sources.outcomes import examples
from skillrc.sources.studies import identity_hashes
from skillrc.stats.sample import ALPHA
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import AUDIT, Notice, Plan, described
from skillrc.store.records import attempt_of

PREVIOUS = "previous"
UNSEALED = "unsealed"
_MISSING = "missing"
MARKS = (
    "enlarged",
    "regraded",
    "plan_changed",
    "several_studies",
    "duplicates",
    "chosen",
    UNTESTED,
    TESTS_CHANGED,
    UNSEALED,
    _MISSING,
)
_OF_A_PLAN = ("enlarged", "regraded")
_OF_AN_ANALYSIS = ("plan_changed", "several_studies", "duplicates")
_REPLAY = "Play the previous version again, with the same settings."
_OF_A_BAR = ("estimate", "low", "high", "tasks", "verdict")
_PASSING = ("helps", "no_worse", "unchanged")
_IF_IT_HAS_THEM = ("small", "bounds", "withheld")
_ALSO_OF_THE_PREVIOUS = (
    "unfinished",
    "set_aside",
    "missing_tasks",
    "missing_repeats",
    "capped",
    "stopped",
    "looks",
    "played_on",
)

_ReadEarlier = Callable[[str], Analysis | None]


@dataclass(frozen=True)
class Request:
    """What the gate is asked: the bars, and the executors and levels that must pass them."""

    bars: tuple[str, ...]
    previous: str | None
    executors: tuple[str, ...]
    where: dict[str, str]
    allowed: tuple[str, ...]
    limits: tuple[Limit, ...]

    @classmethod
    def of(
        cls,
        bars: Sequence[str] = (),
        previous: str | None = None,
        executors: Sequence[str] = (),
        where: Sequence[str] = (),
        allowed: Sequence[str] = (),
        **limits: Sequence[str],
    ) -> Self:
        chosen = _among("--bar", bars, (*BARS, PREVIOUS))
        parsed = [Limit.parse(measure, it) for measure, typed in limits.items() for it in typed]
        needs_previous = PREVIOUS in (*chosen, *(it.baseline for it in parsed))
        # An unset variable in a script must not drop the bar.
        if previous == "" or (needs_previous and previous is None):
            raise InputError("Name the previous version, as in --previous outputs/before.")
        pairs = (it.partition("=") for it in where)
        levels = {factor: level for factor, is_pair, level in pairs if is_pair}
        if len(levels) < len(where):
            raise InputError("--where takes one level of each factor, as in --where skill=new.md.")
        marks = _among("--allow", allowed, MARKS)
        return cls(chosen, previous, tuple(executors), levels, marks, (*dict.fromkeys(parsed),))

    def executors_among(self, known: Sequence[str]) -> tuple[str, ...]:
        return _among("--executor", self.executors, known) or tuple(known)

    def parts_among(self, parts: Sequence[Part], levels: Mapping[str, list[str]]) -> list[Part]:
        """The parts that `--where` chooses. `levels` has every factor, swept or not."""
        for typed_factor, typed in self.where.items():
            # A study files its skills under the representation that they replace.
            is_alias = typed_factor == "skill" and "skill" not in levels
            factor = "representation" if is_alias else typed_factor
            if factor not in levels:
                fix = suggest(factor, levels) if levels else "Leave --where out."
                raise InputError(f"There is no factor {typed_factor}. {fix}")
            if (level := _level_named(typed, levels[factor])) is None:
                raise InputError(f"There is no {factor}={typed}. {suggest(typed, levels[factor])}")
            parts = [part for part in parts if _levels_of(part).get(factor, level) == level]
        if not parts:
            raise InputError("No skill to judge has those levels. Check --where and --previous.")
        # A library that lacks a skill is no version of it, unless --where asks for that.
        return whole_libraries(list(parts)) or list(parts)


@dataclass(frozen=True)
class _Arms:
    """One executor's arms at one level of each swept factor."""

    analysis: Analysis
    part: Part
    executor: str
    finder: Tries | None = None

    @property
    def label(self) -> str:
        return self.executor + where_label(self.part.where)

    @cached_property
    def panel(self) -> Panel:
        return next(it for it in self.part.all_panels if it.executor == self.executor)

    @cached_property
    def named(self) -> set[str]:
        """The arms that have rows, with or without a score."""
        own = (it for it in self.part.all_panels if it.executor == self.executor)
        return {arm for panel in own for arm in panel.all_rows["content"].unique()}

    @cached_property
    def skill_rows(self) -> pl.DataFrame:
        return self.panel.all_rows.filter(pl.col("content") == "true")

    @cached_property
    def gaps(self) -> set[str]:
        """The kinds of warning by which this executor's own data are incomplete."""
        if self.analysis.results["complete"]:
            return set()
        alone = replace(self.part, all_panels=[self.panel])
        kinds = {notice.kind for notice in part_warnings(alone, None, [self.executor])}
        # Some gaps leave no row: a log's lost samples, and the tasks past a study's last look.
        if {it.kind for it in self.analysis.outcomes.notices} & {"missing_tasks", "unfinished"}:
            kinds.add("unknown_tasks")
        return kinds & {*INCOMPLETE, "unknown_tasks"}

    @cached_property
    def tries(self) -> list[Try]:
        return self.finder.of(self.executor, _levels_of(self.part)) if self.finder else []

    @property
    def can_be_bounded(self) -> bool:
        return not self.gaps & {"missing_arm", "missing_pair", "unknown_tasks"}

    def usage(self, content: str) -> Usage:
        return Usage(self.analysis, self.part, self.panel, content)


def judge(
    analysis: Analysis, request: Request, read_earlier: _ReadEarlier, changes: Row | None = None
) -> Row:
    """The gate's decision, as `skillrc gate --json` prints it. `changes` are since `--base`."""
    results = analysis.results
    for _, plan in analysis.outcomes.studies:
        confirm_audit(plan)
    previous = (
        _Previous.find(request.previous, analysis, read_earlier) if request.previous else None
    )
    known = [row["executor"] for row in results["executors"]]
    executors = request.executors_among(known)
    candidates = [part for part in analysis.parts if not (previous and previous.is_in(part))]
    parts = request.parts_among(candidates, _factor_levels(analysis))
    before = previous.analysis.outcomes.studies if previous else []
    finder = next((Tries(it, plan, before) for it, plan in analysis.outcomes.studies if it), None)
    judged = [_Arms(analysis, part, executor, finder) for part in parts for executor in executors]
    effects = _effects_asked_for(request, judged)
    pairs = [(arms, previous.of(arms) if previous else None) for arms in judged]

    bars = [row for pair in pairs for row in _bars(*pair, effects, request.allowed)]
    limits = [_limit(limit, *pair) for pair in pairs for limit in request.limits]
    marks = [*_marks(analysis, pairs), *_chosen_mark(parts, candidates)]
    if changes:
        is_same = all(
            old and _is_unchanged(new, old) and not _untested(new, old) for new, old in pairs
        )
        marks += changed_tests(changes, same_skill=is_same)
    if any(row["worst_case"] for row in bars):
        message = "Missing episodes count as 0 for the skill, and as 1 for what it must beat."
        marks.append(Notice(kind=_MISSING, message=message))
    outcomes = {row["outcome"] for row in (*bars, *limits)}
    outcomes |= {"not_passed" for mark in marks if mark.kind not in request.allowed}
    outcome = next(it for it in ("unfinished", "not_passed", "passed") if it in outcomes)
    left_out = [it for it in known if it not in executors]
    notes = [*_earlier_tries(judged), *_unshared_tasks(pairs)]
    notes += [*_notes(analysis, effects, previous, left_out)]
    return {
        "format": RESULTS_FORMAT,
        "outcome": outcome,
        "bars": bars,
        "limits": limits,
        "changes": changes,
        "marks": [
            mark.model_dump() | {"allowed": mark.kind in request.allowed}
            for mark in dict.fromkeys(marks)
        ],
        "previous": request.previous,
        "executors": [row for row in results["executors"] if row["executor"] in executors],
        "analysis": results["analysis"],
        "stopping": results["stopping"],
        "sources": results["sources"],
        "loading": [
            row
            for row in results["loading"]
            if row["executor"] in executors and row.get("where", {}) in map(_levels_of, parts)
        ],
        "warnings": [note.model_dump() for note in dict.fromkeys(notes)],
    }


def _effects_asked_for(request: Request, judged: Sequence[_Arms]) -> list[str]:
    ran = {"none"}.union(*(arms.named for arms in judged))
    usual = [effect for effect, arm in BARS.items() if arm in ran]
    effects = [bar for bar in request.bars if bar != PREVIOUS] if request.bars else usual
    for arms in judged:
        baselines = ["none"] * any(it.baseline == "none" for it in request.limits)
        for arm in ("true", *(BARS[effect] for effect in effects), *baselines):
            if arm not in arms.named:
                raise InputError(
                    f"{arms.label} has no episodes of content={arm}, so it cannot be judged. Play "
                    "them, or say what must hold with --bar, --executor or --where."
                )
    return effects


def _bars(
    new: _Arms, old: _Arms | None, effects: Sequence[str], allowed: Sequence[str]
) -> Iterator[Row]:
    bound = _MISSING in allowed
    for bar in (*effects, *[PREVIOUS] * bool(old)):
        other = old if old and bar == PREVIOUS else new
        whole = not (new.gaps or other.gaps)
        worst_case = not whole and bound and new.can_be_bounded and other.can_be_bounded
        row: Row = {"bar": bar, "executor": new.executor, **new.part.where}
        row |= dict.fromkeys(_OF_A_BAR)
        if whole or worst_case:
            found = _against(new, other) if bar == PREVIOUS else _effect(new, bar)
            if whole and not found:
                raise _too_few(new, bar)
            row |= {key: found[key] for key in (*_OF_A_BAR, *_IF_IT_HAS_THEM) if key in found}
        # What fails only for episodes that were lost is an outage, not a bad skill.
        failure = "not_passed" if whole else "unfinished"
        # Neither a gain nor a loss counts while it is within the margin.
        passed = row["verdict"] in (("worse",) if "small" in row else _PASSING)
        passed |= row["verdict"] == UNTESTED and UNTESTED in allowed
        outcome = "passed" if passed else failure
        yield row | {"worst_case": worst_case, "tries": len(new.tries), "outcome": outcome}


def _limit(limit: Limit, new: _Arms, old: _Arms | None) -> Row:
    row: Row = {**limit._asdict(), "executor": new.executor, **new.part.where}
    row |= dict.fromkeys(OF_A_LIMIT)
    other = old if old and limit.baseline == PREVIOUS else new
    # The episodes that are missing are often the longest, and usage has no worst case.
    if new.gaps or other.gaps:
        return row | {"outcome": "unfinished"}
    baseline = other.usage("none" if other is new else "true") if limit.baseline else None
    row |= measured(limit, new.usage("true"), baseline, _estimator(new, other))
    return row | {"outcome": "passed" if row["verdict"] in ("within", "near") else "not_passed"}


def _effect(arms: _Arms, effect: str) -> AnyRow:
    """The report's own row, held to a stricter level after tries that failed. Empty if none."""
    place = (effect, arms.executor, arms.part.where.get("where"))
    rows = arms.analysis.results["effects"]
    row = next(
        (it for it in rows if (it["effect"], it["executor"], it.get("where")) == place), None
    )
    if row is None or row["verdict"] != "helps" or "small" in row:
        return row or {}
    differences = arms.panel.bounded()[effect]
    if "bounds" in row and _may_be_small(arms, effect, differences):
        advice = advice_for(arms.analysis.outcomes)
        withheld = advice.explained(differences.counts, "could leave this gain within the margin")
        return {**row, "verdict": "undecided", "withheld": withheld}
    if (share := share_of_alpha(arms.tries)) == 1:
        return row
    stricter = _estimate(arms, arms, effect, differences, share)
    if stricter and stricter.verdict == "helps":
        return row
    message = (
        "With the other tries that failed, luck would give this result too often. To settle it, "
        "run one study on new tasks, of the size that skillrc power gives."
    )
    withheld = {"cause": "earlier_tries", "message": message}
    return {**row, "verdict": "undecided", "withheld": withheld}


def _may_be_small(arms: _Arms, effect: str, differences: Bounded) -> bool:
    """Whether a gain is small as it was scored, or with the episodes in doubt at their worst."""
    cases = map(Bounded.sure, (differences.seen, differences.least))
    return any(found.small for it in cases if (found := _estimate(arms, arms, effect, it)))


def _against(new: _Arms, old: _Arms) -> AnyRow:
    """The new version less the old. Empty with too few tasks."""
    if _is_unchanged(new, old) and not new.gaps:
        tasks = int(new.panel.usable.sum())
        verdict = UNTESTED if _untested(new, old) else "unchanged"
        return {"estimate": 0.0, "low": 0.0, "high": 0.0, "tasks": tasks, "verdict": verdict}
    difference = _difference(new, old, "true")
    if not (found := _estimate(new, old, PREVIOUS, difference, share_of_alpha(new.tries))):
        return {}
    row = {key: it for key, it in found.row().items() if key != "small"}
    if found.no_large_loss:
        row |= {"verdict": "no_worse"} if found.no_worse else {"verdict": "worse", "small": True}
        row["withheld"] = None
    elif found.verdict == "hurts":
        row["verdict"] = "worse"
    else:
        row["verdict"] = "undecided"
        if found.bounds and not found.withheld and found.low > -new.analysis.method.margin:
            advice = advice_for(new.analysis.outcomes)
            row["withheld"] = advice.withheld(difference.counts, *found.bounds)
    if old.analysis is not new.analysis and (drift := _drift(new, old)):
        row |= {"verdict": "undecided", "small": None}
        row["withheld"] = {"cause": "drift", "message": drift}
    return {key: it for key, it in row.items() if it is not None}


def _drift(new: _Arms, old: _Arms) -> str | None:
    """Why two studies cannot be compared, if their scores without a skill differ."""
    if not all("none" in it.panel.arms for it in (new, old)):
        return None
    moved = _estimate(new, old, PREVIOUS, Bounded.sure(_difference(new, old, "none").seen))
    if not moved or moved.verdict not in ("helps", "hurts"):
        return None
    return (
        f"Without a skill, scores moved by {moved.estimate:+.3f} between the two studies, so the "
        "server has changed. Play both versions together: skillrc run skill=OLD,NEW"
    )


def _difference(new: _Arms, old: _Arms, arm: str) -> Bounded:
    return new.panel.bounded_arm(arm) - aligned(old.panel.bounded_arm(arm), old.part, new.part)


def _estimate(
    arms: _Arms, other: _Arms, effect: str, differences: Bounded, share: float = 1
) -> Estimate | None:
    contrast = Contrast({"effect": effect, "executor": arms.executor}, differences)
    return next(iter(_estimator(arms, other, share).estimate(arms.part, [contrast])), None)


def _estimator(arms: _Arms, other: _Arms, share: float = 1) -> Estimator:
    looks = filter(None, (level_of(it.analysis.outcomes) for it in (arms, other)))
    strictest = min(looks, key=lambda level: level.alpha, default=None)
    # Two versions tie on most tasks, and there a bootstrap is too narrow.
    method = arms.analysis.method.model_copy(update={"interval": "adjusted_t"})
    return Estimator(method, 0, strictest, advice_for(arms.analysis.outcomes), share)


def _earlier_tries(judged: Sequence[_Arms]) -> Iterator[Notice]:
    for arms in (it for it in judged if it.tries):
        message = f"{arms.label}: {len(arms.tries)} other try(s) of this skill on these tasks"
        if failed := [it.study for it in arms.tries if not it.passed]:
            level = 1 - ALPHA * share_of_alpha(arms.tries)
            message += (
                f", of which {len(failed)} did not pass ({examples(pl.Series(failed))}). So each "
                f"bar must hold at {100 * level:.4g}%, in place of 95%."
            )
        else:
            message += ", which all passed."
        yield Notice(kind="earlier_tries", message=message)


def _too_few(arms: _Arms, bar: str) -> InputError:
    return InputError(f"{arms.label} has too few tasks for an interval of {bar}. Add tasks.")


def _marks(analysis: Analysis, pairs: Sequence[tuple[_Arms, _Arms | None]]) -> Iterator[Notice]:
    """All marks. A version that is the previous one unchanged has that one's marks."""
    own = []
    for new, old in pairs:
        yield from _untested(new, old) if old else ()
        if (
            old is not None
            and old.analysis is not analysis
            and _is_unchanged(new, old)
            and old.analysis.results["analysis"] == analysis.results["analysis"]
        ):
            yield from _marks_of(old.analysis, [old])
        else:
            own.append(new)
    yield from _marks_of(analysis, own)


def _unshared_tasks(pairs: Sequence[tuple[_Arms, _Arms | None]]) -> Iterator[Notice]:
    for new, old in pairs:
        for which, one, other in [("previous", old, new), ("new", new, old)]:
            if one and other and (lone := sorted({*one.part.tasks} - {*other.part.tasks})):
                message = (
                    f"{len(lone):,} task(s) were played by the {which} version only, and are not "
                    f"compared: {examples(pl.Series(lone), 10)}."
                )
                yield Notice(kind="not_judged", message=message)


def _notes(
    analysis: Analysis,
    effects: Sequence[str],
    previous: "_Previous | None",
    left_out: Sequence[str],
) -> Iterator[Notice]:
    if left_out:
        yield Notice(kind="not_judged", message=f"Executors not judged: {', '.join(left_out)}.")
    if "gain" in effects and len(effects) == 1:
        message = "No control is judged, so any text of this length might gain as much."
        yield Notice(kind="no_control", message=message)
    elif "content" in effects and "relevance" not in effects:
        message = "Irrelevant text is not judged, so a pass does not say that the gain is content."
        yield Notice(kind="no_control", message=message)
    if previous and not previous.level:
        yield Notice(
            kind="earlier_study", message="The previous version was played in another study."
        )
        for it in previous.analysis.results["warnings"]:
            if it["kind"] in _ALSO_OF_THE_PREVIOUS:
                yield Notice(kind=it["kind"], message=f"Previous version: {it['message']}")
    yield from (Notice(**it) for it in analysis.results["warnings"])


def _levels_of(part: Part) -> dict[str, str]:
    return dict(part.where.get("where", {}))


def _level_named(typed: str, levels: Sequence[str]) -> str | None:
    """The level that the user means, if any. A skill's is a path, so ./old/ matches old."""
    if typed in levels:
        return typed
    return next((level for level in levels if PurePath(level) == PurePath(typed)), None)


def confirm_audit(plan: Plan) -> None:
    if plan.kind != AUDIT:
        raise InputError(
            f"{plan.study} is {described(plan.kind)}, and the gate judges audits. Audit the skill, "
            "a checkpoint or a pruned skill, with skill=PATH content=none,true,placebo, and name "
            "that study."
        )


def _among(flag: str, given: Iterable[str], known: Sequence[str]) -> tuple[str, ...]:
    """The given names, in the order of `known`. Commas divide them, unless a name has one."""
    lists = ([text] if text in known else text.split(",") for text in given)
    names = [name.strip() for listed in lists for name in listed]
    for name in names:
        if name not in known:
            raise InputError(f"There is no {flag} {name or repr(name)}. {suggest(name, known)}")
    return tuple(name for name in known if name in names)


# Marks: what could have been chosen after a look at the results. Each needs `--allow` to pass.


def _marks_of(analysis: Analysis, judged: Sequence[_Arms]) -> Iterator[Notice]:
    """A study's marks. `judged` lacks the previous version, whose episodes may be reused."""
    outcomes = analysis.outcomes
    for _, plan in outcomes.studies:
        yield from (it for it in plan.warnings if it.kind in (*_OF_A_PLAN, UNSEALED))
    yield from (
        Notice(**it) for it in analysis.results["warnings"] if it["kind"] in _OF_AN_ANALYSIS
    )
    if outcomes.studies and len(outcomes.sources) > len(outcomes.studies):
        message = "Tables or logs were added to a study, whose frozen plan does not cover them."
        yield Notice(kind="several_studies", message=message)
    if _were_reused(analysis, judged):
        yield Notice(
            kind="enlarged",
            message="This skill's replies come from an earlier study, so they were in before "
            "these tasks, this grader and this rule were frozen.",
        )


def _chosen_mark(judged: list[Part], candidates: list[Part]) -> Iterator[Notice]:
    # Libraries that lack a skill were no choice, unless one of them is judged.
    candidates = whole_libraries(candidates) if whole_libraries(judged) else candidates
    if len(judged) < len(candidates):
        yield Notice(
            kind="chosen",
            message=f"Only {len(judged)} of {len(candidates)} skills or levels are judged. The "
            "best of several passes by luck more often than one that was named beforehand.",
        )


def _were_reused(analysis: Analysis, judged: Sequence[_Arms]) -> bool:
    """Whether the skill's replies were in before the tasks, the grader and the rule were frozen."""
    studies = analysis.outcomes.studies
    for arms in judged:
        for (name,), rows in arms.skill_rows.group_by("reused_from"):
            if name is None:
                players = [folder for folder, plan in studies if folder and plan.scoring]
            elif len(studies) == 1 and (twin := _twin(name, *studies[0])):
                players = [twin]
            else:
                return True
            # Replies that were graded anew make episodes of the study's own.
            attempts = {attempt_of(key.rpartition("/")[2]) for key in rows["episode"].drop_nulls()}
            calls = (call for folder in players for call in folder.replies())
            if any(it.reused and attempt_of(it.episode) in attempts for it in calls):
                return True
    return False


def _twin(name: str, folder: StudyFolder | None, plan: Plan) -> StudyFolder | None:
    """The study of that name beside this one, if it asked the very same and has no mark."""

    def question(it: Plan) -> object:
        keys = {key for cell in it.cells if cell.levels["content"] == "true" for key in cell.keys}
        return keys, {*it.tasks}, it.repeats, it.analysis, it.stopping

    with suppress(InputError, OSError):
        other = folder and StudyFolder(folder.path.resolve().parent / name)
        if other and (its := other.plan()) and question(its) == question(plan):
            return None if any(it.kind in _OF_A_PLAN for it in its.warnings) else other
    return None


# The previous version


@dataclass(frozen=True)
class _Previous:
    """The version to be no worse than: another level of the same study, or an earlier study."""

    name: str
    analysis: Analysis
    level: dict[str, str]
    """Empty for an earlier study."""

    @classmethod
    def find(cls, name: str, analysis: Analysis, read_earlier: _ReadEarlier) -> Self:
        swept = {it: _factor_levels(analysis)[it] for it in analysis.outcomes.factors}
        found = {k: level for k, levels in swept.items() if (level := _level_named(name, levels))}
        if len(found) > 1:
            raise InputError(f"{name} is a level of {' and of '.join(found)}. Rename one of them.")
        if found:
            return cls(name, analysis, found)
        if (earlier := read_earlier(name)) is None:
            levels = ", ".join(level for levels in swept.values() for level in levels)
            fix = f"Choose from: {levels}." if levels else "Play both, with skill=OLD,NEW."
            raise InputError(
                f"--previous {name} is no skill of this study, and no study. {fix} Or name the "
                "folder of its own study."
            )
        if _origins(earlier) & _origins(analysis):
            raise InputError(f"--previous {name} is what is being judged. Name an earlier study.")
        for _, plan in earlier.outcomes.studies:
            confirm_audit(plan)
        return cls(name, earlier, {})

    def is_in(self, part: Part) -> bool:
        return bool(self.level) and self.level.items() <= _levels_of(part).items()

    def of(self, new: _Arms) -> _Arms:
        """This version's arms for the same executor, at the same level of every other factor."""
        wanted = _all_levels(new) | self.level
        parts = [
            part
            for part in self.analysis.parts
            if all(wanted.get(factor, level) == level for factor, level in _levels_of(part).items())
        ]
        if len(parts) != 1:
            raise InputError(
                f"--previous {self.name} has {'several' if parts else 'no'} skills or levels that "
                f"match {new.label}. Play the previous version in a study of its own."
            )
        old = _Arms(self.analysis, parts[0], new.executor)
        if "true" not in old.named:
            raise InputError(
                f"--previous {self.name} has no episodes of content=true on {new.executor}. Play "
                "them, or leave that executor out with --executor."
            )
        if not self.level:
            self._confirm_alike(new, old)
        return old

    def _confirm_alike(self, new: _Arms, old: _Arms) -> None:
        """Refuses an earlier study that differs in more than the skill."""
        if not {*new.part.tasks} & {*old.part.tasks}:
            raise InputError(f"--previous {self.name} played none of these tasks. {_REPLAY}")
        for what, of in _MUST_AGREE.items():
            ours, theirs = of(new), of(old)
            if any(ours[key] != theirs[key] for key in ours.keys() & theirs.keys()):
                raise InputError(
                    f"--previous {self.name} was played with {what} on {new.executor}, so more "
                    f"than the skill differs. {_REPLAY}"
                )


def _is_unchanged(new: _Arms, old: _Arms) -> bool:
    """Whether both versions have the same episode keys. A table's keys prove nothing."""
    if not (new.analysis.outcomes.studies and old.analysis.outcomes.studies):
        return False
    return not new.skill_rows["episode"].null_count() and (
        {*new.skill_rows["episode"]} == {*old.skill_rows["episode"]}
    )


def _untested(new: _Arms, old: _Arms) -> list[Notice]:
    ours, theirs = (versions(it.analysis.outcomes, _cell_levels(it)) for it in (new, old))
    return [*untested(new.label, ours, theirs, same_episodes=_is_unchanged(new, old))]


def _cell_levels(arms: _Arms) -> dict[str, str]:
    return _all_levels(arms) | {"executor": arms.executor, "content": "true"}


def _factor_levels(analysis: Analysis) -> dict[str, list[str]]:
    outcomes = analysis.outcomes
    return {
        factor: outcomes.table[factor].unique(maintain_order=True).to_list()
        for factor in outcomes.factor_columns
    }


def _origins(analysis: Analysis) -> set[object]:
    return {it.get("hash") or Path(it["name"]).resolve() for it in analysis.outcomes.sources}


def _all_levels(arms: _Arms) -> dict[str, str]:
    return {factor: arms.skill_rows[factor][0] for factor in arms.analysis.outcomes.factor_columns}


def _identity(arms: _Arms) -> dict[object, object]:
    known = {identity_hashes(plan).get(arms.executor) for _, plan in arms.analysis.outcomes.studies}
    return {arms.executor: known - {None}} if known else {}


def _models(arms: _Arms) -> dict[object, object]:
    models = reported_models(arms.skill_rows).to_list()
    return {arms.executor: models} if models else {}


def _pairs(arms: _Arms) -> dict[object, object]:
    return {arms.executor: {*arms.skill_rows["demo_pair"]}}


def _setups(arms: _Arms) -> dict[object, object]:
    own = _cell_levels(arms)
    return {
        (task.id, cell.levels["demo_pair"]): setup
        for _, plan in arms.analysis.outcomes.studies
        for cell in plan.cells
        if cell.levels.items() >= own.items()
        for task, setup in zip(plan.tasks, cell.setups, strict=True)
    }


_MUST_AGREE = {
    "another model, server or decoding": _identity,
    "another version of the model": _models,
    "other demonstrations": _pairs,
    "other questions, prompts, limits or grading": _setups,
}
