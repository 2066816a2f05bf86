"""The commands on tasks."""

from pathlib import Path
from typing import Annotated

import typer

tasks_app = typer.Typer(help="Draft tasks for a skill that has none.", no_args_is_help=True)


@tasks_app.command()
def draft(
    skill: Annotated[Path, typer.Argument(help="A SKILL.md, or its folder.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            help="The drafting model, as for a study: executor=ollama executor.model=NAME. By "
            "default gpt. Also max_cost=1, dry_run=true and concurrency=4.",
            show_default=False,
        ),
    ] = None,
    count: Annotated[
        int, typer.Option(min=1, max=250, help="How many tasks. A fifth are near misses.")
    ] = 25,
    out: Annotated[
        Path | None, typer.Option(help="The CSV file to write. By default, evals/drafted.csv.")
    ] = None,
    sample: Annotated[
        list[str] | None, typer.Option(help="A request that a user has made. Repeat it for more.")
    ] = None,
    samples: Annotated[
        Path | None, typer.Option(help="A text file with a request on each line, or a table.")
    ] = None,
) -> None:
    """Have a model write tasks from the skill's name and description, for you to review."""
    from skillrc.cli.draft import run_drafting

    run_drafting(skill, overrides or [], count, out, sample or [], samples)
