"""Whole studies under a judge of preferences, on loopback servers."""

import base64
import json
import re
import sys
import zlib
from itertools import count

import pytest
from typer.testing import CliRunner

from skillrc.audit.explorer import explorer_context
from skillrc.audit.report import audit_report
from skillrc.audit.results import analyze_source
from skillrc.base.errors import InputError
from skillrc.cli.app import app
from skillrc.report.files import results_json
from skillrc.study.launch import spent_so_far
from skillrc.study.progress import Progress
from tests.support.duels import BIASED, sound, verdict
from tests.support.mirroring import ADDRESS, upload
from tests.support.server import A_CALL, Server, completion, failure
from tests.support.studies import GPT, design_of, preview
from tests.support.wandb_server import WandbServer

pytestmark = pytest.mark.slow

TASKS, PROBES = 12, 36
SKILL = "Open every toast with a memory, then name one virtue, and end by raising the glass."
ALL_ARMS = "content=none,true,placebo,irrelevant"


def asked(body):
    return body["messages"][1]["content"]


def toasts_of(server):
    return [it for it in server.requests if asked(it).startswith("Toast guest")]


def bouts_of(judge):
    """What the judge was asked about the study's own tasks."""
    return [asked(it) for it in judge.requests if "Toast guest" in asked(it)]


def effects(analysis):
    return {it["effect"]: it for it in analysis.results["effects"]}


def write_tasks(path, tasks):
    rows = [f"Toast guest {n}.,{n > 0},model: m\n" for n in range(tasks)]
    path.write_text("".join(["question,should_trigger,written_by\n", *rows]))


@pytest.fixture
def judge():
    with Server() as judge:
        judge.chooses = sound
        judge.intercept = lambda body: completion(verdict(judge.chooses, asked(body)))
        yield judge


@pytest.fixture
def toasts(studies, server, judge, tmp_path):
    """No two replies are the same. `worth` gives that of each from its arm and task."""
    numbers = count()

    def answer(body):
        if not (task := re.match(r"Toast guest (\d+)", asked(body))):
            return completion("ready")
        system = body["messages"][0]["content"]
        arm = "none" if "\n" not in system else "placebo" if "virtue" in system else "irrelevant"
        worth = studies.worth("true" if SKILL in system else arm, int(task[1]))
        return completion(f"Toast {next(numbers):04d}, worth {worth}" + "!" * worth)

    server.intercept, studies.worth = answer, lambda arm, task: int(arm == "true")
    (tmp_path / "SKILL.md").write_text(f"{SKILL}\n")
    write_tasks(tmp_path / "tasks.csv", TASKS)
    studies.arguments[:2] = ["env=tasks", f"env.path={tmp_path / 'tasks.csv'}"]
    studies.arguments += [f"skill={tmp_path / 'SKILL.md'}", *GPT, "content=none,true"]
    studies.arguments += ["judge=gpt", f"judge.base_url={judge.url}", "judge.backoff=0"]
    return studies


def test_each_effect_comes_from_its_own_duels(toasts, judge, tmp_path):
    # Through no skill, the skill and the placebo would both be at +1, and content at 0.
    worths = {"none": 0, "irrelevant": 0, "placebo": 1}
    toasts.worth = lambda arm, task: worths.get(arm, 2 if task % 6 else 1)
    analysis = toasts.play(ALL_ARMS, "jobs=2", together=True)
    results, found = analysis.results, effects(analysis)
    assert {name: it["estimate"] for name, it in found.items()} == pytest.approx(
        {"gain": 1, "context": 1, "content": 10 / 12, "coherent_context": 0, "relevance": 1}
    )
    assert [found[it]["verdict"] for it in ("gain", "content", "relevance")] == ["helps"] * 3
    assert results["complete"]
    assert len(bouts_of(judge)) == len({*bouts_of(judge)}) == TASKS * 5 * 2
    assert "virtue" not in str(judge.requests)
    (content,) = (it for it in results["preferences"] if it["effect"] == "content")
    tally = {"won": 10, "tied": 2, "lost": 0, "orders_disagree": 0, "longer_won": 1}
    assert tally.items() <= content.items()
    assert not any(it.keys() & {"mean", "success"} for it in results["means"])
    assert not (results["success"])
    assert not (results["noise"])
    assert not (results["difficulty"])
    (totals,) = results["judges"]
    assert (totals["calls"], totals["probes"]["calls"]) == (TASKS * 10, PROBES)
    assert totals["cost"] == pytest.approx(TASKS * 10 * A_CALL)

    report = audit_report(results, analysis)
    tables = {it.name: it for it in report.terminal_tables(100) if it.rows}
    assert any("do not add up" in it.note for it in tables.values())
    assert tables.keys() & {"means", "success_rates", "preferences"} == {"preferences"}
    assert "blind and in both orders" in report.methods
    (tmp_path / "outcomes.csv").write_text(report.data_files["outcomes.csv"]())
    read_back = analyze_source(tmp_path / "outcomes.csv").results
    assert all(read_back[it] == results[it] for it in ("effects", "preferences", "means"))
    packed = json.loads(explorer_context(analysis)["data"])["transcripts"].values()
    shown = b"".join(zlib.decompress(base64.b64decode(it)) for it in packed).decode()
    assert shown.count("Against placebo, as B: won. I weighed <both>.") == 10


