"""What an agent program is given of a skill's folder, in each arm."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from skillrc import InputError
from skillrc.audit.results import analyze_source
from skillrc.executors.programs import workspace
from skillrc.skills.contents import StudyFiles
from skillrc.skills.install import Installer
from skillrc.skills.read import read_skill
from tests.support.agents import FRONT_MATTER, MORE, RULE, SKILL, Project, write
from tests.support.studies import design_of, prepare_launch

SECRET = "ZK7091"
SCRIPT = "#!/usr/bin/env python3\nfrom lib.codes import CODE\nopen('answer', 'w').write(CODE)\n"
FILES = {
    "SKILL.md": SKILL + "\n\nThen run scripts/make.py, which reads rates.csv.  \n\n\n",
    "LICENSE.txt": "All may use it.\n",
    "agents/openai.yaml": "policy:\n  allow_implicit_invocation: true\n",
    "assets/site/.gitignore": "dist\n",
    "assets/site/.env.example": "PORT=\n",
    "notes/more.md": MORE,
    "notes/unmentioned.md": f"The code is {SECRET}.\n",
    "rates.csv": f"code\n{SECRET}\n" * 40,
    "scripts/lib/__init__.py": "",
    "scripts/lib/codes.py": f"CODE = '{SECRET}'\n",
    "scripts/make.py": SCRIPT,
    "scripts/tidy.sh": "touch answer\n",
}
NEVER = (
    "evals/evals.json",
    "evals/files/a.txt",
    "outputs/a/plan.json",
    "runs/old/launches/0001.json",
    "finish-workspace/iteration-1/grading.json",
    "skillrc.yaml",
    "tests/expected/rates.csv",
    "fixtures/more.md",
    "benchmark.json",
    "eval-results/a.json",
    "workspace/iteration-1/eval-1/answer.txt",
    "promptfooconfig.yaml",
    "evals.json.bak",
    "run.log",
    ".git/HEAD",
    ".env",
    "scripts/.env.local",
    "scripts/__pycache__/make.pyc",
    "venv/pyvenv.cfg",
)
NO_STUDY = StudyFiles()


@pytest.fixture
def folder(tmp_path):
    made = write(tmp_path / "finish", FILES)
    (made / "scripts/make.py").chmod(0o755)
    return made


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "project", {"agent.sh": "cat\n"}))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return Project("executor.command=sh agent.sh", "executor.install=skills/")


def installed(source, items=None, study=NO_STUDY, **options):
    files = Installer(["skills/"], source, study, **options).files(
        items or read_skill(source, options.get("leave_out")).as_written
    )
    return {it.path.removeprefix("skills/"): it for it in files}


def texts(source, *arguments, **options):
    files = installed(source, *arguments, **options)
    return {name.removeprefix("finish/"): it.content.decode() for name, it in files.items()}


def control(source):
    items = ["Other words." for _ in read_skill(source).items]
    return installed(source, items, content="placebo")


def arm(project, content, *arguments):
    """The files that a study's own player installs."""
    design = design_of(*project.command(f"content={content}", *arguments))
    plan = project.plan(f"content={content}", *arguments)
    installer = design.player(design.cells[0])._installer
    return {it.path: it.content for it in installer.files(plan.block(plan.cells[0].sent[0]))}


@pytest.mark.parametrize("tasks", ["../tasks.csv", "evals/evals.json", "tasks.csv", "bench/a.csv"])
def test_the_whole_folder_arrives_wherever_the_launch_and_the_tasks_are(folder, monkeypatch, tasks):
    monkeypatch.chdir(write(folder, dict.fromkeys((*NEVER, tasks), "answers")))
    assert texts(Path(), study=StudyFiles(Path(tasks))) == FILES
    runnable = [name for name, it in installed(Path()).items() if it.executable]
    assert runnable == ["finish/scripts/make.py"]


def test_a_skill_in_a_projects_root_brings_nothing_of_the_project(folder):
    others = ("tasks.csv", "scripts/check.py", "key.txt", "repo/a.py", "README.md")
    write(folder, dict.fromkeys(others, "answers"))
    assert texts(folder / "SKILL.md", study=StudyFiles(folder / "tasks.csv")) == FILES


def test_a_check_and_hidden_tests_in_the_skills_folder_stay_out(project):
    tests = {"grade/check.sh": "true", "grade/expected.txt": "42", "unseen/t0/test.py": "42"}
    write(project.root / "finish", {**tests, "unseen/t1/test.py": "43", "data/a.csv": ""})
    grading = (
        "env.grading.command=sh {home}/finish/grade/check.sh",
        "env.grading.hidden=finish/unseen/{id}",
    )
    names = {name.removeprefix("skills/finish/") for name in arm(project, "true", *grading)}
    assert names == {"SKILL.md", "notes/more.md", "scripts/tidy.sh", "data/a.csv"}


