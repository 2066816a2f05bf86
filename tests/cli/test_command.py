"""The command that `skillrc status` offers for a resume."""

import subprocess

import pytest

from skillrc.config.arguments import command_of


def heard_by_a_shell(command):
    script = f"""skillrc() {{ printf '%s\\n' "$PWD" "$@"; }}; {command}"""
    return subprocess.check_output(["sh", "-c", script], text=True).splitlines()


def test_a_shell_reads_it_as_it_was_typed(tmp_path):
    (folder := tmp_path / "my lab").mkdir()
    typed = ["~max_cost", "skill=Zoë's skill.md", "env.prompt=$(echo no) *", "content=none,true"]
    assert heard_by_a_shell(command_of(["-m", *typed], folder)) == [str(folder), "run", *typed]


@pytest.mark.parametrize(
    ("named", "left"), [("work/audit", []), ("~/audit/", []), ("work/audit/b.yaml", ["b.yaml"])]
)
def test_a_project_is_named_from_its_own_folder(tmp_path, named, left):
    (tmp_path / "b.yaml").touch()
    heard = heard_by_a_shell(command_of([named, "tasks=3"], tmp_path))
    assert heard[2:] == [*left, "tasks=3"]


def test_it_holds_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    typed = ["executor.api_key=abc", "executor.base_url=http://me:pw@127.0.0.1:9/v1"]
    heard = heard_by_a_shell(command_of([*typed, "env.note=hf_0123456789"], tmp_path))
    assert heard[2:] == ["executor.api_key=***", "executor.base_url=***", "env.note=***"]
