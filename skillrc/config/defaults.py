"""The defaults that choose which study a command means, and the keys that the user set.

A study cannot keep the values of keys such as `tasks` and `seed`: without `tasks=3` a command means
all tasks, and without `seed=3` another study. It keeps their defaults instead.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from skillrc.base.secrets import holds_a_handle
from skillrc.config.arguments import GROUPS, rewrite, sweeps_of
from skillrc.store.plan import Defaults
from skillrc.store.records import HELPERS

Config = dict[str, Any]
_LONGEST_VALUE = 40
CHOOSING = ("skill", "seed", "tasks", "unseen_only", "repeats", "rounds", "evolve", "attribute")
# Those of an environment's keys that choose its tasks.
SOURCE_KEYS = (
    *("path", "sheet", "hf_config", "hf_split", "task", "args"),
    *("url", "sessions", "goals", "products", "price_seed", "types", "simplifications"),
)
CHOOSING_TASKS = ("split", *SOURCE_KEYS)
_GROUPS = {it: it for it in (*GROUPS, "method", "embeddings", "server")}
_GROUPS |= {it: f"executor@{it}" for it in HELPERS}


def overlaid(today: Config, stored: Config, is_free: Callable[[str], bool], at: str = "") -> Config:
    """`stored`, with today's value of each dotted key that is free. Other new keys are left out."""
    result = {}
    for key in today | stored:
        now, then = today.get(key), stored.get(key)
        if not is_free(f"{at}{key}") and (isinstance(now, dict) or isinstance(then, dict)):
            inner = overlaid(_mapping(now), _mapping(then), is_free, f"{at}{key}.")
            if inner or key in stored:
                result[key] = inner if inner or isinstance(then, dict) else then
        elif is_free(f"{at}{key}") or holds_a_handle(then):
            result |= {key: now} if key in today else {}
        elif key in stored:
            result[key] = then
    return result


def differences(today: Config, kept: Config, at: str = "") -> Iterator[str]:
    """The values of `kept` that differ from today's, as overrides. `auto` matches any value."""
    now, then = dict(leaves(today, at)), dict(leaves(kept, at))
    for key in then | now:
        if now.get(key) in (then.get(key), "auto"):
            continue
        text = value if isinstance(value := then.get(key), str) else json.dumps(value)
        if key not in then:
            yield f"no {key}"
        else:
            yield key if len(text) > _LONGEST_VALUE or "\n" in text else f"{key}={text}"


def leaves(settings: Config, at: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested mapping, with its dotted key."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{at}{key}.")
        else:
            yield f"{at}{key}", value


def keys_set(overrides: list[Override], composed: DictConfig) -> set[str]:
    """The dotted keys that the user set: in overrides, in their own YAML files or by a variable."""
    keys = {it.lstrip("+~").partition("=")[0] for it in composed.hydra.overrides.hydra}
    for override in overrides:
        keys.update(dict(leaves({override.package or override.key_or_group: override.value()})))
    raw: Any = OmegaConf.to_container(composed)
    keys.update(key for key, value in leaves(raw) if "${oc.env:" in str(value))
    runtime = composed.hydra.runtime
    own = [it for it in runtime.config_sources if "command-line" in it.provider]
    return keys | _keys_in_files(own, runtime.choices)


def keys_of_the_experiment(composed: DictConfig) -> set[str]:
    runtime = composed.hydra.runtime
    return _keys_in_files(runtime.config_sources, {"experiment": runtime.choices.get("experiment")})


def _keys_in_files(sources: Sequence[Any], choices: Mapping[str, str | None]) -> set[str]:
    keys: set[str] = set()
    for choice, level in choices.items():
        group, _, package = choice.partition("@")
        for path in filter(Path.is_file, (Path(it.path, group, f"{level}.yaml") for it in sources)):
            at = "" if group == "experiment" else f"{package or group}."
            keys.update(dict(leaves(_mapping(yaml.safe_load(path.read_bytes())), at)))
    return keys


def _mapping(value: object) -> Config:
    return value if isinstance(value, dict) else {}


def levels_of(composed: DictConfig) -> dict[str, str | None]:
    """The chosen level of each config group."""
    choices = composed.hydra.runtime.choices
    return {key: None if (it := choices.get(_GROUPS[key])) is None else str(it) for key in _GROUPS}


