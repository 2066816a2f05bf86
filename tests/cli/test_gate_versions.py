"""A change to anything but a skill's text is a new version too."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.agents import Project, write
from tests.support.gating import gate
from tests.support.outcomes import find
from tests.support.studies import GPT
from tests.support.tickets import RULE, SKILL, answer, write_skill

pytestmark = pytest.mark.slow

# Loads the skill unless its front matter forbids that, and runs its script.
AGENT = """#!/bin/sh
cd .agents/skills/finish 2> /dev/null || exit 0
grep -q '^description: Use it' SKILL.md && ! grep -q '^disable-model' SKILL.md || exit 0
scripts/tidy.sh || exit 0
"""


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def against_the_old(name, *flags):
    code, text = gate(f"outputs/{name}", "--previous", "outputs/old", "--json", *flags)
    decision = json.loads(text)
    return code, find(decision["bars"], bar="previous"), decision["marks"]


def test_an_agent_program_plays_each_such_change():
    project = Project(
        *("executor.command=sh agent.sh {prompt}", "executor.install=.agents/skills"),
        *("env.grader=exact", "content=none,true", "reuse=all"),
    )
    project.arguments.remove("env.grading.command=test -f answer")
    rows = (json.dumps({"question": f"Task {n}", "answer": "done"}) for n in range(3))
    files = {"agent.sh": AGENT, "tasks.jsonl": "\n".join(rows), "finish/assets/word": "done"}
    write(Path(), files | {"finish/scripts/tidy.sh": "#!/bin/sh\ncat assets/word\n"})
    Path("finish/scripts/tidy.sh").chmod(0o755)
    shutil.copytree("finish", "before")
    project.play("study=old")
    changes = {
        "description": lambda: edit("finish/SKILL.md", "Use it", "Never use it"),
        "disabled": lambda: edit("finish/SKILL.md", "name:", "disable-model-invocation: 1\nname:"),
        "script": lambda: edit("finish/scripts/tidy.sh", "cat", "true"),
        "mode": lambda: Path("finish/scripts/tidy.sh").chmod(0o644),
        "asset": lambda: edit("finish/assets/word", "done", "undone"),
    }
    for tries, (name, change) in enumerate(changes.items()):
        shutil.copytree("before", "finish", dirs_exist_ok=True)
        change()
        project.play(f"study={name}", "analysis.trust=empty_reply")
        code, bar, marks = against_the_old(name)
        assert (code, bar["estimate"], bar["tries"], marks) == (3, -1, tries, [])
    assert "no sandbox" not in gate("outputs/old")[1]


def test_a_study_without_a_sandbox_says_so_first():
    project = Project("executor.command=echo {prompt}", "executor.sandbox=none")
    project.play("content=none,true")
    heading, _, rest = gate(project.folder.path)[1].partition("<details>")[0].partition("\n")
    assert heading.endswith("(no sandbox)")
    assert "**Needs `--allow unsealed`.** The agent ran in no sandbox" in rest


def test_a_model_leaves_such_a_change_untested(server):
    server.intercept = answer
    project = Project(*GPT, f"skill={SKILL}", "env.grader=exact", "analysis.margin=0.3")
    project.arguments.remove("env.grading.command=test -f answer")
    rows = "".join(f"Code of item {n}?,{n:03d}\n" for n in range(20))
    write(Path(), {"tasks.csv": f"question,answer\n{rows}", f"{SKILL}/scripts/a.sh": "true"})
    project.arguments += ["env.path=tasks.csv", "content=none,true", "reuse=all"]
    write_skill(SKILL, RULE)
    project.play("study=old")
    write(Path(SKILL), {"evals/notes.json": "{}"})
    project.play("study=same")
    code, bar, marks = against_the_old("same")
    assert (code, bar["verdict"], marks) == (0, "unchanged", [])

    edit(f"{SKILL}/SKILL.md", RULE, f"{RULE}\n")
    project.play("study=spaced")
    assert against_the_old("spaced")[1]["verdict"] == "untested"
    write_skill(SKILL, RULE)

    # Under a name that was used before, too.
    Path(SKILL, "scripts/a.sh").chmod(0o755)
    project.play("study=same")
    code, bar, (mark,) = against_the_old("same")
    assert (code, bar["verdict"], bar["tries"], mark["kind"]) == (3, "untested", 0, "untested")
    assert "the change to scripts/a.sh was not tested" in mark["message"]
    assert against_the_old("same", "--allow", "untested")[0] == 0

    write_skill(SKILL, f"{RULE} Take your time.", "Never use it.")
    project.play("study=both")
    code, bar, (mark,) = against_the_old("both")
    assert (code, bar["verdict"]) == (3, "no_worse")
    assert "front matter and scripts/a.sh" in mark["message"]


def test_a_library_is_judged_whole_whatever_was_left_out():
    for name in "ab":
        front = f"---\nname: {name}\ndescription: Use it.\n---\n\n"
        write(Path("library", name), {"SKILL.md": f"{front}Do {name} first.\n"})
    project = Project("executor.command=echo {prompt}", "executor.install=.agents/skills")
    project.play("skill=library", "leave_out=each", "content=none,true")
    decision = json.loads(gate(project.folder.path, "--json")[1])
    assert (len(decision["bars"]), decision["marks"]) == (1, [])


def test_a_skill_from_another_checkout_comes_without_that_checkouts_answers():
    files = {
        "SKILL.md": "---\nname: finish\ndescription: Use it.\n---\n\nFinish the task.\n",
        "tasks.csv": "question,answer\nA?,a\nB?,b\n",
        "scripts/grade.txt": "a, b",
        "skillrc.yaml": "skill: SKILL.md\n",
    }
    write(Path("base"), files)
    project = Project("env.path=tasks.csv", "env.grader=exact", "executor.install=.agents/skills")
    project.arguments.remove("env.grading.command=test -f answer")
    project.arguments += ["executor.command=echo {prompt}", "content=true"]
    write(Path(), files)
    ours, theirs = (project.plan(f"skill={it}").cells[0] for it in ("SKILL.md", "base/SKILL.md"))
    assert ours.keys == theirs.keys
