"""A repository as a task's folder, read with git itself."""

import asyncio
import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from skillrc import InputError
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.programs.workspace import fresh_copy, installed
from skillrc.executors.protocol import Installed
from skillrc.store.folder import StudyFolder
from tests.support.agents import FRONT_MATTER, RULE, SKILL, Project, write

HOME = ".claude/skills/finish"
BODY = SKILL.removeprefix(FRONT_MATTER)
OTHER = "---\nname: other\ndescription: Use it to sort.\n---\n\nSort the imports by name.\n"
PUBLIC = {"app.py": "print(1)\n", ".claude/skills/other/SKILL.md": OTHER}
TASKS = json.dumps({"id": "t", "prompt": "Finish", "answer": "SECRET", "folder": "."})
ESSAY = " ".join(f"word{n}" for n in range(60)) + "\n"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    os.environ.update(HOME=str(tmp_path / "home"), GIT_CONFIG_NOSYSTEM="1")
    write(tmp_path, {"home/.gitconfig": "[user]\nname=A\nemail=a@example.org\n"})
    git(tmp_path, "init", "-b", "main", "repo")
    monkeypatch.chdir(tmp_path / "repo")
    return commit(tmp_path / "repo", "Begin", PUBLIC)


def git(folder, *arguments):
    command = ["git", "-c", "protocol.file.allow=always", *map(str, arguments)]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert not ran.returncode, ran.stderr
    return ran.stdout


def commit(folder, message, files=()):
    git(write(folder, dict(files)), "add", "-A")
    git(folder, "commit", "-m", message)
    return folder


def suite(skill=f"{HOME}/SKILL.md", path="tasks.jsonl", **keys):
    own = [str(Path(skill).parent)] * skill.endswith("SKILL.md")
    return OwnTasks(path=path, private={"skills": [[skill, *own]], "folders": ["outputs"]}, **keys)


def seen(env):
    return env.problem(env.tasks()[0]).folder


def files(folder):
    names = (it.relative_to(folder) for it in folder.rglob("*") if it.is_symlink() or it.is_file())
    return {str(it) for it in names if ".git" not in it.parts}


def everything(folder):
    """All that the files and git's objects hold, whether or not anything leads to them."""
    git(folder, "fsck", "--full", "--strict")
    plain = (it.read_text(errors="replace") for it in folder.rglob("*") if it.is_file())
    return git(folder, "cat-file", "--batch-all-objects", "--batch") + "".join(plain)


def subjects(folder, *arguments):
    return git(folder, "log", "--format=%s", *arguments).splitlines()


def usual(repo):
    commit(repo, "Add the SECRET skill", {f"{HOME}/SKILL.md": SKILL, f"{HOME}/run.sh": "SECRET"})
    return commit(repo, "Work", {"app.py": "print(2)\n", "tasks.jsonl": TASKS})


