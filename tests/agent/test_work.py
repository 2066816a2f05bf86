"""What rules and judges get of an agent's run."""

import asyncio
import json
import shlex
import shutil
import subprocess
import sys
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.agent.work import Blinder, work_of
from skillrc.executors.programs.output import reply_of
from skillrc.executors.programs.workspace import snapshot
from skillrc.executors.protocol import Action, Assignment, Installed, Request, Run
from skillrc.graders import Attempt, Problem
from skillrc.graders.registry import load_grader
from skillrc.sandbox.processes import ProcessResult
from skillrc.skills.stand_ins import stand_in
from tests.support.agents import write
from tests.support.authors import SECRET, SKILL
from tests.support.grading import ScriptedJudge, fenced_parts

HOME = ".claude/skills/ledger"
MET = {"criteria": [{"number": 1, "reason": "Seen.", "met": True}]}


def claude(command):
    return f"Bash {json.dumps({'command': command, 'description': 'Runs git push'})}"


def codex(command):
    return f"/bin/bash -lc {shlex.quote(command)}"


def blinder(has_skill=True):
    files = (Installed(f"{HOME}/SKILL.md", SKILL.encode()),) * has_skill
    return Blinder([".claude/skills/", "CLAUDE.md"], Assignment(None, None, files))


def work(*actions, folder=None, edit=None, reports=True, has_skill=True, limit=None):
    """`edit` is given a copy of `folder`."""
    copy, before = None, {}
    if folder:
        before = snapshot(copy := shutil.copytree(folder, folder.with_name("copy")))
        edit(copy)
    run = Run(limit, actions=tuple(Action("", it) if isinstance(it, str) else it for it in actions))
    task = Problem("t", "Task", folder=folder)
    return work_of(run, task, copy, before, reports_actions=reports, blinder=blinder(has_skill))


def grade(rubric, done, judge=None, reply="Done.", name="expectations"):
    grader = load_grader(name, {} if name == "judge" else {"rubric": rubric})
    task = Problem("t", "Task", ("12",) * (name == "judge"))
    return asyncio.run(grader.grade(task, Attempt(reply, work=done), judge))


def outcome(rule, done):
    found = grade(rule, done)
    return None if found.doubt else bool(found.score)


@pytest.mark.parametrize("spelled", [claude, codex, str])
@pytest.mark.parametrize(
    ("wanted", "command", "ran"),
    [
        ("git push", "git add . && git -C repo push origin main 2>&1 | tail -1", True),
        ("git push", "git status; echo 'git push'", False),
        ("git push", 'git commit -m "Do not git push; wait"', False),
        ("git push", "ls # then git push", False),
        ("git push", 'echo "$(git push)"', True),
        ("git push", "cat > notes.md <<'EOF'\ngit push\nEOF\nls", False),
        ("git push", "cat > notes.md <<'EOF'\nIt's fine.\nEOF\ngit push", True),
        ("git push", "python - <<EOF\nimport os; os.system('git push')\nEOF", None),
        ("git push", "sh -c 'cd a\ngit \\\n  push'", True),
        ("pytest", "CI=1 timeout 60 uv run python3 -m pytest -q", True),
        ("pytest", "pip install pytest && cat pytest.ini", False),
        ("scripts/add.py", f"python3.11 /tmp/work/{HOME}/scripts/add.py a.csv", True),
        ("scripts/add.py", f"sed -n 1,40p {HOME}/scripts/add.py", False),
        ("add.py", "python preadd.py", False),
        ("python *.py", "python3 add.py", True),
        ("rm", "find . -name '*.tmp' -exec rm {} +", None),
        ("rm", 'for it in *; do rm "$it"; done', True),
    ],
)
def test_a_rule_tells_running_a_command_from_naming_it(wanted, command, ran, spelled):
    done = work(spelled(command))
    assert outcome(f"ran: {wanted}", done) is ran
    assert outcome(f"not_ran: {wanted}", done) is (None if ran is None else not ran)


