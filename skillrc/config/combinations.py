"""Reads each combination of a sweep's levels, and names its cells and its study."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hydra.core.override_parser.types import Override, QuotedString
from omegaconf import DictConfig, OmegaConf

from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import digest
from skillrc.base.secrets import conceal
from skillrc.base.settings import build
from skillrc.base.stored_names import stored_name, with_stored_names
from skillrc.config.arguments import GROUPS, quote
from skillrc.config.defaults import SOURCE_KEYS, Config, config_under, keys_set, levels_of
from skillrc.kinds import KINDS, config_keys, keys_of_other_kinds, kind_asked_for
from skillrc.serving.settings import PROMPT_TOKENS
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.skills.folder import name_list
from skillrc.skills.library import LEAVE_OUT, NOTHING, skills_in
from skillrc.skills.read import read_skill
from skillrc.skills.skill import WHOLE
from skillrc.store.plan import Defaults, described
from skillrc.store.records import HELPERS
from skillrc.study.design import NO_DEMONSTRATIONS, Design
from skillrc.study.kind import StudyKind
from skillrc.study.selection import is_sent_as_written

_STUDY_NAME = re.compile(r"\w[\w .+@-]{0,99}")
_FACTOR = re.compile(
    r"method|executor|content|representation|presentation|demo_pair|skill|budget|leave_out"
    r"|(method|executor|presentation)\..*"
    r"|env\..*"
)
# These choose the tasks, their engine or their grading.
_OF_A_WHOLE_STUDY = re.compile(
    r"env\.(engine|data|url|path|sheet|task|types|simplifications|wrong_focus|jvms|sessions|goals"
    r"|products|sandbox|(split|grad|hf_).*)"
)
_DERIVED = (
    "study",
    "named",
    "executors",
    "judge",
    "evolution",
    "preparation",
    "attribution",
    "added_kind",
    "test_of",
    "splits",
    "cells",
    "analysis_source",
    "chosen",
    "defaults",
    "kept",
    "reader_is_off",
)
STUDY_KEYS = [key for key in Design.model_fields if key not in _DERIVED]
_BY_MODEL = ("prices", "context_windows", "revisions")
_KEYS = (*GROUPS, *STUDY_KEYS, *_BY_MODEL, "study", "skill", "budget", "executors", "pinned")
_KEYS += ("server", "embeddings", *HELPERS, "method", "rounds", "evolve", "attribute", LEAVE_OUT)
_PLAIN = {
    "as_written": stored_name("skillrc.skills.retrievers.AsWritten"),
    "bm25": stored_name("skillrc.skills.retrievers.Bm25"),
}
_LONGEST_NAME = 64


def _name_levels(
    choices: Mapping[str, str], config: Config, swept: dict[str, str]
) -> dict[str, str]:
    """A cell's level of each factor, as the report names it."""
    levels = {group: choices[group] for group in GROUPS if group != "env"}
    if config["skill"] is not None:
        levels["representation"] = swept.get("skill") or _skill_name(Path(str(config["skill"])))
    variant = [f"{key[9:]}={level}" for key, level in swept.items() if key.startswith("executor.")]
    if variant:
        levels["executor"] += f"({', '.join(variant)})"
    for key, level in swept.items():
        if key not in (*GROUPS, "skill") and not key.startswith("executor."):
            levels[key] = level
    return levels


def _skill_name(path: Path) -> str:
    if checkpoint := read_checkpoint(path):
        return checkpoint.name
    if path.name.lower() in ("skill.md", "", ".."):
        return path.resolve().parent.name if path.suffix else path.resolve().name
    return path.name.rpartition(":")[2] if ":" in path.name else path.stem


def benchmark_name(config: Config, choices: Mapping[str, str]) -> str:
    if choices["env"] not in ("tasks", "inspect"):
        return choices["env"]
    return Path(str(config["env"].get("path") or config["env"].get("task"))).stem


