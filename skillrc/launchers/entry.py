"""The Hydra entry. Every command goes through our sweeper, with or without `-m`."""

import atexit
import gc
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import hydra
from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from omegaconf import DictConfig

from skillrc.base.console import UNFINISHED, reporting_bad_input
from skillrc.base.errors import InputError
from skillrc.config.arguments import rewrite
from skillrc.config.conf import CONF, explaining_errors
from skillrc.config.project import with_project

if TYPE_CHECKING:
    from skillrc.study.design import Design

_SHOWING = re.compile(r"-[chi]$|--(cfg|help|hydra-help|info|run|version|shell|resolve)")

study_listeners: list[Callable[["Design"], None]] = []
"""The sweeper gives each the study's design, before anything is planned."""


def launch() -> None:
    """Runs `skillrc run`, which prints bad input and exits."""
    with reporting_bad_input():
        run_arguments()


def run_arguments() -> None:
    """Runs the study that `sys.argv` asks for."""
    _set_up_process()
    # Hydra would otherwise print errors its own way, and exit with 1.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # Every run is a multirun, and Hydra would reject the flag if it stood between overrides.
    words = [word for word in sys.argv[1:] if word not in ("-m", "--multirun")]
    only_shows = any(_SHOWING.match(word) for word in words)
    if not {"-h", "--help", "--hydra-help"} & {*words}:
        words = with_project(words)
    elif "=" not in words[0] and not words[0].startswith("-"):
        # Help describes one config, which a project's sweep is not.
        del words[0]
    sys.argv[1:] = [*["-m"] * (not only_shows), *map(rewrite, words)]
    # Hydra would compose the whole config once more, only to read a mode that we know.
    Hydra.get_mode = lambda *_, **__: RunMode.MULTIRUN  # type: ignore[method-assign]
    try:
        with explaining_errors():
            hydra.main(str(CONF), "config", version_base="1.3")(job)()
    except KeyboardInterrupt:
        print("Interrupted. The same command again resumes.", file=sys.stderr)
        raise SystemExit(UNFINISHED) from None


def job(config: DictConfig) -> None:
    """What the launcher runs. All that a job needs is in the study folder."""
    _set_up_process()
    from skillrc.launchers.job import play_role
    from skillrc.store.folder import StudyFolder

    if "job" not in config:
        raise InputError("skillrc needs its own sweeper. Remove the hydra/sweeper override.")
    job = config.job
    play_role(StudyFolder(Path(job.folder)), job.launch, job.role, job.get("notice"))


def _set_up_process() -> None:
    # `skillrc.run` hands on its caller's `sys.path`, for the user's own graders and classes.
    sys.path[:0] = filter(None, os.environ.get("SKILLRC_SYS_PATH", "").split(os.pathsep))
    # By default the collector walks all imported objects often, and once more at the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
