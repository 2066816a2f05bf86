"""`skillrc init`: writes a project around the user's own files, or around an example."""

import glob
import json
import math
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from skillrc.base.drafts import DRAFT
from skillrc.base.errors import InputError

if TYPE_CHECKING:
    from skillrc.envs.tasks.environment import OwnTasks


class _Agent(NamedTuple):
    name: str
    program: str
    model: str


_AGENTS = (_Agent("claude_code", "claude", "sonnet"), _Agent("codex", "codex", "gpt-6-luna"))
_USUAL = {"grader": "auto", "briefs": "", "judges": "# ", "executor": "gpt"}
_USUAL |= {"model": "# executor.model: gpt-6-luna", "temperature": "", "repeats": "1"}
_STARTER = Path(__file__).with_name("starter")
_HOMES = ("*/", "skills/*/", ".*/skills/*/", "plugins/*/skills/*/")
_SKILLS = ("SKILL.md", "skill.md", *(f"{it}SKILL.md" for it in _HOMES))
_SCRIPTS = ("scripts/*", "bin/*", "*.py", "*.sh", "*.js")
_EVALS = ("evals/evals.json", "evals.json", "evals/*trigger*.json", "evals/eval_set.json")
_RULES = ("AGENTS.md", "CLAUDE.md")
_TABLES = ("*.csv", "*.tsv", "*.xlsx", "*.jsonl", "*.parquet", "tasks.json")
_DOCUMENTS = ("*.json", "*.yaml", "*.yml", "*.jsonl.gz")
_CHECKED = 200
_RUNS_AN_ARM, _FEWEST_REPEATS, _MOST_REPEATS = 30, 3, 10
# The services' own default, and the only one that their reasoning models take.
_TEMPERATURE = "temperature: 1   # of any model that plays, so that its repeats differ\n"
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
    skill, tasks = skill_and_tasks(folder, skill, tasks)
    if skill and not tasks:
        raise InputError(
            f"{skill} was found, but no tasks, such as a table or evals/evals.json. Add --tasks "
            f"PATH, or have a model draft some: skillrc tasks draft {shlex.quote(str(skill))}"
        )
    if tasks and not skill:
        raise InputError(
            f"{tasks} was found, but no skill, such as a SKILL.md. Add --skill PATH, or name an "
            "empty folder to get an example."
        )
    if skill and tasks:
        settings = _USUAL | _describe(skill.expanduser(), tasks.expanduser())
        paths = {"skill": _relative(skill, folder), "tasks": _relative(tasks, folder)}
        examples = []
    else:
        paths = {"skill": _EXAMPLE_SKILL, "tasks": _EXAMPLE_TASKS}
        examples, settings = list(paths.values()), _USUAL | {"grader": "choice"}
    files = {name: (_STARTER / name).read_text("utf-8") for name in examples}
    files[FILE] = Template((_STARTER / FILE).read_text("utf-8")).substitute(
        {key: _as_yaml(path) for key, path in paths.items()}, format=FORMAT, **settings
    )
    _write(folder, files)
    run = "skillrc run" if folder == Path() else f"skillrc run {shlex.quote(str(folder))}"
    needs = ["OPENAI_API_KEY"] * (settings["executor"] == "gpt" or not settings["judges"])
    needs += [f"{it.program}, logged in" for it in _AGENTS if it.name == settings["executor"]]
    print(
        f"\nNext:\n  {run} executor=simulated   # a free rehearsal, with planted effects\n"
        f"  {run} dry_run=true         # the price\n"
        f"  {run}                      # the audit; needs {' and '.join(needs)}"
    )


def skill_and_tasks(
    folder: Path, skill: Path | None = None, tasks: Path | None = None
) -> tuple[Path | None, Path | None]:
    """Those that are given, or else those that are found in the folder."""
    tasks = tasks or _find_evals(folder, skill)
    skill = skill or (tasks and _skill_of(tasks.expanduser()))
    skill = skill or _find(folder, _SKILLS, "--skill") or _find(folder, _RULES, "--skill")
    return skill, tasks or _find_tasks(folder, has_skill=bool(skill))