def test_wandb_gives_the_same_results(toasts):
    toasts.worth = lambda arm, task: task % 3 if arm == "true" else 1
    local = toasts.play("tasks=5").results
    with WandbServer().serving():
        upload(toasts.folder)
        pulled = analyze_source(ADDRESS).results
    assert all(pulled[it] == local[it] for it in ("effects", "preferences", "means"))


def test_no_preference_gives_none_and_indecision_no_equivalence(toasts, server, judge, tmp_path):
    write_tasks(tmp_path / "tasks.csv", 70)
    toasts.worth = lambda arm, task: 0
    gain = effects(toasts.play())["gain"]
    assert (gain["estimate"], gain["verdict"]) == (0, "equivalent")

    judge.chooses = lambda *works: sound(*works).replace("tie", "A")
    analysis = toasts.play("judge.model=gpt-4o-mini")
    gain = effects(analysis)["gain"]
    assert (gain["estimate"], gain["verdict"]) == (0, "undecided")
    assert gain["withheld"]["cause"] == "indecision"
    assert gain["these_tasks"]["verdict"] == "undecided"
    assert analysis.results["preferences"][0]["orders_disagree"] == 1
    assert (len(toasts_of(server)), len(bouts_of(judge))) == (140, 280)


@pytest.mark.parametrize("habit", BIASED)
def test_a_biased_judge_is_refused_before_any_episode(toasts, server, judge, habit):
    judge.chooses = BIASED[habit]
    with pytest.raises(InputError, match=habit):
        toasts.play()
    assert not toasts_of(server)


def test_announcing_the_skill_makes_no_difference(toasts, server, judge, tmp_path):
    (tmp_path / "SKILL.md").write_text(f"---\nname: toasts\n---\n{SKILL}\n")
    sign = "I'm using the toasts skill to write this toast.\n\n"
    server.intercept = lambda body: completion(sign * (SKILL in str(body)) + "To our guest!")
    assert effects(toasts.play("tasks=3"))["gain"]["estimate"] == 0
    assert not bouts_of(judge)


def test_the_same_works_are_judged_once_and_identical_ones_never(toasts, server, judge):
    server.intercept = lambda body: completion(
        f"worth {int(SKILL in str(body) and 'guest 1' in asked(body))}"
    )
    analysis = toasts.play("repeats=3")
    assert effects(analysis)["gain"]["estimate"] == pytest.approx(3 / TASKS)
    assert len(bouts_of(judge)) == 3 * 2


@pytest.mark.parametrize(
    "trouble",
    [lambda: failure(503, "down"), lambda: completion("Hard to say.")],
    ids=["down", "no JSON"],
)
def test_a_resume_buys_only_the_bouts_that_are_missing(toasts, server, judge, trouble):
    working, answered = judge.intercept, []

    def failing(body):
        if re.search(r"guest 3\..*worth 0.*worth 1", asked(body), re.S) and not toasts.mended:
            return trouble()
        answered.append(asked(body))
        return working(body)

    judge.intercept, toasts.mended = failing, False
    results = toasts.play().results
    assert not results["complete"]
    assert "unfinished" in {it["kind"] for it in results["warnings"]}
    assert Progress(toasts.folder, toasts.folder.plan()).remaining == 1
    toasts.mended = True
    analysis = toasts.play()
    assert analysis.results["complete"]
    assert "bounds" not in effects(analysis)["gain"]
    assert not Progress(toasts.folder, toasts.folder.plan()).remaining
    assert sum("Toast guest" in it for it in answered) == len(toasts_of(server)) == 2 * TASKS


