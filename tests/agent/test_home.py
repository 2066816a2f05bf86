"""What a sealed program is lent of its user's: logins, settings and variables."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from skillrc.executors import Request
from skillrc.executors.programs import home
from skillrc.executors.programs.program import Command
from skillrc.executors.protocol import Assignment
from tests.support.agents import write

LOGIN = {"access_token": "a" * 900, "refresh_token": "r" * 90, "account_id": "me", "plan": "free"}
RENEWAL = {"access_token": "b" * 300, "refresh_token": "s" * 70}


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (root := tmp_path / "home/project").mkdir(parents=True)
    monkeypatch.chdir(root)
    os.environ["HOME"] = str(root.parent)
    return root


@pytest.mark.parametrize(
    ("written", "is_taken"),
    [
        (RENEWAL | {"plan": "paid"}, True),
        (RENEWAL | {"account_id": "fixture"}, False),
        (RENEWAL | {"account_id": None}, False),
        (RENEWAL | {"refresh_token": "test-refresh-token-0123456789"}, False),
        (RENEWAL | {"access_token": ["b" * 300]}, False),
    ],
)
def test_only_a_renewal_replaces_a_login_and_the_old_one_is_kept(root, written, is_taken):
    login = write(root, {"own/auth.json": json.dumps({"tokens": LOGIN})}) / "own/auth.json"

    async def run():
        async with home.logged_in(root.resolve(), {Path("lent/auth.json"): login}):
            write(root, {"lent/auth.json": json.dumps({"tokens": LOGIN | written})})

    asyncio.run(run())
    files = sorted(login.parent.iterdir())
    expected = [LOGIN | RENEWAL, LOGIN] if is_taken else [LOGIN]
    assert [json.loads(it.read_text())["tokens"] for it in files] == expected
    assert not is_taken or files[1].stat().st_mode & 0o777 == 0o600


def test_keys_in_the_users_settings_reach_no_record_and_other_values_stay(root):
    keys = [f"dummy{n}abcdef0123456789" for n in range(5)]
    settings = {
        "env": {"ANTHROPIC_AUTH_TOKEN": keys[0], "CUSTOM_HEADERS": f"x-api-key: {keys[1]}"},
        "primaryApiKey": keys[2],
        "apiKeyHelper": "/usr/local/bin/print-my-key",
        "tokenizer": "a-model-with-a-long-name-2",
    }
    toml = f'Authorization = "Bearer {keys[3]}"\nenv_key = "MY_PROVIDERS_OWN_API_KEY"\n'
    files = {"../.a/settings.json": json.dumps(settings), "../.b/c/config.toml": toml}
    write(root, files | {"mine.env": f"DB_PASSWORD={keys[4]}"})
    program = Command(
        command=["sh", "-c", f"cat ~/.a/* ~/.b/c/* {root}/mine.env"],
        sandbox="auto",
        inherit=["~/.a/settings.json", "~/.b"],
        readable=["mine.env"],
    )
    expected = "".join([*files.values(), f"DB_PASSWORD={keys[4]}"])
    for key in keys:
        expected = expected.replace(key, "***")
    request = Request("", "", assignment=Assignment(None, root / "kept"))
    assert asyncio.run(program.complete(request)).text == expected


def identity(**settings):
    return Command(command="true", sandbox="auto", **settings).identity()


def test_readable_counts_by_content_and_the_project_as_a_whole_does_not(root):
    write(root, {"v1/prompts/a": "41", "v2/prompts/a": "42", "v3/prompts/a": "42"})
    first, second, third = (identity(readable=f"v{n}/prompts") for n in (1, 2, 3))
    assert first != second == third
    whole = identity(readable=".")
    write(root, {"outputs/study/new": ""})
    assert identity(readable=".") == whole


def test_variables_count_but_for_keys_and_addresses():
    os.environ.update(MY_MODE="1", MY_API_KEY="first-key", MY_URL="http://127.0.0.1:1")
    named = identity(variables=["MY_*", "MY_MODE"])
    assert named != identity()
    os.environ.update(MY_API_KEY="second-key", MY_URL="http://127.0.0.1:2")
    assert identity(variables=["MY_*", "MY_MODE"]) == named
    os.environ["MY_MODE"] = "2"
    assert identity(variables=["MY_*", "MY_MODE"]) != named