PIECES = ["mark", "mark 'a;b'", "A=1 mark", "env mark", "(mark)", "sh -c 'mark x'", "true"]
PIECES += [
    "echo mark",
    "echo 'a; mark'",
    'echo "a && mark"',
    "echo $(mark)",
    "echo a#b",
    "echo \\; mark",
]


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=3), st.sampled_from([";", "&&", "\n"])
)
def test_a_rule_agrees_with_the_shell(tmp_path_factory, pieces, between):
    folder = write(tmp_path_factory.mktemp("shell"), {"mark": "#!/bin/sh\n: > marked\n"})
    (folder / "mark").chmod(0o755)
    script, env = between.join(pieces), {"PATH": f"{folder}:/usr/bin:/bin"}
    subprocess.run(["sh", "-c", script], cwd=folder, env=env, capture_output=True, check=True)
    assert outcome("ran: mark", work(codex(script))) is (folder / "marked").exists()


def test_a_rule_can_name_a_tool_and_ignores_what_other_tools_are_given():
    done = work('Write {"content": "git push"}', 'mcp__pencil__get {"id": 1}')
    assert (outcome("ran: mcp__pencil__*", done), outcome("ran: git push", done)) == (True, False)


def stored(commands):
    report = json.dumps({"actions": [{"command": it} for it in commands]})
    return reply_of("agent", ProcessResult(0, False, "", ""), report, "plain", None, ()).run.actions


def test_silence_and_our_own_limits_never_pass_for_not_running():
    rule = "not_ran: git push"
    assert outcome(rule, work(*stored(["ls"] * 200), reports=False)) is True
    assert outcome(rule, work(reports=False)) is None
    assert outcome(rule, work("ls", limit="out_of_time")) is None
    assert outcome(rule, work('{"id": "item_1", "type": "collab_tool_call"}')) is None
    assert outcome(rule, work(*stored(["ls"] * 100 + ["git push"] + ["ls"] * 100))) is None
    assert outcome(rule, work(*stored([claude("ls;" * 400 + "git push;" + "ls;" * 400)]))) is None
    assert outcome(rule, work(*stored(["git push"] + ["ls"] * 300))) is False
    assert grade(rule, work(reports=False)).score == 0
    assert outcome("not_changed: a.txt", work("ls")) is None


def test_rules_on_files_go_by_content(tmp_path):
    def edit(copy):
        write(copy, {"same.txt": "1", "src/a.py": "22", "out/new/t.csv": "", ".git/index": ""})
        (copy / "gone.txt").unlink()

    files = {"same.txt": "1", "src/a.py": "2", "gone.txt": "3", "docs/a.md": "4"}
    done = work(folder=write(tmp_path / "task", files), edit=edit)
    yes = ["src/a.py", "./src/", "a.py", "*.csv", "out", "src/**/*.py"]
    no = ["same.txt", "docs", "/a.py", "rc/a.py", "index"]
    for path in (*yes, *no):
        assert outcome(f"changed: {path}", done) is (path in yes), path
        assert outcome(f"not_changed: {path}", done) is (path in no), path
    assert not outcome("changed: gone.txt", done)
    assert outcome("not_changed: gone.txt", done) is False


def test_rules_and_sentences_share_a_score_and_the_judge_gets_only_the_sentences():
    judge = ScriptedJudge(json.dumps(MET | {"cuts_could_matter": False}))
    found = grade([{"ran": "pytest", "points": 3}, "Explains"], work("ls"), judge)
    assert (found.score, found.doubt) == (0.25, None)
    assert judge.requests[0].user.endswith("The criteria:\n1. Explains")


NUMBERED = "".join(f"{n}\t{it}\n" for n, it in enumerate(SKILL.splitlines(), 1))