def test_answers_stay_out_even_if_the_skill_names_or_links_them(folder):
    write(folder, {"SKILL.md": f"{SKILL}\nSee evals/key.md.\n", "evals/key.md": "It is 42.\n"})
    (folder / "assets/key.txt").symlink_to("../evals/key.md")
    assert "42" not in str(texts(folder))


def test_what_only_looks_like_a_test_or_a_result_arrives_if_the_skill_gives_its_path(folder):
    own = ("google-workspace/api.md", "outputs/format.md", "sample.log", "tests/check.py")
    text = f"{SKILL}\nSee [a]({own[0]}), [b]({own[1]}), {own[2]} and {own[3]}.\n"
    text += "\nWrite total.md and outputs/report.md.\n"
    answers = dict.fromkeys(("tests/total.md", "outputs/report.md"), "It is 42.\n")
    found = texts(write(folder, {"SKILL.md": text, **dict.fromkeys(own, "Mine.\n"), **answers}))
    assert found.keys() >= {*own}
    assert "42" not in str(found)


def test_a_linked_script_finds_its_imports_and_is_gone_after_the_run(folder, tmp_path):
    (folder / "make").symlink_to("scripts/make.py")
    work = write(tmp_path / "work", {"old": ""})
    with workspace.installed(work, Installer(["skills/"], folder, NO_STUDY).files(["Text."])):
        subprocess.run(["skills/finish/make"], cwd=work, check=True)
    left = {it.name: it.read_text() for it in work.iterdir()}
    assert left == {"old": "", "answer": SECRET}


