"""Finds the levels that other packages bring. `docs/extending.md` explains how they do."""

import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from omegaconf import DictConfig

from skillrc.base.errors import InputError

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
    """Hydra takes the first file of a name, and the study would then measure the wrong thing."""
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
