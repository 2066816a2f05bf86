"""Reads the overrides of `skill distill`, runs it, and tells the user how it went."""

import json
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

from rich.console import Console

from skillrc.base.console import UNFINISHED, say
from skillrc.base.errors import CappedError, InputError, UnfinishedError, suggest
from skillrc.base.secrets import holds_a_handle
from skillrc.base.settings import validate
from skillrc.base.text import dollars, printable
from skillrc.base.version import RESULTS_FORMAT
from skillrc.cli.studies import located
from skillrc.config.arguments import quote, rewrite
from skillrc.config.compose import compose_config, compose_design
from skillrc.config.executors import executor_design
from skillrc.engine.recorder import stopping_gently
from skillrc.engine.settings import ExecutorDesign
from skillrc.evolve.distill.collect import collect, on_training_tasks
from skillrc.evolve.distill.distiller import Distiller
from skillrc.evolve.distill.pools import Distillation, Pool, Recipe, Representation
from skillrc.evolve.distill.trajectories import Source, read_source
from skillrc.kinds import kind_of
from skillrc.launchers.display import follow
from skillrc.launchers.summaries import print_forecast
from skillrc.store.folder import StudyFolder
from skillrc.study.design import Design
from skillrc.study.launch import preview

_OF_THE_RECIPE = ("seed", "concurrency", "max_cost", "dry_run")
_SHARED = (*_OF_THE_RECIPE, "prices", "context_windows")
_OF_COLLECTING = (
    *("executor", "executors", "env", "demo_pair", "study", "output_dir"),
    *("tasks", "repeats", "jobs", "reuse"),
)
_REPLY_TOKENS = 512
_TASKS_A_POOL = 60


class Overrides:
    def __init__(self, arguments: Sequence[str], config_dir: Path | None, collecting: bool) -> None:
        if config_dir and not config_dir.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder. Name one.")
        self._search = (
            [f"hydra.searchpath=[{quote(f'file://{config_dir.absolute()}')}]"] if config_dir else []
        )
        self.values: dict[str, str] = {}
        for argument in arguments:
            key, equals, value = argument.partition("=")
            if not equals:
                hint = " To read a study, put --from before it." * Path(key[:200]).is_dir()
                raise InputError(f"The argument {key[:24]} is not of the form key=value.{hint}")
            _confirm_known(key.lstrip("+"), collecting)
            self.values[key.lstrip("+")] = value

    def recipe(self, pools: int, examples: int | None) -> Recipe:
        known = get_args(Representation)
        names = [it.strip() for it in self.values.get("representation", ",".join(known)).split(",")]
        for name in set(names) - set(known):
            raise InputError(f"There is no representation={name}. {suggest(name, known)}")
        config = compose_config(self._arguments(_SHARED), self._search)
        chosen = {"representations": [*dict.fromkeys(names)], "pools": pools, "examples": examples}
        return validate(Recipe, chosen | {key: config[key] for key in _OF_THE_RECIPE})

    def collection(self) -> Design:
        def design(defaults: list[str]) -> Design:
            arguments = [*map(rewrite, defaults), *self._arguments(_SHARED + _OF_COLLECTING)]
            return compose_design(arguments, self._search)

        defaults = ["content=none", "demo_pair=01"]
        first = design(defaults)
        training = first.environment(first.cells[0]).training_settings()
        changes = [f"env.{key}={it}" for key, it in training.items()]
        # Tasks that the user chose are played as chosen, or refused as chosen.
        chosen = any(f"env.{key}" in self.values for key in training)
        return design(defaults + changes) if changes and not chosen else first

    def distiller(self, player: ExecutorDesign, from_a_study: bool) -> ExecutorDesign:
        name = self.values.get("distiller")
        own = [rewrite(f"executor={name}")] if name is not None else []
        own += [
            rewrite(f"executors.{key}={value}")
            for key, value in self.values.items()
            if key.startswith("distiller.")
        ]
        try:
            config = compose_config([*self._arguments(_SHARED), *own], self._search)
            given = config["executors"].get("distiller", {})
            if name is None:
                config["executor"] = _as_settings(player, given, from_a_study)
            settings = config["executor"]
            # What suits one line of play would cut a list short.
            if isinstance(limit := settings.get("max_tokens"), int):
                settings["max_tokens"] = max(limit, _REPLY_TOKENS)
            settings.pop("stop", None)
            design = executor_design(config, "distiller", _REPLY_TOKENS)
            design.build()
        except InputError as error:
            message = str(error).replace("executors.distiller", "distiller")
            message = message.replace("executor=distiller", f"distiller={name}")
            raise InputError(message.replace("executor", "distiller")) from None
        return design

    def _arguments(self, groups: Sequence[str]) -> list[str]:
        return [
            rewrite(f"{key}={value}")
            for key, value in self.values.items()
            if key.partition(".")[0] in groups
        ]


