import asyncio
import shutil
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.executors.programs.workspace import fresh_copy, restore, save, snapshot
from tests.support.agents import write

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
