"""The names under which studies store our classes, and where those classes are today.

A `_target_` goes into hashes, plans and checkpoints, so its stored name never changes. When a class
moves, change only the right-hand side. A class that is not listed, such as a user's, is stored
under its import path.
"""

from typing import Any

_IMPORT_PATHS = {
    "envs.alfworld._environment.Alfworld": "envs.alfworld.environment.Alfworld",
    "envs.depot._environment.Depot": "envs.depot.Depot",
    "envs.house._environment.House": "envs.house.House",
    "envs.inspect._environment.InspectTask": "envs.inspect.environment.InspectTask",
    "envs.scienceworld._environment.ScienceWorld": "envs.scienceworld.environment.ScienceWorld",
    "envs.spreadsheet._environment.Spreadsheets": "envs.spreadsheet.environment.Spreadsheets",
    "envs.tasks._benchmarks.LiveMathematicianBench": (
        "envs.tasks.environment.LiveMathematicianBench"
    ),
    "envs.tasks._benchmarks.OfficeQa": "envs.tasks.environment.OfficeQa",
    "envs.tasks._benchmarks.OmniMath": "envs.tasks.environment.OmniMath",
    "envs.tasks._environment.OwnTasks": "envs.tasks.environment.OwnTasks",
    "envs.webshop._environment.WebShop": "envs.webshop.environment.WebShop",
    "evolve._simulated._refiner.SimulatedRefiner": "simulation.refiner.SimulatedRefiner",
    "evolve.methods._evoskill.EvoSkill": "evolve.methods.evoskill.EvoSkill",
    "evolve.methods._expel.Expel": "evolve.methods.expel.Expel",
    "evolve.methods._gepa.Gepa": "evolve.methods.gepa.Gepa",
    "evolve.methods._gso.Gso": "evolve.methods.gso.Gso",
    "evolve.methods._one_shot.OneShot": "evolve.methods.one_shot.OneShot",
    "evolve.methods._skillgen.SkillGen": "evolve.methods.skillgen.SkillGen",
    "evolve.methods._skillopt.SkillOpt": "evolve.methods.skillopt.SkillOpt",
    "evolve.methods._trace2skill.Trace2Skill": "evolve.methods.trace2skill.Trace2Skill",
    "executors._hosted.HostedChat": "executors.hosted.HostedChat",
    "executors._local.LocalModel": "executors.local.LocalModel",
    "executors._openai.OpenAIChat": "executors.openai.OpenAIChat",
    "executors._programs._function.Function": "executors.programs.program.Function",
    "executors._programs._program.Command": "executors.programs.program.Command",
    "executors._simulated.Simulated": "simulation.executor.Simulated",
    "skills._dense.Dense": "skills.embeddings.Dense",
    "skills._embedders.Endpoint": "skills.embeddings.Endpoint",
    "skills._embedders.SentenceTransformer": "skills.embeddings.SentenceTransformer",
    "skills._embedders.Words": "skills.embeddings.Words",
    "skills._retrievers.AsWritten": "skills.retrievers.AsWritten",
    "skills._retrievers.Bm25": "skills.retrievers.Bm25",
}
IMPORT_PATHS = {f"skillrc.{name}": f"skillrc.{path}" for name, path in _IMPORT_PATHS.items()}
_STORED_NAMES = {path: name for name, path in IMPORT_PATHS.items()}


def import_path(target: str) -> str:
    """Where to import the class from, given either of its names."""
    return IMPORT_PATHS.get(target, target)


def stored_name(target: str) -> str:
    """The name to hash, compare and store, given either of its names."""
    return _STORED_NAMES.get(target, target)


def with_stored_names(config: Any) -> Any:
    """A copy of a config in which every `_target_`, at any depth, is a stored name."""
    if not isinstance(config, dict):
        return config
    return {
        key: stored_name(it) if key == "_target_" and isinstance(it, str) else with_stored_names(it)
        for key, it in config.items()
    }