def test_a_linked_folder_arrives_as_a_copy_and_a_link_to_outside_is_refused(folder):
    (folder / "helpers").symlink_to("scripts/lib")
    (folder / "scripts/lib/loop").symlink_to("..")
    (folder / "gone").symlink_to("nowhere")
    assert texts(folder)["helpers/codes.py"] == FILES["scripts/lib/codes.py"]
    (folder / "data.txt").symlink_to(write(folder.parent, {"mine.txt": ""}) / "mine.txt")
    with pytest.raises(InputError, match=r"data\.txt .* leaves the skill's folder"):
        texts(folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_skill_saved_on_windows_arrives_as_it_is_and_its_control_alike(folder, encoding):
    (folder / "SKILL.md").write_text(SKILL, encoding, newline="\r\n")
    assert installed(folder)["finish/SKILL.md"].content == (folder / "SKILL.md").read_bytes()
    head = FRONT_MATTER.replace("\n", "\r\n").encode(encoding)
    assert control(folder)["finish/SKILL.md"].content.startswith(head)


def test_a_cut_skill_keeps_its_layout_and_a_ranked_one_is_refused(folder):
    items = read_skill(folder).as_written
    assert texts(folder, items[:-1]) == FILES | {"notes/more.md": "\n"}
    with pytest.raises(InputError, match="presentation=as_written"):
        texts(folder, items[::-1])


def test_a_control_has_the_footprint_and_nothing_of_the_content(folder):
    true, placebo = installed(folder), control(folder)
    assert [(name, it.executable) for name, it in placebo.items()] == [
        (name, it.executable) for name, it in true.items()
    ]
    kept = {name.removeprefix("finish/") for name in true if true[name] == placebo[name]}
    assert kept == {"LICENSE.txt", "agents/openai.yaml", "scripts/lib/__init__.py"}
    assert not any(SECRET.encode() in it.content for it in placebo.values())
    assert placebo["finish/SKILL.md"].content.startswith(FRONT_MATTER.encode())
    assert len(placebo["finish/rates.csv"].content) == len(FILES["rates.csv"])


@pytest.mark.parametrize(
    "command",
    [
        ["finish/scripts/make.py"],
        [sys.executable, "-Bc", "import finish.scripts.lib.codes"],
        ["sh", "finish/scripts/tidy.sh"],
        ["finish/scripts/compiled"],
    ],
)
def test_a_controls_script_fails_at_once_says_so_and_changes_nothing(folder, tmp_path, command):
    write(folder, {"scripts/compiled": "\x7fELF" + "\0" * 999})
    (folder / "scripts/compiled").chmod(0o755)
    files = control(folder)
    work = write(tmp_path / "work", {name: it.content.decode() for name, it in files.items()})
    for name, it in files.items():
        (work / name).chmod(0o755 if it.executable else 0o644)
    ran = subprocess.run(command, cwd=work, capture_output=True, text=True)
    assert (ran.returncode, [it.name for it in work.iterdir()]) == (1, ["finish"])
    assert ran.stderr.endswith("not available. Carry on without it.\n")


def test_the_plan_says_what_each_control_kept(project):
    write(project.root, {"finish/LICENSE": "All may use it."})
    notes = [it.message for it in project.plan("content=true,placebo,irrelevant").warnings]
    for kind in ("placebo", "irrelevant"):
        (note,) = (it for it in notes if it.startswith(f"The {kind} control of finish keeps"))
        assert "as they are: LICENSE." in note
        assert note.endswith("not available: scripts/tidy.sh.")


def test_a_control_keeps_nothing_that_is_only_named_like_a_licence(folder):
    names = ("license.py", "notice.docx", "notice.md", "license")
    files = control(write(folder, dict.fromkeys(names, f"#!/bin/sh\necho {SECRET}\n")))
    assert not any(SECRET.encode() in files[f"finish/{it}"].content for it in names)


@pytest.mark.parametrize("place", ["skills/", "CLAUDE.md", "prompt"])
@pytest.mark.parametrize("content", ["placebo", "irrelevant", "mixed"])
def test_a_control_has_the_agent_run_and_read_nothing_as_it_loads(tmp_path, place, content):
    hooks = "hooks:\n  Stop:\n    - command: ./fix\n\n    - command: ./fix\n"
    head = f"---\nname: a\n{hooks}description: Any.\n---\n\n"
    source = write(tmp_path / "a", {"SKILL.md": f"{head}Files: !`ls`\n\nBe kind.\n"})
    installer = Installer([place], source, NO_STUDY, content)
    items = ["Files: !`ls`", "!!`top` (@README.md) me@x.org\n\n```!\nzr\n```"]
    text = installer.text(items) + "".join(it.content.decode() for it in installer.files(items))
    first = items[0] if content == "mixed" else "Files: `ls`"
    head = head if content == "mixed" else "---\nname: a\ndescription: Any.\n---\n\n"
    body = f"{first}\n\n`top` (README.md) me@x.org\n\n```\nzr\n```"
    assert text.strip() == head * (place == "skills/") + body


def test_a_mix_keeps_the_scripts(folder):
    items = ["Other words.", *read_skill(folder).as_written[1:]]
    assert texts(folder, items, content="mixed") | {"SKILL.md": FILES["SKILL.md"]} == FILES


@pytest.mark.parametrize(
    "change",
    [
        lambda it: write(it, {"SKILL.md": SKILL.replace("any task", "some tasks")}),
        lambda it: write(it, {"scripts/tidy.sh": "false\n"}),
        lambda it: write(it, {"assets/.hidden": ""}),
        lambda it: (it / "scripts/tidy.sh").chmod(0o755),
    ],
)
def test_the_key_and_the_version_cover_every_file_its_mode_and_the_front_matter(project, change):
    def identities():
        of_a_model = [it for it in project.command("content=true") if not it.startswith("executor")]
        with prepare_launch(design := design_of(*of_a_model, "executor=simulated"), print) as n:
            version = design.folder.launch(n).plan.cells[0].skill_version
        return project.plan("content=true").cells[0].keys, version

    before = identities()
    write(project.root / "finish", dict.fromkeys(NEVER, "new"))
    assert identities() == before
    change(project.root / "finish")
    assert all(old != new for old, new in zip(before, identities(), strict=True))


def test_a_study_that_began_with_a_partial_install_keeps_it(project):
    """The expected files are those that the first release installs."""
    write(project.root / "finish", {"scripts/more.sh": "true\n", "tasks.csv": "", ".x": ""})
    design = design_of(*project.command("content=placebo", "~executor.whole_skill"))
    study = design.study_files(design.cells[0])
    for tasks, scripts in ((None, ["more", "tidy"]), (Path("finish/tasks.csv"), ["tidy"])):
        files = texts(Path("finish"), ["Other."], study._replace(tasks=tasks), content="placebo")
        assert [*files.items()] == [
            ("SKILL.md", f"{FRONT_MATTER}Other.\n"),
            ("notes/more.md", "\n"),
            *[("tasks.csv", "")] * (not tasks),
            *((f"scripts/{name}.sh", "true\n") for name in scripts),
        ]


# A plugin, or a library


def library(root, names=("amber", "birch", "cedar")):
    for name in names:
        text = f"{FRONT_MATTER.replace('finish', name, 1)}Greet each {name} guest by the door.\n"
        write(root / name, {"SKILL.md": text, "run.sh": f"echo {name}\n"})
    return root


def test_a_plugin_gives_its_skills_and_names_what_no_arm_gets(tmp_path):
    library(tmp_path / "skills")
    library(tmp_path / "more", ["dune"])
    library(tmp_path / "template", ["example"])
    manifest = json.dumps({"name": "kit", "skills": "./more", "hooks": {}})
    others = {"CLAUDE.md": "For contributors.", "commands/go.md": "Go."}
    write(tmp_path, {".claude-plugin/plugin.json": manifest, **others})
    with (tmp_path / "skills/amber/SKILL.md").open("a") as file:
        file.write("\nThen follow [birch](../birch/SKILL.md).\n")
    places = {"amber": "skills", "birch": "skills", "cedar": "skills", "dune": "more"}
    assert texts(tmp_path) == {
        f"{name}/{file}": (tmp_path / place / name / file).read_text()
        for name, place in places.items()
        for file in ("SKILL.md", "run.sh")
    }
    skill = read_skill(tmp_path)
    assert Installer(["skills/"], tmp_path, NO_STUDY).names(skill.as_written) == (*places,)
    assert skill.notes[-1].endswith("No arm gets its commands, hooks.")


@pytest.mark.parametrize("source", ["", "skills/amber"])
def test_what_a_skill_names_in_its_plugin_arrives_where_it_says(tmp_path, source):
    text = f"{FRONT_MATTER}Run ${{CLAUDE_PLUGIN_ROOT}}/lib/go.py, after ../_shared/rules.txt.\n"
    text += "\nNever ../../evals/key.txt, ../../commands/go.txt or ../birch/run.sh.\n"
    files = {"lib/go.py": "import code_of", "lib/code_of.py": f"print('{SECRET}')"}
    files |= {"skills/_shared/rules.txt": SECRET, "skills/amber/SKILL.md": text}
    others = dict.fromkeys(("evals/key.txt", "commands/go.txt", "docs/a.txt"), "")
    library(tmp_path / "skills", ["birch"])
    write(tmp_path, {".claude-plugin/plugin.json": "{}", **files, **others})

    def given(content):
        leave_out = None if source else "birch"
        installer = Installer([".claude/skills/"], tmp_path / source, NO_STUDY, content, leave_out)
        items = read_skill(tmp_path / source, leave_out).as_written
        return {it.path: it.content.decode() for it in installer.files(items)}

    files["skills/amber/SKILL.md"] = text.replace("${CLAUDE_PLUGIN_ROOT}", ".claude")
    assert given("true") == {f".claude/{name}": it for name, it in files.items()}
    assert given("placebo").keys() == given("true").keys()
    assert SECRET not in str(given("placebo"))


def test_a_folder_keeps_its_name_where_the_skills_paths_need_it(folder):
    text = SKILL.replace("name: finish", "name: Finish up")
    assert "Finish-up/SKILL.md" in installed(write(folder, {"SKILL.md": text}))
    text += "\nRun .claude/skills/finish/scripts/make.py.\n"
    assert "finish/scripts/make.py" in installed(write(folder, {"SKILL.md": text}))


def test_a_marketplace_stands_for_its_skills_and_another_repository_names_them(tmp_path):
    library(tmp_path / "skills")
    write(tmp_path, {"CLAUDE.md": "For contributors."})
    assert "amber, birch, cedar" in read_skill(tmp_path).notes[0]
    write(tmp_path, {".claude-plugin/marketplace.json": "{}"})
    assert [*read_skill(tmp_path).members] == ["amber", "birch", "cedar"]


def test_each_skill_of_a_library_gets_its_own_control(project):
    library(project.root / "kit")
    files = arm(project, "placebo", "skill=kit")
    for name in ("amber", "birch", "cedar"):
        true, placebo = Path(f"kit/{name}/SKILL.md").read_bytes(), files[f"skills/{name}/SKILL.md"]
        assert placebo != true
        assert placebo.partition(b"\n\n")[0] == true.partition(b"\n\n")[0]
        assert name.encode() not in files[f"skills/{name}/run.sh"]


def test_a_linked_skill_belongs_to_its_library_and_is_private(project):
    own = library(project.root / "elsewhere", ["dune"]) / "dune"
    (library(project.root / "kit") / "dune").symlink_to(own)
    assert arm(project, "true", "skill=kit")["skills/dune/run.sh"] == b"echo dune\n"
    assert own in design_of(*project.command("skill=kit")).private


@pytest.mark.parametrize("setting", ["[amber,cedar]", "amber,cedar"])
def test_leaving_out_adds_only_the_true_arm_without_that_skill(project, setting):
    library(project.root / "kit")
    plan = project.plan("skill=kit", "content=none,true,placebo", f"leave_out={setting}")
    played = [plan.cells[it.cell] for it in plan.slots() if it.task == 0]
    assert sorted((it.levels["content"], it.levels["leave_out"]) for it in played) == [
        ("none", "(nothing)"),
        ("placebo", "(nothing)"),
        ("true", "(nothing)"),
        ("true", "amber"),
        ("true", "cedar"),
    ]
    without = installed(project.root / "kit", leave_out="amber")
    assert {name.partition("/")[0] for name in without} == {"birch", "cedar"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["leave_out=each"], "for a plugin or a folder of several"),
        (["skill=kit", "leave_out=ambre"], "amber"),
        (["skill=twins"], "both called amber"),
        (["skill=broken"], "no JSON object"),
        (["skill=kit", "experiment=attribute", "content=mixed"], "takes one skill"),
        (["skill=kit", "content=forced"], "library of several"),
        (["content=forced", "executor.install=AGENTS.md"], "always loaded"),
    ],
)
def test_what_cannot_be_played_is_refused(project, arguments, message):
    for place in ("kit", "twins/old", "twins/new", "broken/skills"):
        library(project.root / place)
    write(project.root, {"broken/.claude-plugin/plugin.json": "{"})
    with pytest.raises(InputError, match=message):
        project.plan("content=true", *arguments)


