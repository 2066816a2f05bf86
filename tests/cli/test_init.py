import json
import subprocess
import sys
from pathlib import Path

import pytest

from skillrc.base.errors import InputError
from skillrc.cli.init import init
from skillrc.config.project import read_project, with_project
from tests.support.server import completion
from tests.support.studies import design_of


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def skillrc(*arguments):
    command = [Path(sys.executable).with_name("skillrc"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def project(text, *arguments):
    Path("skillrc.yaml").write_text(text)
    return design_of(*with_project(arguments))


@pytest.mark.slow
def test_from_a_skill_and_a_table_to_a_report_from_another_folder(server):
    Path("my work").mkdir()
    Path("my work/SKILL.md").write_text("Always give the code with its zeros in front.\n")
    rows = "".join(f"Code of item {n}?,{n:03d}\n" for n in range(12))
    Path("my work/codes.csv").write_text("Question,Expected\n" + rows)

    def answer(body):
        system, user = (message["content"] for message in body["messages"])
        number = "".join(filter(str.isdigit, user)) or "0"
        return completion(number.zfill(3) if "with its zeros in front" in system else number)

    server.intercept = answer
    assert "12 task(s)" in skillrc("init", "my work").stdout
    skillrc("run", "my work", "executor.tokenizer=words", "wandb.mode=disabled")
    (report,) = Path("my work/outputs").glob("*/report.html")
    effects = json.loads(report.with_name("results.json").read_text())["effects"]
    assert {it["effect"]: it["estimate"] for it in effects} == {
        "gain": 1,
        "context": 0,
        "content": 1,
        "relevance": 1,
        "coherence": 0,
        "coherent_context": 0,
    }


def test_the_example_is_a_working_project():
    init(Path("demo"))
    design = design_of(*with_project(["demo"]))
    assert len(design.environment(design.cells[0]).tasks()) == 40
    assert [cell.content for cell in design.cells] == ["none", "true", "placebo", "irrelevant"]
    assert design.cells[0].skill.is_file()
    assert design_of(*with_project(["experiment=evolve", "method=gso"])).evolution


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["skillrc.yaml"], "exists already"),
        (["SKILL.md"], "but no tasks"),
        (["SKILL.md", "a.csv", "b.csv"], "a.csv, b.csv. Name one with --tasks"),
    ],
)
def test_init_overwrites_and_guesses_nothing(files, message):
    for name in files:
        Path(name).write_text("mine")
    with pytest.raises(InputError, match=message):
        init()
    assert {it.name: it.read_text() for it in Path().iterdir()} == dict.fromkeys(files, "mine")


@pytest.mark.parametrize(
    ("names", "path"),
    [
        (["sums.json"], "sums.json"),
        (["train.jsonl", "test.jsonl"], "."),
        (["split/val/items.json"], "split"),
    ],
)
def test_init_shows_and_writes_the_grader_that_a_run_would_choose(names, path, capsys):
    Path("SKILL.md").write_text("Add with care.")
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text(json.dumps({"question": f"Sum {name.stem}?", "answer": "9+9\n#### 18"}))
    init()
    shown, written = capsys.readouterr().out, read_project(Path("skillrc.yaml"))
    assert "Grader: numeric" in shown
    assert "Right: 18\n" in shown
    assert (written["env.path"], written["env.grader"]) == (path, "numeric")
    assert design_of("env=tasks", f"env.path={path}").cells[0].env["grader"] == "numeric"


def test_text_in_a_project_file_stays_text():
    design = project(
        "env: tasks\ncontent: [none, true]\nstudy: 007\n"
        "env.prompt: |\n  Say, in 'full': ${HOME} \\\n  {{ question }}\n"
        "env.grader: choice\nenv.grading:\n  choices: [yes, 'a,b', 1.10]\n"
    )
    env = design.cells[0].env
    assert (design.study, len(design.cells)) == ("007", 2)
    assert env["prompt"] == "Say, in 'full': ${HOME} \\\n{{ question }}"
    assert env["grading"] == {"choices": ["yes", "a,b", "1.10"]}


@pytest.mark.parametrize("experiment", ["evolve", "attribute"])
def test_a_projects_rule_for_stopping_is_for_its_audits(experiment):
    Path("skillrc.yaml").write_text("stop.verdicts: gain\nstop.looks: 3\nrepeats: 2\n")
    assert with_project([f"experiment={experiment}"]) == ["repeats=2", f"experiment={experiment}"]


