import asyncio
import os
import shutil
import tarfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.executors.programs.workspace import fresh_copy, restore, save, snapshot
from skillrc.skills.install import Installer
from skillrc.skills.read import read_skill
from tests.support.agents import MORE, SKILL, write

FILES = {"SKILL.md": SKILL, "notes/more.md": MORE, "scripts/tidy.sh": "true\n"}
EDITS = st.tuples(st.sampled_from(["a", "b", "b/c", "d"]), st.sampled_from("fdlx"))


def tree(folder):
    return {
        str(it.relative_to(folder)): it.readlink()
        if it.is_symlink()
        else it.is_dir() or it.read_text()
        for it in folder.rglob("*")
    }


@settings(max_examples=25)
@given(st.lists(EDITS, max_size=5))
def test_a_folder_is_restored_as_the_run_left_it(tmp_path_factory, edits):
    root = tmp_path_factory.mktemp("edits")
    task, outside = write(root / "task", {"a": "1", "b/c": "2"}), write(root / "out", {"c": "3"})

    async def replay():
        async with fresh_copy(task) as work, fresh_copy(task) as again:
            before = snapshot(work)
            for name, kind in edits:
                path = work / name
                if path.parent.is_dir() and not path.parent.is_symlink():
                    shutil.rmtree(path, ignore_errors=True)
                    path.unlink(missing_ok=True)
                    match kind:
                        case "f":
                            path.write_text("new")
                        case "d":
                            path.mkdir()
                        case "l":
                            path.symlink_to(outside)
            if name := save(work, before, root / "kept", ())[0]:
                restore(root / "kept" / name, again)
            return tree(work), tree(again)

    left, restored = asyncio.run(replay())
    assert restored == left
    assert tree(outside) == {"c": "3"}


def test_nothing_is_restored_through_a_link(tmp_path):
    write(tmp_path, {"manifest": '{"format": 1, "removed": []}', "out/kept": "", "work/a": ""})
    (tmp_path / "work/link").symlink_to(tmp_path / "out")
    with tarfile.open(tmp_path / "changes", "w:gz") as archive:
        archive.add(tmp_path / "manifest", "changes.json")
        archive.add(tmp_path / "manifest", "files/link/new")
    with pytest.raises(ValueError, match="outside"):
        restore(tmp_path / "changes", tmp_path / "work")
    assert tree(tmp_path / "out") == {"kept": ""}


def installed(folder, items=None, tasks=None):
    files = Installer(["skills/"], folder, tasks).files(items or read_skill(folder).as_written)
    return {os.path.relpath(it.path, "skills/finish"): it.content.decode() for it in files}


def test_a_skill_in_a_projects_root_brings_nothing_of_the_project(tmp_path):
    others = {"tasks.csv": "", "outputs/a/plan.json": "", "scripts/check.py": "", "key.txt": ""}
    write(tmp_path, FILES | others)
    assert installed(tmp_path / "SKILL.md", tasks=Path(tmp_path / "tasks.csv")) == FILES


def test_a_skill_saved_on_windows_is_installed_like_a_clean_one(tmp_path):
    write(tmp_path, FILES)
    (tmp_path / "SKILL.md").write_text(SKILL, "utf-16", newline="\r\n")
    assert installed(tmp_path) == FILES


def test_a_cut_skill_keeps_its_layout_and_a_ranked_one_is_refused(tmp_path):
    items = read_skill(write(tmp_path, FILES)).as_written
    assert installed(tmp_path, items[:-1]) == FILES | {"notes/more.md": "\n"}
    with pytest.raises(InputError, match="presentation=as_written"):
        installed(tmp_path, items[::-1])
