from collections.abc import Iterable

from skillrc.lint._finding import Finding
from skillrc.lint._lines import Line
from skillrc.lint._orders import unconfined
from skillrc.lint._values import hard_coded


def failure_modes(lines: Iterable[Line]) -> list[Finding]:
    return [it for line in lines for rule in (hard_coded, unconfined) for it in rule(line)]
