from pathlib import Path
from typing import Annotated

import typer

from skillrc.cli._analyze import AsJson


def distill(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            help="As for a study: executor=gpt env.data=DIR tasks=60 max_cost=1. Also "
            "representation=insights,procedures,trajectories, distiller=NAME, distiller.KEY=VALUE.",
            show_default=False,
        ),
    ] = None,
    study: Annotated[
        Path | None, typer.Option("--from", help="Read this study instead of collecting.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Where the pools go. By default, pools/ in the study.")
    ] = None,
    pools: Annotated[
        int, typer.Option(min=1, max=100, help="Replicate pools, which share no task.")
    ] = 1,
    examples: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="The most trajectories for one pool: 6 of each family, or on WebShop 12 in all.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace pools that differ.")] = False,
    config_dir: Annotated[
        Path | None, typer.Option(help="A folder with levels of your own.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write insights, procedures and raw trajectories from tasks won on a training split."""
    from skillrc.cli._distill_run import run_distillation
    from skillrc.cli._distill_settings import Overrides

    settings = Overrides(overrides or [], config_dir, collecting=study is None)
    run_distillation(settings, settings.recipe(pools, examples), study, out, force, as_json)