def test_a_library_without_its_only_useful_skill_is_not_called_seldom_loaded():
    arms = [("true", "(nothing)", True), ("true", "amber", False)]
    arms += [("none", name, False) for name in ("(nothing)", "amber")]
    rows = [
        {"task": f"t{n}", "executor": "a", "content": arm, "leave_out": name}
        | {"score": won, "loaded": won, "episode": f"{arm}{n}{name * (arm == 'true')}"}
        for arm, name, won in arms
        for n in range(9)
    ]
    results = analyze_source(rows, factors=["leave_out"]).results
    assert [it["rate"] for it in results["loading"] if it["content"] == "true"] == [1, 0]
    assert not any(it.get("seldom") for it in results["loading"])
    (comparison,) = results["comparisons"]
    assert (comparison["estimate"], comparison["low"]) == (-1, -1)


def test_each_skill_is_judged_against_the_whole_library_alone():
    wins = {"(nothing)": 200, "amber": 200, "birch": 100, "cedar": 192}
    rows = [
        {"task": f"t{n}", "executor": "a", "content": "true", "leave_out": name, "score": n < won}
        for name, won in reversed(wins.items())
        for n in range(200)
    ]
    results = analyze_source(rows, factors=["leave_out"]).results
    found = {
        it["where"]["leave_out"]: (it["estimate"], it["versus"]) for it in results["comparisons"]
    }
    whole = {"leave_out": "(nothing)"}
    assert found == {"amber": (0, whole), "birch": (-0.5, whole), "cedar": (-0.04, whole)}
    said = {it["where"]["leave_out"]: it["sentence"] for it in results["conclusions"]}
    assert said["birch"] == "Leaving this skill out hurts a."
    assert said["amber"] == "Leaving this skill out leaves a within ±0.05 of the whole library."


