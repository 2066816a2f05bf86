import itertools
import json
import re
import shutil
from pathlib import Path

import pytest
from scipy import stats
from typer.testing import CliRunner

from skillrc import analyze
from skillrc.audit.results import analyze_source
from skillrc.base.errors import InputError
from skillrc.cli.app import app
from skillrc.store.folder import StudyFolder
from tests.support.agents import write
from tests.support.attribution import Attributions
from tests.support.gating import decide, enter_project, gate, play, write_tasks
from tests.support.outcomes import find, warning
from tests.support.rounds import written
from tests.support.server import completion, failure
from tests.support.tickets import PROJECT, RULE, SKILL, answer, write_skill

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, server):
    enter_project(tmp_path, monkeypatch, server)


def test_two_skills_of_one_folder_name_in_a_project():
    Path("skillrc.yaml").write_text(f"{PROJECT}output_dir: my studies\n")
    write_skill(f"base/{SKILL}", f"{RULE} Be quick.")
    play("study=both", f"skill=base/{SKILL},{SKILL}")
    code, marks, decision = decide("both", "--previous", f"base/{SKILL}")
    assert (code, marks) == (0, set())
    assert find(decision["bars"], bar="previous")["estimate"] == 0.5
    code, _, decision = decide("both", "--previous", SKILL)
    assert (code, find(decision["bars"], outcome="not_passed")["verdict"]) == (3, "worse")
    assert decide("both", "--where", f"skill={SKILL}")[:2] == (3, {"chosen"})
    with pytest.raises(InputError, match="Name one of these, newest first: my studies/both"):
        gate(".")
    with pytest.raises(InputError, match=r"No study is named.*my studies/both"):
        gate()


def test_choices_after_a_look_need_their_flags():
    play("study=a", "tasks=16")
    assert decide("a")[:2] == (0, set())
    assert decide("a", "--margin", "0.1")[:2] == (3, {"plan_changed"})
    play("study=copied", "reuse=a")
    assert decide("copied")[:2] == (3, {"enlarged"})
    # Another arm replays some of the skill's episodes, and asks nothing new of them.
    play("study=wider", "reuse=a", "tasks=16", "content=none,true,placebo,irrelevant")
    assert StudyFolder(Path("outputs/wider")).replays().all
    assert decide("wider")[1] == set()
    play("study=lenient", "reuse=a", "tasks=16", "env.grader=contains")
    assert decide("lenient")[:2] == (3, {"enlarged"})
    play("study=again", "tasks=16")
    assert decide("a", "again")[:2] == (3, {"several_studies"})
    Path("outputs/a/results.json").write_text(json.dumps({"format": 1, "warnings": []}))
    play("study=a", "content=none,true,placebo,irrelevant")
    for source in ("a", "outputs/a/results.json", "outputs/a/outcomes.csv"):
        assert decide(source)[:2] == (3, {"enlarged"})
    assert decide("a", "--allow", "enlarged")[0] == 0
    play("study=a", "content=none,true,placebo,irrelevant", "env.grader=contains")
    assert decide("a", "--allow", "enlarged")[:2] == (3, {"enlarged", "regraded"})


def test_a_try_that_stopped_early_is_counted():
    write_tasks(100)
    write_skill(SKILL, "Think it over before you reply.")
    for name in "ab":
        play(f"study={name}", "content=none,true", "stop.verdicts=gain")
    # macOS puts such a file beside each one that it copies.
    Path("outputs/a/plans/._0001.json").write_bytes(b"\0\5\26\7")
    (bar,) = decide("b")[2]["bars"]
    assert (bar["tasks"] < 50, bar["tries"]) == (True, 1)


def test_a_failed_try_counts_whenever_it_was_made_unless_our_limits_withheld_it(server):
    def tries():
        return decide("good")[2]["bars"][0]["tries"]

    server.intercept = lambda body: completion("Let me", finish_reason="length")
    play("study=cut", "content=none,true", "executor.max_tokens=2")
    Path("outputs/cut/results.json").write_text(json.dumps(analyze("outputs/cut")))
    server.intercept = answer
    play("study=good", "content=none,true")
    assert tries() == 0
    server.intercept = lambda body: completion("0")
    play("study=later", "content=none,true")
    assert tries() == 1


