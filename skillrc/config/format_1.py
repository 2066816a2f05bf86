"""What studies of format 1 do not record: the defaults that chose them, and some of their levels.

These are facts about a release, so they never change.
"""

from itertools import chain
from pathlib import Path
from typing import Any

from skillrc.store.plan import Defaults
from skillrc.study.design import Design

_LEVELS = {
    "executor": "gpt",
    "content": "true",
    "representation": "insights",
    "presentation": "auto",
    "demo_pair": "all",
    "env": "alfworld",
    "embeddings": "local",
    "server": "none",
} | dict.fromkeys(("judge", "refiner", "method"))
_VALUES: dict[str, Any] = {
    "skill": None,
    "seed": 0,
    "tasks": None,
    "unseen_only": False,
    "repeats": 1,
    "rounds": 20,
    "evolve": {"skill_tokens": 4096, "trace_characters": 4000, "gate": False, "gate_alpha": 0.05}
    | dict.fromkeys(("train", "validation", "held_out", "max_rollouts", "max_total_tokens")),
    "attribute": {"episodes": 2200, "by": "item", "fdr": 0.1, "keep": "promising"},
}
_EXPERIMENT_OF_A_KIND = {"evolution": "evolve", "attribution": "attribute"}
_ARMS = "none,true,placebo"
_BASELINES = {
    "content": "none,true",
    "skill": "null",
    "++representation.path": "null",
    "representation": "insights,procedures,trajectories",
    "presentation": "bm25,dense",
}
_EXPERIMENTS: dict[str | None, tuple[dict[str, str], list[dict[str, str]]]] = {
    None: ({}, [{}]),
    "attribute": ({"content": "mixed", "demo_pair": "01"}, [{}]),
    "evolve": ({"embeddings": "words"}, [{"method": "skillopt"}]),
    "paper": ({}, [{"executor": "gpt,qwen", "content": f"{_ARMS},irrelevant"}, _BASELINES]),
    "paper_webshop": (
        {"env": "webshop", "executor": "qwen", "presentation": "bm25", "demo_pair": "01"},
        [{"content": _ARMS}],
    ),
    "quickstart": (
        {"env": "house", "presentation": "as_written"},
        [{"executor": "smol135,smol360", "content": _ARMS}],
    ),
}
_MODELS = {
    "gpt": ["gpt-4o-mini"],
    "qwen": ["Qwen/Qwen3-8B"],
    "smol135": ["HuggingFaceTB/SmolLM2-135M-Instruct"],
    "smol360": ["HuggingFaceTB/SmolLM2-360M-Instruct"],
    "local": ["HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"],
    "openai": ["text-embedding-3-small"],
}


def _hub(name: str, config: str | None = None, split: str | None = None) -> dict[str, str]:
    keys = {"path": f"hf:{name}", "hf_config": config, "hf_split": split}
    return {key: value for key, value in keys.items() if value}


_SOURCES: dict[str, dict[str, str]] = {
    "aime": _hub("HuggingFaceH4/aime_2024"),
    "alfworld": {"split": "valid_unseen"},
    "dapo_math": _hub("open-r1/DAPO-Math-17k-Processed", "all", "train"),
    "docvqa": _hub("lmms-lab/DocVQA", "DocVQA", "validation"),
    "hotpotqa": _hub("hotpotqa/hotpot_qa", "distractor", "validation"),
    "ifbench": _hub("allenai/IFBench_test", split="train"),
    "olympiadbench": _hub("Hothan/OlympiadBench", "OE_TO_maths_en_COMP", "train"),
    "omni_math": _hub("KbsdJames/Omni-MATH", split="test"),
    "pubmedqa": _hub("qiaojin/PubMedQA", "pqa_labeled", "train"),
    "scienceworld": {"split": "test", "simplifications": "easy"},
    "searchqa": _hub("lucadiliello/searchqa", split="validation"),
    "spreadsheet": {"split": "test"},
    "webshop": {"sessions": "all"},
} | {
    name: {}
    for name in (
        *("chemllmbench", "depot", "healthbench", "house", "hover", "inspect", "officeqa"),
        *("livemathematicianbench", "socialmaze", "tasks", "wtq"),
    )
}


def defaults_of(experiment: str | None, env: str | None) -> Defaults | None:
    """The first release's defaults. `env` is the level that the command names, if any."""
    if experiment not in _EXPERIMENTS:
        return None
    own, sweeps = _EXPERIMENTS[experiment]
    levels = _LEVELS | own
    env = env or str(levels["env"])
    source = _SOURCES.get(env, {}) | ({"sessions": "0-99"} if experiment == "paper_webshop" else {})
    return Defaults(
        experiment=experiment,
        levels=levels,
        sweeps=tuple(sweeps),
        values=_VALUES,
        sources={env: dict(source)} if env in _SOURCES else {},
    )


def experiment_of(design: Design) -> str | None:
    """The experiment that a format 1 study was launched with, as far as its settings tell."""
    if design.kind in _EXPERIMENT_OF_A_KIND:
        return _EXPERIMENT_OF_A_KIND[design.kind]
    if design.analysis.rule != "default":
        return design.analysis.rule
    return "quickstart" if design.study == "quickstart" else None


def is_of_the_level(level: str | None, today: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Whether `stored` came from the level that composes `today`."""
    if "_target_" not in stored:
        return _program(today) == _program(stored)
    if "model" not in stored:
        return bool(stored["_target_"] == today.get("_target_"))
    # A level of the user's own may take its model from any of ours.
    models = [today.get("model"), *_MODELS.get(str(level), chain(*_MODELS.values()))]
    return stored["model"] in models and stored.get("base_url_env") == today.get("base_url_env")


def _program(server: dict[str, Any]) -> list[str]:
    command = server.get("command") or []
    return [Path(it).name for it in (command.split() if isinstance(command, str) else command)[:1]]
