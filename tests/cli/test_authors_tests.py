"""From a skill's own tests to a report."""

import json
import os
import shutil
from pathlib import Path

import polars as pl
import pytest

from skillrc.base.errors import InputError
from skillrc.cli.init import init
from skillrc.config.project import read_project, with_project
from skillrc.kinds import kind_of
from skillrc.store.records import Episode
from skillrc.study.judge_sample import blind_sample
from tests.support.agent_model import AgentModel, Open, Shell, own_network
from tests.support.agents import write
from tests.support.authors import SECRET, SKILL, agent_in, judged, model_and_judge
from tests.support.grading import fenced_parts
from tests.support.server import Server
from tests.support.studies import Studies

CASES = [{"id": n, "prompt": f"Add ledger {n}.", "expectations": ["Adds up"]} for n in range(2)]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def skill(folder, cases=CASES, **more):
    files = {"SKILL.md": SKILL, "evals/evals.json": json.dumps({"evals": cases})}
    return write(Path(folder), files | more)


def project(*arguments):
    studies = Studies(None, Path.cwd() / "outputs")
    usual = [*studies.arguments[2:4], "wandb.mode=disabled", "repeats=1"]
    studies.arguments = with_project([*usual, *arguments])
    return studies


def scores(studies):
    plan, episodes = studies.folder.plan(), studies.folder.episodes()
    found = {}
    for slot in plan.slots():
        arm, it = plan.cells[slot.cell].levels["content"], episodes[slot.key]
        found.setdefault(arm, set()).add((it.score, it.doubt))
    return found


@pytest.mark.parametrize("home", ["", "ledger/", "skills/ledger/", ".claude/skills/ledger/"])
def test_init_finds_the_skill_that_has_tests(home, capsys):
    skill(home)
    write(Path(), {"skills/other/SKILL.md": "Other.", "prices.csv": "a,b\n1,2\n"})
    init()
    written = read_project(Path("skillrc.yaml"))
    assert written["skill"] == f"{home}SKILL.md"
    assert written["env.path"] == f"{home}evals/evals.json"
    assert [written[it] for it in ("env.grader", "judge", "executor")] == [
        *("expectations", "gpt", "gpt")
    ]
    assert "env.system" not in written
    assert "Right: Adds up" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("case", "files", "why", "judge"),
    [
        ({}, {"scripts/add.py": ""}, "the skill has scripts", "gpt"),
        ({"files": ["evals/a.csv"]}, {"evals/a.csv": "1"}, "the tasks have files", "gpt"),
        ({"expectations": [{"ran": "sort"}]}, {}, "the tasks have rules", None),
        ({"expectations": [], "should_trigger": True}, {}, "the tasks ask only whether", "gpt"),
    ],
)
def test_init_chooses_an_agent_that_is_installed(case, files, why, judge, capsys, monkeypatch):
    (write(Path("bin"), {"codex": ""}) / "codex").chmod(0o755)
    monkeypatch.setenv("PATH", "bin")
    init(skill("ledger", [CASES[0] | case], **files))
    written = read_project(Path("ledger/skillrc.yaml"))
    assert (written["executor"], written.get("judge")) == ("codex", judge)
    assert f"since {why}" in capsys.readouterr().out


def test_init_says_what_is_missing_or_unclear():
    skill("a"), skill("b")
    with pytest.raises(InputError, match=r"a/evals/evals\.json, b/evals/evals\.json"):
        init()
    Path("a/SKILL.md").unlink()
    with pytest.raises(InputError, match=r"no skill, such as a SKILL\.md\. Add --skill"):
        init(Path("a"))
    init(skill=Path("b"))
    assert read_project(Path("skillrc.yaml"))["env.path"] == "b/evals/evals.json"


def test_an_agents_work_is_judged_blind_and_a_sample_shows_the_same(server):
    server.intercept = model_and_judge
    case = {"files": ["evals/a.csv", "SKILL.md"], "expectations": ["Adds up", {"ran": "sort -n"}]}
    skill("ledger", [it | case for it in CASES], **{"evals/a.csv": "5,7"})
    init()
    studies = project(*agent_in(Path.cwd() / "bin"), "content=none,true")
    studies.play("env.judge_sees_work=false")
    assert scores(studies) == {"none": {(0, None)}, "true": {(0.5, None)}}
    assert all(fenced_parts(it).keys() == {"TASK", "REPLY"} for it in judged(server))

    server.requests.clear()
    studies.play()
    assert not judged(server)
    studies.play("env.judge_sees_work=true")
    assert scores(studies) == {"none": {(0, None)}, "true": {(1, None)}}
    assert len([*studies.folder.path.glob("files/*/changes-*")]) == 2
    assert len(messages := judged(server)) == 4
    assert all("  | 5,7" in it and "action: find" in it for it in messages)
    assert not any(word in it for it in messages for word in (SECRET, "SKILL.md", ".agents"))
    sample = pl.read_csv(blind_sample(studies.folder, 4)[0].encode())
    assert sorted("12 balanced" in it for it in sample["work"]) == [False, False, True, True]


@pytest.mark.slow
@pytest.mark.parametrize("is_agent", [False, True])
@pytest.mark.parametrize("name", ["diataxis", "marketingskills-copywriting", "pencil-reader"])
def test_published_tests_go_from_init_to_a_report(name, is_agent, server, real_data):
    server.intercept = model_and_judge
    source = real_data / "authors" / f"evals-{name}"
    shutil.copytree(source, write(Path("mine"), {"SKILL.md": SKILL}) / "evals")
    agent = agent_in(Path.cwd() / "bin") if is_agent else ["executor.tokenizer=words"]
    init(Path("mine"))
    os.chdir("mine")
    studies = project(*agent, *["content=none,true"] * is_agent)
    studies.play()
    kind_of(studies.folder.plan()).analyse([studies.folder]).write(studies.folder.path)
    found = scores(studies)
    assert found.pop("true") == {(1, None)}
    assert all(it == {(0, None)} for it in found.values())
    cases = json.loads((source / "evals.json").read_text())["evals"]
    assert len([*studies.folder.reader(Episode)]) == len(cases) * (1 + len(found))
    assert not any(SECRET in it for it in judged(server))
    assert (studies.folder.path / "report.html").is_file()


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["claude_code", "codex"])
def test_a_real_agents_run_shows_its_work_and_not_its_arm(
    preset, tmp_path, monkeypatch, real_agents
):
    def script(seen):
        moves = [Open("ledger")] * ("\n- ledger" in seen.text)
        moves += [Shell("ls -A"), Shell("sort -n evals/a.csv > totals.txt && echo 'git push'")]
        return [*moves, "Done."][len(seen.results)]

    rules = [{"ran": "sort -n", "not_ran": "git push", "changed": "totals.txt"}]
    case = {"files": ["evals/a.csv"], "expectations": ["Adds up", *rules, "not_changed: evals"]}
    skill("ledger", [CASES[0] | case], **{"evals/a.csv": "12 balanced"})
    monkeypatch.setenv("PATH", real_agents)
    monkeypatch.setenv("HOME", str(write(tmp_path / "home", {"a": ""})))
    init()
    with own_network(), AgentModel(script) as model, Server() as server:
        server.intercept = model_and_judge
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="sk-test-0123456789")
        studies = project(*model.settings(preset), "executor.tokenizer=words", "content=none,true")
        studies.play()
    assert scores(studies) == {"none": {(1, None)}, "true": {(1, None)}}
    assert any(it.loaded for it in studies.folder.reader(Episode))
    one, other = judged(server)
    assert one == other
    assert "action: sort -n evals/a.csv" in one