def test_nothing_private_is_left_in_the_files_or_in_git(repo):
    first = git(repo, "rev-parse", "HEAD")
    old = "---\nname: draft\ndescription: Old.\n---\n" + ESSAY
    commit(repo, "Draft", {"draft/SKILL.md": old + "SECRET", "draft/gone.py": "SECRET 1"})
    commit(repo, "Ask", {"old.jsonl": TASKS + "\n"})
    git(repo, "rm", "-r", "draft")
    git(repo, "mv", "old.jsonl", "tasks.jsonl")
    commit(repo, "Rename", {f"{HOME}/SKILL.md": old.replace("draft", "finish") + "SECRET"})
    usual(repo)
    git(repo, "switch", "-c", "side")
    commit(repo, "Try", {"tries/SKILL.md": f"{FRONT_MATTER}SECRET 2", "side.txt": "side"})
    git(repo, "switch", "main")
    (repo / ".agents/skills").mkdir(parents=True)
    (repo / ".agents/skills/linked").symlink_to(f"../../{HOME}")
    private = ("outputs/a/log", "skillrc.yaml", "checks/t/test.py", "check.sh", "finish.skill")
    copies = {".gemini/skills/a/SKILL.md": f"{FRONT_MATTER}SECRET 3", "CLAUDE.md": BODY}
    commit(repo, "More", dict.fromkeys(private, "SECRET 4") | copies)
    git(repo, "tag", "-a", "v1", "-m", "One")
    git(write(repo, {f"{HOME}/SKILL.md": SKILL + "SECRET 5"}), "stash")
    git(repo, "gc")
    git(repo, "remote", "add", "origin", "https://me:SECRET@git.invalid/a.git")
    write(repo, {".git/hooks/pre-commit": "SECRET", ".venv/pyvenv.cfg": "SECRET", ".env": "SECRET"})
    git(write(repo, {"staged.txt": "1"}), "add", "staged.txt")
    write(repo, {"app.py": "print(3)\n"})

    grading = {"command": "sh {home}/check.sh", "hidden": "checks/{id}"}
    env = suite(grader="command", grading=grading)
    copy = seen(env)
    env.check(env.tasks())
    assert files(copy) == {*PUBLIC, "staged.txt"}
    assert {it.name for it in copy.iterdir()} == {".claude", ".git", "app.py", "staged.txt"}
    for word in ("SECRET", RULE, "word7", "finish", "tasks.jsonl"):
        assert word not in everything(copy)
    assert git(copy, "status", "--porcelain") == " M app.py\nA  staged.txt\n"
    assert subjects(copy) == subjects(copy, "v1") == ["Work", "Begin"]
    assert subjects(copy, "side") == ["Try", "Work", "Begin"]
    assert git(copy, "rev-parse", "HEAD^") == first
    assert all(it in env.notes()[-1] for it in (HOME, "CLAUDE.md", "draft", "checks/t"))


def test_only_what_the_agent_sees_makes_another_task(repo):
    usual(repo)
    before = suite().tasks()
    write(repo, {"outputs/a/log": "1", "tasks.jsonl": TASKS.replace("SECRET", "B")})
    commit(repo, "Edit", {f"{HOME}/SKILL.md": f"{FRONT_MATTER}New.", f"{HOME}/new.md": "New."})
    assert suite().tasks() == before
    write(repo.parent, {"base/finish/SKILL.md": SKILL})
    assert suite("../base/finish/SKILL.md").tasks() == before
    write(repo, {"app.py": "print(9)\n"})
    assert suite().tasks() != before


def test_the_repositorys_own_instructions_are_hidden_in_every_version(repo):
    (repo / "GEMINI.md").symlink_to("AGENTS.md")
    commit(repo, "Rules", {"AGENTS.md": BODY, "CLAUDE.md": BODY, "tasks.jsonl": TASKS})
    commit(repo, "Other rules", {"AGENTS.md": ESSAY})
    write(repo.parent, {"base/AGENTS.md": BODY})
    new, old = suite("AGENTS.md"), suite("../base/AGENTS.md")
    assert new.tasks() == old.tasks()
    for copy in map(seen, (new, old)):
        assert files(copy) == {*PUBLIC}
        assert RULE not in everything(copy)
        assert "word7" not in everything(copy)