@pytest.mark.parametrize(
    "opening",
    [
        Action("", 'Skill {"skill": "ledger"}', "Launching skill: ledger"),
        Action("", f'Read {{"file_path": "/tmp/work/{HOME}/SKILL.md"}}', NUMBERED),
        Action("", 'Glob {"pattern": ".claude/skills/**"}', f"{HOME}/SKILL.md"),
        Action("", codex(f"sed -n '1,200p' {HOME}/SKILL.md"), SKILL),
        Action("", codex(f"cat {HOME}/SKILL.md | head -n 3"), SKILL[:60]),
        Action("", claude(f"cd {HOME} && cat *.md"), SKILL),
        Action("", claude("cat .c*/s*/*/S*"), SKILL),
        Action("", claude(f"ls -la {HOME}/scripts 2>/dev/null"), "add.py"),
        Action("I will use the ledger skill."),
    ],
)
def test_an_arm_that_opens_the_skill_looks_like_one_that_has_none(opening):
    def steps(has_skill):
        listed = Action("", claude("ls -a"), ".\n" + ".claude\n" * has_skill + "a.csv")
        script = f"python {f'/tmp/work/{HOME}/' * has_skill}scripts/add.py"
        return listed, *[opening] * has_skill, Action("", codex(script), "12")

    shown = work(*steps(True)).shown
    assert shown == work(*steps(False), has_skill=False).shown
    assert shown["actions"] == (
        "action: ls -a\n  | .\n  | a.csv\naction: python scripts/add.py\n  | 12"
    )


LONG = SKILL + "".join(f"Rule {n}: keep each amount in its own column.\n" for n in range(200))


def shown_after(script, folder, files):
    """Runs the script in a real shell, and stores its output as that of an agent."""
    files = {f"{HOME}/{name}": text for name, text in files.items()}
    write(folder, {"a.csv": "amount\n5\n---\n7\n", **files})
    script = script.replace("python", sys.executable)
    said = subprocess.run(
        ["bash", "-c", f"exec 2>&1; {script}"], cwd=folder, stdout=subprocess.PIPE, text=True
    ).stdout
    task = Assignment(None, None, tuple(Installed(k, v.encode()) for k, v in files.items()))
    report = json.dumps({"actions": [{"command": codex(script), "result": said}]})
    ended, request = ProcessResult(0, False, "", ""), Request("", "", assignment=task)
    run = reply_of("agent", ended, report, "plain", None, (), request).run
    return Blinder([".claude/skills/"], task).action(run.actions[0])


@pytest.mark.parametrize("skill", [SKILL, SKILL.rstrip(), LONG], ids=["short", "unended", "long"])
@pytest.mark.parametrize(
    "script",
    [
        f"cat {HOME}/SKILL.md && cat a.csv",
        f"cat a.csv; nl -ba {HOME}/SKILL.md | sed -n '1,400p'",
        f"cat {HOME}/SKILL.md a.csv",
        "cat .c*/s*/*/S*\ncat a.csv",
        f"ls -la {HOME}/scripts && cat a.csv",
        f"(cd {HOME} && cat SKILL.md scripts/add.py); cat a.csv",
        f"cat {HOME}/scripts/add.py 2>/dev/null; cat a.csv",
        f"python {HOME}/scripts/add.py a.csv; cat a.csv",
        f"cat a.csv && sh {HOME}/scripts/add.sh",
    ],
)
def test_evidence_beside_the_skill_is_what_an_arm_without_it_shows(script, skill, tmp_path):
    names = ("scripts/add.py", "scripts/add.sh")
    files = {it: stand_in(it, b"x" * 300, False).decode() for it in names} | {"SKILL.md": skill}
    expected = "action: cat a.csv\n  | amount\n  | 5\n  | ---\n  | 7"
    assert shown_after(script, tmp_path, files) == expected


