"""Tells a Python check that crashed from one that failed. Both exit with 1."""

import re
from collections.abc import Collection
from pathlib import Path

_FRAME = re.compile(r'^  File "(.+)", line \d+', re.M)
_EXCEPTION = re.compile(r"^(\w[\w.]*)(?::|$)", re.M)
_NO_MODULE = re.compile(r"\S*python[\d.]*: No module named \S+")
_TEST_SUMMARY = re.compile(r"^(FAILED \(|Ran \d+ tests? in )", re.M)
_NAMED_LIKE_A_CHECK = re.compile(r"(check|test|grade|verify)\w*\.py")


def own_crash(stderr: str, scratch: Collection[Path], own: Collection[Path], inline: bool) -> bool:
    """Whether it died of an exception that is no failed assertion, outside the agent's code.

    The agent's code is what lies in the `scratch` folders but for the check's `own` files, and what
    the check has passed to `exec`. An `inline` check, given with -c, is itself called <string>.
    """
    if _NO_MODULE.fullmatch(stderr.strip()):
        return True
    last = stderr.rpartition("Traceback (most recent call last):")[2]
    frames = list(_FRAME.finditer(last))
    raised = _EXCEPTION.search(last, frames[-1].end()) if frames else None
    if not raised or raised[1] == "AssertionError" or _TEST_SUMMARY.search(last):
        return False
    names = [it[1] for it in frames if not it[1].startswith("<frozen")][inline:]
    # As in: cannot import name 'solve' from 'solution' (/workspace/solution.py)
    names += re.findall(r"\((/.+\.py)\)", last[raised.start() :])
    return not any(it.startswith("<") or _is_agents(Path(it), scratch, own) for it in names)


def _is_agents(file: Path, scratch: Collection[Path], own: Collection[Path]) -> bool:
    if file in own or _NAMED_LIKE_A_CHECK.fullmatch(file.name):
        return False
    return not file.is_absolute() or any(map(file.is_relative_to, scratch))
