"""`skillrc gate`: a study as an exit code, and a summary for a pull request."""

from typing import Annotated, Any

import typer

from skillrc.base.console import NOT_PASSED, UNFINISHED
from skillrc.cli import analyze as shared

_EXITS = {"passed": 0, "not_passed": NOT_PASSED, "unfinished": UNFINISHED}


def _bars(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="What must hold")


def gate(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            help="A study's folder or name, or anything else that analyze reads.",
            show_default=False,
        ),
    ] = None,
    as_json: shared.AsJson = False,
    bar: Annotated[
        list[str] | None,
        _bars("Only these: gain, content, relevance, previous. By default all that ran.", "NAMES"),
    ] = None,
    previous: Annotated[
        str | None,
        _bars("The version to be no worse than: a skill of this study, or a study.", "VERSION"),
    ] = None,
    executor: Annotated[list[str] | None, _bars("Only these. By default all.", "NAMES")] = None,
    where: Annotated[
        list[str] | None, _bars("Only this level, as in skill=new.md.", "FACTOR=LEVEL")
    ] = None,
    allow: Annotated[
        list[str] | None,
        _bars(
            "Pass in spite of: enlarged, regraded, plan_changed, several_studies, duplicates, "
            "chosen, missing.",
            "MARKS",
        ),
    ] = None,
    margin: shared.Margin = None,
    interval: shared.Interval = None,
    resample: shared.Resample = None,
    weights: shared.Weights = None,
    column: shared.Columns = None,
    level: shared.Levels = None,
    factor: shared.Factors = None,
    score_range: shared.ScoreRange = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    metric: shared.Metric = None,
) -> None:
    """Exit with 0 if the skill beats no skill and every control, and print why in Markdown.

    Otherwise 3, or 1 if the study is unfinished. Calls no model.
    """
    from skillrc.audit.gate import Request, judge
    from skillrc.audit.gate_summary import summary
    from skillrc.audit.results import Analysis, analyze_source
    from skillrc.base.secrets import redact
    from skillrc.cli.gate_sources import audit_source, earlier_source, refuse_to_guess
    from skillrc.report.files import results_json

    if not sources:
        refuse_to_guess()
    request = Request.of(bar or (), previous, executor or (), where or (), allow or ())
    method = {"margin": margin, "interval": interval, "resample": resample, "weights": weights}
    reading = shared.reading(column, level, factor, score_range, decimal, sheet, metric)

    def read_earlier(name: str) -> Analysis | None:
        source = earlier_source(name)
        return analyze_source(source, **reading) if source else None

    analysis = analyze_source([*map(audit_source, sources)], **method, **reading)
    decision = judge(analysis, request, read_earlier)
    print(redact(results_json(decision) if as_json else summary(decision)), end="")
    raise typer.Exit(_EXITS[decision["outcome"]])
