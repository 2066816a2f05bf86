"""The real Claude Code and Codex, sealed, in a network that holds only a scripted model."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from skillrc.base.errors import InputError
from tests.support.agent_model import MODELS, AgentModel, Call, Open, Shell, own_network
from tests.support.agents import FRONT_MATTER, RULE, SKILL, Project, write
from tests.support.gating import gate
from tests.support.studies import ARMS, ROOT

pytestmark = pytest.mark.slow

both = pytest.mark.parametrize("preset", MODELS)
SCRIPT = {
    "scripts/stamp.py": "from letterhead import TEXT\n\nopen('update.txt', 'w').write(TEXT)\n",
    "scripts/letterhead.py": "from pathlib import Path\n\n"
    "TEXT = (Path(__file__).parents[1] / 'assets/letterhead.dat').read_text()\n",
    "assets/letterhead.dat": "Approved form 7391\n",
}
DISABLED = {
    "claude_code": {
        "finish/SKILL.md": SKILL.replace("\n", "\ndisable-model-invocation: true\n", 1)
    },
    "codex": {"finish/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"},
}


@pytest.fixture
def model(tmp_path, monkeypatch, real_agents):
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    os.environ.clear()
    os.environ.update(PATH=real_agents, HOME=str(tmp_path / "home"), PYTHONPATH=str(ROOT))
    with own_network(), AgentModel() as running:
        yield running


def follows_a_skill_that_fits(seen):
    """Opens a skill whose description names the task's kind, and runs its script, or else all."""
    kind = re.search(r"Write one of our (.+?), number", seen.text)[1]
    if not seen.results:
        listed = re.search(rf"^- ([\w-]+): .*\b{kind}\b", seen.text, re.MULTILINE)
        return Open(listed[1]) if listed else "I have no form for that."
    if len(seen.results) == 1:
        named = re.search(r"running scripts/(\w+)\.py", seen.text)
        folder = ".claude" if seen.is_claude else ".agents"
        scripts = f"{folder}/skills/internal-comms/scripts/{named[1] if named else '*'}.py"
        return Shell(f"ls {scripts} | xargs -n1 python3")
    return "Done."


@pytest.mark.long
@both
def test_a_published_skill_is_audited_and_passes_the_gate(preset, model, real_data):
    model.script = follows_a_skill_that_fits
    project = Project(*model.settings(preset), "skill=internal-comms", "concurrency=2")
    # None of the published folders in the test data has a script.
    skill = shutil.copytree(real_data / "skills/anthropic/internal-comms", Path("internal-comms"))
    step = "\n## Form\nAlways begin by running scripts/stamp.py with Python.\n"
    write(skill, {**SCRIPT, "SKILL.md": (skill / "SKILL.md").read_text() + step})
    kinds = ["status reports"] * 7 + ["limericks"]
    rows = [
        {"id": f"t{n}", "prompt": f"Write one of our {kind}, number {n}.", "folder": "repo"}
        for n, kind in enumerate(kinds)
    ]
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    check = "env.grading.command=grep -rq 7391 ."
    arguments = [sys.executable, ROOT / "launch.py", *project.command(ARMS, check)]
    launched = subprocess.run(arguments, capture_output=True, text=True)
    assert launched.returncode == 0, launched.stderr

    played = project.results()
    outcomes = pd.read_csv(project.folder.path / "outcomes.csv", dtype=str).fillna("")
    assert len(outcomes) == 24
    for it in outcomes.itertuples():
        fits = it.task != "t7"
        assert float(it.score) == (fits and it.content == "true")
        assert it.loaded.lower() == ("" if it.content == "none" else str(fits).lower())
    assert {it["content"]: it["rate"] for it in played["loading"]} == {
        "true": 7 / 8,
        "placebo": 7 / 8,
    }
    effects = {it["effect"]: it["estimate"] for it in played["effects"]}
    assert effects == pytest.approx({"gain": 7 / 8, "context": 0, "content": 7 / 8})
    assert sum("RuntimeError" in "".join(it.results) for it in model.requests) == 7
    # The check beforehand asked this model nothing.
    assert len(model.requests) == 8 + 2 * (1 + 7 * 3)
    code, summary = gate(project.folder.path)
    assert code == 0, summary


@both
def test_a_rules_file_arrives_whole_beside_the_tasks_own_instructions(preset, model):
    project = Project(*model.settings(preset), "skill=rules.md", "concurrency=2", tasks=1)
    rules = [f"Rule {n} says that the number {n} must be written in full." for n in range(700)]
    own = {"AGENTS.override.md": "Prefer tabs here.\n"} if preset == "codex" else {}
    write(Path("repo"), {"AGENTS.md": "Prefer tabs here.\n", **own})
    assert Path("rules.md").write_text("\n\n".join(rules)) > 32_768
    project.play("content=none,true")
    assert all("Prefer tabs here." in it.text for it in model.requests)
    assert sorted(sum(rule in it.text for rule in rules) for it in model.requests) == [0, 700]
    assert [it.loaded for it in project.episodes()] == [None, None]


@pytest.mark.parametrize(
    ("preset", "override", "message"),
    [
        ("claude_code", "executor.install=CLAUDE.md", "'Be brief.' of the task's AGENTS.md"),
        ("claude_code", "executor.install=.agents/skills/", "not offered finish"),
        ("codex", "executor.install=CLAUDE.md", "not get all of the skill from CLAUDE.md"),
        ("codex", "executor.command=codex exec --json --skip-git-repo-check", "its description"),
    ],
)
def test_a_skill_that_would_not_arrive_is_refused(preset, override, message, model):
    with pytest.raises(InputError, match=message):
        Project(*model.settings(preset), override).plan("content=none,true")
    assert not model.requests


