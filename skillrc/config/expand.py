"""Expands a sweep's combinations into one design, without duplicate cells."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import yaml
from omegaconf import DictConfig

from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import digest
from skillrc.base.settings import build, validate
from skillrc.base.stored_names import stored_name
from skillrc.base.text import listing
from skillrc.config.combinations import STUDY_KEYS, Combination, benchmark_name, name_of
from skillrc.config.conf import CONF
from skillrc.config.executors import (
    SIMULATED,
    Config,
    executor_design,
    helper_design,
    refiner_design,
)
from skillrc.config.frozen import FrozenSettings
from skillrc.engine.settings import ExecutorDesign
from skillrc.envs.protocol import Suite
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.programs.program import Program
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.skills.library import LEAVE_OUT, NOTHING
from skillrc.skills.retrievers import names_an_object
from skillrc.skills.skill import POOL_BUDGET, WHOLE
from skillrc.store.folder import StudyFolder
from skillrc.store.history import takes_no_reader
from skillrc.store.records import HELPERS, JUDGE, REFINER
from skillrc.study.design import CellDesign, Design, PreparationDesign
from skillrc.study.kind import Asked
from skillrc.study.private import with_private_paths
from skillrc.study.selection import is_document

_JUDGE_TOKENS = 2048


def expand(combinations: list[Combination], frozen: FrozenSettings) -> Design:
    """The design of the whole sweep, with the settings that its study has frozen."""
    executors: dict[str, ExecutorDesign] = {}
    cells: dict[str, CellDesign] = {}
    methods: dict[str, Config] = {}
    needs_judge, has_a_reader, names_a_document = False, False, cache(is_document)
    if len(kinds := {it.kind.name for it in combinations}) > 1:
        raise InputError(f"This sweep mixes {listing(sorted(kinds))}. Run a study for each.")
    for it in combinations:
        named = it.config["skill"] or it.config["representation"].get("path")
        skill = Path(str(named)) if named else None
        is_whole = bool(skill and names_a_document(skill))
        # An experiment's budget is for its own pool.
        if is_whole and "budget" not in it.given:
            it = it._replace(config={**it.config, "budget": None})
        config, level = dict(frozen.config(it)), it.choices["executor"]
        if it.method:
            methods[it.method] = config["method"]
        env: Suite = build("env", config["env"])
        if isinstance(env, OwnTasks) and env.path and env.grader != env.grader_name:
            # Stored by name, so that the study keeps it whatever rows are added.
            config["env"] = {**config["env"], "grader": env.grader_name}
        if config["budget"] is None:
            is_whole = is_whole or _is_unranked(skill, it.choices["presentation"], env)
            config["budget"] = WHOLE if is_whole else POOL_BUDGET
        # A rehearsal is free, and the simulated executor knows whether it was right.
        rehearsed = isinstance(env, OwnTasks) and config["executor"].get("_target_") == SIMULATED
        is_named = "_target_" in (config.get(JUDGE) or {})
        reads = is_named and isinstance(env, OwnTasks) and env.the_grader.can_settle
        needs_judge = needs_judge or (env.needs_judge and not rehearsed)
        has_a_reader = has_a_reader or (reads and not rehearsed)
        playing = frozen.executor(it, config)
        executor = executor_design(playing, level, env.reply_tokens, "env.max_tokens" in it.given)
        if executors.setdefault(it.levels["executor"], executor) != executor:
            raise InputError(
                f"{it.levels['executor']} would have other settings in each cell. Sweep a key of "
                "the executor itself, as in executor.max_tokens=256,1024, or run a study for each."
            )
        if "forced" in it.contents and not isinstance(executor.build(), Program):
            raise InputError(
                f"content=forced makes an agent program load the skill, and {level} always gets it "
                "in its prompt. Leave forced out, or name a program, as in executor=claude_code."
            )
        for cell in _cells(config, it):
            if cells.setdefault(digest(cell.levels), cell) != cell:
                raise InputError(
                    f"Two skills of this study are both called {cell.levels['representation']}. "
                    "Rename your file."
                )
    chosen_executors = {it.choices["executor"] for it in combinations}
    for name in config["executors"].keys() - chosen_executors:
        raise InputError(
            f"executors.{name} is not in this sweep. {suggest(name, chosen_executors)}"
        )
    for name in executors.keys() & HELPERS:
        raise InputError(f"An executor cannot be called {name}. Rename its file.")
    if config["server"] and not any(it.self_hosted for it in executors.values()):
        raise InputError(
            "server= is for a self-hosted executor, and this sweep has none. Add executor=qwen, "
            "or executor=vllm executor.model=NAME"
        )
    # It changes no result, so it is no part of the frozen rule.
    analysis = dict(config["analysis"])
    if (source := analysis.pop("source")) not in ("folder", "wandb"):
        raise InputError(f"There is no analysis.source={source}. Choose folder or wandb.")
    judge, study = None, name_of(combinations)
    folder = StudyFolder(Path(str(config["output_dir"])).expanduser() / study)
    # A reader would buy calls and change the means of a study that is only resumed.
    reader_is_off = has_a_reader and not needs_judge and takes_no_reader(folder)
    if needs_judge or (has_a_reader and not reader_is_off):
        judging = frozen.helper(it, config, JUDGE, config.get(JUDGE) or {})
        judge = helper_design(judging, JUDGE, _JUDGE_TOKENS)
    design = validate(
        Design,
        {
            "study": study,
            **{key: config[key] for key in STUDY_KEYS},
            "named": config["study"] is not None,
            "analysis": analysis,
            "analysis_source": source,
            "executors": executors,
            "judge": judge,
            "reader_is_off": reader_is_off,
            "cells": list(cells.values()),
            "chosen": {key: it.chosen[key] for key in ("env", "embeddings", "server", *HELPERS)},
        },
    )
    design = with_private_paths(design, frozen.hidden_skills(), frozen.hidden_logs())
    # A refiner that has no level of its own is made from the executor's settings.
    refining = config | {key: playing[key] for key in ("executor", "executors")}
    refiner = partial(
        refiner_design, refining, level, partial(frozen.helper, it, refining, REFINER)
    )
    preparation = partial(_preparation, config, design.cells, it.composed, refiner)
    benchmark = benchmark_name(config, it.choices)
    return it.kind.configure(design, Asked(config, benchmark, methods, refiner, preparation))


def _is_unranked(skill: Path | None, presentation: str, env: Suite) -> bool:
    """A Python object ranks its items itself, and in a benchmark it has a pool's budget."""
    is_ranked = skill and names_an_object(skill) and not env.sends_documents_whole
    return presentation == "as_written" and not is_ranked