# The forced arm


def test_a_model_has_no_forced_arm(studies):
    with pytest.raises(InputError, match="always gets it in its prompt"):
        studies.plan("content=true,forced")


@pytest.mark.parametrize(
    ("program", "head", "call"),
    [
        ("claude_code", "name: finish", "/finish "),
        ("codex", "name: finish", "$finish "),
        ("claude_code", "name: finish\nuser-invocable: false", "First read skills/finish/SKILL.md"),
        ("codex", "name: Finish up", "First read skills/Finish-up/SKILL.md"),
    ],
)
def test_each_agent_is_called_in_a_way_that_it_takes(folder, program, head, call):
    write(folder, {"SKILL.md": SKILL.replace("name: finish", head)})
    assert Installer(["skills/"], folder, NO_STUDY).call(program).startswith(call)


@pytest.mark.slow
def test_the_forced_arm_has_the_true_files_a_call_and_its_own_word_on_loading(project):
    script = f'grep -q SKILL.md && grep -q "{RULE}" skills/finish/SKILL.md && touch answer; true\n'
    write(project.root, {"agent.sh": script})
    project.play("content=true,forced")
    found = {(it.score, it.loaded) for it in project.episodes()}
    assert (len(project.episodes()), found) == (4, {(0, None), (1, None)})