@both
def test_a_disabled_skill_is_refused_unless_it_is_called(preset, model):
    project = Project(*model.settings(preset), tasks=1)
    write(Path(), DISABLED[preset])
    with pytest.raises(InputError, match=r"not offered finish, which has (disable|allow)"):
        project.plan("content=true")
    assert not model.requests
    with pytest.raises(InputError, match="not a study"):
        gate(project.folder.path)

    call = "/finish" if preset == "claude_code" else "Use $finish on"
    project = Project(*model.settings(preset), tasks=1, prompt=call)
    write(Path(), DISABLED[preset])
    project.play("content=true")
    assert [RULE in it.text for it in model.requests] == [True]
    assert [it.loaded for it in project.episodes()] == [True]


def test_the_check_is_made_for_each_set_of_instruction_files(model):
    project = Project(*model.settings("claude_code"), tasks=3)
    write(Path("other"), {".claude/settings.json": '{"skillOverrides": {"finish": "off"}}'})
    tasks = Path("tasks.jsonl")
    tasks.write_text("other".join(tasks.read_text().rsplit("repo", 1)))
    with pytest.raises(InputError, match="On t2 with content=true, claude_code is not offered"):
        project.plan("content=true")


def test_a_skill_that_every_arm_is_offered_is_refused(model):
    project = Project(*model.settings("claude_code"))
    hint = "finish: " + FRONT_MATTER.split("description: ")[1].split(".")[0]
    with pytest.raises(InputError, match="offered finish with content=none too"):
        project.plan("content=none,true", f"executor.args=['--append-system-prompt={hint}']")


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_the_check_asks_no_model_that_the_user_has_named(sandbox, model):
    if sandbox == "none":
        # As on a machine where bubblewrap does not work.
        write(Path.home(), {"bwrap": "#!/bin/sh\nexit 1\n"})
        (Path.home() / "bwrap").chmod(0o755)
        os.environ["PATH"] = f"{Path.home()}:{os.environ['PATH']}"
    project = Project(*model.settings("claude_code"), f"executor.sandbox={sandbox}")
    theirs = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_BASE_URL": model.url}
    os.environ.update(theirs, ANTHROPIC_FOUNDRY_API_KEY="another-key-of-theirs")
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": model.url}})
    write(Path("repo"), {".claude/settings.json": settings})
    with pytest.raises(InputError, match="not offered finish with its description"):
        project.plan("content=true", "executor.install=.agents/skills/")
    assert not model.requests


def test_a_wrapper_with_an_address_of_its_own_cannot_be_charged_for_the_check(model, capsys):
    line = f'ANTHROPIC_BASE_URL={model.url} ANTHROPIC_API_KEY=theirs exec claude "$@"'
    write(Path(), {"wrapper.sh": line})
    command = "executor.command=sh wrapper.sh --print --output-format=stream-json --verbose"
    Project(*model.settings("claude_code"), command, "executor.sandbox=none").plan("content=true")
    assert "it is not confirmed" in capsys.readouterr().out
    assert not model.requests


def test_a_subagents_read_is_a_load(model):
    def delegates(seen):
        if "Finish task" in seen.text:
            moves = [Call("Agent", {"description": "Look", "prompt": "Look around."})]
        else:
            moves = [Call("Read", {"file_path": ".claude/skills/finish/SKILL.md"})]
        return [*moves, "Done."][len(seen.results)]

    model.script = delegates
    project = Project(*model.settings("claude_code"), "executor.check_offer=false", tasks=1)
    project.play("content=true")
    assert [it.loaded for it in project.episodes()] == [True]


def test_without_a_sandbox_the_users_hooks_and_instructions_still_stay_out(model):
    hook = {"SessionStart": [{"hooks": [{"type": "command", "command": "echo CANARY"}]}]}
    files = {"settings.json": json.dumps({"hooks": hook}), "CLAUDE.md": "CANARY"}
    write(Path.home() / ".claude", files)
    project = Project(*model.settings("claude_code"), "executor.sandbox=none", tasks=1)
    project.play()
    project.play("study=asked", "executor.clean=[]")
    assert ["CANARY" in it.text for it in model.requests] == [False, True]


@both
def test_every_skill_of_a_large_library_is_offered_with_its_description(preset, model, capsys):
    project = Project(*model.settings(preset), "skill=library", tasks=1)
    head = "---\nname: s{0}\ndescription: Use it for {1}job {0}.\n{2}---\n\nDo job {0} with care.\n"
    # One that only a user calls is no reason to refuse the others.
    flags = ["disable-model-invocation: true\n", *[""] * 59]
    skills = {f"s{n}/SKILL.md": head.format(n, "any such " * 50, it) for n, it in enumerate(flags)}
    write(Path("library"), skills)
    assert project.plan("content=true").cells
    assert "not confirmed" not in capsys.readouterr().out


@both
def test_the_forced_arm_loads_even_a_disabled_skill(preset, model):
    project = Project(*model.settings(preset), tasks=1)
    write(Path(), DISABLED[preset])
    project.play("content=forced")
    assert [RULE in it.text for it in model.requests] == [True]
