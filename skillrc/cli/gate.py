"""`skillrc gate`: a study as an exit code, and a summary for a pull request."""

import os
from contextlib import chdir, redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from skillrc.base.console import NOT_PASSED, UNFINISHED
from skillrc.base.errors import InputError
from skillrc.cli import analyze as shared

if TYPE_CHECKING:
    from skillrc.audit.results import Analysis

_EXITS = {"passed": 0, "not_passed": NOT_PASSED, "unfinished": UNFINISHED}
_MADE_FROM_A_STUDY = ("results.json", "outcomes.csv", "evolution.json", "attribution.json")
_SKILL_FILES = (".md", ".txt", ".py")
_MOST_NAMED = 8


def _bars(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="What must hold")


def _most(what: str, example: str) -> Any:
    text = f"{what} of the mean episode: {example}, 2x (of no skill's) or 1.2x-previous."
    return _bars(text, "LIMIT")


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
    these_tasks: Annotated[
        bool,
        typer.Option(
            "--these-tasks",
            help="Judge the bars on these very tasks, as a regression suite does. A pass then says "
            "nothing of other tasks.",
            rich_help_panel="What must hold",
        ),
    ] = False,
    base: Annotated[
        str | None,
        _bars("The project before the change, to check its tasks and settings.", "FOLDER"),
    ] = None,
    max_tokens: Annotated[list[str] | None, _most("Tokens", "5000")] = None,
    max_cost: Annotated[list[str] | None, _most("Dollars", "0.05")] = None,
    max_seconds: Annotated[list[str] | None, _most("The executor's seconds", "30")] = None,
    executor: Annotated[list[str] | None, _bars("Only these. By default all.", "NAMES")] = None,
    where: Annotated[
        list[str] | None, _bars("Only this level, as in skill=new.md.", "FACTOR=LEVEL")
    ] = None,
    allow: Annotated[
        list[str] | None,
        _bars(
            "Pass in spite of: enlarged, regraded, plan_changed, several_studies, duplicates, "
            "chosen, untested, tests_changed, unsealed, missing.",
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
    from skillrc.audit.gate.decision import judge
    from skillrc.audit.gate.request import Request
    from skillrc.audit.gate.summary import summary
    from skillrc.audit.results import analyze_source, with_clusters
    from skillrc.base.secrets import redact
    from skillrc.report.files import results_json

    if not sources:
        _refuse_to_guess()
    limits = {"tokens": max_tokens or (), "cost": max_cost or (), "seconds": max_seconds or ()}
    request = Request.of(
        bar or (), previous, executor or (), where or (), allow or (), these_tasks, **limits
    )
    method = {"margin": margin, "interval": interval, "resample": resample, "weights": weights}
    reading = shared.reading(column, level, factor, score_range, decimal, sheet, metric)

    def read_earlier(name: str) -> "Analysis | None":
        source = _earlier_source(name)
        return analyze_source(source, **reading) if source else None

    analysis = analyze_source(
        [*map(_audit_source, sources)], trust=trust or None, **method, **reading
    )
    changes = None if base is None else _changes_since(base, analysis)
    analysis = analysis if resample else with_clusters(analysis)
    decision = judge(analysis, request, read_earlier, changes)
    print(redact(results_json(decision) if as_json else summary(decision)), end="")
    raise typer.Exit(_EXITS[decision["outcome"]])


def _changes_since(base: str, analysis: "Analysis") -> dict[str, Any]:
    from skillrc.audit.gate.task_changes import changes
    from skillrc.config.arguments import literal, rewrite
    from skillrc.config.compose import compose_design
    from skillrc.config.project import FILE, with_project
    from skillrc.study.design import Design

    path = Path(os.path.expanduser(base))  # noqa: PTH111
    if not (base and (path.is_file() or (path / FILE).is_file())):
        raise InputError(f"--base {base} is no project. Name a folder with a {FILE}, or that file.")
    studies = analysis.outcomes.studies
    if not (len(studies) == len(analysis.outcomes.sources) == 1 and (folder := studies[0][0])):
        raise InputError("--base compares one study's folder. Name one, or leave --base out.")
    # A later launch may have asked for only some of the cells.
    launches = map(folder.launch, range(folder.newest_launch(), 0, -1))
    design = Design.model_validate(max(launches, key=lambda it: len(it.plan.cells)).design)

    def since(skill: str) -> dict[str, Any]:
        # Reading a project moves to its folder, and says so.
        with chdir(Path.cwd()), redirect_stderr(StringIO()):
            arguments = with_project([str(path.absolute()), f"skill={skill}"])
            before = compose_design([*map(rewrite, arguments)], resumes=False)
            return changes(before, design, studies[0][1])

    # The defaults, and what a task's folder hides, go by the skill. The base may lack it.
    for skill in dict.fromkeys(it.skill for it in reversed(design.cells) if it.skill):
        with suppress(InputError):
            if os.path.exists((path if path.is_dir() else path.parent) / skill):  # noqa: PTH110
                return since(literal(str(skill)))
    try:
        return since("null")
    except InputError as error:
        # The change may be the one that mends them.
        return {"unreadable": str(error)}


def _audit_source(name: str) -> str:
    """The source that a name stands for. Refuses what the gate cannot judge."""
    from skillrc.audit.gate.request import confirm_audit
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
