"""`skillrc analyze`, and the flags that `gate` and `power` share with it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from skillrc.base.console import UNFINISHED
from skillrc.base.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]


def _method(text: str, metavar: str) -> Any:
    panel = "Method (by default a study's frozen one, else the first named)"
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def _reading(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Tables and logs")


Margin = Annotated[float | None, _method("Of equivalence.", "0.05")]
Interval = Annotated[str | None, _method("adjusted_t or bootstrap.", "NAME")]
Resample = Annotated[str | None, _method("auto, task, family or cluster.", "UNIT")]
Weights = Annotated[str | None, _method("Weigh each task alike, or each family.", "UNIT")]
Trust = Annotated[
    list[str] | None, _method("Causes of doubt that are part of the task, as in reading.", "CAUSES")
]
Columns = Annotated[list[str] | None, _reading("As in score=reward.", "OURS=YOURS")]
Levels = Annotated[list[str] | None, _reading("As in placebo=shuffled.", "OURS=YOURS")]
Factors = Annotated[list[str] | None, _reading("Analyse each level apart.", "COLUMN")]
ScoreRange = Annotated[
    tuple[float, float] | None, _reading("If scores are not from 0 to 1.", "LOW HIGH")
]
Decimal = Annotated[str | None, _reading("A point or a comma.", "MARK")]
Sheet = Annotated[str | None, _reading("Of a workbook.", "NAME")]
Metric = Annotated[str | None, _reading("Of a log that has several.", "NAME")]


def analyze(
    sources: Annotated[
        list[str],
        typer.Argument(
            help="Study folders, wandb://ENTITY/PROJECT/STUDY, tables (CSV, TSV, JSONL, Parquet, "
            "xlsx), or logs of Inspect AI or lm_eval, labelled as ARM=PATH or EXECUTOR:ARM=PATH."
        ),
    ],
    as_json: AsJson = False,
    out: Annotated[Path | None, typer.Option(help="Write the report to this folder.")] = None,
    margin: Margin = None,
    interval: Interval = None,
    resample: Resample = None,
    weights: Weights = None,
    trust: Trust = None,
    rule: Annotated[str | None, _method("default, paper or paper_webshop.", "NAME")] = None,
    resamples: Annotated[int | None, _method("Of the bootstrap.", "20000")] = None,
    seed: Annotated[int | None, _method("Of the bootstrap.", "0")] = None,
    reference: Annotated[str | None, _method("The executor that gaps start from.", "NAME")] = None,
    column: Columns = None,
    level: Levels = None,
    factor: Factors = None,
    score_range: ScoreRange = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    metric: Metric = None,
) -> None:
    """Split a skill's gain into context and content, or report another study. Calls no model."""
    from skillrc.config.project import study_named
    from skillrc.kinds import analyze_any
    from skillrc.report.files import results_json

    options = {
        "margin": margin,
        "interval": interval,
        "resample": resample,
        "weights": weights,
        "trust": trust or None,
        "rule": rule,
        "resamples": resamples,
        "seed": seed,
        "reference": reference,
        **reading(column, level, factor, score_range, decimal, sheet, metric),
    }
    analysed = analyze_any([*map(study_named, sources)], options)
    report = analysed.write(out) if out else None
    if as_json:
        print(results_json(analysed.results), end="")
    else:
        from rich.console import Console

        from skillrc.report.terminal import print_report

        print_report(report or analysed.report(), Console())
        print(f"\nThe report is {out / 'report.html'}" if out else "\nFor a report, add --out DIR.")
    if analysed.unfinished:
        raise typer.Exit(UNFINISHED)


def reading(
    column: Columns,
    level: Levels,
    factor: Factors,
    score_range: ScoreRange,
    decimal: Decimal,
    sheet: Sheet,
    metric: Metric,
) -> dict[str, Any]:
    """The flags for tables and logs, as the analysis names them."""
    return {
        "columns": as_mapping("--column", column),
        "levels": as_mapping("--level", level),
        "factors": factor,
        "score_range": score_range,
        "decimal": decimal,
        "sheet": sheet,
        "metric": metric,
    }


def as_mapping(flag: str, pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"{flag} {pair} needs both names. Write {flag} OURS=YOURS.")
    split = (pair.partition("=") for pair in pairs or ())
    return {ours.strip().lower(): theirs for ours, _, theirs in split}