def test_a_task_that_was_set_aside_needs_a_retry(server):
    def rejecting(body):
        system, user = (message["content"] for message in body["messages"])
        return failure(400, "No") if RULE in system and "item 7?" in user else answer(body)

    server.intercept = rejecting
    play("study=a", "content=none,true")
    code, text = gate("a")
    assert (code, "`skillrc retry STUDY`" in text) == (1, True)


def test_a_study_of_format_1_is_judged_by_its_clusters():
    rows = "".join(f"Code of item {n}?,{n:03d},desk{n % 2}\n" for n in range(20))
    Path("tasks.csv").write_text("question,answer,cluster\n" + rows)
    play("study=a", "content=none,true", "analysis.resample=task")
    assert gate("a")[0] == 0
    launch = Path("outputs/a/launches/0001.json")
    launch.write_text(json.dumps(json.loads(launch.read_text()) | {"format": 1}))
    code, marks, decision = decide("a")
    assert (code, marks, decision["bars"][0]["tries"]) == (3, set(), 0)
    assert decision["bars"][0]["withheld"]["cause"] == "few_clusters"
    assert "--resample task" in warning(decision, "clusters")
    assert gate("a", "--resample", "task")[0] == 0


def test_an_earlier_study_may_differ_in_the_skill_alone():
    play("study=old", "content=none,true")
    play("study=same", "reuse=old")
    code, marks, decision = decide("same", "--previous", "old")
    assert (code, marks) == (0, set())
    assert find(decision["bars"], bar="previous")["verdict"] == "unchanged"
    for name, change, message in [
        ("hot", "executor.temperature=0.9", "another model, server or decoding"),
        ("terse", "env.system=Be terse.", "other questions, prompts"),
        ("lenient", "env.grader=contains", "or grading"),
    ]:
        play(f"study={name}", "content=true", "tasks=2", change)
        with pytest.raises(InputError, match=message):
            gate("same", "--previous", name)
    with pytest.raises(InputError, match="is what is being judged"):
        gate("same", "--previous", "outputs/same")


def test_an_outage_is_no_verdict(server):
    def failing(body):
        return failure(500, "down") if "item 7?" in body["messages"][1]["content"] else answer(body)

    write_skill(SKILL, "Think of the customer before all else.")
    server.intercept = failing
    play("study=a")
    assert gate("a")[0] == gate("a", "--allow", "missing")[0] == 1
    assert "have no score" in gate("a")[1]
    server.intercept = answer
    play("study=a")
    assert gate("a")[0] == 3


def test_a_stopped_study_is_judged_at_its_look_and_an_interrupted_one_is_not(server):
    write_tasks(60)
    Path("skillrc.yaml").write_text(f"{PROJECT}stop.verdicts: gain\nstop.looks: 2\n")
    play("study=old", "content=true", "stop.verdicts=null")
    write_skill(SKILL, f"{RULE} Take your time.")
    play("study=new", "content=none,true")
    code, marks, decision = decide("new", "--previous", "old")
    assert (code, marks) == (0, set())
    # Thirty ties and two pseudo-tasks, at the quarter of alpha that half the tasks may spend.
    low = stats.t.ppf(0.05 / 4 / 2, 31) * stats.sem([0] * 30 + [1, -1])
    assert find(decision["bars"], bar="previous")["low"] == pytest.approx(low, abs=0.005)
    assert "stopped early, at look 1 of 2" in gate("new")[1].partition("<details>")[0]

    last = StudyFolder(Path("outputs/new")).plan().cells[-1].keys[-1]
    play("study=cut", "content=none,true", "stop.early=false")
    for log in Path("outputs/cut/episodes").iterdir():
        kept = (it for it in log.read_text().splitlines(True) if last not in it)
        log.write_text("".join(kept))
    assert gate("cut")[0] == gate("cut", "--allow", "missing")[0] == 1


