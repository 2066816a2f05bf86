"""The names of studies, methods and splits, as an evolution's tables and figures show them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from skillrc.base.text import listing, printable

if TYPE_CHECKING:
    from skillrc.evolve.results import Checkpoint, MethodResults, Results, StudySummary

SPLIT_NAMES = {"train": "training", "validation": "validation", "held_out": "held-out"}


def study_label(results: Results, study: StudySummary) -> str:
    return f"{study_names(results, study)} {study_remark(study)}".strip()


def study_names(results: Results, study: StudySummary) -> str:
    """The study's benchmark and executor, and its name if another study has the same."""
    names = [study["benchmark"], study["executor"]]
    if sum([it["benchmark"], it["executor"]] == names for it in results["studies"]) > 1:
        names.append(study["study"])
    if study["simulated"] and study["executor"] == "simulated":
        del names[1]
    return printable(", ".join(names))


def study_remark(study: StudySummary) -> str:
    """Says in brackets whether the study is simulated or incomplete."""
    remarks = [f"simulated {listing(study['simulated'])}"] * bool(study["simulated"])
    remarks += ["incomplete"] * (not study["complete"])
    return f"({'; '.join(remarks)})" if remarks else ""


def methods_of(results: Results, study: StudySummary) -> list[MethodResults]:
    return [it for it in results["methods"] if it["study"] == study["study"]]


def with_checkpoints(methods: list[MethodResults]) -> list[tuple[MethodResults, Checkpoint]]:
    """The methods that have finished a round, each with its reported checkpoint."""
    return [(it, it["checkpoint"]) for it in methods if it["checkpoint"]]


def method_label(method: MethodResults, study: StudySummary) -> str:
    return (
        f"{method['method']} ({short})" if (short := shortfall(method, study)) else method["method"]
    )


def shortfall(method: MethodResults, study: StudySummary) -> str:
    """Says how few rounds a method ran. Empty if it ran them all."""
    if method["stop"]:
        return f"stopped after {method['rounds_run']}"
    return "" if method["complete"] else f"{method['rounds_run']} of {study['rounds']} rounds"
