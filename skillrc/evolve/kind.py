"""Reads the part of the config that makes a sweep an evolution study."""

import re
from collections.abc import Callable
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.settings import build, validate
from skillrc.base.stored_names import stored_name
from skillrc.config.executors import SIMULATED, Config, helper_design
from skillrc.engine.settings import ExecutorDesign
from skillrc.simulation.executor import Simulated
from skillrc.skills.retrievers import names_an_object
from skillrc.store.evolution import SPLITS, EvolveSettings
from skillrc.store.records import REFINER
from skillrc.study.design import EvolutionDesign

_REFINER_TOKENS = 4096
_LONGEST_NAME = 64
_SIMULATED_REFINER = {
    "_target_": stored_name("skillrc.simulation.refiner.SimulatedRefiner"),
    "tokenizer": "words",
    "price": {"input": 0, "output": 0},
}
_OF_THE_SIMULATED_EXECUTOR = {"_target_", *Simulated.model_fields} - {"seed"}
_NOT_FOR_EVOLUTION = ("subset", "unseen_only", "reuse", "irrelevant", "pool_method")
Keep = Callable[[Config, bool], Config]
"""From the refiner's settings, and whether it shares a server, to the config as it was frozen."""


def method_name(choice: str, swept: dict[str, str]) -> str:
    """It names folders, so it keeps to the rules for a skill's name."""
    for key in swept:
        if key.partition(".")[0] != "method":
            raise InputError(
                f"Evolution sweeps only methods, and not {key}. Run a study for each, or audit a "
                "checkpoint with skill=PATH."
            )
    variant = [f"{key[7:]}-{level}" for key, level in swept.items() if key != "method"]
    name = re.sub(r"[^a-z0-9]+", "-", "-".join([choice, *variant]).lower()).strip("-")
    if len(name) <= _LONGEST_NAME:
        return name
    # Only cut, two variants could get one name, and one of them would never run.
    return f"{name[: _LONGEST_NAME - 7].rstrip('-')}-{digest(name)[:6]}"


def evolve_settings(config: Config) -> EvolveSettings:
    sizes = dict.fromkeys(SPLITS, config["tasks"]) if config["tasks"] else {}
    given = {key: value for key, value in config["evolve"].items() if value is not None}
    return validate(EvolveSettings, sizes | given, "evolve.")


def evolution_design(
    config: Config, methods: dict[str, Config], benchmark: str, executor: str, keep: Keep
) -> EvolutionDesign:
    for key in filter(config.get, _NOT_FOR_EVOLUTION):
        raise InputError(f"{key} is for audits, and this is an evolution study. Leave it out.")
    # It would be asked about held-out tasks, and its answer would reach the refiner.
    if config["skill"] and names_an_object(Path(str(config["skill"]))):
        raise InputError(
            f"skill={config['skill']} is a memory system, and evolution starts from one text. "
            "Name a file or a folder, or leave skill out."
        )
    built = [build("method", method) for method in methods.values()]
    if any(method.needs_embeddings for method in built):
        build("embeddings", config["embeddings"]).identity()
    values = {
        "benchmark": benchmark,
        "methods": methods,
        "rounds": config["rounds"],
        "settings": evolve_settings(config),
        "refiner": refiner_design(config, executor, keep),
        "embeddings": config["embeddings"],
    }
    return validate(EvolutionDesign, values)


def refiner_design(config: Config, executor: str, keep: Keep) -> ExecutorDesign:
    own = config.get(REFINER) or {}
    base = {**config["executor"], **config["executors"].get(executor, {})}
    # What suits a move in a game would cut a skill short.
    base |= {key: "auto" for key in ("max_tokens", "timeout") if key in base}
    base = {key: it for key, it in base.items() if key not in ("stop", "more_room")}
    if "model" in own:
        base = {key: it for key, it in base.items() if key not in ("price", "context_window")}
    settings = own if "_target_" in own else base | own
    if settings["_target_"] == SIMULATED:
        kept = {key: it for key, it in settings.items() if key not in _OF_THE_SIMULATED_EXECUTOR}
        settings = _SIMULATED_REFINER | kept
    shares_a_server = "_target_" not in own and "model" not in own
    return helper_design(keep(settings, shares_a_server), REFINER, _REFINER_TOKENS, shares_a_server)