def test_each_bar_is_judged_at_the_look_of_its_own_arms(server):
    def placebo_wins_most(body):
        system, user = (message["content"] for message in body["messages"])
        number = int("".join(filter(str.isdigit, user)) or 0)
        wins = RULE in system or ("zeros" in system and number % 4)
        return completion(f"{number:03d}" if wins else "?", model="stand-in")

    write_tasks(60)
    server.intercept = placebo_wins_most
    play("study=a", "stop.verdicts=gain,content", "stop.looks=3")
    code, marks, decision = decide("a")
    gain, content = decision["bars"]
    assert (code, marks, gain["tasks"], content["tasks"] > 20) == (0, set(), 20, True)


def test_a_stop_that_leaves_a_bar_undecided_can_be_played_on():
    Path("skillrc.yaml").write_text(f"{PROJECT}stop.verdicts: gain\n")
    play("study=old", "content=true", "stop.verdicts=null")
    write_skill(SKILL, f"{RULE} Take your time.")
    play("study=new", "content=none,true")
    code, text = gate("new", "--previous", "old")
    assert code == 3
    assert "`stop.early=false`" in text
    assert "`analysis.margin`" in text

    pilot = json.loads(CliRunner().invoke(app, ["power", "new", "--json"]).stdout)
    (row,) = pilot["effects"]
    assert (row["pilot_tasks"], row["available"]["tasks"]) == (10, 20)
    assert "understate its spread" in warning(pilot, "stopped")
    assert "one look" in warning(pilot, "looks")

    play("study=new", "content=none,true", "stop.early=false")
    code, marks, decision = decide("new", "--previous", "old")
    assert (code, marks, find(decision["bars"], bar="previous")["tasks"]) == (0, set(), 20)
    assert "set to play all its tasks" in gate("new")[1].partition("<details>")[0]


def test_a_rehearsal_is_labelled_and_is_not_the_executor_named():
    play("study=a", "executor=simulated", "executor.base_rate=0", "executor.content_effect=0.9")
    code, text = gate("a")
    assert (code, text.splitlines()[0]) == (0, "### Skill gate: passed (simulated)")
    with pytest.raises(InputError, match="There is no --executor gpt"):
        gate("a", "--executor", "gpt")


def test_other_kinds_of_study_are_refused_by_name(tmp_path):
    written(Path("evolved"), {"m": [(9, 9, 9)]})
    sums = Attributions(tmp_path)
    sums.plan()
    for study, kind in (("evolved", "an evolution study"), (str(sums.path), "an attribution")):
        for command in ("gate", "power"):
            with pytest.raises(InputError, match=f"is {kind}.* audit"):
                CliRunner().invoke(app, [command, study], catch_exceptions=False)


def test_time_is_that_of_the_replies_and_is_compared_only_within_a_sitting(server):
    def once_down(body):
        is_first = "item 7?" in str(body) and not failed
        failed.extend([body] * is_first)
        return failure(500, "down") if is_first else answer(body)

    def limit(*arguments):
        return decide(*arguments)[2]["limits"][0]

    failed, server.intercept = [], once_down
    play("study=old", "content=none,true")
    stored = {it.episode: it.seconds for it in StudyFolder(Path("outputs/old")).replies()}
    table = analyze_source("outputs/old").outcomes.table
    assert failed
    assert dict(table["episode", "seconds"].iter_rows()) == stored
    assert limit("old", "--max-seconds", "1000x")["tasks"] == 20

    write_skill(SKILL, f"{RULE} Take your time.")
    play("study=new", "content=none,true", "reuse=old")
    assert limit("new", "--max-seconds", "1000x")["tasks"] == 7
    against = ("new", "--previous", "old")
    assert limit(*against, "--max-seconds", "9x-previous")["withheld"]["cause"] == "played_apart"
    assert limit(*against, "--max-cost", "1x-previous")["verdict"] == "within"
    play("study=regraded", "content=none,true", "reuse=new", "env.grader=contains")
    play("study=copied", "content=none,true", "reuse=regraded", "env.grader=contains")
    assert limit("copied", "--max-seconds", "1000x")["verdict"] == "unknown"
    assert limit("copied", "--max-seconds", "1000")["verdict"] == "within"

    baseline = StudyFolder(Path("outputs/old")).plan().cells[0].keys
    for log in Path("outputs/old/episodes").iterdir():
        records = [json.loads(it) for it in log.read_text().splitlines()]
        for it in (it for it in records if it["key"].removesuffix("-0") in baseline):
            it["ended"] = "2020-01-01T00:00:00+00:00"
        log.write_text("".join(json.dumps(it) + "\n" for it in records))
    assert limit("old", "--max-seconds", "1000x")["verdict"] == "unknown"