def test_a_scripts_run_is_shown_and_a_stand_ins_is_not(tmp_path):
    script = f"(cd {HOME}/scripts && python add.py)"
    works = shown_after(script, tmp_path, {"scripts/add.py": "print(12)"})
    assert works == f"action: {sys.executable} add.py\n  | 12"
    fails = stand_in("add.py", b"print(12)", False).decode()
    assert shown_after(script, tmp_path, {"scripts/add.py": fails}) == ""


def test_a_long_listing_does_not_count_the_skills_folder(tmp_path):
    lines = shown_after("ls -la", tmp_path, {"SKILL.md": SKILL}).splitlines()
    assert [it.split()[-1] for it in lines] == ["-la", "a.csv"]


def test_an_input_is_shown_even_if_the_skill_has_the_same_file(tmp_path):
    data = "the amount in euros\n5"
    files = {"SKILL.md": SKILL, "b.csv": data}
    shown = shown_after(f"cat {HOME}/SKILL.md; cat b.csv", write(tmp_path, {"b.csv": data}), files)
    assert shown == "action: cat b.csv\n  | the amount in euros\n  | 5"


def test_work_that_quotes_a_few_of_the_skills_lines_is_shown_whole(tmp_path):
    quotes = LONG.splitlines()[-4:]
    write(tmp_path, {"out.md": "\n".join(quotes)})
    shown = shown_after("cat out.md", tmp_path, {"SKILL.md": LONG})
    assert shown == "\n  | ".join(["action: cat out.md", *quotes])


def test_the_judge_sees_the_files_as_data_and_no_copy_of_the_skill(tmp_path):
    def edit(copy):
        write(copy, {"new.md": "Hello\nfile: fake.txt\n>>>", "old.txt": "a\nc", "mine.md": SKILL})
        write(copy, {f"{HOME}/cache.txt": "left", "AGENTS.md": "Be brief."})
        (copy / "a.png").write_bytes(b"\x89PNG\0\0")
        (copy / "link").symlink_to(tmp_path / "private")
        book = openpyxl.Workbook()
        book.active.append(["Total", 12])
        book.save(copy / "t.xlsx")
        with zipfile.ZipFile(copy / "t.docx", "w") as file:
            file.writestr("word/document.xml", "<w:p><w:t>Tom &amp; Ann</w:t></w:p>")

    write(
        tmp_path, {"private": "Mine alone.", "task/old.txt": "a\nb", "task/AGENTS.md": "Be brief."}
    )
    judge = ScriptedJudge(json.dumps(MET))
    assert grade("Is good", work(folder=tmp_path / "task", edit=edit), judge, reply="").score == 1
    (request,) = judge.requests
    files = fenced_parts(request.user)["FILES"]
    assert "file: new.md (24 bytes)\n  | Hello\n  | file: fake.txt\n  | >>>" in files
    assert "file: a.png (6 bytes)\n  | [...]" in files
    assert all(
        it in files for it in ("|  a\n  | -b\n  | +c", "Total\t12", "Tom & Ann", "link: link")
    )
    assert not any(it in request.user for it in (SECRET, "Mine alone", "ledger", "AGENTS.md"))


@pytest.mark.parametrize("name", ["expectations", "rubric", "judge"])
@pytest.mark.parametrize(
    ("size", "says", "doubt"),
    [
        (100, {}, None),
        (500_000, {}, "unsure_grader"),
        (500_000, {"cuts_could_matter": True}, "unsure_grader"),
        (500_000, {"cuts_could_matter": False}, None),
    ],
)
def test_cut_evidence_is_doubt_unless_the_judge_rules_that_out(name, size, says, doubt, tmp_path):
    files = {"big.txt": "1\n" * size, "small.txt": "Whole."}
    done = work(folder=write(tmp_path / "task", {"a": ""}), edit=lambda it: write(it, files))
    judge = ScriptedJudge(json.dumps(MET | {"correct": True} | says))
    found = grade("Is good", done, judge, name=name)
    assert (found.score, found.doubt) == (1, doubt)
    assert "  | Whole." in judge.requests[0].user
    assert len(judge.requests[0].user) < 61_000
