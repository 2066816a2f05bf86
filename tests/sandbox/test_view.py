"""What a sandbox is told to show. None is started here."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.executors.programs.home import needs_of, places
from skillrc.executors.programs.program import Command
from skillrc.sandbox.installs import needed_by
from skillrc.sandbox.seal import seatbelt_profile
from skillrc.sandbox.view import _AMONG_THE_SYSTEM, links_to, view_of
from tests.support.agents import write

NAMES = st.lists(st.sampled_from(["a", "a b", "ab"]), min_size=1, max_size=3).map("/".join)


def can_read(profile, path):
    """Seatbelt takes the last rule that matches."""
    rules = re.findall(r'\((allow|deny) file-read-data .*\(subpath "(.*)"\)\)', profile)
    verbs = [verb for verb, folder in rules if path.is_relative_to(folder)]
    return verbs[-1:] == ["allow"]


@settings(max_examples=40)
@given(found=st.lists(NAMES, max_size=5), private=st.lists(NAMES, max_size=3))
def test_a_path_is_readable_if_it_is_needed_and_not_private(found, private):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        found, private = [root / it for it in found], tuple(root / it for it in private)
        for path in (*found, *private):
            path.mkdir(parents=True, exist_ok=True)
        profile = seatbelt_profile(view_of(found=found, private=private), [])
        for path in (root, *root.rglob("*")):
            is_needed, is_private = (any(map(path.is_relative_to, it)) for it in (found, private))
            assert can_read(profile, path) == (is_needed and not is_private)


def test_a_home_or_project_within_an_install_stays_hidden(tmp_path, monkeypatch):
    root = write(tmp_path.resolve(), dict.fromkeys(("home/a", "app/b", "app/agent", "lib/c"), ""))
    monkeypatch.setattr("skillrc.sandbox.view.SYSTEM", [str(root)])
    monkeypatch.chdir(root / "app")
    os.environ["HOME"] = str(root / "home")
    profile = seatbelt_profile(view_of([root / "app/agent"], [root / "home", root / "app"]), [])
    assert {it.name for it in root.glob("*/*") if can_read(profile, it)} == {"agent", "c"}


def test_every_link_on_the_way_is_found(tmp_path):
    root = write(tmp_path.resolve(), {"real/deep/file": ""})
    for link, target in {"a": "real/deep", "b": f"{root}/a/../c", "real/c": "deep/file"}.items():
        (root / link).symlink_to(target)
    assert (root / "b").is_file()
    assert [it for it, _ in links_to(f"{root}/b")] == [
        f"{root}/{it}" for it in ("b", "a", "real/c")
    ]


def test_a_node_script_gets_its_imports_and_packages(tmp_path):
    files = {
        "src/agent.mjs": "import { a } from './a.js'; const b = require('../lib');",
        **dict.fromkeys(("src/a.js", "lib/index.js", "node_modules/x/y", "src/b.js", "c.csv"), ""),
    }
    root = write(tmp_path.resolve(), files)
    found = needed_by([root / "src/agent.mjs"], {"PATH": "/usr/bin"})
    own = {str(it.relative_to(root)) for it in found if root in it.parents and it.exists()}
    assert own == {"src/agent.mjs", "src/a.js", "lib/index.js", "node_modules"}


def test_a_login_is_found_where_a_variable_has_moved_it():
    found = places(needs_of("codex", "m").login, {"CODEX_HOME": "/elsewhere"}, "executor.login")
    assert found == {Path("home/.codex/auth.json"): Path("/elsewhere/auth.json")}


@pytest.mark.parametrize("program", [None, "#!/bin/sh\necho No permissions >&2; exit 1"])
def test_without_a_working_sandbox_nothing_is_run(tmp_path, program):
    if program:
        (write(tmp_path, {"bwrap": program}) / "bwrap").chmod(0o755)
    os.environ["PATH"] = str(tmp_path)
    cause = "No permissions" if program else "there is no bwrap"
    with pytest.raises(InputError, match=f"{cause}.*install bubblewrap.*executor.sandbox=none"):
        asyncio.run(Command(command="/bin/sh", sandbox="bubblewrap").check())


@pytest.mark.parametrize(
    ("path", "project"),
    [
        ("/opt/app/evals", "/opt/app"),
        ("/usr/src/app/evals", "/usr/src/app"),
        ("/usr/local/src/app", "/usr/local/src/app"),
        ("/usr/local/lib/python3", None),
        ("/usr/local", None),
    ],
)
def test_a_project_among_the_systems_folders_is_known_without_git(path, project):
    found = _AMONG_THE_SYSTEM.match(path)
    assert (found and found[0]) == project


def test_a_link_to_the_copy_is_made_even_within_a_folder_that_is_shown(tmp_path):
    root = write(tmp_path.resolve(), dict.fromkeys(("app/src/a.py", "app/b", "copy/src/a.py"), ""))
    app, copy = root / "app", root / "copy"
    view = view_of([app], searched=[app / "src"], origin=app, copy=copy, is_check=True)
    assert (f"{app}/src", f"{copy}/src") in view.links
    assert [it for it, _ in view.layers if it.startswith(str(root))] == [f"{app}/b"]
