"""`skillrc init`: writes a project around the user's own files, or around an example."""

import glob
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from skillrc.base.errors import InputError

_STARTER = Path(__file__).with_name("starter")
_SKILLS = ("SKILL.md", "skill.md", "*/SKILL.md", "skills/*/SKILL.md", ".*/skills/*/SKILL.md")
_RULES = ("AGENTS.md", "CLAUDE.md")
_TABLES = ("*.csv", "*.tsv", "*.xlsx", "*.jsonl", "*.parquet", "tasks.json")
_DOCUMENTS = ("*.json", "*.yaml", "*.yml", "*.jsonl.gz")
_CHECKED = 200
_EXAMPLE_SKILL, _EXAMPLE_TASKS = "ticket-routing/SKILL.md", "tasks.csv"


def init(
    folder: Annotated[Path, typer.Argument(help="Where the project goes.")] = Path(),
    skill: Annotated[Path | None, typer.Option(help="Your skill, if it is not found.")] = None,
    tasks: Annotated[Path | None, typer.Option(help="Your tasks, if they are not found.")] = None,
) -> None:
    """Write a project around your skill and tasks, or around examples if there are none."""
    from skillrc.config.project import FILE, FORMAT

    folder = folder.expanduser()
    if (folder / FILE).exists():
        raise InputError(f"{folder / FILE} exists already. Edit it, or name another folder.")
    skill = skill or _find(folder, _SKILLS, "--skill") or _find(folder, _RULES, "--skill")
    tasks = tasks or _find_tasks(folder, has_skill=bool(skill))
    if bool(skill) != bool(tasks):
        found, lacking = (skill, "tasks") if skill else (tasks, "skill")
        raise InputError(
            f"{found} was found, but no {lacking}. Add --{lacking} PATH, or name an empty folder "
            "to get an example."
        )
    if skill and tasks:
        settings = _describe(skill.expanduser(), tasks.expanduser())
        paths = {"skill": _relative(skill, folder), "tasks": _relative(tasks, folder)}
        examples = []
    else:
        paths = {"skill": _EXAMPLE_SKILL, "tasks": _EXAMPLE_TASKS}
        examples, settings = list(paths.values()), {"grader": "choice", "briefs": ""}
    files = {name: (_STARTER / name).read_text("utf-8") for name in examples}
    files[FILE] = Template((_STARTER / FILE).read_text("utf-8")).substitute(
        {key: _as_yaml(path) for key, path in paths.items()}, format=FORMAT, **settings
    )
    _write(folder, files)
    run = "skillrc run" if folder == Path() else f"skillrc run {shlex.quote(str(folder))}"
    print(
        f"\nNext:\n  {run} executor=simulated   # a free rehearsal, with planted effects\n"
        f"  {run} dry_run=true         # the price\n"
        f"  {run}                      # the audit; needs OPENAI_API_KEY"
    )


def _find_tasks(folder: Path, *, has_skill: bool) -> Path | None:
    from skillrc.envs.tasks.folders import split_files

    if config := _find(folder, ["promptfooconfig.*"], "--tasks"):
        return config
    if len({*split_files(folder).values()}) > 1:
        return folder
    if (table := _find(folder, _TABLES, "--tasks")) or not has_skill:
        return table
    inner = [glob.escape(it.name) for it in folder.glob("*/") if split_files(it)]
    return _find(folder, inner, "--tasks") or _find(folder, _DOCUMENTS, "--tasks")


def _find(folder: Path, patterns: Sequence[str], option: str) -> Path | None:
    matches = (it for pattern in patterns for it in sorted(folder.glob(pattern)))
    # Excel and macOS leave files of their own beside the real one.
    found = {it.resolve(): it for it in matches if not it.name.startswith(("~$", "."))}
    if len(found) > 1:
        names = ", ".join(map(str, list(found.values())[:8]))
        raise InputError(f"There are several to choose from: {names}. Name one with {option}.")
    return next(iter(found.values()), None)


def _describe(skill: Path, tasks: Path) -> dict[str, str]:
    """Prints what was read from the skill and the tasks, and gives the settings that follow."""
    from skillrc.base.text import printable
    from skillrc.envs.tasks.environment import OwnTasks
    from skillrc.skills.read import read_skill

    print(printable(f"Skill: {skill}, {len(read_skill(skill).items)} item(s)"))
    if not tasks.exists():
        raise InputError(f"The table of tasks {tasks} does not exist. Check the path.")
    settings, lines = {"grader": "auto", "briefs": ""}, [f"Tasks: {tasks}"]
    try:
        suite = OwnTasks(
            path=str(tasks), grader="auto", layout="auto", answers="auto", decimal="auto"
        )
        lines = [f"Tasks: {tasks}, {len(suite.tasks()):,} task(s)", *suite.notes()]
        settings = {"grader": suite.grader_name, "briefs": "# " * suite.sets_the_form}
        lines += [f"Grader: {suite.grader_name}, chosen from the data. For example:"]
        lines += (f"  {it}" for it in suite.example())
        suite.check(suite.tasks()[:_CHECKED])
    except InputError as error:
        # The project file is where columns are mapped, so it is written all the same.
        lines.append(f"Before a run: {error}")
    print("\n".join(map(printable, lines)))
    return settings


def _relative(path: Path, folder: Path) -> str:
    whole, home = path.expanduser().absolute(), folder.absolute()
    return str(whole.relative_to(home) if whole.is_relative_to(home) else whole)


def _as_yaml(path: str) -> str:
    plain = all(mark.isalnum() or mark in "._-/" for mark in path)
    return path if plain else json.dumps(path, ensure_ascii=False)


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        for name, text in files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
            print(f"Wrote {path}")
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be written ({error.strerror}). Name another folder."
        ) from None
