"""Grades labelled replies, and counts those that are misgraded and those in doubt.

    python -m benchmarks.reading FILE.jsonl ... [--show]

A row has `grader`, `question`, `answer`, `reply` and `right_score`, and may have `choices`,
`grading` and `style`. A reply in doubt is not misgraded, since no verdict rests on it. The rows of
a judge are skipped.
"""

import argparse
import asyncio
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from skillrc.agent.player import answer_of
from skillrc.executors.protocol import Reply, Request
from skillrc.graders import Attempt, Problem
from skillrc.graders.registry import load_grader


async def _no_judge(request: Request) -> Reply:
    raise AssertionError("Only the rules are measured.")


def outcome(row: dict[str, Any]) -> str:
    answers = row["answer"] if isinstance(row["answer"], list) else [row["answer"]]
    problem = Problem("", row["question"], tuple(answers), tuple(row.get("choices") or ()))
    grader = load_grader(row["grader"], row.get("grading", {}))
    grade = asyncio.run(grader.grade(problem, Attempt(answer_of(row["reply"])), _no_judge))
    if grade.doubt:
        return "in doubt"
    return "right" if abs(grade.score - row["right_score"]) < 0.01 else "misgraded"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--show", action="store_true", help="print the replies that are not right")
    options = parser.parse_args()
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for file in options.files:
        for row in map(json.loads, file.read_bytes().splitlines()):
            if row["grader"] != "judge":
                counts[f"{file.stem} {row.get('style', '')}"][found := outcome(row)] += 1
                if options.show and found != "right":
                    print(f"{found}: {row['grader']} {row['answer']!r} {row['reply']!r}")
    for name, own in counts.items():
        kinds = ("misgraded", "in doubt")
        shares = (f"{own[it]} {it} ({own[it] / own.total():.1%})" for it in kinds)
        print(f"{name.strip()}: {own.total()} replies, {', '.join(shares)}")


if __name__ == "__main__":
    main()
