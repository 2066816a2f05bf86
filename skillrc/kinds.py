"""Analyses whatever it is given: an audit, evolution studies or an attribution."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console

from skillrc.attribution.report import print_attribution, write_attribution_report
from skillrc.attribution.results import analyze_attribution
from skillrc.audit.results import analyze_source
from skillrc.base.errors import InputError
from skillrc.evolve.report import evolution_results, print_evolution, write_evolution_report
from skillrc.report.files import write_report
from skillrc.report.labels import Row, listing
from skillrc.report.terminal import print_results
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan

_FLAGS = {"columns": "column", "levels": "level", "factors": "factor", "score_range": "score-range"}


class Analysed(NamedTuple):
    results: Row
    show: Callable[[Row, Console], None]
    unfinished: bool


def analyze_any(source: Any, options: Mapping[str, object], out: Path | None) -> Analysed:
    names = source if isinstance(source, list | tuple) else [source]
    paths = [it for it in names if isinstance(it, str | os.PathLike)]
    folders = [StudyFolder(Path(os.path.expanduser(it))) for it in paths]  # noqa: PTH111
    plans = list(map(_plan, folders)) if len(paths) == len(names) else []
    if any(evolved := [bool(plan and plan.evolution) for plan in plans]):
        first = names[evolved.index(True)]
        for other in (name for name, it in zip(names, evolved, strict=True) if not it):
            what = "is not" if os.path.exists(other) or ":" in str(other) else "does not exist"  # noqa: PTH110
            raise InputError(
                f"{first} is an evolution study, and {other} {what}. Name only evolution studies, "
                "or only audits."
            )
        _refuse_options(f"{first} is an evolution study", options)
        results = write_evolution_report(folders, out) if out else evolution_results(folders)
        return Analysed(results, print_evolution, not results["complete"])
    if len(plans) == 1 and plans[0] and plans[0].attribution:
        _refuse_options(f"{names[0]} is an attribution", options)
        results, outcomes = analyze_attribution(folders[0])
        if out:
            write_attribution_report(results, outcomes, out)
        return Analysed(results, print_attribution, not results["complete"])
    analysis = analyze_source(source, **options)
    if out:
        write_report(analysis, out)
    kinds = {warning["kind"] for warning in analysis.results["warnings"]}
    unfinished = bool(analysis.outcomes.studies) and "unfinished" in kinds
    return Analysed(analysis.results, print_results, unfinished)


def _refuse_options(what: str, options: Mapping[str, object]) -> None:
    if given := [f"--{_FLAGS.get(k, k)}" for k, it in options.items() if it not in (None, {}, [])]:
        raise InputError(
            f"{what}, which is analysed by its frozen plan. Leave out {listing(given)}."
        )


def _plan(folder: StudyFolder) -> Plan | None:
    try:
        return folder.plan() if folder.path.is_dir() else None
    except OSError:
        # The audit's reader says what is wrong with it.
        return None
