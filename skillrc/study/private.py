"""Tells a study's environment which skills, folders and logs are private."""

import fcntl
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from skillrc.base.settings import OBJECT
from skillrc.base.text import printable
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.skills.read import read_skill
from skillrc.store.plan import Plan
from skillrc.study.design import Design

_MOST_NAMED = 5
_SUPPORT = ("scripts", "references", "reference", "assets", "templates", "examples", "evals")


def with_private_paths(
    design: Design, earlier: Iterable[list[str]], earlier_logs: Iterable[str]
) -> Design:
    """The design with `env.private` in every cell, the same for all, so that they share tasks.

    It is stored with the cells, since later stages play them with other skills.
    """
    if not isinstance(design.environment(design.cells[0]), OwnTasks):
        return design
    skills = {it[0]: it for it in earlier}
    # A model never sees the folder.
    if design.installs_skills:
        for path in dict.fromkeys(cell.skill for cell in design.cells if cell.skill):
            skills |= {it[0]: it for it in _files_of(path)}
    folders = [str(it) for it in (design.output_dir, design.whole_folder.path, design.reuse) if it]
    logs = sorted({*earlier_logs, *_logs()})
    private = {"skills": sorted(skills.values()), "folders": folders, "logs": logs}
    cells = [it.model_copy(update={"env": it.env | {"private": private}}) for it in design.cells]
    return design.changed(cells=cells)


def edited_files(design: Design, frozen: Plan, asked: Plan) -> str:
    """For a refusal, the files by which the tasks may have become others."""
    if {*frozen.tasks} <= {*asked.tasks} or {*asked.tasks} <= {*frozen.tasks}:
        return ""
    since, edited = datetime.fromisoformat(frozen.created).timestamp(), dict[Path, int]()
    for env in design.own_tasks:
        edited |= env.privacy.loaded.attachments.edited_since(since)
    newest = sorted(edited, key=edited.__getitem__, reverse=True)[:_MOST_NAMED]
    names = ", ".join(printable(os.path.relpath(it), "?") for it in newest)
    return names and f"Edited since: {names}. A file that is no part of a task goes in env.hide. "


def _logs() -> Iterator[str]:
    """The files that this launch prints to. They grow, so they can be no part of a task."""
    for stream in (1, 2):
        with suppress(OSError):
            if sys.platform == "darwin":
                file = os.fsdecode(fcntl.fcntl(stream, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
            else:
                file = os.path.realpath(f"/proc/self/fd/{stream}")
            if Path(file).is_file():
                yield os.path.relpath(file)


def _files_of(path: Path) -> Iterator[list[str]]:
    """For each skill at the path, its main file and then its other files and folders."""
    if named := OBJECT.fullmatch(str(path)):
        yield [named["module"]]
        return
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on a name like ~draft.md)
    if not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113
        return
    whole = read_skill(path)
    for skill in whole.members.values() or [whole]:
        files = list(dict.fromkeys([*skill.heads, *(it.file for it in skill.origins)]))
        if files[0].name.lower() == "skill.md":
            folder = files[0].parent
            files += [folder, path]
            # A repository that is a skill stays, as the task's folder, without the skill's parts.
            if (folder / ".git").exists() or Path.cwd().is_relative_to(folder.resolve()):
                files += [folder / it for it in _SUPPORT]
        elif path.is_file():
            files.append(path)
        yield list(map(str, dict.fromkeys(files)))
