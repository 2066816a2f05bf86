"""Agent programs of the user's own, in whole studies."""

import asyncio
import json
import os
import shutil
import tempfile

import pytest

from skillrc import InputError
from skillrc.executors.programs.program import Command
from skillrc.executors.programs.workspace import fresh_copy
from skillrc.store.records import Fault, Transcript
from tests.support.agents import FRONT_MATTER, MORE, RULE, SKILL, Project, write
from tests.support.studies import ARMS

pytestmark = pytest.mark.slow

KEY = "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    for name in ("project", "home", "seen", "tmp"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    os.environ.update(HOME=str(tmp_path / "home"), SEEN=str(tmp_path / "seen"), MY_API_KEY=KEY)


def project(script, *arguments, **options):
    """Each run first leaves a copy of what it found, outside its folder."""
    command = ("executor.command=sh agent.sh", "executor.sandbox=none")
    it = Project(*command, *arguments, **{"tasks": 1, **options})
    spy = 'to=$(mktemp -d -p "$SEEN"); cp -R . "$to/work"; cat > "$to/prompt"\n'
    (it.root / "agent.sh").write_text(spy + script)
    return it


def runs(it):
    return [
        {str(f.relative_to(run)): f.read_text() for f in run.rglob("*") if f.is_file()}
        for run in (it.root.parent / "seen").iterdir()
    ]


def test_a_skills_folder_differs_between_arms_only_in_its_content():
    check = "env.grading.command=test ! -e .agents -a -f answer"
    it = project("touch answer", ARMS, "executor.install=.agents/skills", check)
    it.play()
    home = "work/.agents/skills/finish/"
    none, placebo, true = sorted(runs(it), key=lambda run: (len(run), RULE in str(run)))
    assert none == {
        "prompt": "Finish task 0",
        "work/AGENTS.md": "Be brief.\n",
        "work/old.txt": "old",
    }
    own = {"SKILL.md": SKILL, "notes/more.md": MORE, "scripts/tidy.sh": "true\n"}
    assert true == none | {home + name: text for name, text in own.items()}
    changed = {name for name in {*true, *placebo} if true[name] != placebo[name]}
    assert changed == {f"{home}SKILL.md", f"{home}notes/more.md", f"{home}scripts/tidy.sh"}
    assert placebo[f"{home}SKILL.md"].startswith(FRONT_MATTER)
    assert len(placebo[f"{home}notes/more.md"].split()) == pytest.approx(len(MORE.split()), abs=2)
    assert [episode.score for episode in it.episodes()] == [1, 1, 1]
    notices = [notice.message for notice in it.plan().warnings]
    assert any("stand-ins" in text and "scripts/tidy.sh" in text for text in notices)


def test_an_instruction_file_is_appended_to_and_given_back():
    it = project("echo Mine. >> AGENTS.md", "content=true", "executor.install=AGENTS.md")
    (it.root / "check.sh").write_text('test "$(cat AGENTS.md)" = "Be brief.\nMine."')
    it.play(f"env.grading.command=sh {it.root}/check.sh")
    assert runs(it)[0]["work/AGENTS.md"].startswith(f"Be brief.\n\n# Finishing\n\n{RULE}\n")
    assert it.episodes()[0].score == 1


def test_a_mended_check_grades_the_stored_folder_and_buys_nothing():
    report = {"answer": "ok", "cost": 0.25, "prompt_tokens": 9, "output_tokens": 2, "steps": 7}
    it = project(
        'rm old.txt; mkdir new; echo "$MY_API_KEY" > new/file; ln -s "$PWD/new/file" answer\n'
        f"echo '{json.dumps(report)}' > \"$AGENT_REPORT\""
    )
    it.play("env.grading.command=sh -c 'exit 9'")
    it.play("env.grading.command=sh -c 'test ! -e old.txt && grep -qF \"***\" answer'")
    crashed, graded = it.episodes()
    assert (crashed.end, graded.end, len(runs(it))) == ("unfinished", "won", 1)
    assert (graded.cost, graded.prompt_tokens, graded.steps) == (0.25, 9, 7)
    assert (it.root / "repo/old.txt").exists()
    assert not list((it.root.parent / "tmp").iterdir())