def _cells(config: Config, it: Combination) -> Iterator[CellDesign]:
    if config["skill"] == "":
        raise InputError("skill= names no file. Give a path, or leave skill out.")
    for levels, content in zip(it.cells, it.contents, strict=True):
        yield validate(
            CellDesign,
            {
                "levels": levels,
                "content": content,
                "representation": config["representation"]["name"],
                "skill": config["skill"] or config["representation"].get("path"),
                "demo_pair": levels["demo_pair"],
                "leave_out": None if content == "none" else _left_out(levels),
                **{key: config[key] for key in ("presentation", "budget", "env")},
            },
        )


def _left_out(levels: dict[str, str]) -> str | None:
    return None if (name := levels.get(LEAVE_OUT, NOTHING)) == NOTHING else name


def _preparation(
    config: Config,
    cells: Iterable[CellDesign],
    composed: DictConfig,
    refiner: Callable[[], ExecutorDesign],
) -> PreparationDesign | None:
    """None unless a skill is a checkpoint whose method prepares a skill for each task."""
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
        refiner=_preparing_refiner(config, refiner) if config.get(REFINER) else None,
        embeddings=config["embeddings"],
        methods=tuple(sorted(set(_method_classes(folders)))),
    )


def _preparing_refiner(config: Config, design: Callable[[], ExecutorDesign]) -> ExecutorDesign:
    # It does not default to the executor, or the skills would change with the sweep.
    if "_target_" not in config[REFINER]:
        raise InputError("In an audit, the refiner needs a level of its own, as in refiner=gpt.")
    refiner = design()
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
