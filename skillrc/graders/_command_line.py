"""Makes a check's argument list from what the user wrote and a task's columns."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from skillrc._base.errors import suggest
from skillrc.graders._protocol import Problem

LATE = ("reply_file", "workspace", "home")
"""Placeholders for paths, which differ from run to run without changing the grade."""
_PLACEHOLDER = re.compile(r"\{(\{\w+\})\}|(?<!\$)\{([^{}]+)\}")
_OPERATOR = re.compile(r"&&|\|\|?|;|<|[12]?>>?|2>&1")
_INTERPRETER = re.compile(r"(ba|da|z|k|fi)?sh|python[\d.]*|node|perl|ruby")
_CODE_FOLLOWS = re.compile(r"-[a-zA-Z]*c|--eval")
_SCRIPTS = (".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".R", ".jl")


def split(command: object) -> list[str]:
    """`ValueError` says what is wrong with it."""
    if isinstance(command, str) and re.match(r'\s*\[\s*"', command):
        command = json.loads(command)
    if isinstance(command, str):
        words = shlex.split(command)
        bare = re.sub(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "_", command).strip()
        if "\n" in bare or any(map(_OPERATOR.fullmatch, bare.split())) or "; " in bare:
            raise ValueError("no shell reads it, so put pipes, && and the like in a script")
    elif isinstance(command, list | tuple):
        words = [it if isinstance(it, str) else json.dumps(it) for it in command]
    else:
        words = []
    if not words or not words[0]:
        raise ValueError("it is empty")
    return words


def filled(word: str, problem: Problem, paths: Mapping[str, object]) -> str:
    """In one pass, so that what is filled in is never read for placeholders."""
    values = {**_columns(problem), **paths}

    def value(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if name in values:
            it = values[name]
            if isinstance(it, list | tuple | dict):
                return json.dumps(it, ensure_ascii=False, default=str)
            return "" if it is None else str(it)
        if name and name.isidentifier():
            raise ValueError(
                f"there is no column {name}; for the braces themselves write {{{{{name}}}}}. "
                + suggest(name, values).removesuffix(".")
            )
        return escaped or match[0]

    return _PLACEHOLDER.sub(value, word)


def confirm_no_column_is_code(words: Sequence[str], problem: Problem) -> None:
    """In `sh -c 'grep {answer}'`, a shell would read the task's text."""
    columns, interpreter = _columns(problem).keys() - LATE, ""
    for place, word in enumerate(words[:-1]):
        if _INTERPRETER.fullmatch(Path(word).name):
            interpreter = Path(word).name
        evaluates = word == "-e" and interpreter in ("node", "perl", "ruby")
        if interpreter and (evaluates or _CODE_FOLLOWS.fullmatch(word)):
            code = next((it for it in words[place + 1 :] if not it.startswith("-")), "")
            if any(name in columns for _, name in _PLACEHOLDER.findall(code)):
                raise ValueError(
                    f"{interpreter} would run a column's text as code. Pass the column as an "
                    "argument of its own"
                )
            interpreter = ""


def is_script(words: Sequence[str], place: int) -> bool:
    """Whether this word is what the command runs, rather than something that it looks at."""
    if place == 0:
        return "/" in words[0] or words[0].endswith(_SCRIPTS)
    runners = ("uv", "pytest", "Rscript", "julia", "npx", "deno", "bun")
    program = Path(words[0]).name
    if not (_INTERPRETER.fullmatch(program) or program in runners):
        return False
    return [it.endswith(_SCRIPTS) for it in words[: place + 1]] == [False] * place + [True]


def _columns(problem: Problem) -> dict[str, object]:
    answer = {"answer": problem.answers[0]} if problem.answers else {}
    return {"id": problem.id, "prompt": problem.prompt, **answer, **problem.row}