def test_a_skill_may_hold_an_empty_file():
    check = "env.grading.command=test ! -e skills"
    it = project("", "content=true", "executor.install=skills", check)
    write(it.root, {"finish/scripts/__init__.py": ""})
    it.play()
    assert runs(it)[0]["work/skills/finish/scripts/__init__.py"] == ""
    assert it.episodes()[0].score == 1


def test_an_instruction_file_that_the_agent_resets_keeps_the_lines_it_shares_with_the_skill():
    check = "env.grading.command=grep -q Finishing AGENTS.md"
    it = project("cp old.txt AGENTS.md", "content=true", "executor.install=AGENTS.md", check)
    write(it.root, dict.fromkeys(("repo/AGENTS.md", "repo/old.txt"), "# Finishing\n"))
    it.play()
    assert it.episodes()[0].score == 1


@pytest.mark.parametrize("name", ["AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY_2"])
def test_a_key_under_another_name_stays_out_of_the_study(name):
    os.environ[name] = "wJalr-0123456789abcdef"
    os.environ["SORT_KEY"] = "customer_name"
    check = "env.grading.command=grep -qxF ***,customer_name answer"
    it = project(f'echo "${name},$SORT_KEY" | tee answer', check)
    it.play()
    (transcript,) = it.folder.reader(Transcript)
    assert (transcript.turns[-1].reply, it.episodes()[0].score) == ("***,customer_name", 1)


def test_what_a_function_returns_adds_to_the_report_that_it_wrote():
    it = Project("executor=function", "executor.function=agent.py:run", tasks=1)
    (it.root / "agent.py").write_text(
        "import os, pathlib\ndef run(prompt):\n"
        """    pathlib.Path(os.environ["AGENT_REPORT"]).write_text('{"error": "No capacity."}')\n"""
        "    return 'Sorry.'\n"
    )
    it.play("executor.retries=0")
    (episode,) = it.episodes()
    assert (episode.end, "No capacity." in episode.error) == ("unfinished", True)


def test_a_launch_removes_the_copies_of_a_killed_job_and_of_no_other():
    it = project("")

    async def launch_beside_a_run():
        async with fresh_copy(it.root / "finish") as live:
            abandoned = shutil.copytree(live.parent, live.parents[1] / f"{live.parent.name}-killed")
            await Command(command=["sh"]).check()
            return (live / "SKILL.md").exists(), abandoned.exists()

    assert asyncio.run(launch_beside_a_run()) == (True, False)


def test_an_agent_that_is_edited_during_a_study_stops_it():
    it = project('echo "touch answer" > "$0.new"; mv "$0.new" "$0"', "concurrency=1", tasks=2)
    it.play()
    assert [episode.score for episode in it.episodes() if episode.end != "unfinished"] == [0]
    assert "changed while the study ran" in str(it.episodes())


def test_changes_too_large_to_keep_are_graded_all_the_same(monkeypatch):
    monkeypatch.setattr("skillrc.executors.programs.workspace.LIMIT_MB", 0)
    it = project("touch answer")
    it.play()
    assert it.episodes()[0].score == 1
    assert not (it.folder.path / "files").exists()


@pytest.mark.parametrize(
    ("script", "tries"),
    [
        ("touch answer; echo $MY_API_KEY; exit 3", 2),
        ("echo API is down", 2),
        ("""echo '{"error": "no capacity"}' > "$AGENT_REPORT" """, 2),
        ("echo Error code: 401 for $MY_API_KEY >&2; exit 1", 1),
    ],
)
def test_an_outage_is_never_scored(script, tries):
    it = project(script, "executor.outage=API.is.down")
    it.play()
    assert {episode.end for episode in it.episodes()} == {"unfinished"}
    assert len(runs(it)) == tries
    stored = b"".join(f.read_bytes() for f in it.folder.path.rglob("*") if f.is_file())
    assert KEY.encode() not in stored