def _confirm_known(key: str, collecting: bool) -> None:
    group = key.partition(".")[0]
    always = (*_SHARED, "distiller")
    if group in always or key in ("representation", "executor"):
        return
    if group in ("server", "hydra", "hydra/launcher", "detach"):
        raise InputError(
            f"{group} is not for this command, which runs here and starts no server. Collect with "
            "skillrc run content=none on a training split, and name that study with --from."
        )
    if group not in _OF_COLLECTING:
        options = (*always, "representation", *_OF_COLLECTING)
        raise InputError(f"Distilling has no setting {key[:40]}. {suggest(group, options)}")
    if not collecting:
        fix = f"Did you mean distiller{key[8:]}?" if group == "executor" else "Leave it out."
        raise InputError(f"{key} is for collecting, and --from plays nothing. {fix}")


def _as_settings(player: ExecutorDesign, given: dict[str, Any], stored: bool) -> dict[str, Any]:
    for key in player.config.keys() - given.keys():
        if stored and holds_a_handle(player.config[key]):
            raise InputError(f"A study stores no secrets. Give distiller.{key} again.")
    settings = {**player.model_dump(exclude={"config", "server"}), **player.config}
    of_the_model = ("price", "context_window", "probe_tokens", "refuses", "revision")
    for key in of_the_model if "model" in given else ():
        # A local model is free whichever it is.
        if key != "price" or not player.price or player.price.weight:
            settings.pop(key, None)
    return settings