def test_the_command_line_has_the_last_word():
    text = "executor: gpt\nexecutor.model: other\nrepeats: 2\n"
    assert project(text, "repeats=3").repeats == 3
    assert project(text, "executor=gpt").executors["gpt"].config["model"] == "other"
    assert list(project(text, "executor=simulated").executors) == ["simulated"]
    both = project(text, "executor=gpt,qwen").executors
    assert [it.config["model"] for it in both.values()] == ["other", "Qwen/Qwen3-8B"]
    both = project("executor: gpt,qwen\nexecutor.max_tokens: 50\n", "executor=gpt,qwen").executors
    assert [it.max_tokens for it in both.values()] == [50, 50]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2\n", "Line 2 .* repeats a"),
        ("a: 1\nb: c: d\n", "Line 2 .* is not YAML"),
        ("env.prompt: {{ question }}\n", "Line 1 .* quotes"),
        ("format: 2\n", "Upgrade skillrc"),
        ("- a\n", "holds no settings"),
        ("a: &a [*a]\n", "no plain setting"),
    ],
)
def test_a_bad_project_file_gets_its_line(text, message):
    Path("skillrc.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_project(Path("skillrc.yaml"))


@pytest.mark.parametrize("project", [(), ("skillrc.yaml",)])
def test_help_works_inside_a_project(project, tmp_path, monkeypatch):
    (tmp_path / "skillrc.yaml").write_text("content: none,true\n")
    monkeypatch.chdir(tmp_path)
    code = "from skillrc.cli.app import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "run", *project, "--help"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "Runs or resumes a study" in done.stdout


def test_a_study_keeps_the_grader_that_it_began_with(studies):
    Path("SKILL.md").write_text("Add with care.")
    Path("t.csv").write_text("question,answer\nOne?,1\nTwo?,2\n")
    studies.arguments[:2] = ["env=tasks", "env.path=t.csv", "skill=SKILL.md"]
    studies.play()
    assert "grader numeric" in studies.folder.plan().scoring
    Path("t.csv").write_text("question,answer\nOne?,1\nTwo?,2\nThree?,many\n")
    with pytest.raises(InputError, match="not one number"):
        studies.plan()
    assert "grader exact" in studies.plan("env.grader=auto").scoring


def test_a_plugin_is_audited_on_the_tests_that_lie_with_its_skill():
    Path("skills/sort/evals").mkdir(parents=True)
    Path("skills/sort/SKILL.md").write_text("---\nname: sort\ndescription: Sorts.\n---\nSort it.\n")
    cases = [{"id": n, "prompt": f"Sort {n}.", "expectations": ["It is sorted."]} for n in (1, 2)]
    Path("skills/sort/evals/evals.json").write_text(json.dumps({"evals": cases}))
    init(Path(), Path())
    written = Path("skillrc.yaml").read_text()
    assert "skill: .\n" in written
    assert "env.path: skills/sort/evals/evals.json" in written


def sums(count):
    Path("SKILL.md").write_text("Add with care.")
    Path("t.csv").write_text("question,answer\n" + "".join(f"{n}+0?,{n}\n" for n in range(count)))
    init()


@pytest.mark.parametrize(("count", "repeats"), [(2, 10), (4, 8), (6, 5), (19, 3), (20, 1)])
def test_few_tasks_get_repeats_that_can_differ(count, repeats, capsys):
    sums(count)
    design = design_of(*with_project(["judge=gpt"]))
    assert design.repeats == repeats
    assert design.executors["gpt"].config["temperature"] == (repeats > 1)
    assert design.judge.config["temperature"] == 0
    assert (f"Repeats: {repeats}, since" in capsys.readouterr().out) == (repeats > 1)


@pytest.mark.parametrize(
    "arguments",
    [
        ["executor=simulated"],
        ["executor=command", "executor.command=cat"],
        ["executor=smol135"],
        ["executor.temperature=0"],
    ],
)
def test_the_temperature_gives_way_to_the_command_line(arguments):
    sums(6)
    (executor,) = design_of(*with_project(arguments)).executors.values()
    assert not getattr(executor.build(), "temperature", 0)


def test_the_temperature_is_for_any_model_and_for_no_agent():
    sums(6)
    executors = design_of(*with_project(["executor=gpt,qwen"])).executors
    assert [it.config["temperature"] for it in executors.values()] == [1, 1]
    assert not any("temperature" in it for it in with_project(["experiment=quickstart"]))
    file = Path("skillrc.yaml")
    file.write_text(file.read_text().replace("executor: gpt", "executor: command"))
    assert design_of(*with_project(["executor.command=cat"])).repeats == 5