def defaults_in(
    composed: DictConfig, sweeps: Sequence[Mapping[str, str]], given: Collection[str]
) -> Defaults:
    """Today's defaults. `composed` is from the command's experiment and environment alone."""
    levels = levels_of(composed)
    config: Any = OmegaConf.to_container(OmegaConf.masked_copy(composed, [*CHOOSING, "env"]))
    sources = {str(levels["env"]): _source(config.pop("env"))}
    if "env" in given:
        del levels["env"]
    return Defaults(
        experiment=composed.hydra.runtime.choices.get("experiment"),
        levels=levels,
        sweeps=None if _sets_the_sweeps(given) else tuple(map(dict, sweeps)),
        values=config,
        sources=sources,
    )


def changed(today: Defaults, then: Defaults | None, given: Collection[str]) -> Defaults:
    """The defaults in `then` that differ from today's, for keys that this command leaves unset."""
    if then is None or then.experiment != today.experiment:
        return Defaults()
    levels = {
        key: level
        for key, level in then.levels.items()
        if key not in given and level != today.levels.get(key, level)
    }
    values = {
        key: value
        for key, value in overlaid(today.values, then.values, given.__contains__).items()
        if value != today.values.get(key)
    }
    (env,) = [levels["env"]] if "env" in levels else today.sources
    sources = {}
    if env in then.sources:
        now = today.sources.get(env, {})
        source = overlaid(now, then.sources[env], given.__contains__, "env.")
        sources = {env: then.sources[env]} if source != now or "env" in levels else {}
    same_sweeps = today.sweeps is None or _unset(today.sweeps, given) == _unset(then.sweeps, given)
    sweeps = None if same_sweeps else then.sweeps
    return Defaults(levels=levels, sweeps=sweeps, values=values, sources=sources)


def sweeps_under(
    changes: Defaults, sweeps: Sequence[Mapping[str, str]], arguments: Sequence[str]
) -> list[list[str]]:
    """The overrides of each sweep, with these older defaults in force."""
    preset, *further = changes.sweeps or sweeps
    levels = [
        f"~{_GROUPS[key]}" if level is None else rewrite(f"{key}={level}")
        for key, level in changes.levels.items()
    ]
    return [[*levels, *it] for it in sweeps_of(preset, arguments, further)]


def config_under(changes: Defaults, config: Config, given: Collection[str]) -> Config:
    """The config with these older defaults in force."""
    values = {key: config[key] for key in changes.values.keys() & config.keys()}
    config = config | overlaid(values, changes.values, given.__contains__)
    for source in changes.sources.values():
        now = _source(config["env"])
        others = {key: value for key, value in config["env"].items() if key not in now}
        config["env"] = others | overlaid(now, source, given.__contains__, "env.")
    return config


def as_overrides(changes: Defaults, today: Defaults, given: Collection[str]) -> Iterator[str]:
    """The older defaults as overrides, to tell the user what the study keeps."""

    def first(sweeps: Sequence[Mapping[str, str]] | None) -> Config:
        return {key: it for sweep in _unset(sweeps, given)[:1] for key, it in sweep.items()}

    levels = today.levels | first(today.sweeps)
    yield from differences(
        levels, today.levels | changes.levels | first(changes.sweeps or today.sweeps)
    )
    if changes.sweeps and _unset(changes.sweeps, ())[1:] != _unset(today.sweeps, ())[1:]:
        yield "hydra.sweeper.further"
    yield from differences({key: today.values.get(key) for key in changes.values}, changes.values)
    for env in changes.sources.keys() & today.sources.keys():
        now = today.sources[env]
        kept = overlaid(now, changes.sources[env], given.__contains__, "env.")
        yield from differences(now, kept, "env.")


def _source(env: Config) -> Config:
    return {key: env[key] for key in CHOOSING_TASKS if env.get(key)}


def _sets_the_sweeps(given: Collection[str]) -> bool:
    return any(key.startswith("hydra.sweeper.") for key in given)


def _unset(
    sweeps: Sequence[Mapping[str, str]] | None, given: Collection[str]
) -> list[dict[str, str]]:
    """The sweeps without the levels that the command line replaces, which are only the first's."""
    first, *further = sweeps or [{}]
    return [{key: it for key, it in first.items() if key not in given}, *map(dict, further)]
