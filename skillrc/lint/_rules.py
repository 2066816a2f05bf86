from collections.abc import Callable, Iterable, Sequence

from skillrc.lint._finding import Finding
from skillrc.lint._lines import Line
from skillrc.lint._orders import unconfined
from skillrc.lint._values import hard_coded

Rule = Callable[[Line], Iterable[Finding]]
FAILURE_MODES: tuple[Rule, ...] = (hard_coded, unconfined)


def apply(lines: Sequence[Line], rules: Sequence[Rule] = FAILURE_MODES) -> list[Finding]:
    return [finding for line in lines for rule in rules for finding in rule(line)]


def in_order(findings: Iterable[Finding], lines: Sequence[Line]) -> list[Finding]:
    """As the skill is read, and without repeats."""
    files = {file: place for place, file in enumerate(dict.fromkeys(it.file for it in lines))}
    return sorted(dict.fromkeys(findings), key=lambda it: (files[it.file], it.line))
