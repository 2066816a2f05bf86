"""Lint's precision and recall on held-out lines of real skills.

    python -m benchmarks.lint_accuracy DATA            # the figures, from the stored labels
    python -m benchmarks.lint_accuracy DATA --sample   # the lines to label, shuffled

DATA is a checkout of SkillLearnBench. lint_labels/guide.md has the split and the labels.
"""

import argparse
import csv
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from skillrc.base.hashing import digest, uniform
from skillrc.lint.lines import Line, lines_of
from skillrc.lint.rules import apply
from skillrc.skills.read import read_skill

LABELS = Path(__file__).with_name("lint_labels") / "labels.csv"
LONG = 80
SAMPLED = {"flagged": 80, "long": 60, "short": 100}
KINDS = ("hard_coded", "unconditioned", "global_rule")


@dataclass(frozen=True)
class Case:
    file: str
    number: int
    text: str
    flags: frozenset[str]
    seen: Line | None

    @property
    def stratum(self) -> str:
        return "flagged" if self.flags else "long" if len(self.text) >= LONG else "short"

    @property
    def key(self) -> tuple[str, int, str]:
        return self.file, self.number, digest(self.text)


def held_out(data: Path) -> dict[str, list[Case]]:
    """By stratum, in a seeded order. A line that is repeated counts once."""
    cases: dict[str, Case] = {}
    for file in map(data.joinpath, LABELS.with_name("held_out.txt").read_text().splitlines()):
        lines = [line for line in lines_of(read_skill(file)) if line.file == file]
        seen, flags = {line.number: line for line in lines}, defaultdict(set)
        for finding in apply(lines):
            flags[finding.line].add(str(finding.kind))
        name = file.relative_to(data).as_posix()
        for number, row in enumerate(file.read_text(encoding="utf-8").split("\n"), start=1):
            text = row.strip()
            if any(map(str.isalpha, text)):
                case = Case(name, number, text, frozenset(flags[number]), seen.get(number))
                cases.setdefault(text, case)
    ordered = sorted(cases.values(), key=lambda case: uniform("sample", case.text))
    return {name: [it for it in ordered if it.stratum == name] for name in SAMPLED}


def sample(strata: dict[str, list[Case]]) -> list[Case]:
    chosen = [case for name, size in SAMPLED.items() for case in strata[name][:size]]
    return sorted(chosen, key=lambda case: uniform("shuffle", case.text))


def figures(data: Path) -> dict[str, dict[str, float]]:
    strata = held_out(data)
    with LABELS.open(encoding="utf-8") as file:
        labels = {
            (row["file"], int(row["line"]), row["hash"]): set(row["label"].split()) - {"fine"}
            for row in csv.DictReader(file)
        }
    if labels.keys() != {case.key for case in sample(strata)}:
        raise SystemExit("The rules or the skills have changed. Label a fresh held-out sample.")
    result = {"lines": {name: float(len(cases)) for name, cases in strata.items()}}
    result["lines"]["labelled"] = len(labels)
    for name, kinds in {"all": set(KINDS), **{kind: {kind} for kind in KINDS}}.items():
        result[name] = _accuracy(strata, labels, kinds)
    return result


def _accuracy(
    strata: dict[str, list[Case]], labels: dict[tuple[str, int, str], set[str]], kinds: set[str]
) -> dict[str, float]:
    """A flag is right only if the line was labelled with that same kind."""
    drawn = {name: strata[name][:size] for name, size in SAMPLED.items()}
    flagged = [case for case in drawn["flagged"] if case.flags & kinds]
    found = [case for case in flagged if case.flags & kinds & labels[case.key]]
    missed = {
        name: sum(bool(labels[case.key] & kinds) and case not in found for case in cases)
        for name, cases in drawn.items()
    }
    result: dict[str, float] = {"flagged": len(flagged), "right": len(found)}
    result["missed"] = sum(missed.values())
    if not found:
        return result
    rng = np.random.default_rng(0)

    def total(name: str, count: int) -> NDArray[np.float64]:
        """The stratum's estimate, and then draws under a Jeffreys prior for its rate."""
        size, whole = len(drawn[name]), len(strata[name])
        rates = rng.beta(count + 0.5, size - count + 0.5, 100_000)
        return np.append(count * whole / size, count + rng.binomial(whole - size, rates))

    hits = total("flagged", len(found))
    recall = hits / np.maximum(hits + sum(total(*it) for it in missed.items()), 1)
    low, high = np.quantile(recall[1:], [0.025, 0.975])
    precision = binomtest(len(found), len(flagged)).proportion_ci(method="wilson")
    result |= {"precision": len(found) / len(flagged)}
    result |= {"precision_low": precision.low, "precision_high": precision.high}
    result |= {"recall": recall[0], "recall_low": low, "recall_high": high}
    return {name: round(float(value), 2) for name, value in result.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", action="store_true")
    arguments = parser.parse_args()
    if not arguments.sample:
        print(json.dumps(figures(arguments.data), indent=2))
        return
    for place, case in enumerate(sample(held_out(arguments.data))):
        print(f"[{place}] {case.file}:{case.number}")
        if case.seen:
            print(f"  ({case.seen.role}) {case.seen.headings[-80:]} / {case.seen.context[:120]}")
        print(f"  > {case.text}")


if __name__ == "__main__":
    main()