def _study_name(config: Config, env: str, executors: list[str], cells: list[str]) -> str:
    """The user's name for the study, or one made from its cells, so that a command resumes."""
    if config["study"] is None:
        source = [it for key in SOURCE_KEYS if (it := config["env"].get(key))]
        suffix = digest(cells, config["seed"], config["env"].get("split"), *source)[:6]
        return "-".join([env, *executors[:3], suffix]).replace("/", "-")
    name = str(config["study"])
    if not _STUDY_NAME.fullmatch(name):
        raise InputError(
            f"study={name} cannot be a folder's name. Use up to 100 letters, digits, - and _, "
            "and set output_dir to choose where the folder goes."
        )
    return name


class Combination(NamedTuple):
    """One level of each swept key, with the config that Hydra composes for it."""

    composed: DictConfig
    config: Config
    given: set[str]
    """The dotted keys that the user set."""
    chosen: dict[str, str | None]
    """The level of every group."""
    choices: dict[str, str]
    """Those that make a cell, with `presentation=auto` settled."""
    levels: dict[str, str]
    cells: list[dict[str, str]]
    """The levels of each of its cells."""
    contents: list[str]
    """The arm of each of its cells."""
    method: str | None
    kind: StudyKind


def read_combinations(
    sweeps: list[list[Override]], compose: Callable[[list[str]], DictConfig], changes: Defaults
) -> list[Combination]:
    """Composes every combination of these sweeps. `changes` replaces today's defaults."""
    as_written, members, read = cache(is_sent_as_written), cache(_members), []
    for overrides in sweeps:
        for arguments, swept in combinations(overrides):
            composed = compose(arguments)
            given, chosen = keys_set(overrides, composed), levels_of(composed)
            choices = {group: str(chosen[group]) for group in GROUPS}
            config, method = config_under(changes, _resolve(composed), given), None
            kind = kind_asked_for(config, has_method=bool(chosen["method"]))
            kind.check_sweep(config, choices["presentation"], swept)
            if chosen["method"]:
                method, swept = _method_name(chosen["method"], swept), {}
            elif config.get("method"):
                raise InputError("method is for evolution. Add experiment=evolve method=NAME.")
            _confirm_in_effect(arguments, kind)
            if kind.sends_skill_whole:
                choices["presentation"], config["budget"] = "as_written", WHOLE
                config["presentation"] = {"_target_": _PLAIN["as_written"]}
            skill = config["skill"] or config["representation"].get("path")
            if choices["presentation"] == "auto":
                name = "as_written" if as_written(Path(str(skill)) if skill else None) else "bm25"
                choices["presentation"] = name
                config["presentation"] = {"_target_": _PLAIN[name], **config["presentation"]}
            levels = _name_levels(choices, config, swept)
            shows = build("env", config["env"]).has_demonstrations
            pairs = config["demo_pair"]["pairs"] if shows else [NO_DEMONSTRATIONS]
            cells = [{**levels, "demo_pair": pair} for pair in pairs]
            if arms := kind.arms(has_skill=bool(skill)):
                cells = [{**cells[0], "content": arm} for arm in arms]
            library = members(Path(str(skill))) if skill else []
            if library[1:] and kind.sends_skill_whole:
                raise InputError(
                    f"{skill} is a library, and {described(kind.name)} takes one skill. Name one "
                    f"of its folders: {name_list(library)}."
                )
            if config.get(LEAVE_OUT) is not None:
                names = _to_leave_out(config[LEAVE_OUT], library, config["content"]["kind"])
                cells = [{**cell, LEAVE_OUT: name} for name in names for cell in cells]
            contents = list(arms or [config["content"]["kind"]] * len(cells))
            read.append(
                Combination(
                    composed, config, given, chosen, choices, levels, cells, contents, method, kind
                )
            )
    return read


def _members(skill: Path) -> list[str]:
    return [*read_skill(skill).members] if skills_in(skill.expanduser()) else []


def _to_leave_out(setting: object, library: list[str], content: str) -> list[str]:
    """The levels of `leave_out`. The whole library comes first, and alone has controls."""
    if len(library) < 2:
        raise InputError(
            "leave_out is for a plugin or a folder of several skills. Name one, as in "
            "skill=my-plugin/, or leave that key out."
        )
    named = [*map(str, setting if isinstance(setting, list) else [setting])]
    for name in (it for it in named if it not in (*library, "each")):
        raise InputError(f"There is no leave_out={name}. {suggest(name, ['each', *library])}")
    chosen = [it for it in library if it in named or "each" in named]
    # The episodes without a skill are shared, so those cells cost nothing.
    return [NOTHING, *chosen] if content in ("none", "true") else [NOTHING]


