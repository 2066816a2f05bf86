"""What the gate is asked, checked before any study is read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from skillrc.audit.gate.arms import level_named, levels_of
from skillrc.audit.gate.limits import Limit
from skillrc.audit.gate.marks import MARKS
from skillrc.audit.leave_out import whole_libraries
from skillrc.audit.panel import Part
from skillrc.audit.schema import BARS
from skillrc.base.errors import InputError, suggest
from skillrc.store.plan import AUDIT, Plan, described

PREVIOUS = "previous"


@dataclass(frozen=True)
class Request:
    """What the gate is asked: the bars, and the executors and levels that must pass them."""

    bars: tuple[str, ...]
    previous: str | None
    executors: tuple[str, ...]
    where: dict[str, str]
    allowed: tuple[str, ...]
    limits: tuple[Limit, ...]
    these_tasks: bool

    @classmethod
    def of(
        cls,
        bars: Sequence[str] = (),
        previous: str | None = None,
        executors: Sequence[str] = (),
        where: Sequence[str] = (),
        allowed: Sequence[str] = (),
        these_tasks: bool = False,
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
        distinct = (*dict.fromkeys(parsed),)
        return cls(chosen, previous, tuple(executors), levels, marks, distinct, these_tasks)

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
            if (level := level_named(typed, levels[factor])) is None:
                raise InputError(f"There is no {factor}={typed}. {suggest(typed, levels[factor])}")
            parts = [part for part in parts if levels_of(part).get(factor, level) == level]
        if not parts:
            raise InputError("No skill to judge has those levels. Check --where and --previous.")
        # A library that lacks a skill is no version of it, unless --where asks for that.
        return whole_libraries(list(parts)) or list(parts)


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
