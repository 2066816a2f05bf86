"""Where the config files are, ours and other packages', and Hydra's errors in plain words."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from skillrc.base.errors import InputError, suggest

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package; a checkout has them beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_GROUP = "skillrc.levels"


@cache
def installed_levels() -> list[tuple[str, Path]]:
    """Each package and its `conf` folder. None is imported until one of its levels is chosen."""
    found = []
    for package in sorted({it.value for it in entry_points(group=_GROUP)}):
        if folder := _conf_of(package):
            found.append((package, folder))
        else:
            # Studies that do not use it must still run.
            print(
                f"Note: the {_GROUP} entry point {package!r} names no package with a conf folder, "
                "so it adds no levels. Mend that package, or uninstall it.",
                file=sys.stderr,
            )
    return found


def unambiguous(composed: DictConfig) -> DictConfig:
    """Refuses a level that two different files define. Hydra would silently take the first."""
    runtime = composed.hydra.runtime
    folders = [Path(it.path) for it in runtime.config_sources if it.schema == "file"]
    for key, level in runtime.choices.items():
        group = key.partition("@")[0]
        files = [it / group / f"{level}.yaml" for it in folders]
        # Copies of one file mean the same, whichever is taken.
        versions = {it.read_bytes(): it for it in files if it.is_file()}
        if len(versions) > 1:
            raise InputError(
                f"{group}={level} could be {' or '.join(map(str, versions.values()))}. Rename the "
                "one that is yours, or uninstall its package."
            )
    return composed


def _conf_of(package: str) -> Path | None:
    with suppress(ImportError, ValueError):
        spec = find_spec(package)
        for place in (spec and spec.submodule_search_locations) or ():
            if (folder := Path(place, "conf")).is_dir():
                return folder
    return None


@contextmanager
def explaining_errors() -> Iterator[None]:
    """Turns Hydra's errors into an `InputError` that names the fix."""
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
        keys = {str(key) for key in OmegaConf.load(CONF / "config.yaml")} - {"defaults", "hydra"}
        keys |= {path.name for path in CONF.iterdir() if path.is_dir()} - {"hydra"}
        if unknown[1].startswith("hydra"):
            return f"Hydra has no setting {unknown[1]}. List its settings with --cfg hydra."
        return f"There is no setting {unknown[1]}. {suggest(unknown[1], keys)}"
    return f"{' '.join(str(error).split())}. See the config with --cfg job."