def test_a_failed_try_counts_when_its_replies_are_judged_without_some_tasks():
    write_skill(SKILL, f"{RULE} Be quick.")
    play("study=all-tasks", "content=none,true", "reuse=all")
    play("study=copy", "content=none,true", "reuse=all")
    assert decide("copy")[1] == set()
    assert decide("copy")[2]["bars"][0]["tries"] == 0
    play("study=fewer", "content=none,true", "reuse=all", "tasks=16")
    _, marks, decision = decide("fewer")
    assert (marks, decision["bars"][0]["tries"]) == ({"enlarged"}, 1)


def test_reusing_all_studies_goes_on_with_one_that_was_cut_short(server):
    def failing(body):
        return failure(500, "down") if "item 7?" in str(body) else answer(body)

    server.intercept = failing
    play("study=a", "reuse=all")
    server.intercept = answer
    server.requests.clear()
    play("study=b", "reuse=all")
    assert ["item 7?" in str(it) for it in server.requests if "of item" in str(it)] == [True] * 3
    assert decide("b")[:2] == (0, set())


def test_the_previous_version_is_no_try_unless_it_is_this_one():
    def tries(*arguments):
        return decide(*arguments)[2]["bars"][0]["tries"]

    write_skill(f"base/{SKILL}", "Think it over before you reply.")
    for name in ("old", "copy"):
        play(f"study={name}", f"skill=base/{SKILL}", "content=none,true", "reuse=all")
    play("study=new", "content=none,true", "reuse=all")
    assert [tries("new", *it) for it in ([], ["--previous=old"], ["--previous=copy"])] == [1, 0, 0]
    play("study=afresh", f"skill=base/{SKILL}", "content=none,true")
    assert tries("new", "--previous=copy") == 1
    assert tries("afresh", "--previous=old") == 2


def test_settings_that_differ_from_the_base_need_a_say_if_the_skill_changed_too():
    shutil.copytree(".", "../base")
    more = "env.system: Be terse.\nbudget: 20\nexecutor.model: gpt-4o\nexecutor.max_tokens: 50\n"
    Path("skillrc.yaml").write_text(f"{PROJECT}{more}concurrency: 3\nexecutor.retries: 1\n")
    against = ("--previous", "old", "--base", "../base")
    play("study=old", "content=true")
    play("study=same", "reuse=all")
    _, marks, decision = decide("same", *against)
    settings = {it.partition(" ")[0]: it for it in decision["changes"]["settings"]}
    assert settings["env.system"] == "env.system was unset, and is Be terse."
    assert settings.keys() >= {"budget", "executor.model", "executor.max_tokens"}
    assert "tests_changed" not in marks
    assert not re.search("concurrency|retries", str(settings))
    write_skill(SKILL, f"{RULE} Take your time.")
    play("study=new", "reuse=all")
    assert decide("new", *against)[:2] == (3, {"tests_changed"})
    assert decide("new", *against, "--allow", "tests_changed")[0] == 0