@pytest.mark.parametrize("where", ["nowhere", "commit", "stash", "pasted"])
def test_a_folder_whose_files_hide_nothing_keeps_its_hash(repo, where):
    if where == "commit":
        git(commit(repo, "Add", {f"{HOME}/SKILL.md": SKILL}), "revert", "HEAD", "--no-edit")
    elif where == "stash":
        git(write(repo, {f"{HOME}/SKILL.md": SKILL}), "stash", "-u")
    elif where == "pasted":
        commit(repo, "Paste", {"README.md": ESSAY + BODY})
        commit(repo, "Cut", {"README.md": ESSAY})
    write(repo.parent, {"finish/SKILL.md": SKILL, "tasks.jsonl": TASKS.replace('"."', '"repo"')})
    os.chdir(repo.parent)
    env = suite("finish/SKILL.md")
    assert env.tasks() == OwnTasks(path="tasks.jsonl").tasks()
    assert (seen(env) == repo) == (where == "nowhere")
    assert RULE not in everything(seen(env))
    assert (files(seen(env)), git(seen(env), "status", "--porcelain")) == (files(repo), "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_skill_amid_other_text_is_refused_until_that_file_is_hidden(repo, encoding):
    quoted = "".join(f"> {word}\n" for word in BODY.split())
    (usual(repo) / "README.md").write_text(ESSAY + quoted, encoding, newline="\r\n")
    with pytest.raises(InputError, match=r"env.hide=\[README.md\]"):
        suite().tasks()
    assert files(seen(suite(hide=["README.md"]))) == {*PUBLIC}
    with pytest.raises(InputError, match="does not exist"):
        suite(hide=["README.md", "READ.md"]).check([])


def test_a_skill_in_another_worktree_hides_its_place_in_this_one(repo):
    git(usual(repo), "worktree", "add", "--detach", "../base")
    write(repo, {"lib/a/SKILL.md": ESSAY, "../base/lib/a/SKILL.md": "Quite another text."})
    assert suite("../base/lib/a/SKILL.md").tasks() == suite("lib/a/SKILL.md").tasks()


def test_a_cached_copy_that_has_lost_a_file_is_made_anew(repo):
    usual(repo)
    (seen(suite()) / "app.py").unlink()
    assert files(seen(suite())) == {*PUBLIC}


def test_a_package_that_ships_the_skill_stays(repo):
    write(usual(repo), {"lib/SKILL.md": SKILL, "lib/run.sh": "SECRET", "lib/code.py": ""})
    assert files(seen(suite())) == {*PUBLIC, "lib/code.py"}


@pytest.mark.parametrize(
    ("command", "log"),
    [
        ("worktree add --detach ../other", ["Work", "Begin"]),
        ("clone --shared . ../other", ["Work", "Begin"]),
        ("clone --depth=1 file://REPO ../other", ["Work"]),
    ],
)
def test_any_kind_of_checkout_becomes_a_repository_of_its_own(repo, command, log):
    git(usual(repo), *command.replace("REPO", str(repo)).split())
    os.chdir(repo.parent / "other")
    copy = seen(suite())
    repo.rename(repo.with_name("gone"))
    assert (subjects(copy), git(copy, "status", "--porcelain")) == (log, "")
    assert "SECRET" not in everything(copy)


def test_a_submodule_is_cleaned_and_stays_in_step(repo):
    git(repo.parent, "init", "shared")
    commit(repo.parent / "shared", "Share", {"a.txt": "a", "skills/finish/SKILL.md": SKILL})
    git(usual(repo), "submodule", "add", "../shared", "vendor")
    commit(repo, "Vendor")
    copy = seen(suite())
    assert files(copy) == {*PUBLIC, ".gitmodules", "vendor/a.txt"}
    assert RULE not in everything(copy) + everything(copy / "vendor")
    assert (git(copy, "status", "--porcelain"), subjects(copy / "vendor")) == ("", ["Share"])


@pytest.mark.parametrize("seed", range(2))
def test_every_branch_keeps_its_other_files_through_merges(repo, seed):
    draw, names = random.Random(seed), ["a", 'é "b"\\', "c/d e", f"{HOME}/x", f"{HOME}/y"]
    branches = ["main"]
    usual(repo)
    for n in range(14):
        git(repo, "switch", start := draw.choice(branches))
        if draw.random() < 0.4:
            branches.append(f"b{n}")
            git(repo, "switch", "-c", branches[-1], start)
        git(repo, "merge", "--no-ff", "--no-edit", "-Xours", draw.choice(branches))
        name = draw.choice(names)
        commit(repo, f"c{n}", {name: f"{'SECRET' * name.startswith(HOME)}{n}"})
    copy = seen(suite())
    for branch in branches:
        lines = git(repo, "ls-tree", "-r", branch).splitlines()
        public = [it for it in lines if HOME not in it and "tasks.jsonl" not in it]
        assert git(copy, "ls-tree", "-r", branch).splitlines() == public
    assert "SECRET" not in everything(copy)


def test_git_overlooks_an_installed_skill_and_not_the_agents_edit(repo):
    commit(repo, "Rules", {"AGENTS.md": "Be brief.\n"})
    git(repo, "remote", "add", "origin", "https://me:SECRET@git.invalid/a.git")
    git(repo, "config", "http.extraheader", "AUTHORIZATION: SECRET")
    skill = [Installed(it, RULE.encode()) for it in ("AGENTS.md", f"{HOME}/a [1] #.md")]

    async def run():
        async with fresh_copy(repo) as work:
            with installed(work, skill):
                assert git(work, "status", "--porcelain") == ""
                commit(work, "Mine", {"new.txt": ""})
                with (work / "AGENTS.md").open("a") as file:
                    file.write("Mine.\n")
            assert git(work, "status", "--porcelain") == " M AGENTS.md\n"
            assert git(work, "remote", "get-url", "origin") == "https://git.invalid/a.git\n"
            return everything(work)

    left = asyncio.run(run())
    assert not [it for it in (RULE, HOME, "SECRET") if it in left]


@pytest.mark.slow
def test_a_study_is_launched_from_the_repository_that_it_plays_in(repo):
    check = "env.grading.command=sh {home}/check.sh"
    it = Project("executor.command=sh agent.sh", "executor.install=.claude/skills", check)
    # It wins if it finds the rule anywhere, and commits all that it sees.
    agent = "{ git log --all -p; grep -r . .claude; } | grep -q 'word d[o]ne' && touch answer"
    rows = (repo / "tasks.jsonl").read_text().replace('"repo"', '"."')
    (repo / "finish").rename(repo / HOME)
    write(
        repo, {"agent.sh": f"{agent}\ngit add -A; git commit -qm Mine; true", "tasks.jsonl": rows}
    )
    git(repo, "config", "user.name", "A")
    git(repo, "config", "user.email", "a@example.org")
    commit(
        repo,
        "All",
        {"check.sh": 'test "$(git show --name-only --format=%s | xargs)" = "Mine answer"'},
    )
    write(repo.parent, {"second/SKILL.md": OTHER})
    skill = f"skill={HOME}"

    it.play(skill)
    assert [episode.score for episode in it.episodes()] == [0, 0]
    it.play(skill, "content=none,true")
    assert sorted(episode.score for episode in it.episodes()) == [0, 0, 1, 1]
    # This baseline could read the skill, so it must not be paired with it.
    it.play("skill=null", "study=open")
    with pytest.raises(InputError, match="other tasks"):
        it.plan(skill, "study=open", "content=none,true")
    commit(repo, "Edit", {f"{HOME}/SKILL.md": SKILL + "\nBe quick.\n"})
    assert it.plan(skill, "study=next", "reuse=test").tasks == it.folder.plan().tasks
    it.play(f"{skill},../second", "study=both", "content=true")
    both = StudyFolder(it.output_dir / "both").plan()
    assert both.tasks != it.folder.plan().tasks
    assert it.plan(skill, "study=both", "content=true").tasks == both.tasks


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"grader": "own_grader:grade"}, "own_grader.py"),
        ({"grader": "rubric", "grading": {"rubric": "rubric.md"}}, "rubric.md"),
    ],
)
def test_a_graders_module_and_a_rubric_are_hidden(repo, keys, name, monkeypatch):
    monkeypatch.syspath_prepend(repo)
    usual(repo)
    write(repo, {"own_grader.py": "def grade(reply): return True", "rubric.md": "- Says so"})
    env = suite(**keys)
    assert {"own_grader.py", "rubric.md"} - files(seen(env)) == {name}
    assert repo / name in env.privacy.from_all
