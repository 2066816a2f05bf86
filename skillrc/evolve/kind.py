"""An evolution as a kind of study: each method learns in rounds, and is scored after each."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from skillrc.base.errors import InputError
from skillrc.base.settings import build, validate
from skillrc.evolve.forecast import forecast_methods
from skillrc.evolve.planning import EvolutionPlanner, revise_evolution
from skillrc.report.model import Report
from skillrc.skills.retrievers import names_an_object
from skillrc.store.evolution import SPLITS, EvolveSettings, split_of
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import job_lock, lock
from skillrc.store.plan import Job, Plan
from skillrc.study.design import Design, EvolutionDesign, StopDesign
from skillrc.study.forecast import Forecaster, MethodForecast
from skillrc.study.kind import Analysed, Asked, Config, StudyKind

if TYPE_CHECKING:
    from skillrc.evolve.results import Results

_NOT_FOR_EVOLUTION = ("subset", "unseen_only", "reuse", "irrelevant", "pool_method")


class Evolution(StudyKind):
    name = "evolution"
    results_file = "evolution.json"
    sends_skill_whole = True
    mirrors_live = True
    planner = EvolutionPlanner
    analysis_options = ("trust", "resample", "interval")

    def check_sweep(self, config: Config, presentation: str, swept: Mapping[str, str]) -> None:
        for key in swept:
            if key.partition(".")[0] != "method":
                raise InputError(
                    f"Evolution sweeps only methods, and not {key}. Run a study for each, or "
                    "audit a checkpoint with skill=PATH."
                )

    def arms(self, has_skill: bool) -> tuple[str, ...]:
        """No Skill, and the skill that evolution starts from."""
        return ("none", "true") if has_skill else ("none",)

    def name_parts(self, config: Config) -> tuple[str, list[str]]:
        # Only the keys that the study began with, or a new key would rename it.
        return "evolve-", [_settings(config).model_dump_json(include={*config["evolve"]})]

    def configure(self, design: Design, asked: Asked) -> Design:
        config = asked.config
        _confirm_suits_evolution(design, config)
        methods = [build("method", method) for method in asked.methods.values()]
        if any(method.needs_embeddings for method in methods):
            build("embeddings", config["embeddings"]).identity()
        values = {
            "benchmark": asked.benchmark,
            "methods": asked.methods,
            "rounds": config["rounds"],
            "settings": (settings := _settings(config)),
            "refiner": asked.refiner(),
            "embeddings": config["embeddings"],
        }
        splits = {split: getattr(settings, split) for split in SPLITS}
        return design.changed(
            evolution=validate(EvolutionDesign, values), splits=splits, tasks=None
        )

    def revise(self, frozen: Plan, asked: Plan, ways_on: Callable[[], str]) -> Plan | None:
        return revise_evolution(frozen, asked)

    def jobs(self, design: Design, plan: Plan, done: set[str]) -> Iterator[Job]:
        """One for each method that has rounds left."""
        ((name, executor),) = design.executors.items()
        waiting = [method for method, left in design.folder.rounds_left(plan).items() if left]
        for method in waiting:
            share = max(1, design.concurrency // min(design.jobs or len(waiting), len(waiting)))
            share = min(share, executor.job_concurrency or share)
            yield Job(executor=name, shard=0, shards=1, concurrency=share, method=method)

    def size(self, plan: Plan) -> str:
        counts = Counter(map(split_of, plan.tasks))
        return (
            f"{len(plan.methods)} method(s), {counts['train']} training, "
            f"{counts['validation']} validation and {counts['held_out']} held-out tasks"
        )

    def forecast_rounds(
        self, design: Design, plan: Plan, forecaster: Forecaster
    ) -> list[MethodForecast]:
        return list(forecast_methods(design, plan, forecaster))

    def play(self, folder: StudyFolder, launch: int, job: int) -> None:
        from skillrc.evolve.rounds import run_method

        with lock(folder, job_lock(job)):
            if folder.is_wanted(launch):
                asyncio.run(run_method(folder, launch, job))

    def analyse(self, folders: Sequence[StudyFolder]) -> Analysed:
        return self.reanalyse(folders, {})

    def reanalyse(self, folders: Sequence[StudyFolder], changes: Mapping[str, Any]) -> Analysed:
        from skillrc.evolve.report import evolution_report, rounds_table
        from skillrc.evolve.results import analyze_evolution

        results, studies = analyze_evolution(folders, **changes)
        report = partial(evolution_report, results, studies)
        return Analysed({**results}, report, not results["complete"], rounds_table(results))

    def report(self, results: dict[str, Any]) -> Report:
        from skillrc.evolve.report import evolution_report

        return evolution_report(cast("Results", results))

    def finish(self, design: Design) -> Report:
        from skillrc.evolve.checkpoints import restore_checkpoints

        report = super().finish(design)
        restore_checkpoints(design.folder, design)
        return report


def _settings(config: Config) -> EvolveSettings:
    sizes = dict.fromkeys(SPLITS, config["tasks"]) if config["tasks"] else {}
    given = {key: value for key, value in config["evolve"].items() if value is not None}
    return validate(EvolveSettings, sizes | given, "evolve.")


def _confirm_suits_evolution(design: Design, config: Config) -> None:
    if design.analysis_source == "wandb":
        raise InputError(
            "analysis.source=wandb is for audits. An evolution study is analysed from its folder, "
            "so leave it out."
        )
    for key in (*filter(config.get, _NOT_FOR_EVOLUTION), *["stop"] * (design.stop != StopDesign())):
        raise InputError(f"{key} is for audits, and this is an evolution study. Leave it out.")
    # It would be asked about held-out tasks, and its answer would reach the refiner.
    if config["skill"] and names_an_object(Path(str(config["skill"]))):
        raise InputError(
            f"skill={config['skill']} is a memory system, and evolution starts from one text. "
            "Name a file or a folder, or leave skill out."
        )
