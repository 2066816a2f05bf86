from collections.abc import Sequence
from functools import partial
from pathlib import Path

import polars as pl

from skillrc._base.atomic import write_atomically
from skillrc.evolve.report._labels import file_name
from skillrc.evolve.report._studies import Study
from skillrc.evolve.report._tables import tables
from skillrc.report._figures import render
from skillrc.report._files import inert_csv, results_json, write_files, writing_to
from skillrc.report._labels import Row
from skillrc.store._evolution import SPLITS


def write_report(studies: Sequence[Study], results: Row, out: Path) -> None:
    """The numbers are written first, so that no trouble with a figure can cost them."""
    with writing_to(out):
        write_atomically(out / "evolution.json", results_json(results))
        write_atomically(out / "rounds.csv", _rounds_csv(results))

        from skillrc.evolve.report._comparisons import by_benchmark, retention
        from skillrc.evolve.report._curves import curves
        from skillrc.evolve.report._page import render_page

        drawers = {
            "methods": partial(by_benchmark, results),
            "retention": partial(retention, results),
            **{
                file_name(results, "curves", it): partial(curves, results, it)
                for it in results["studies"]
            },
        }
        built, drawn = tables(results), list(render(drawers))
        write_files(out, {"report.html": render_page(studies, results, built, drawn)}, built, drawn)


_CHANGES = [(split, kind) for split in SPLITS for kind in ("repairs", "regressions")]
_OF_STUDY = ("study", "benchmark", "executor", "refiner")
_OF_ROUND = ("round", *SPLITS, "changed", "overfit", "stopped", "skill_tokens", "findings")
_OF_EFFORT = ("rollouts", "refiner_calls", "unusable_replies", "tokens", "cost")


def _rounds_csv(results: Row) -> str:
    studies = {it["study"]: it for it in results["studies"]}
    headings = [*_OF_STUDY, "simulated", "method", *_OF_ROUND, "reported", "proposals", "accepted"]
    headings += [*map("_".join, _CHANGES), *_OF_EFFORT]
    rows = [
        [
            *(studies[method["study"]][name] for name in _OF_STUDY),
            *(method["simulated"], method["method"]),
            *(it[name] for name in _OF_ROUND),
            it["round"] == (method["checkpoint"] or {}).get("round"),
            len(it["decisions"]),
            sum(decision["accepted"] for decision in it["decisions"]),
            *(it["changes"][split][kind] for split, kind in _CHANGES),
            *(it["effort"][name] for name in _OF_EFFORT),
        ]
        for method in results["methods"]
        for it in method["rounds"]
    ]
    return inert_csv(pl.DataFrame(rows, schema=headings, orient="row", infer_schema_length=None))
