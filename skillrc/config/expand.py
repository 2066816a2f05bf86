"""Expands a sweep's combinations into one design, without duplicate cells."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from skillrc.attribution.design import as_an_attribution
from skillrc.attribution.kind import attributed_skill
from skillrc.audit.kind import check_stop
from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import digest
from skillrc.base.settings import build, validate
from skillrc.config.checkpoints import preparation_design
from skillrc.config.combinations import STUDY_KEYS, WHOLE, Combination, benchmark_name, name_of
from skillrc.config.executors import SIMULATED, Config, executor_design, helper_design
from skillrc.config.frozen import FrozenSettings
from skillrc.engine.settings import ExecutorDesign
from skillrc.envs.protocol import Suite
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.evolve.kind import evolution_design
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.store.attribution import AttributeSettings
from skillrc.store.evolution import SPLITS
from skillrc.store.records import HELPERS, JUDGE, REFINER
from skillrc.study.design import CellDesign, Design

_BUDGET = 2048
_JUDGE_TOKENS = 2048


def expand(combinations: list[Combination], frozen: FrozenSettings) -> Design:
    executors: dict[str, ExecutorDesign] = {}
    cells: dict[str, CellDesign] = {}
    methods: dict[str, Config] = {}
    needs_judge = False
    for it in combinations:
        config, level = dict(frozen.config(it)), it.choices["executor"]
        if it.method:
            methods[it.method] = config["method"]
        env: Suite = build("env", config["env"])
        if it.attributes:
            config["skill"] = attributed_skill(config, env)
        if config["budget"] is None:
            config["budget"] = _usual_budget(config["skill"], it.choices["presentation"], env)
        # A rehearsal is free, and the simulated executor knows whether it was right.
        rehearsed = isinstance(env, OwnTasks) and config["executor"].get("_target_") == SIMULATED
        needs_judge = needs_judge or (env.needs_judge and not rehearsed)
        playing = frozen.executor(it, config)
        executor = executor_design(playing, level, env.reply_tokens, "env.max_tokens" in it.given)
        if executors.setdefault(it.levels["executor"], executor) != executor:
            raise InputError(
                f"{it.levels['executor']} would have other settings in each cell. Sweep a key of "
                "the executor itself, as in executor.max_tokens=256,1024, or run a study for each."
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
    if methods and source == "wandb":
        raise InputError(
            "analysis.source=wandb is for audits. An evolution study is analysed from its folder, "
            "so leave it out."
        )
    evolution, preparation, judge = None, None, None
    # A refiner that has no level of its own is made from the executor's settings.
    refining = config | {key: playing[key] for key in ("executor", "executors")}
    keep = partial(frozen.helper, it, refining, REFINER)
    if not methods:
        preparation = preparation_design(refining, cells.values(), it.composed, level, keep)
    else:
        benchmark = benchmark_name(config, it.choices)
        evolution = evolution_design(refining, methods, benchmark, level, keep)
        config["tasks"] = None
    if needs_judge:
        judging = frozen.helper(it, config, JUDGE, config.get(JUDGE) or {})
        judge = helper_design(judging, JUDGE, _JUDGE_TOKENS)
    settings = validate(AttributeSettings, config["attribute"], "attribute.")
    design = validate(
        Design,
        {
            "study": name_of(combinations),
            **{key: config[key] for key in STUDY_KEYS},
            "named": config["study"] is not None,
            "analysis": analysis,
            "analysis_source": source,
            "executors": executors,
            "judge": judge,
            "evolution": evolution,
            "preparation": preparation,
            "splits": evolution and {key: getattr(evolution.settings, key) for key in SPLITS},
            "cells": list(cells.values()),
            "chosen": {key: it.chosen[key] for key in ("env", "embeddings", "server", *HELPERS)},
        },
    )
    return as_an_attribution(design, settings) if it.attributes else check_stop(design)


def _usual_budget(skill: object, presentation: str, env: Suite) -> int:
    is_whole = env.sends_documents_whole or (skill and read_checkpoint(Path(str(skill))))
    return WHOLE if is_whole and presentation == "as_written" else _BUDGET


def _cells(config: Config, it: Combination) -> Iterator[CellDesign]:
    if config["skill"] == "":
        raise InputError("skill= names no file. Give a path, or leave skill out.")
    for levels in it.cells:
        yield validate(
            CellDesign,
            {
                "levels": levels,
                "content": levels["content"] if it.method else config["content"]["kind"],
                "representation": config["representation"]["name"],
                "skill": config["skill"] or config["representation"].get("path"),
                "demo_pair": levels["demo_pair"],
                **{key: config[key] for key in ("presentation", "budget", "env")},
            },
        )
