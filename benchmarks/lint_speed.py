"""CPU time to read and lint a skill, at its own size and at ten times that.

python -m benchmarks.lint_speed SKILL [TASKS]
"""

import sys
from pathlib import Path

from benchmarks.reading_speed import cpu_seconds
from skillrc.lint.commands import Grammar
from skillrc.lint.leaks import Leaks, read_tasks
from skillrc.lint.lines import lines_of
from skillrc.lint.rules import FAILURE_MODES, Rule, apply
from skillrc.skills.read import read_skill

# One long line of each would show a pattern that backtracks.
AWKWARD = (
    "a",
    "a_",
    "a-",
    "1,",
    "`",
    "'A",
    " " * 999 + "a",
    "for ",
    "Always ",
    "/home/",
    "put X ",
    "检查",
    ". ",
)


def seconds(text: str, rules: list[Rule]) -> float:
    return cpu_seconds(text, lambda path: apply(lines_of(read_skill(path)), rules), "skill.txt")


def main() -> None:
    rules: list[Rule] = [*FAILURE_MODES, Grammar(["move"]).find]
    rules += [Leaks(read_tasks(Path(path), {})[0]).find for path in sys.argv[2:]]
    texts = {"skill": Path(sys.argv[1]).read_text(encoding="utf-8") + "\n"}
    texts |= {repr(it): it * (10_000 // len(it)) for it in AWKWARD}
    for name, text in texts.items():
        once, tenfold = (seconds(f"x\n{text * times}x", rules) for times in (1, 10))
        print(f"{name:12.12} {once:.3f} s, ten times {tenfold:.3f} s, ratio {tenfold / once:.1f}")


if __name__ == "__main__":
    main()
