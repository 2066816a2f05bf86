"""The Hydra entry. Every command goes through our sweeper, with or without `-m`."""

import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from skillrc.base.errors import InputError, suggest
from skillrc.cli.exits import UNFINISHED, reporting_bad_input
from skillrc.config.arguments import rewrite
from skillrc.config.project import with_project

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package; a checkout has them beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_SHOWING = re.compile(r"-[chi]$|--(cfg|help|hydra-help|info|run|version|shell|resolve)")


def launch() -> None:
    # Hydra would otherwise print errors its own way, and exit with 1.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with reporting_bad_input():
        # Every run is a multirun, and Hydra would reject the flag if it stood between overrides.
        words = [word for word in sys.argv[1:] if word not in ("-m", "--multirun")]
        only_shows = any(_SHOWING.match(word) for word in words)
        sys.argv[1:] = [*["-m"] * (not only_shows), *map(rewrite, with_project(words))]
        try:
            with explaining_errors():
                hydra.main(str(CONF), "config", version_base="1.3")(job)()
        except KeyboardInterrupt:
            print("Interrupted. The same command again resumes.", file=sys.stderr)
            raise SystemExit(UNFINISHED) from None


def job(config: DictConfig) -> None:
    """What the launcher runs. All that a job needs is in the study folder."""
    # By default the collector walks all imported objects often, and finds little.
    gc.set_threshold(50_000)
    from skillrc.launchers.job import play_role
    from skillrc.store.folder import StudyFolder

    if "job" not in config:
        raise InputError("skillrc needs its own sweeper. Remove the hydra/sweeper override.")
    job = config.job
    play_role(StudyFolder(Path(job.folder)), job.launch, job.role, job.get("notice"))


@contextmanager
def explaining_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explain(error)) from None


def _explain(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, level = error.missing_cfg_file.rpartition("/")
        options = [option for option in error.options if not option.startswith("_")]
        return f"There is no {group}={level}. {suggest(level, options)}"
    if isinstance(error, OverrideParseException):
        # Only the key is shown, since the rest may be a secret.
        key = re.split(r"[=\s]", error.override.lstrip("+"))[0][:24]
        return f"The argument {key} cannot be read. Write key=value, or key=a,b with no spaces."
    if "--multirun" in str(error):
        return "--cfg shows the config of one cell. Give one level of each factor."
    if unknown := re.match(r"Could not override '([^']*)'", str(error)):
        from omegaconf import OmegaConf

        keys = {str(key) for key in OmegaConf.load(CONF / "config.yaml")} - {"defaults", "hydra"}
        keys |= {path.name for path in CONF.iterdir() if path.is_dir()} - {"hydra"}
        if unknown[1].startswith("hydra"):
            return f"Hydra has no setting {unknown[1]}. List its settings with --cfg hydra."
        return f"There is no setting {unknown[1]}. {suggest(unknown[1], keys)}"
    return f"{' '.join(str(error).split())}. See the config with --cfg job."
