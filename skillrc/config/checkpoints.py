"""Reads the part of the config that lets checkpoints prepare a skill for each task of an audit."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig

from skillrc.base.errors import CappedError, InputError, UnfinishedError
from skillrc.base.stored_names import stored_name
from skillrc.cli.exits import UNFINISHED
from skillrc.config.entry import CONF
from skillrc.engine.settings import ExecutorDesign
from skillrc.evolve.kind import Keep, refiner_design
from skillrc.report.labels import dollars
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.store.records import REFINER
from skillrc.study.design import CellDesign, Design, PreparationDesign
from skillrc.study.launch import spent_so_far


def preparation_design(
    config: dict[str, Any],
    cells: Iterable[CellDesign],
    composed: DictConfig,
    executor: str,
    keep: Keep,
) -> PreparationDesign | None:
    checkpoints = filter(None, map(read_checkpoint, {cell.skill for cell in cells}))
    if not any(checkpoint.recipe for checkpoint in checkpoints):
        if config.get(REFINER):
            raise InputError(
                "refiner is for evolution, and for a checkpoint that has a skill written for each "
                "task. Leave it out, or add experiment=evolve method=NAME."
            )
        return None
    sources = composed.hydra.runtime.config_sources
    folders = [CONF, *(Path(it.path) for it in sources if it.schema == "file")]
    return PreparationDesign(
        refiner=_refiner(config, executor, keep) if config.get(REFINER) else None,
        embeddings=config["embeddings"],
        methods=tuple(sorted(set(_method_classes(folders)))),
    )


@contextmanager
def saying_why_it_stopped(design: Design, say: Callable[[str], None]) -> Iterator[None]:
    """While skills were being prepared."""
    try:
        yield
    except CappedError:
        say(
            f"Stopped while preparing skills: {dollars(spent_so_far(design)[0])} is spent, and "
            f"max_cost={design.max_cost:g} does not reach further. The same command with a higher "
            "max_cost resumes."
        )
        raise SystemExit(UNFINISHED) from None
    except UnfinishedError as error:
        say(f"Stopped while preparing skills. {error} The same command again resumes.")
        raise SystemExit(UNFINISHED) from None


def _refiner(config: dict[str, Any], executor: str, keep: Keep) -> ExecutorDesign:
    # It does not default to the executor, or the skills would change with the sweep.
    if "_target_" not in config[REFINER]:
        raise InputError("In an audit, the refiner needs a level of its own, as in refiner=gpt.")
    refiner = refiner_design(config, executor, keep)
    if refiner.server:
        raise InputError("In an audit, the refiner needs a running server. Give refiner.base_url.")
    if config["max_cost"] and not (refiner.has_a_cost or refiner.self_hosted):
        raise InputError(
            "max_cost cannot hold, since the refiner has no price. Give its dollars for a million "
            "tokens, as in refiner.price.input=0.15 refiner.price.output=0.6"
        )
    return refiner


def _method_classes(folders: Iterable[Path]) -> Iterator[str]:
    for path in (path for folder in folders for path in folder.glob("method/*.yaml")):
        with suppress(OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
            yield stored_name(str(yaml.safe_load(path.read_bytes())["_target_"]))
