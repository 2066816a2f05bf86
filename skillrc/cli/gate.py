"""`skillrc gate`: a study as an exit code, and a summary for a pull request."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from skillrc.base.console import NOT_PASSED, UNFINISHED
from skillrc.base.errors import InputError
from skillrc.cli import analyze as shared

_EXITS = {"passed": 0, "not_passed": NOT_PASSED, "unfinished": UNFINISHED}
_MADE_FROM_A_STUDY = ("results.json", "outcomes.csv", "evolution.json", "attribution.json")
_SKILL_FILES = (".md", ".txt", ".py")
_MOST_NAMED = 8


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
    trust: shared.Trust = None,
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
    from skillrc.audit.results import Analysis, analyze_source, with_clusters
    from skillrc.base.secrets import redact
    from skillrc.report.files import results_json

    if not sources:
        _refuse_to_guess()
    request = Request.of(bar or (), previous, executor or (), where or (), allow or ())
    method = {"margin": margin, "interval": interval, "resample": resample, "weights": weights}
    reading = shared.reading(column, level, factor, score_range, decimal, sheet, metric)

    def read_earlier(name: str) -> Analysis | None:
        source = _earlier_source(name)
        return analyze_source(source, **reading) if source else None

    analysis = analyze_source(
        [*map(_audit_source, sources)], trust=trust or None, **method, **reading
    )
    decision = judge(analysis if resample else with_clusters(analysis), request, read_earlier)
    print(redact(results_json(decision) if as_json else summary(decision)), end="")
    raise typer.Exit(_EXITS[decision["outcome"]])


def _audit_source(name: str) -> str:
    """The source that a name stands for. Refuses what the gate cannot judge."""
    from skillrc.audit.gate import confirm_audit
    from skillrc.store.folder import StudyFolder

    # The loader says what is wrong with a path that cannot be read.
    with suppress(OSError):
        path = _study_or_file(name)
        if path.is_dir():
            if plan := StudyFolder(path).plan():
                confirm_audit(plan)
                return str(path)
            _refuse_a_folder_of_studies(path, f"{path} is not a study")
        elif path.name == "results.json" and path.is_file() and _is_ours(path):
            raise InputError(
                f"{name} holds no episodes, and may be out of date. Name its study's folder, or "
                "the tables that it was made from."
            )
    return name


def _refuse_to_guess() -> NoReturn:
    with suppress(OSError):
        _refuse_a_folder_of_studies(Path(), "No study is named")
    raise InputError("No study is named. Name one, as in: skillrc gate outputs/NAME")


def _earlier_source(name: str) -> str | None:
    """The source that `--previous` names, or None if it can only mean a skill."""
    if name.startswith("wandb:") or "=" in name:
        return _audit_source(name)
    with suppress(OSError):
        path = _study_or_file(name)
        if (path / "plans").is_dir() or (path.is_file() and path.suffix not in _SKILL_FILES):
            return _audit_source(name)
    return None


def _study_or_file(name: str) -> Path:
    from skillrc.config.project import study_named

    path = Path(os.path.expanduser(name))  # noqa: PTH111
    # These may be older than the episodes, and the table lacks the study's plan and marks.
    if path.name in _MADE_FROM_A_STUDY and (path.parent / "plans").is_dir():
        return path.parent
    return Path(study_named(str(path)))


def _refuse_a_folder_of_studies(path: Path, problem: str) -> None:
    """Lists its studies. None is guessed, since the newest may be a rehearsal."""
    from skillrc.config.project import output_dir

    found = [*path.glob("*/plans"), *output_dir(path).glob("*/plans")]
    if found:
        found.sort(key=lambda it: it.stat().st_mtime, reverse=True)
        names = ", ".join(str(it.parent) for it in found[:_MOST_NAMED])
        raise InputError(f"{problem}. Name one of these, newest first: {names}")


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return b"".join(file.read(64).split()).startswith(b'{"format":')
