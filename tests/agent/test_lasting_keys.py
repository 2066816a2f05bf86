"""What changes while a study lasts, or may be a secret, is in no stored key."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from skillrc.audit.gate.task_changes import _has_other_files
from skillrc.executors.programs import home
from skillrc.executors.programs.program import Command
from tests.support.agents import write


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (root := tmp_path.resolve() / "home/project").mkdir(parents=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("HOME", str(root.parent))
    return root


def identity(**settings):
    return Command(command="true", sandbox="auto", **settings).identity()


@pytest.mark.parametrize(
    ("name", "text", "counts"),
    [
        (".env", "ANYTHING=#", False),
        ("credentials", "[default]\nid = #", False),
        ("account.json", '{"id": "#", "private_key": "-----BEGIN PRIVATE KEY-----#"}', False),
        ("a.json", '{"apiKey": "#", "expires_at": #, "model": "a"}', False),
        ("a.yaml", "db_pass: hunter#\nurl: postgres://me:pw#@db/a", False),
        ("a.toml", 'MY_SERVICE_KEY = "dummy-0123456789abcdef#"', False),
        ("a.json", '{"apiKey": "a", "expires_at": 1, "model": "#"}', True),
        ("a.yaml", "password: a\nmax_tokens: #", True),
        ("gold.json", '{"answer_key": "#"}', True),
        ("prompt.md", "The token: #", True),
        ("auth.py", "a = #", True),
    ],
)
def test_a_file_counts_without_its_keys(root, name, text, counts):
    def given(value):
        write(root, {f"app/{name}": text.replace("#", value)})
        keys = ("readable", "inherit")
        return [identity(**{key: it}) for key in keys for it in ("app", f"app/{name}")]

    assert [a != b for a, b in zip(given("1"), given("2"), strict=True)] == [counts] * 4


@pytest.mark.parametrize(
    ("name", "value", "counts"),
    [
        *((it, "#", False) for it in ("DB_PASS", "PGPASSWORD", "GH_PAT", "AWS_SESSION_EXPIRATION")),
        *((it, "#", False) for it in ("SLURM_PROCID", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")),
        ("AWS_CA_BUNDLE", "/etc/#.pem", False),
        ("LICENCE", "dummy0123456789#", False),
        ("MY_MODEL", "openai/gpt-#", True),
        ("MAX_TOKENS", "#", True),
    ],
)
def test_only_a_plain_setting_that_is_named_exactly_counts(monkeypatch, name, value, counts):
    def given(number):
        monkeypatch.setenv(name, value.replace("#", number))
        return [identity(variables=it) for it in (name, f"{name[:2]}*")]

    assert [a != b for a, b in zip(given("1"), given("2"), strict=True)] == [counts, False]
    assert counts or home.values_of([name]) == {name: None}


def test_a_skill_a_study_and_a_log_in_a_readable_folder_do_not_count(root):
    write(root, {"app/prompt.txt": "", "app/skill/SKILL.md": "1"})
    before, inherited = identity(readable="app"), identity(inherit="app")
    write(root, {"app/out/a/launches/1": "", "app/out/a/calls/1": "", "app/run.log": ""})
    write(root, {"app/out/.jobs/a/submitted.pkl": ""})
    assert identity(inherit="app") == inherited
    write(root, {"app/skill/SKILL.md": "2", "app/skill/scripts/a.py": ""})
    assert identity(readable="app") == before
    assert identity(inherit="app") != inherited
    write(root, {"app/prompt.txt": "new"})
    assert identity(readable="app") != before


def test_renewals_that_omit_the_account_are_taken_and_leave_one_backup(root):
    first = {"token": "a" * 90, "account_id": "me"}
    login = write(root, {"own/auth.json": json.dumps(first)}) / "own/auth.json"

    async def renew(token):
        async with home.logged_in(root, {Path("lent/auth.json"): login}):
            write(root, {"lent/auth.json": json.dumps({"token": token})})

    for letter in "bcd":
        asyncio.run(renew(letter * 90))
    assert {it.name: json.loads(it.read_text()) for it in login.parent.iterdir()} == {
        "auth.json": first | {"token": "d" * 90},
        "auth.json.skillrc.bak": first,
    }


@pytest.mark.parametrize(("prompt", "differs"), [("same", False), ("other", True)])
def test_the_gate_compares_only_the_readable_files_that_the_base_has(root, prompt, differs):
    write(root, {"build/lib": "", "prompt.txt": "same", "../base/prompt.txt": prompt})
    ours = identity(readable=["build", "prompt.txt"])
    os.chdir("../base")
    assert _has_other_files(ours, identity(readable=["build", "prompt.txt"])) == differs
