"""Tells a study's environment which skills and folders to hide in its tasks' folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from skillrc.base.settings import OBJECT
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.skills.read import read_skill
from skillrc.study.design import Design

_SUPPORT = ("scripts", "references", "reference", "assets", "templates", "examples", "evals")


def with_private_paths(design: Design, earlier: Iterable[list[str]]) -> Design:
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
    private = {"skills": sorted(skills.values()), "folders": folders}
    cells = [it.model_copy(update={"env": it.env | {"private": private}}) for it in design.cells]
    return design.changed(cells=cells)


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
