"""Rewrites the command line so that Hydra reads it as the user meant it, and back again."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from skillrc.base.errors import InputError
from skillrc.base.secrets import conceal, holds_a_handle, is_secret, redact

# Hydra would read `true` and `12` as a boolean and a number, which cannot name a config file.
GROUPS = ("executor", "content", "representation", "presentation", "demo_pair", "env")
# These are text as typed, whatever spaces, brackets, digits or alphabets they hold.
_TEXT_KEY = re.compile(
    r"study|skill|reuse|irrelevant|pool_method|output_dir|wandb\.(project|entity)"
    r"|embeddings\.(model|base_url|api_key)|server\.(revision|health|host)"
    r"|env\.(url|sessions)"
    r"|env\.(data|demos|path|task|split|grader|root|sheet|hf_\w+|download_\w+)"
    r"|(executors?|judge|refiner)\.(.*\.)?(model|tokenizer|base_url|api_key|revision|function)"
)
# Which keys these have depends on the level, so they are checked after the sweep is expanded.
_OPEN_KEY = re.compile(
    r"(executors?|judge|refiner|method|evolve|attribute|env|presentation|server|embeddings"
    r"|analysis|stop|wandb|prices|context_windows|pinned)\."
)
_COMMAND_KEY = re.compile(r"\b(server\.args|command)$")
# A comma in one of these is no list of levels, and ${ is no interpolation.
_PROSE_KEY = re.compile(
    r"env\.(prompt|system|note|columns\.\w+|grading\.(pattern|extract|rubric|hidden|column))"
    r"|executors?\.(.*\.)?outage"
)
_OVERRIDE = re.compile(r"(\+{0,2})(\w[\w.-]*)=(.*)", re.DOTALL)
_HYDRA_SYNTAX = re.compile(r"^null$|['\"]$|\$\{|^(glob|choice|sort|shuffle)\(")
_INTERPOLATION = re.compile(r"(\\*)\$\{")


def quote(text: str) -> str:
    """The text as a quoted string in Hydra's override syntax."""
    return QuotedString(text, Quote.single).with_quotes()


def literal(text: str) -> str:
    """The text quoted, with `${` escaped so that Hydra does not interpolate it."""
    return quote(_INTERPOLATION.sub(lambda found: found[1] * 2 + "\\${", text))


def rewrite(argument: str) -> str:
    """One argument as Hydra needs it: text quoted, open keys marked, and secrets as handles."""
    if argument in ("hydra/launcher=submitit_local", "hydra/launcher=submitit_slurm"):
        return argument.replace("submitit_", "")  # the same, but safe from their time limits
    match = _OVERRIDE.fullmatch(argument)
    if match is None:
        return argument
    prefix, key, value = match.groups()
    if key == "executors":
        raise InputError("executors= takes no levels. Did you mean executor=?")
    if key == "stop":
        raise InputError("stop= takes no value. Did you mean stop.verdicts=gain?")
    if _OPEN_KEY.match(key):
        prefix = "++"
    if key in ("judge", "refiner"):
        return f"executor@{key}={value}"
    if _PROSE_KEY.fullmatch(key) and value != "null" and not _is_a_list(key, value):
        return f"{prefix}{key}={literal(value)}"
    if _COMMAND_KEY.search(key) and not value.startswith(("[", "'", '"')):
        return f"{prefix}{key}={quote(value)}"
    if key in ("stop.verdicts", "analysis.trust") and "," in value and value[0] not in "['\"":
        return f"{prefix}{key}={quote(value)}"
    if key == "subset" and not value.isdecimal() and value != "null":
        return f"{prefix}{key}={quote(value)}"
    levels = [value] if "," not in value or _names_a_file(value) else value.split(",")
    bare = [level.strip().strip("'\"") for level in levels]
    if any(is_secret(key, level) for level in bare):
        if key.startswith("hydra."):
            raise InputError(f"{key} would be stored. Export it in your shell, as jobs inherit it.")
        value = ",".join(quote(conceal(level, key)) for level in bare)
    elif (key in GROUPS or _TEXT_KEY.fullmatch(key)) and not _HYDRA_SYNTAX.search(value):
        value = ",".join(map(quote, bare))
    return f"{prefix}{key}={value}"


def sweeps_of(
    preset: Mapping[str, str], arguments: Sequence[str], further: Sequence[Mapping[str, str]]
) -> list[list[str]]:
    """The overrides of each sweep. A later override replaces an earlier one with its key."""

    def written(levels: Mapping[str, str]) -> list[str]:
        return [rewrite(f"{key}={value}") for key, value in levels.items()]

    first = [*written(preset), *arguments]
    return [first, *([*first, *written(levels)] for levels in further)]


def _is_a_list(key: str, value: str) -> bool:
    takes_one = key.startswith("env.columns.") or key.endswith((".rubric", ".hidden"))
    return takes_one and value.startswith("[") and value.endswith("]")


def _names_a_file(value: str) -> bool:
    try:
        return Path(value).expanduser().exists()
    except (OSError, RuntimeError):
        return False


def launch_command() -> str:
    """The command that started this process, for whoever must type it again."""
    return command_of(_typed(), Path.cwd())


def launch_arguments() -> list[str]:
    """That command's arguments, for the project's folder and without their secrets."""
    return _repeatable(_typed(), Path.cwd())


def command_of(arguments: list[str], folder: Path) -> str:
    """A shell command that repeats a launch in `folder`, without its secrets."""
    launch = shlex.join(["skillrc", "run", *_repeatable(arguments, folder)])
    return f"cd {shlex.quote(str(folder))} && {launch}"


def _typed() -> list[str]:
    # `sys.argv` has since been rewritten for Hydra, and holds the project file's settings too.
    typed = sys.orig_argv
    words = typed[typed.index(sys.argv[0]) + 1 :] if sys.argv[0] in typed else sys.argv[1:]
    return words[words[:1] == ["run"] :]


def _repeatable(arguments: list[str], folder: Path) -> list[str]:
    words = [word for word in arguments if word not in ("-m", "--multirun")]
    if words and "=" not in words[0] and not words[0].startswith("-"):
        first = words[0]
        if (folder / Path(first).name).is_file():
            words[0] = Path(first).name
        elif not first.startswith("~") or first.startswith("~/"):  # ~key deletes a setting
            del words[0]
    return [*map(_without_secret, words)]


def _without_secret(word: str) -> str:
    return f"{word.partition('=')[0]}=***" if holds_a_handle(rewrite(word)) else redact(word)
