"""What evolution adds to a plan: its methods, and what may change on a resume."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import JsonValue

from skillrc.base.errors import InputError
from skillrc.base.secrets import without_secrets
from skillrc.base.settings import build
from skillrc.skills.embeddings import Embedder
from skillrc.skills.read import read_skill
from skillrc.skills.skill import block_tokens
from skillrc.store.plan import EvolutionPlan, Notice, Plan, PlannedExecutor
from skillrc.store.records import REFINER
from skillrc.study.design import Design
from skillrc.study.planning import Planner
from skillrc.study.resume import revise


class EvolutionPlanner(Planner):
    """The plan's own cells are No Skill and the starting skill, on all three splits."""

    def _own_fields(self, called: dict[str, PlannedExecutor]) -> dict[str, Any]:
        return {"evolution": _plan_methods(self._design, called)}


def _plan_methods(design: Design, called: Mapping[str, PlannedExecutor]) -> EvolutionPlan:
    evolution = design.evolution
    assert evolution
    methods = {name: build("method", it) for name, it in evolution.methods.items()}
    _confirm_start_fits(design, evolution.settings.skill_tokens, called)
    if not design.dry_run:
        _try_embeddings(design, [name for name, it in methods.items() if it.needs_embeddings])
    embeddings = {"embeddings": without_secrets(evolution.embeddings)}
    return EvolutionPlan(
        benchmark=evolution.benchmark,
        rounds=evolution.rounds,
        settings=evolution.settings,
        refiner=called[REFINER],
        methods={
            name: {"_target_": evolution.methods[name]["_target_"], "version": it.version}
            | it.model_dump(mode="json")
            | (embeddings if it.needs_embeddings else {})
            for name, it in methods.items()
        },
    )


def revise_evolution(frozen: Plan, asked: Plan) -> Plan | None:
    """An evolution study may gain methods and rounds, and be graded anew."""
    old, new = frozen.evolution, asked.evolution
    assert old
    assert new
    anew = "Add study=NAME to start anew."
    for change in _changes(frozen, old, asked, new):
        raise InputError(
            f"The study {frozen.study} was frozen with {change}. Change it back to resume. {anew}"
        )
    regraded = revise(frozen, asked, lambda: anew)
    whole = old.model_copy(
        update={
            "methods": old.methods | new.methods | old.methods,
            "rounds": max(old.rounds, new.rounds),
        }
    )
    if whole == old and not regraded:
        return None
    warnings = (regraded or frozen).warnings
    if whole.rounds > old.rounds:
        message = (
            f"On {asked.created[:10]}, after results were in, the study grew from {old.rounds} to "
            f"{whole.rounds} rounds. Going on until held-out scores please would bias them."
        )
        warnings += (Notice(kind="enlarged", message=message),)
    return asked.model_copy(update={"evolution": whole, "warnings": warnings})


def _confirm_start_fits(design: Design, limit: int, called: Mapping[str, PlannedExecutor]) -> None:
    if (path := design.cells[-1].skill) is None:
        return
    ((name, executor),) = design.executors.items()
    count = executor.model_copy(update={"tokenizer": called[name].tokenizer}).token_counter()
    if (tokens := block_tokens(read_skill(path).as_written, count)) > limit:
        raise InputError(
            f"The starting skill takes {tokens} tokens, over evolve.skill_tokens={limit}. Shorten "
            "it, or raise the limit far enough to leave room for edits."
        )


def _try_embeddings(design: Design, methods: list[str]) -> None:
    """Checks the endpoint for methods that are new, before No Skill is paid for."""
    assert design.evolution
    frozen = design.folder.binding_plan() if methods else None
    if set(methods).difference(frozen.methods if frozen else ()):
        embedder: Embedder = build("embeddings", design.evolution.embeddings)
        if embedder.is_paid:
            embedder.embed(["This is a connection check."])


def _gained(
    before: Mapping[str, JsonValue], after: Mapping[str, JsonValue]
) -> dict[str, JsonValue]:
    """The settings that a method has gained since, at the values that stand for how it was."""
    if after.keys() <= before.keys() or before["_target_"] != after["_target_"]:
        return {}
    own = {key: it for key, it in before.items() if key not in ("version", "embeddings")}
    return dict(build("method", own).model_dump(mode="json"))


def _changes(frozen: Plan, old: EvolutionPlan, asked: Plan, new: EvolutionPlan) -> Iterator[str]:
    compared = {
        "evolve.": (old.settings.model_dump(), new.settings.model_dump()),
        "refiner.": (old.refiner.identity, new.refiner.identity),
        "": ({"repeats": frozen.repeats}, {"repeats": asked.repeats}),
    }
    for name in old.methods.keys() & new.methods.keys():
        before, after = old.methods[name], new.methods[name]
        compared[f"{name}'s "] = (_gained(before, after) | before, after)
    for prefix, (before, after) in compared.items():
        for key in sorted(before.keys() | after.keys()):
            if before.get(key) != after.get(key):
                yield f"{prefix}{key}={'null' if before.get(key) is None else before[key]}"
    if len(frozen.cells) != len(asked.cells):
        yield "a starting skill" if len(frozen.cells) > 1 else "no starting skill"
    if frozen.seed == asked.seed and len(frozen.tasks) != len(asked.tasks):
        yield f"{len(frozen.tasks)} tasks"