def test_the_tasks_that_differ_from_the_base_are_named():
    def write_rows(folder, questions, files):
        rows = [
            {"id": name, "question": question, "answer": "000", "folder": f"inputs/{name}"}
            for name, question in questions.items()
        ]
        inputs = {f"inputs/{name}/a.txt": files.get(name, name) for name in questions}
        write(Path(folder), {"tasks.jsonl": "\n".join(map(json.dumps, rows)), **inputs})

    project = (
        f"skill: {SKILL}\nenv: tasks\nenv.path: tasks.jsonl\nenv.grader: exact\nexecutor: command\n"
        "executor.command: echo 000\nexecutor.tokenizer: words\nwandb.mode: disabled\n"
    )
    write(Path("../base"), {"skillrc.yaml": f"{project}content: none,true,placebo\n"})
    write_rows("../base", {"a": "A?", "b": "B?", "c": "C?", "d": "Ask @all <b>"}, {})
    Path("skillrc.yaml").write_text(f"{project}content: none,true\nanalysis.margin: 0.3\n")
    write_rows(".", {"e": "E?", "c": "C!", "b": "B?", "a": "A?"}, {"b": "edited"})
    play("study=a")
    assert decide("a", "--base", "../base")[2]["changes"] == {
        "removed": [{"task": "d", "question": "Ask @all <b>"}],
        "edited": [{"task": "b", "question": "B?"}, {"task": "c", "question": "C?"}],
        "regraded": [],
        "added": [{"task": "e"}],
        "settings": ["analysis.margin was 0.05, and is 0.3", "content=placebo is no longer played"],
    }
    assert not re.search("@all|[^\\\\]<b>", gate("a", "--base", "../base")[1])
    assert "tests changed" not in gate("a", "--base", ".")[1]
    Path("../base/tasks.jsonl").unlink()
    assert "The base's tasks cannot be read" in gate("a", "--base", "../base")[1]
    for name in ("", "inputs"):
        with pytest.raises(InputError, match="is no project"):
            gate("a", "--base", name)


def test_a_suite_of_six_tasks_judges_the_versions_of_a_model_that_repeats_itself(server):
    def against_the_old(study):
        flags = ("--previous", "old", "--bar", "previous", "--these-tasks")
        code, _, decision = decide(study, *flags)
        return code, decision["bars"][0], gate(study, *flags)[1]

    write_tasks(6)
    suite = ("content=none,true", "analysis.margin=0.2")
    play("study=old", *suite, "repeats=3")
    write_skill(SKILL, f"{RULE} Take your time.")
    play("study=new", *suite, "repeats=3")
    code, bar, _ = against_the_old("new")
    assert (code, bar["verdict"]) == (0, "no_worse")
    assert "add `--these-tasks`" in gate("new", "--previous", "old", "--bar", "previous")[1]

    # Six ties leave room for a loss that comes now and then.
    play("study=once", *suite)
    code, _, text = against_the_old("once")
    assert (code, "cannot rule out a loss of 0.2" in text) == (3, True)

    server.intercept = lambda body: (
        completion("1", model="stand-in") if "item 4?" in str(body) else answer(body)
    )
    play("study=broken", *suite, "repeats=3")
    code, bar, _ = against_the_old("broken")
    assert (code, bar["verdict"], len(bar["fell"])) == (3, "undecided", 1)


def test_a_try_that_passed_on_these_tasks_is_a_pass_for_that_question(server):
    def sampled(body):
        text = answer(body) if "item 0?" not in str(body) else completion("?", model="stand-in")
        reply = json.loads(text.body)["choices"][0]["message"]["content"]
        return completion(reply, written=next(lengths), model="stand-in")

    lengths = itertools.count(1)
    write_tasks(4)
    server.intercept = sampled
    for name in "ab":
        play(f"study={name}", "content=none,true", "repeats=3", "executor.temperature=1")
        Path(f"outputs/{name}/results.json").write_text(json.dumps(analyze(f"outputs/{name}")))
    assert "of which 1 did not pass" in gate("b")[1]
    code, text = gate("b", "--these-tasks")
    assert (code, "which all passed" in text) == (0, True)

    # Three tasks that each sort 3 runs from 3 have p = 2 / 20³, and a failed try asks for 0.0125.
    Path("outputs/a/results.json").unlink()
    code, text = gate("b", "--these-tasks")
    assert (code, "98.75%" in text) == (0, True)
    for name in ("c", "d"):
        play(f"study={name}", "content=none,true", "repeats=2", "executor.temperature=1")
    # With 2 runs from 2 it is 2 / 6³, and two failed tries ask for 0.0056.
    code, _, decision = decide("d", "--these-tasks")
    assert (code, decision["bars"][0]["withheld"]["cause"]) == (3, "earlier_tries")
