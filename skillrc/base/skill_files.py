"""Whose a file in a skill's folder is: the skill's, a task's input, or private to the tests.

The installer and the reader of a skill's tests both go by this. A name is a path within the folder.
"""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

MARKDOWN = (".md", ".markdown", ".mdc", ".mdx")
MAIN_NAMES = ("skill.md", "agents.md", "claude.md", ".cursorrules")

_TESTS = r"evals?|tests?|fixtures|test.?data"
PRIVATE = re.compile(
    r"(evals|evals?[-_]?(results|runs|outputs)|([^/]*/)?iteration-\d+)(/.*)?"
    r"|(.*/)?(evals\.json[^/]*|eval_metadata\.json|skillrc\.yaml)"
    r"|(.*/)?\.(envrc|netrc|npmrc|pypirc|ssh|aws|env(\.(?!example|sample|template)[^/]*)?)"
)
"""No arm gets these with the skill."""
OF_THE_TESTS = re.compile(
    rf"({_TESTS}|outputs)(/.*)?|(.*/)?(benchmark|grading)\.json"
    r"|benchmark\.md|promptfooconfig\.\w+|[^/]*\.log"
)
"""Answers and results tend to lie here, so these are the skill's only if it gives their path."""

_ONLY_THE_SKILLS = re.compile(r"(references?|scripts)(/.*)?")
_ONLY_INPUTS = re.compile(rf"({_TESTS}|files|inputs|data|samples)/.*")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".r")


class Listed(NamedTuple):
    """The names in a skill's folder that its tasks list under `files`."""

    inputs: tuple[str, ...] = ()
    """Every arm finds these in the task's folder."""
    withheld: tuple[str, ...] = ()


def is_surely_the_skills(name: str) -> bool:
    return name.lower() in MAIN_NAMES or bool(_ONLY_THE_SKILLS.fullmatch(name))


def is_input(name: str, prompt: str) -> bool:
    """Whether a file that a task lists is for every arm. Authors list the skill's files too.

    The skill's text has no say, so that a task stays the same task when the skill is edited.
    """
    path = PurePosixPath(name)
    is_asked_for = bool(re.search(rf"(?<![\w.-]){re.escape(path.name)}(?![\w-])", prompt))
    is_script = path.suffix.lower() in _SCRIPTS and path.parts[0] != "examples"
    is_data = not (is_script or path.suffix.lower() in MARKDOWN)
    if is_surely_the_skills(name):
        return is_data and is_asked_for
    return is_data or is_asked_for or bool(_ONLY_INPUTS.fullmatch(name))
