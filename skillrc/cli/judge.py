"""Commands that check a study's judge against the user."""

import json
from pathlib import Path
from typing import Annotated

import typer

from skillrc.base.errors import InputError
from skillrc.base.version import RESULTS_FORMAT
from skillrc.cli.analyze import AsJson
from skillrc.cli.studies import Study, located

judge_app = typer.Typer(help="Check a study's judge on a blind sample.", no_args_is_help=True)
_SAMPLE = Path("judge-sample.csv")


@judge_app.command()
def sample(
    study: Study,
    size: Annotated[int, typer.Option(min=1, help="How many replies.")] = 40,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = _SAMPLE,
) -> None:
    """Write replies that the judge saw, without their arm or score, for you to score."""
    import shlex

    from skillrc.base.files import write_atomically
    from skillrc.report.files import writing_to
    from skillrc.store.folder import StudyFolder
    from skillrc.study.judge_sample import SCORE, blind_sample

    if (out := out.expanduser()).exists():
        raise InputError(f"{out} exists, and may hold your scores. Choose another --out.")
    text, rows = blind_sample(StudyFolder(located(study)), size)
    with writing_to(out):
        write_atomically(out, text)
    print(f"{out} has {rows:,} replies. Under {SCORE}, write 1 for right and 0 for wrong.")
    print(f"Then run: {shlex.join(['skillrc', 'judge', 'agreement', str(study), str(out)])}")


@judge_app.command()
def agreement(
    study: Study,
    file: Annotated[Path, typer.Argument(help="The sample, with your scores.")] = _SAMPLE,
    as_json: AsJson = False,
) -> None:
    """Compare your scores in a sample with the judge's, overall and by arm."""
    from rich.console import Console

    from skillrc.report.model import Column, Table
    from skillrc.report.terminal import table_lines
    from skillrc.store.folder import StudyFolder
    from skillrc.study import judge_sample

    found = judge_sample.agreement(StudyFolder(located(study)), file.expanduser())
    if as_json:
        print(json.dumps({"format": RESULTS_FORMAT, **found}, indent=2))
        return
    rows = [{"arm": arm, **it} for arm, it in (*found["arms"].items(), ("all", found))]
    columns = [
        *(Column.word("arm"), Column.number("checked"), Column.number("agreed")),
        Column.number("agreement", ".0%"),
        *(Column.number(it, ".2f") for it in ("your_mean", "judge_mean")),
    ]
    console = Console()
    for line in table_lines(Table.of("", "", "", rows, columns), console.width):
        console.print(line, soft_wrap=True)