def name_of(read: list[Combination]) -> str:
    """The name of the study that these combinations make."""
    last = read[-1]
    prefix, settings = last.kind.name_parts(last.config)
    cells = sorted({digest(levels) for it in read for levels in it.cells})
    executors = sorted({it.choices["executor"] for it in read})
    return _study_name(last.config, prefix + last.choices["env"], executors, cells + settings)


def combinations(overrides: list[Override]) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Yields each combination's arguments, and its levels of the keys that are swept."""
    # A later override replaces an earlier one, as the command line does an experiment's.
    # judge=NAME is an override of the executor group too, told apart by its package.
    axes = {it.package or it.key_or_group: list(_levels(it)) for it in overrides}
    swept = [key for key, levels in axes.items() if len(levels) > 1]
    for key in swept:
        if not _FACTOR.fullmatch(key) or _OF_A_WHOLE_STUDY.fullmatch(key):
            fix = "use repeats=N" if key == "seed" else "run a study for each"
            raise InputError(f"{key} holds for a whole study. Give one value, or {fix}.")
    for combination in itertools.product(*axes.values()):
        chosen = {key: level for key, (_, level) in zip(axes, combination, strict=True)}
        yield [argument for argument, _ in combination], {key: chosen[key] for key in swept}


def _confirm_in_effect(arguments: list[str], kind: StudyKind) -> None:
    """Refuses the keys of other kinds, or a forgotten `experiment=` would buy an audit."""
    foreign = keys_of_other_kinds(kind)
    for key in (it.lstrip("+~").partition("=")[0] for it in arguments):
        if owner := foreign.get(key.partition(".")[0]):
            request = KINDS[owner].request or f"+kind={owner}"
            raise InputError(f"{key} is for {owner}. Add {request}, or leave it out.")


def _levels(override: Override) -> Iterator[tuple[str, str]]:
    """Each value as an argument for Hydra, and as plain text."""
    key = override.get_key_element()
    if not override.is_sweep_override():
        yield override.input_line or key, str(override.value())
        return
    if not override.is_discrete_sweep():
        raise InputError(f"{override.key_or_group} needs a list of values, as in a,b,c.")
    pairs = zip(override.sweep_iterator(), override.sweep_string_iterator(), strict=True)
    if not (values := {text: value for value, text in pairs}):
        raise InputError(f"{override.key_or_group} is swept over nothing. List its values.")
    for text, value in values.items():
        plain = value.text if isinstance(value, QuotedString) else text
        yield f"{key}={quote(plain) if override.key_or_group in GROUPS else text}", plain


def _resolve(composed: DictConfig) -> Config:
    plain = {}
    for key in {str(key) for key in composed} - {"hydra"}:
        # Left alone, a key added with + would seem to have an effect.
        if key not in (*_KEYS, *config_keys()):
            raise InputError(f"There is no setting {key}. {suggest(key, _KEYS)}")
        value = composed[key]
        plain[key] = (
            OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        )
    if "${server.context_window}" in str(composed.get("server")):
        plain["server"] = _server_with_a_window(composed)
    concealed: Config = conceal(with_stored_names(plain))
    return concealed


def _server_with_a_window(composed: DictConfig) -> object:
    """A command that refers to the window needs a number now, before `auto` is worked out."""
    sized = deepcopy(composed)
    if sized.server.get("context_window") == "auto":
        sized.server.context_window = PROMPT_TOKENS
    return OmegaConf.to_container(sized.server, resolve=True)


def _method_name(choice: str, swept: dict[str, str]) -> str:
    """A method with its swept settings. It names folders, so it keeps to a skill's rules."""
    variant = [f"{key[7:]}-{level}" for key, level in swept.items() if key != "method"]
    name = re.sub(r"[^a-z0-9]+", "-", "-".join([choice, *variant]).lower()).strip("-")
    if len(name) <= _LONGEST_NAME:
        return name
    # Only cut, two variants could get one name, and one of them would never run.
    return f"{name[: _LONGEST_NAME - 7].rstrip('-')}-{digest(name)[:6]}"