def test_a_failed_run_counts_towards_the_cap():
    it = project("""echo '{"cost": 0.5}' > "$AGENT_REPORT"; exit 1""", "executor.retries=0")
    it.play()
    assert [fault.dollars for fault in it.folder.reader(Fault)] == [0.5]


@pytest.mark.parametrize(
    ("limit", "work", "doubt"),
    [
        ("out_of_steps", "true", "call_cap"),
        ("out_of_time", "true", "time_limit"),
        ("out_of_steps", "touch answer", None),
    ],
)
def test_a_loss_at_a_programs_limit_is_in_doubt(limit, work, doubt):
    it = project(f"""{work}; echo '{{"limit": "{limit}"}}' > "$AGENT_REPORT" """)
    it.play()
    assert [episode.doubt for episode in it.episodes()] == [doubt]


def test_a_time_limit_scores_the_folder_as_it_stands():
    it = project('touch answer; sleep 600 & echo $! > "$SEEN/../pid"; wait', "executor.timeout=3")
    it.play()
    assert [(episode.end, episode.score) for episode in it.episodes()] == [("out_of_time", 1)]
    with pytest.raises(ProcessLookupError):
        os.kill(int((it.root.parent / "pid").read_text()), 0)


def test_a_prompt_stays_one_argument_of_text():
    prompt = "-rf {model} {prompt} $(touch answer) '\""
    it = project('printf %s "$#:$1"', "executor.command=sh agent.sh {prompt}", prompt=prompt)
    it.play()
    (transcript,) = it.folder.reader(Transcript)
    assert (transcript.turns[-1].reply, it.episodes()[0].score) == (f"1: {prompt} 0", 0)


def test_a_function_gets_the_skill_in_its_prompt():
    it = Project("executor=function", "executor.function=agent.py:run", tasks=1)
    (it.root / "agent.py").write_text(
        f"def run(prompt, folder):\n    if {RULE!r} in prompt:\n"
        "        (folder / 'answer').touch()\n    return {'cost': len(prompt) > 20 and 2 or 1}\n"
    )
    it.play("content=none,true")
    assert {(episode.cost, episode.score) for episode in it.episodes()} == {(1, 0), (2, 1)}
    with pytest.raises(InputError, match="has no attribute 'walk'"):
        it.plan("executor.function=agent.py:walk", "study=other")


@pytest.mark.parametrize(
    ("files", "argument", "message"),
    [
        ({"../home/.agents/skills/x/SKILL.md": f"{FRONT_MATTER}Old."}, "seed=0", "in every arm"),
        ({"repo/CLAUDE.md": MORE[::-1] + SKILL}, "seed=0", "amid other text"),
        ({"../AGENTS.md": "Hello."}, "seed=0", "Set TMPDIR"),
        ({"bare.md": RULE}, "skill=bare.md", "name and a description"),
        ({}, "executor.command=no-such-agent", "was not found"),
        ({}, "executor.command=sh -c 'agent {prompt}'", "as code"),
        ({}, "executor.command=sh agent.sh {promt}", "Did you mean"),
        ({}, "executor.install=../AGENTS.md", "within the task's folder"),
    ],
)
def test_bad_input_is_refused_before_any_run(files, argument, message):
    it = project("", "content=true", "executor.install=.agents/skills/")
    write(it.root, files)
    with pytest.raises(InputError, match=message):
        it.plan(argument)


def test_games_are_refused(studies):
    with pytest.raises(InputError, match="env=tasks"):
        studies.plan("executor=command", "executor.command=sh", "executor.tokenizer=words")
