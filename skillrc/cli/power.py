"""`skillrc power`: how many tasks and repeats a verdict needs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from skillrc.base.errors import InputError
from skillrc.cli import analyze as shared

_GOAL, _STUDY, _ASSUMED = "Goals", "The planned study", "Assumptions, in place of a pilot"


def _option(panel: str, text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def power(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            help="A pilot: a study's folder or name, or anything else that analyze reads.",
            show_default=False,
        ),
    ] = None,
    as_json: shared.AsJson = False,
    out: Annotated[Path | None, typer.Option(help="Write the power curve to this folder.")] = None,
    half_width: Annotated[
        float | None, _option(_GOAL, "Of the 95% interval. By default the margin.", "W")
    ] = None,
    effect: Annotated[
        float | None, _option(_GOAL, "To detect. By default twice the margin.", "E")
    ] = None,
    margin: Annotated[
        float | None, _option(_GOAL, "Of equivalence. By default the pilot's, or 0.05.", "M")
    ] = None,
    power: Annotated[float | None, _option(_GOAL, "The chance of the verdict.", "0.8")] = None,
    goal: Annotated[
        str | None,
        _option(_GOAL, "Only half_width, helps, hurts, equivalent or no_worse.", "NAME"),
    ] = None,
    tasks: Annotated[int | None, _option(_STUDY, "How many tasks you have.", "N")] = None,
    repeats: Annotated[int | None, _option(_STUDY, "By default the pilot's, or 1.", "N")] = None,
    cost: Annotated[float | None, _option(_STUDY, "Of an episode.", "USD")] = None,
    resample: Annotated[str | None, _option(_STUDY, "task, family or cluster.", "UNIT")] = None,
    weights: Annotated[str | None, _option(_STUDY, "task or family.", "UNIT")] = None,
    sd: Annotated[
        float | None, _option(_ASSUMED, "Of a task's difference between arms, at one repeat.", "S")
    ] = None,
    noise: Annotated[
        float | None, _option(_ASSUMED, "The share of its variance that is run-to-run.", "SHARE")
    ] = None,
    binary: Annotated[
        bool,
        typer.Option("--binary", help="Each difference is -1, 0 or 1.", rich_help_panel=_ASSUMED),
    ] = False,
    column: shared.Columns = None,
    level: shared.Levels = None,
    factor: shared.Factors = None,
    score_range: shared.ScoreRange = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    metric: shared.Metric = None,
) -> None:
    """Say how many tasks and repeats a verdict needs, and their price. Calls no model."""
    from rich.console import Console

    from skillrc.audit.power import Request, measured_pilots, power_results
    from skillrc.audit.power_report import power_curve, power_report
    from skillrc.audit.results import analyze_source
    from skillrc.config.project import study_named
    from skillrc.report.files import results_json, writing_to
    from skillrc.report.terminal import print_report

    request = Request(
        half_width, effect, margin, power, goal, tasks, repeats, cost, sd, noise, binary
    )
    options = {"resample": resample, "weights": weights}
    options |= shared.reading(column, level, factor, score_range, decimal, sheet, metric)
    request.check(piloted=bool(sources))
    if not sources and any(options.values()):
        raise InputError("The flags for reading and resampling a pilot do not go with --sd.")
    analysis = analyze_source([*map(study_named, sources)], **options) if sources else None
    found = measured_pilots(analysis) if analysis else [request.assumed()]
    question = request.question(found, analysis)
    results = power_results(found, question, analysis)
    remark = ""
    if out:
        from skillrc.base.files import write_atomically
        from skillrc.report.canvas import render

        with writing_to(out := out.expanduser()):
            write_atomically(out / "power.json", results_json(results))
            picture = render(lambda: power_curve(results, found, question))
            assert picture
            write_atomically(out / "power.png", picture.png)
            write_atomically(out / "power.pdf", picture.pdf)
        remark = picture.caption
    if as_json:
        print(results_json(results), end="")
        return
    print_report(power_report(results), Console())
    print(
        f"\nThe curve is {out / 'power.png'}{remark}" if out else "\nFor the curve, add --out DIR."
    )
