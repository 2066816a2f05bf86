"""Tasks that a server always rejects."""

import json
import re
from itertools import count

import pytest
from typer.testing import CliRunner

from skillrc.base.errors import UnfinishedError
from skillrc.cli.app import app
from skillrc.evolve import Draft, Method
from skillrc.evolve.results import analyze_evolution
from skillrc.kinds import status_of
from skillrc.store.folder import StudyFolder
from skillrc.tracking.cells import history
from tests.support.attribution import RULES, Attributions
from tests.support.evolution import evolve
from tests.support.server import completion, failure
from tests.support.stopping import answering, ask_questions, asked, has_skill, item_of, repairs_most
from tests.support.studies import GPT, design_of, preview

FLAGGED = "Your input was flagged by moderation"


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def warnings(results):
    return {it["kind"]: it["message"] for it in results["warnings"]}


def left_to_play(studies):
    (forecast,) = preview(design_of(*studies.command()), print)[1]
    return forecast.planned - forecast.done


def reject(server, is_rejected, code=400, otherwise=None):
    otherwise = otherwise or answering(repairs_most)
    server.intercept = lambda body: failure(code, FLAGGED) if is_rejected(body) else otherwise(body)


@pytest.fixture
def quiz(studies):
    ask_questions(studies).arguments.remove("stop.verdicts=gain")
    return studies


@pytest.mark.parametrize("code", [400, 403])
def test_a_rejected_task_is_missing_and_the_study_finishes(quiz, server, code):
    reject(server, lambda body: item_of(body) == 7, code)
    results = quiz.play().results
    # Of the 49 other items, the skill repairs the 32 that are no multiple of three.
    assert (results["tasks"], results["complete"]) == (49, True)
    assert results["effects"][0]["estimate"] == pytest.approx(32 / 49)
    assert re.search(rf"none 1, true 1.*t7.*{FLAGGED}", warnings(results)["set_aside"])
    assert status_of(quiz.folder)["state"] == "finished"
    assert re.search(rf"set aside.*t7.*{FLAGGED}", command("status", quiz.folder.path).output)
    gate = command("gate", quiz.folder.path)
    assert (gate.exit_code, "set aside" in gate.output) == (0, True)

    server.requests.clear()
    assert quiz.play().results == results
    assert server.requests == []

    assert left_to_play(quiz) == 0

    reject(server, lambda body: False)
    assert "2 episode(s) are waiting" in command("retry", quiz.folder.path).output
    assert left_to_play(quiz) == 2
    assert status_of(quiz.folder)["state"] == "stopped"
    results = quiz.play().results
    assert (results["tasks"], "set_aside" in warnings(results)) == (50, False)
    assert sorted(asked(server)) == [(7, False), (7, True)]


def test_a_skill_does_not_pass_the_gate_unasked_by_having_its_own_tasks_rejected(quiz, server):
    reject(server, lambda body: item_of(body) == 6 and has_skill(body))
    assert not quiz.play().results["complete"]
    assert status_of(quiz.folder)["state"] == "finished"
    assert command("gate", quiz.folder.path).exit_code == 1
    assert command("gate", quiz.folder.path, "--allow", "missing").exit_code == 0


def test_a_rejection_that_passes_costs_no_task_and_no_reply(studies, server):
    first_time = iter([True])

    def is_rejected(body):
        return "\n> " in body["messages"][1]["content"] and next(first_time, False)

    reject(server, is_rejected, 400, lambda _: None)
    analysis = studies.play(*GPT, "content=none", "tasks=2", "demo_pair=01", "concurrency=1")
    assert (analysis.outcomes.table["score"].count(), next(first_time, None)) == (2, None)
    assert len(server.calls) == analysis.outcomes.table["calls"].sum()


def test_a_task_with_many_episodes_is_no_outage(quiz, server):
    reject(server, lambda body: item_of(body) in range(0, 50, 2))
    quiz.play("tasks=10", "repeats=5", "concurrency=1")
    found = status_of(quiz.folder)
    assert found["state"] == "finished"
    assert len(found["set_aside"]) == found["planned"] - found["finished"] >= 20


@pytest.mark.parametrize(
    ("is_rejected", "arguments", "cause"),
    [
        (lambda body: item_of(body) is not None, ["concurrency=1"], "rejected 8 tasks in a row"),
        (has_skill, ["concurrency=1"], "rejected 8 tasks in a row"),
        (has_skill, ["tasks=6", "jobs=3"], "rejected every task"),
    ],
)
def test_if_every_task_is_rejected_the_study_stops(quiz, server, is_rejected, arguments, cause):
    reject(server, is_rejected)
    quiz.play(*arguments)
    found = status_of(quiz.folder)
    assert (found["state"], found["set_aside"]) == ("stopped", [])
    assert re.search(rf"{cause}.*{FLAGGED}", found["reason"])
    assert len(asked(server)) <= 18


def test_the_last_tasks_are_not_set_aside_for_a_server_that_rejects_anything(quiz, server):
    reject(server, lambda _: len(asked(server)) > 16)
    quiz.play("tasks=10", "concurrency=1")
    found = status_of(quiz.folder)
    assert (found["state"], found["set_aside"]) == ("stopped", [])
    assert "even a harmless prompt" in found["reason"]