def test_a_duel_that_the_judge_rejects_is_set_aside(toasts, judge):
    working = judge.intercept
    rejection = "The prompt was filtered.", "content_filter"
    judge.intercept = lambda it: (
        failure(400, *rejection) if "guest 3." in asked(it) else working(it)
    )
    analysis = toasts.play()
    assert {"set_aside"} == {it["kind"] for it in analysis.results["warnings"]} & {
        "set_aside",
        "unfinished",
    }
    assert effects(analysis)["gain"]["bounds"] == pytest.approx([10 / 12, 1])
    assert not Progress(toasts.folder, toasts.folder.plan()).remaining


def test_a_kill_after_the_judges_replies_loses_none(toasts, judge):
    before = effects(toasts.play())
    for log in toasts.folder.path.glob("episodes/*.jsonl"):
        lines = log.read_text().splitlines(keepends=True)
        log.write_text("".join(lines[: len(lines) // 2]))
    assert effects(toasts.play()) == before
    assert len(bouts_of(judge)) == 2 * TASKS


def test_reuse_takes_the_duels_too(toasts, server, judge):
    before = effects(toasts.play())
    calls = len(toasts_of(server)), len(bouts_of(judge))
    assert effects(toasts.play("study=again", "reuse=test")) == before
    assert (len(toasts_of(server)), len(bouts_of(judge))) == calls


def test_a_top_up_buys_only_its_own_duels(toasts, judge):
    toasts.play("tasks=3")
    analysis = toasts.play("tasks=5", "repeats=2")
    assert analysis.results["complete"]
    assert analysis.results["preferences"][0]["won"] == 10
    assert len(bouts_of(judge)) == 20


def test_a_replay_sees_drift_in_the_replies(toasts, judge):
    toasts.play()
    analysis = toasts.play("content=none,true,placebo")
    assert [it.moved for it in toasts.folder.replays().findings.values()] == [True]
    assert analysis.results["complete"]
    assert {*effects(analysis)} == {"gain", "content"}
    assert len(bouts_of(judge)) == len({*bouts_of(judge)}) == 2 * TASKS + 4 * TASKS


def test_the_dry_run_and_the_cap_count_the_duels(toasts, server, judge):
    def calls_ahead():
        _, forecasts = preview(design_of(*toasts.command("dry_run=true")), print)
        return {it.executor: it.calls.likely for it in forecasts}

    assert calls_ahead() == pytest.approx({"gpt": 2 * TASKS, "judge": 2 * TASKS})
    cap = f"max_cost={(PROBES + 30) * A_CALL}"
    assert not toasts.play(cap).results["complete"]
    assert spent_so_far(design_of(*toasts.command(cap)))[0] <= (PROBES + 30) * A_CALL
    assert 0 < len(bouts_of(judge)) == len(toasts_of(server)) < 2 * TASKS
    assert calls_ahead()["judge"] == pytest.approx(2 * TASKS - len(bouts_of(judge)))
    assert toasts.play().results["complete"]
    assert len(bouts_of(judge)) == len(toasts_of(server)) == 2 * TASKS


def test_a_cut_reply_puts_its_whole_duel_in_doubt(toasts, server):
    whole = server.intercept

    def cutting(body):
        is_cut = re.match(r"Toast guest [0-5]\.", asked(body)) and SKILL not in str(body)
        return completion("worth 0", finish_reason="length") if is_cut else whole(body)

    server.intercept = cutting
    gain = effects(toasts.play("executor.max_tokens=10"))["gain"]
    assert (gain["estimate"], gain["bounds"], gain["verdict"]) == (1, [0, 1], "undecided")
    trusting = analyze_source(toasts.folder.path, trust="cut_reply")
    assert effects(trusting)["gain"]["verdict"] == "helps"
    assert ": 6 no-skill episode(s) with a reply that was cut." in gain["withheld"]["message"]


def test_an_arm_stops_early_while_the_others_duel_on(toasts, server, judge, tmp_path):
    write_tasks(tmp_path / "tasks.csv", 80)
    toasts.worth = lambda arm, task: {"none": 0, "true": 2}.get(arm, 1 if task % 3 else 3)
    early = ("content=none,true,placebo", "stop.verdicts=[gain,content]", "jobs=2")
    analysis = toasts.play(*early, together=True)
    gain, content = map(effects(analysis).get, ("gain", "content"))
    assert analysis.results["complete"]
    assert (gain["estimate"], gain["verdict"], content["verdict"]) == (1, "helps", "helps")
    assert gain["tasks"] < content["tasks"]
    assert len(toasts_of(server)) == gain["tasks"] + 2 * content["tasks"]
    assert len(bouts_of(judge)) == 2 * (gain["tasks"] + content["tasks"])


def test_two_skills_are_not_compared_through_a_third_arm(toasts, judge, tmp_path):
    (other := tmp_path / "other.md").write_text(f"{SKILL} Be brief.\n")
    results = toasts.play(f"skill={tmp_path / 'SKILL.md'},{other}").results
    assert [it["verdict"] for it in results["effects"]] == ["helps", "helps"]
    assert not results["comparisons"]
    assert "not_compared" in {it["kind"] for it in results["warnings"]}
    gate = ["gate", str(toasts.folder.path)]
    assert CliRunner().invoke(app, gate).exit_code == 0
    refused = CliRunner().invoke(app, [*gate, "--previous", str(other)])
    assert "met in no duel" in f"{refused.exception} {refused.output}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["experiment=evolve", "method=one_shot"], "cannot serve evolution"),
        (["experiment=attribute"], "cannot serve attribution"),
        (["content=none"], "cannot serve a study without the skill"),
        (["content=none,true,placebo", "stop.verdicts=context"], "no duel for context"),
    ],
)
def test_what_needs_scores_is_refused_before_any_call(
    toasts, server, judge, tmp_path, arguments, message
):
    write_tasks(tmp_path / "tasks.csv", 40)
    (tmp_path / "SKILL.md").write_text(f"# Toasts\n\n{SKILL}\n\n# Length\n\nKeep it to a minute.\n")
    toasts.arguments.remove("content=none,true")
    with pytest.raises(InputError, match=message):
        toasts.play(*arguments)
    assert not (server.requests)
    assert not (judge.requests)


AGENT = """
import pathlib
skill = [*pathlib.Path().glob(".claude/skills/*/SKILL.md")]
pathlib.Path("toast.txt").write_text(f"worth {len(skill)}")
print("I'll use the toasts skill. " * len(skill) + "Done.")
"""


def test_agents_are_judged_by_their_files_without_signs_of_the_arm(toasts, judge, tmp_path):
    (script := tmp_path / "agent" / "agent.py").parent.mkdir()
    script.write_text(AGENT)
    (skill := tmp_path / "toasts" / "SKILL.md").parent.mkdir()
    skill.write_text(f"---\nname: toasts\ndescription: Writes toasts.\n---\n{SKILL}\n")
    toasts.arguments = [it for it in toasts.arguments if it not in GPT]
    program = ("executor=command", f"executor.command={sys.executable} {script}")
    analysis = toasts.play(
        *program,
        f"skill={skill}",
        "executor.install=[.claude/skills/]",
        "executor.tokenizer=words",
        "content=none,true,forced",
        "tasks=3",
    )
    estimates = {name: it["estimate"] for name, it in effects(analysis).items()}
    assert estimates == {"gain": 1, "forced_gain": 1, "forcing": 0}
    # The forced arm's work is the skill's, so its duels have been judged already.
    assert len(bouts_of(judge)) == 3 * 2
    assert all("toast.txt" in it and "skill" not in it.lower() for it in bouts_of(judge))


def test_a_rehearsal_beside_a_real_executor_meets_in_no_duel(toasts):
    toasts.arguments = [it for it in toasts.arguments if it not in GPT]
    analysis = toasts.play("executor=gpt,simulated", "executors.gpt.tokenizer=words", "tasks=4")
    results = json.loads(results_json(analysis.results))
    assert [it["executor"] for it in results["effects"]] == ["gpt", "simulated"]
    assert [it["executor"] for it in results["preferences"]] == ["gpt"]


def test_a_rehearsal_asks_no_judge(toasts, judge):
    toasts.arguments = [it for it in toasts.arguments if it not in GPT]
    results = toasts.play().results
    assert results["complete"]
    assert results["effects"]
    assert not judge.requests
