"""Checks an agent program's command, and fills in its placeholders."""

import difflib
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from pydantic import JsonValue

from skillrc.base.errors import InputError
from skillrc.base.hashing import file_hash
from skillrc.base.secrets import confirm_no_secret_in, redact

_PLACEHOLDERS = ("prompt", "prompt_file", "skill", "model", "folder", "report")
LONGEST_ARGUMENT = 131_000
"""In bytes. Linux takes 128 KiB."""
_PLACEHOLDER = re.compile(rf"\{{({'|'.join(_PLACEHOLDERS)})\}}")
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".yaml", ".yml", ".toml")
_INTERPRETER = re.compile(r"(ba|da|z|k|fi)?sh|python[\d.]*|node|perl|ruby")
_CODE_FOLLOWS = re.compile(r"-[a-z]*c|-e|--eval")


class CommandLine:
    """A command's arguments, with placeholders. No shell ever reads a task's text."""

    def __init__(self, arguments: Sequence[str]) -> None:
        _check_arguments(arguments)
        self._arguments, self.name = arguments, arguments[0]

    def uses(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in argument for argument in self._arguments)

    def program(self, path: str | None) -> str | None:
        """The program's path, on the PATH or else beside skillrc's Python."""
        name = os.path.expanduser(self.name)  # noqa: PTH111 (Path would drop ./)
        found = shutil.which(name, path=path) or shutil.which(
            name, path=Path(sys.executable).parent
        )
        return found and str(Path(found).absolute())

    def files(self) -> list[Path]:
        """The user's scripts, and other files that the arguments name by their whole path."""
        scripts = filter(None, map(self._script, range(len(self._arguments))))
        named = (it.rpartition("=")[2] for it in self._arguments[1:])
        return [*scripts, *(Path(it) for it in named if it.startswith("/") and os.path.isfile(it))]  # noqa: PTH113

    def identity(self) -> JsonValue:
        """The arguments, with each of the user's scripts as its name and hash."""
        return [
            f"{file.name}@{script_hash(file)}"
            if (file := self._script(index))
            else redact(argument)
            for index, argument in enumerate(self._arguments)
        ]

    def filled(self, program: str, values: Mapping[str, str]) -> list[str]:
        def fill(argument: str) -> str:
            # In one pass, so that braces in a task's text stay as they are.
            text = _PLACEHOLDER.sub(lambda found: values[found[1]], argument)
            would_be_an_option = text.startswith("-") and not argument.startswith("-")
            return f" {text}" if would_be_an_option else text

        rest = list(enumerate(self._arguments))[1:]
        return [program, *(str(self._script(index) or fill(it)) for index, it in rest)]

    def _script(self, index: int) -> Path | None:
        """The absolute path of an argument that is a script, since a run starts elsewhere."""
        name = os.path.expanduser(self._arguments[index])  # noqa: PTH111
        is_named = name.endswith(_SCRIPTS) if index else "/" in name and _is_a_script(name)
        return Path(name).absolute() if is_named and os.path.isfile(name) else None  # noqa: PTH113


def _is_a_script(name: str) -> bool:
    try:
        with Path(name).open("rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False


def script_hash(file: Path) -> str:
    return file_hash(file)[:16]


def _check_arguments(arguments: Sequence[str]) -> None:
    if not arguments:
        raise InputError('executor=command needs a program, as in executor.command="./agent".')
    confirm_no_secret_in(arguments, "executor.command")
    for name in re.findall(r"(?<!\$)\{(\w+)\}", " ".join(arguments)):
        close = difflib.get_close_matches(name.lower(), _PLACEHOLDERS, n=1, cutoff=0.8)
        if name not in _PLACEHOLDERS and (close or name == "task"):
            meant = close[0] if close else "prompt"
            raise InputError(f"executor.command has no {{{name}}}. Did you mean {{{meant}}}?")
    is_interpreting = False
    for before, argument in pairwise(arguments):
        is_interpreting = is_interpreting or bool(_INTERPRETER.fullmatch(Path(before).name))
        is_interpreting = is_interpreting and not before.endswith(_SCRIPTS) and before != "-m"
        is_code = is_interpreting and _CODE_FOLLOWS.fullmatch(before)
        if is_code and re.search(r"\{(prompt|skill)\}", argument):
            raise InputError(
                f"After {before}, executor.command would run a task's text as code. Pass "
                "{prompt} as an argument of its own, or use {prompt_file} or standard input."
            )