def run_distillation(
    overrides: Overrides,
    recipe: Recipe,
    study: Path | None,
    out: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    if as_json and recipe.dry_run:
        raise InputError("A dry run has no JSON. Leave out --json.")
    if study:
        folder = StudyFolder(located(study))
        source = read_source(folder, overrides.values.get("executor"))
        player = source.player
    else:
        default_size = None if "tasks" in overrides.values else _TASKS_A_POOL * recipe.pools
        design = on_training_tasks(overrides.collection(), default_size)
        folder, (player,) = design.folder, design.executors.values()
    out = out.expanduser() if out else folder.path / "pools"
    _confirm_writable(out)
    distiller = None
    if recipe.needs_a_distiller:
        distiller = _distiller(overrides.distiller(player, bool(study)), recipe, folder)

    def spent_collecting() -> float:
        return 0 if study else sum(charge.dollars for charge in folder.charges())

    def spent() -> float:
        return spent_collecting() + (distiller.spent() if distiller else 0)

    if not study:
        design = _within_the_cap(design, distiller)
        if recipe.dry_run:
            print_forecast(design, *preview(kind_of(design), design, say))
            say("Once collected, a dry run with --from shows what distilling will add.")
            return
    try:
        with stopping_gently():
            if not study:
                source = collect(design, distiller, say, partial(follow, console=_console()))
            distillation = Distillation(source, recipe, distiller, out)
            _describe(source, distillation)
            if not force:
                distillation.confirm_free()
            if recipe.dry_run:
                _forecast(distillation, distiller)
                return
            pools = distillation.run(spent_collecting(), force, say)
    except CappedError:
        problem = (
            f"{dollars(spent())} is spent, and max_cost={recipe.max_cost:g} does not reach "
            "further. The same command with a higher max_cost resumes."
        )
    except UnfinishedError as error:
        problem = str(error)
    except KeyboardInterrupt:
        problem = "Interrupted. The same command again resumes."
    except OSError as error:
        problem = f"{error.filename or folder.path} cannot be written ({error.strerror})."
    else:
        _print_pools(pools, as_json)
        return
    say(f"Stopped: {problem}")
    raise SystemExit(UNFINISHED)


def _distiller(design: ExecutorDesign, recipe: Recipe, folder: StudyFolder) -> Distiller:
    if design.server:
        raise InputError("The distiller needs a server that is running. Give distiller.base_url.")
    if recipe.max_cost and design.price is None:
        if not design.self_hosted:
            raise InputError(
                "max_cost cannot hold, since the distiller has no price. Give its dollars for a "
                "million tokens, as in distiller.price.input=0.15 distiller.price.output=0.6"
            )
        say("Note: max_cost leaves out the distiller, which is self-hosted and has no price.")
    distiller = Distiller(design, folder)
    if distiller.identity.get("simulated"):
        raise InputError(
            "The simulated executor plays, but cannot write. Add a distiller, as with "
            "distiller=gpt, or ask for representation=trajectories alone."
        )
    return distiller


def _within_the_cap(design: Design, distiller: Distiller | None) -> Design:
    """One `max_cost` pays for collecting and distilling."""
    if design.servers:
        raise InputError("This command starts no server. Give executor.base_url.")
    if not (design.max_cost and distiller):
        return design
    (player,) = design.executors.values()
    if player.self_hosted and not player.price and distiller.design.price:
        say("Note: max_cost leaves out the executor, which is self-hosted and has no price.")
        return design.model_copy(update={"max_cost": None})
    # A cap of zero would be no cap.
    left = max(design.max_cost - distiller.spent(), sys.float_info.min)
    return design.model_copy(update={"max_cost": left})


def _confirm_writable(out: Path) -> None:
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"No pool can be written in {out}. Name another folder with --out.")


def _describe(source: Source, distillation: Distillation) -> None:
    sizes = {family: len(wins) for family, wins in distillation.samples[0].items()}
    which, wanted = " of the best", "runs"
    if not source.best_runs_tag:
        sizes = dict.fromkeys(source.families, 0) | sizes
        which = f": {', '.join(f'{family} {n}' for family, n in sizes.items())}"
        wanted = "of each family"
    say(f"{source.summary}. Each pool is from {sum(sizes.values())}{which}.")
    if min(sizes.values()) < distillation.examples:
        say(f"Note: more tasks are needed for {distillation.examples} {wanted} in every pool.")
    if source.episodes_left:
        say(f"Note: the study has {source.episodes_left} episode(s) left, which may add wins.")


def _forecast(distillation: Distillation, distiller: Distiller | None) -> None:
    waiting = distiller.unanswered(distillation.questions) if distiller else []
    costs = [distiller.most_cost(it) for it in waiting] if distiller else []
    cost = "cost unknown" if None in costs else f"up to {dollars(sum(filter(None, costs)))}"
    print(f"{len(waiting)} call(s) to make, {cost}, unless replies are malformed. None was made.")


def _print_pools(pools: Sequence[Pool], as_json: bool) -> None:
    rows = [{"path": str(it.path), "items": len(it.items or ()), **it.provenance} for it in pools]
    if as_json:
        print(json.dumps({"format": RESULTS_FORMAT, "pools": rows}, indent=2))
        return
    for row in rows:
        print(printable(f"{row['path']}: {row['items']} items, {dollars(row['cost'])}"))


def _console() -> Console:
    return Console(stderr=True)