def _find_evals(folder: Path, skill: Path | None) -> Path | None:
    """The tests that a skill's authors keep beside it, or else those that were drafted."""
    if skill:
        own = skill.expanduser()
        places = [(own if own.is_dir() else own.parent, [""]), (folder, [""])]
        # A plugin's tests lie with its skills.
        places.append((own, ["skills/*/"]))
    else:
        places = [(folder, [""]), (folder, [*_HOMES])]
    for name in (*_EVALS, DRAFT):
        for place, inner in places:
            if found := _find(place, [it + name for it in inner], "--tasks"):
                return found
    return None


def _skill_of(tasks: Path) -> Path | None:
    """The skill whose evals folder holds this file."""
    if tasks.absolute().parent.name != "evals":
        return None
    return _find(Path(os.path.normpath(tasks.parent / "..")), _SKILLS[:2], "--skill")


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
    from skillrc.audit.schema import FEW_TASKS
    from skillrc.base.text import printable
    from skillrc.envs.tasks.environment import OwnTasks
    from skillrc.skills.read import read_skill

    print(printable(f"Skill: {skill}, {len(read_skill(skill).items)} item(s)"))
    if not tasks.exists():
        raise InputError(f"The table of tasks {tasks} does not exist. Check the path.")
    settings, lines = {}, [f"Tasks: {tasks}"]
    try:
        suite = OwnTasks(
            path=str(tasks), grader="auto", layout="auto", answers="auto", decimal="auto"
        )
        lines = [f"Tasks: {tasks}, {len(suite.tasks()):,} task(s)", *suite.notes()]
        settings = {"grader": suite.grader_name, "briefs": "# " * suite.sets_the_form}
        lines += [f"Grader: {suite.grader_name}, chosen from the data. For example:"]
        lines += (f"  {it}" for it in suite.example())
        if suite.needs_judge:
            settings["judges"] = ""
            lines.append("Judge: gpt, since a model has to read the replies.")
        if why := _why_an_agent(skill, suite):
            agent = next((it for it in _AGENTS if shutil.which(it.program)), _AGENTS[0])
            settings |= {"executor": agent.name, "model": f"executor.model: {agent.model}"}
            lines.append(f"Executor: {agent.name} with {agent.model}, since {why}.")
            if not shutil.which(agent.program):
                lines.append(f"Before a run: install {agent.program}, or name another executor.")
        elif suite.grader_name in ("expectations", "preference"):
            lines.append(
                "Executor: gpt, with the skill in its prompt. To see whether an agent opens the "
                "skill, add executor=claude_code executor.model=sonnet."
            )
        if (count := len(suite.tasks())) < FEW_TASKS:
            repeats = min(max(math.ceil(_RUNS_AN_ARM / count), _FEWEST_REPEATS), _MOST_REPEATS)
            settings |= {"repeats": str(repeats), "temperature": _TEMPERATURE}
            lines.append(
                f"Repeats: {repeats}, since so few tasks can show little without them."
                + " A model plays at temperature 1, or it would repeat itself." * (not why)
            )
        suite.check(suite.tasks()[:_CHECKED])
    except InputError as error:
        # The project file is where columns are mapped, so it is written all the same.
        lines.append(f"Before a run: {error}")
    print("\n".join(map(printable, lines)))
    return settings


def _why_an_agent(skill: Path, suite: "OwnTasks") -> str | None:
    """What a model, which has no folder and runs nothing, could not do of tasks with no answers."""
    from skillrc.graders.expectations import EXPECTED, Expectations

    if suite.grader_name not in ("expectations", "preference"):
        return None
    problems = list(map(suite.problem, suite.tasks()))
    home = skill if skill.is_dir() else skill.parent
    reasons = {
        "the skill has scripts": any(it for pattern in _SCRIPTS for it in home.glob(pattern)),
        "the tasks have files": any(it.folder for it in problems),
    }
    if isinstance(grader := suite.the_grader, Expectations):
        reasons["the tasks have rules on what it does"] = any(map(grader.rules, problems))
        reasons["the tasks ask only whether the skill is opened"] = not any(
            it.answers or it.row[EXPECTED] or "should_trigger" not in it.row for it in problems
        )
    return next(filter(reasons.get, reasons), None)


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
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be written ({error.strerror}). Name another folder."
        ) from None
    print("\n".join(f"Wrote {folder / name}" for name in files))