def test_a_study_with_looks_gets_past_a_rejected_task(quiz, server):
    arguments = ("stop.verdicts=gain", "jobs=2")
    first = int(quiz.plan(*arguments).tasks[0].id[1:])
    reject(server, lambda body: item_of(body) == first)
    assert "unfinished" not in warnings(quiz.play(*arguments, together=True).results)
    found = status_of(quiz.folder)
    assert (found["state"], len(found["set_aside"])) == ("finished", 2)
    assert found["early_stop"]["reason"] == "decided"


def test_an_attribution_finishes_without_its_rejected_tasks(tmp_path, server):
    def term(body):
        found = re.search(r"What is (\d+) \+", body["messages"][-1]["content"])
        return int(found[1]) if found else -1

    def answer(body):
        return completion(str(2 * term(body) * (RULES[1] in str(body))))

    sums = Attributions(tmp_path)
    sums.arguments = [it for it in sums.arguments if not it.startswith("executor")]
    reject(server, lambda body: term(body) % 10 == 0, 400, answer)
    results, _ = sums.play(*GPT, "attribute.episodes=100", "tasks=30")
    assert (results["effects"][1]["estimate"], results["complete"]) == (1, True)
    assert FLAGGED in warnings(results)["set_aside"]
    found = status_of(StudyFolder(sums.path))
    assert found["finished"] + len(found["set_aside"]) == found["planned"] > found["finished"]


@pytest.fixture
def learn(tmp_path):
    splits = ["train", "validation", "test"] * 10
    rows = (f"t{n},What is item {n}?,yes,{split}\n" for n, split in enumerate(splits))
    (tmp_path / "tasks.csv").write_text("id,question,answer,split\n" + "".join(rows))
    method = ("method=one_shot", "method._target_=tests.study.test_set_aside.Learner")

    def run(*arguments):
        tasks = ("env=tasks", f"env.path={tmp_path / 'tasks.csv'}")
        given = (*tasks, *GPT, "refiner=simulated", *method, "~method.examples", "rounds=2")
        return evolve(tmp_path, *given, *arguments)["one-shot"]

    run.folder = StudyFolder(tmp_path / "test")
    return run


class Learner(Method):
    async def evolve(self, lab):
        skill = lab.start
        for number in count(1):
            draft = Draft(body=f"Lesson {number}: say yes.")
            better = await lab.validate(draft) > await lab.validate(skill)
            if await lab.decide(skill, draft, better, "Compared.", lab.validation):
                skill = draft
            yield skill


def taught(body):
    return completion("yes" if "Lesson" in str(body) else "no")


def test_an_evolution_leaves_rejected_tasks_out_of_every_score(learn, server):
    def is_rejected(body):
        under_a_skill = item_of(body) == 5 and "Lesson" in str(body)
        return item_of(body) in (1, 2) or under_a_skill or "Lesson 2" in str(body)

    reject(server, is_rejected, 400, taught)
    rounds = learn()
    results = analyze_evolution([learn.folder]).results
    (study,), (method,) = results["studies"], results["methods"]
    assert study["tasks"] == {"train": 10, "validation": 9, "held_out": 8}
    assert (method["checkpoint"]["held_out"], results["complete"]) == (1, True)
    assert re.search(rf"3 task\(s\) count as missing.*{FLAGGED}", warnings(results)["set_aside"])
    assert history(learn.folder.plan(), rounds)[-1]["held_out"] == 1
    assert "NaN" not in json.dumps(results)
    # The second proposal is rejected on every task, which is neither a gain nor a loss.
    (decision,) = rounds[2].decisions
    assert (decision.accepted, decision.repairs, decision.regressions) == (False, 0, 0)
    assert status_of(learn.folder)["state"] == "finished"

    server.requests.clear()
    assert learn("rounds=3")[:3] == rounds
    assert {"Lesson 3" in str(it) for it in server.requests if item_of(it)} == {True}

    assert "rounds then run again" in command("retry", learn.folder.path).output
    reject(server, lambda body: False, 400, taught)
    server.requests.clear()
    assert None not in learn("rounds=3")[-1].scores
    assert {item_of(it) for it in server.requests if "Lesson 2" not in str(it)} == {None, 1, 2, 5}


@pytest.mark.parametrize(
    ("is_rejected", "cause"),
    [
        (lambda body, _: item_of(body) is not None, "8 tasks in a row"),
        (lambda body, _: (item_of(body) or 0) % 3 == 2, "every task of held_out"),
        (lambda body, sent: item_of(body) is not None and sent > 33, "even a harmless prompt"),
    ],
)
def test_an_evolution_stops_if_every_task_is_rejected(learn, server, is_rejected, cause):
    reject(server, lambda body: is_rejected(body, len(server.requests)), 400, taught)
    with pytest.raises(UnfinishedError, match=rf"{cause}.*{FLAGGED}"):
        learn("concurrency=1")
    assert learn.folder.episodes_set_aside() == {}
    reject(server, lambda *_: False, 400, taught)
    assert learn()[-1].scores == (1,) * 30


@pytest.mark.slow
def test_the_launch_succeeds_and_says_what_was_set_aside(quiz, server):
    reject(server, lambda body: item_of(body) == 7)
    launched = quiz.launch("wandb.mode=offline")
    assert launched.returncode == 0, launched.stderr
    assert re.search(rf"set aside.*t7.*{FLAGGED}.*\n.*skillrc retry", launched.stderr)
    assert FLAGGED in (quiz.folder.path / "report.html").read_text()
    from_table = json.loads(command("analyze", quiz.folder.path / "outcomes.csv", "--json").stdout)
    assert (from_table["tasks"], "set_aside" in warnings(from_table)) == (49, True)
