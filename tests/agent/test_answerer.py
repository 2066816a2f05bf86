"""Own tasks through a whole study: one call each, a grader, a judge, and grading anew."""

import base64
import csv
import json

import pytest

from skillrc.base.errors import InputError
from skillrc.engine.recorder import journal_of
from skillrc.executors import Reply
from skillrc.store.records import Call, Episode, attempt_of
from tests.support.grading import judge_of_sums
from tests.support.server import A_CALL, Server, completion, failure
from tests.support.studies import ARMS, GPT, design_of, preview

pytestmark = pytest.mark.slow

REPLAYED, PROBES = 2, 20
SKILL = "Add the two numbers with care, and check the sum.\n\nReply with the MARKER number alone.\n"


@pytest.fixture
def sums(studies, tmp_path):
    (tmp_path / "SKILL.md").write_text(SKILL)
    write(tmp_path / "sums.csv", [(n, f"{n} + 1", n + 1) for n in range(4)])
    studies.arguments[:2] = ["env=tasks", f"env.path={tmp_path / 'sums.csv'}"]
    studies.arguments += [f"skill={tmp_path / 'SKILL.md'}", *GPT]
    return studies


@pytest.fixture
def adder(server):
    """Right only where it finds a sentence of the skill in order."""

    def answer(body):
        system, user = (message["content"] for message in body["messages"])
        if "+" not in user:
            return completion("ready")
        return completion(str(int(user.split()[0]) + ("with care, and check" in system)))

    server.intercept = answer
    return server


def write(path, rows, headings=("id", "question", "answer")):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([headings, *rows])


def means(analysis):
    return {row["content"]: row["mean"] for row in analysis.results["means"]}


def warnings(analysis):
    return {it["kind"]: it["message"] for it in analysis.results["warnings"]}


def bought(server):
    return [it for it in server.requests if "+" in str(it["messages"][1]["content"])]


def test_arms_differ_only_in_the_skill_block(sums, adder):
    assert means(sums.play(ARMS)) == {"none": 0, "placebo": 0, "true": 1}
    systems = {body["messages"][0]["content"] for body in bought(adder)}
    assert len({system.partition("\n\n## ")[0] for system in systems}) == 1
    assert len(bought(adder)) == 12
    assert {body["max_completion_tokens"] for body in bought(adder)} == {2048}


def test_a_mended_answer_is_graded_anew_without_a_call(sums, adder, tmp_path):
    write(tmp_path / "sums.csv", [(n, f"{n} + 1", n + 1 if n else 99) for n in range(4)])
    assert means(sums.play(ARMS))["true"] == 0.75
    write(tmp_path / "sums.csv", [(n, f"{n} + 1", n + 1) for n in range(4)])
    with pytest.raises(InputError, match="ask for all of its cells"):
        sums.play("content=true")
    analysis = sums.play(ARMS)
    assert (means(analysis)["true"], len(bought(adder))) == (1, 12)
    assert "for 1 task(s)" in warnings(analysis)["regraded"]


def test_added_rows_top_up_the_study_and_buy_only_themselves(sums, adder, tmp_path):
    sums.play(ARMS)
    write(tmp_path / "sums.csv", [(n, f"{n} + 1", n + 1) for n in range(9)])
    assert "enlarged" not in warnings(sums.play(ARMS))
    assert len(bought(adder)) == 3 * 9


def test_a_new_skill_with_a_new_grader_reuses_the_baselines_replies(sums, adder, tmp_path):
    sums.play("content=none,true", "study=first")
    (tmp_path / "SKILL.md").write_text("Add with care, and check again.")
    sums.play("content=none,true", "env.grader=contains", "reuse=first")
    assert len(bought(adder)) == 8 + 4 + REPLAYED


def test_a_list_of_all_the_tasks_answers_is_in_doubt_however_it_scores(sums, server):
    server.intercept = lambda body: completion("We have 1. We have 2. We have 3. We have 4.")
    for grader, mean in (("exact", 0), ("contains", 1)):
        assert means(sums.play("content=none", f"env.grader={grader}")) == {"none": mean}
        assert {it.doubt for it in sums.folder.reader(Episode)} == {"reading"}


def test_reused_episodes_can_be_graded_anew_too(sums, adder):
    sums.play("content=none", "study=first")
    sums.play("content=none,true", "reuse=first")
    sums.play("content=none,true", "env.grader=contains")
    assert len(bought(adder)) == 8 + REPLAYED


def test_a_graders_crash_is_unfinished_and_its_repair_is_free(sums, adder, tmp_path):
    grader = tmp_path / "grade.py"
    grader.write_text("def grade(reply, answer):\n    return reply == answer or 1 / int(reply)\n")
    analysis = sums.play("content=none,true", f"env.grader={grader}:grade")
    assert not analysis.results["complete"]
    assert "ZeroDivisionError" in warnings(analysis)["unfinished"]
    grader.write_text("def grade(reply, answer):\n    return reply == answer\n")
    analysis = sums.play("content=none,true", f"env.grader={grader}:grade")
    assert analysis.results["complete"]
    assert (means(analysis), len(bought(adder))) == ({"none": 0, "true": 1}, 8)


def test_a_reply_that_ran_out_of_tokens_is_scored_and_bought_once(sums, server):
    cut = {"finish_reason": "length", "written": 2048}
    server.intercept = lambda body: (
        completion("<think>So", **cut) if "+" in body["messages"][1]["content"] else None
    )
    analysis = sums.play("content=none")
    assert means(analysis) == {"none": 0}
    assert {it.doubt for it in sums.folder.reader(Episode)} == {"cut_reply"}
    sums.play("content=none", "env.grader=contains")
    assert [it["max_completion_tokens"] for it in bought(server)].count(2048) == 4
    assert len(bought(server)) == 2 * 4


def test_empty_replies_are_no_failed_task(sums, server):
    server.intercept = lambda body: (
        completion("") if "+" in body["messages"][1]["content"] else None
    )
    sums.play("content=none")
    assert {it.end for it in sums.folder.episodes().values()} == {"unfinished"}


def test_an_image_goes_with_the_question(sums, adder, tmp_path):
    pixel = b"\x89PNG\r\n\x1a\n" + bytes(20)
    (tmp_path / "a.png").write_bytes(pixel)
    rows = [(n, f"{n} + 1", n + 1, "a.png") for n in range(2)]
    write(tmp_path / "sums.csv", rows, ("id", "question", "answer", "image"))
    adder.intercept = lambda body: completion("1")
    sums.play("content=none")
    text, image = bought(adder)[0]["messages"][1]["content"]
    assert text["text"].endswith("+ 1")
    assert image["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(pixel).decode()}"


class TestJudge:
    @pytest.fixture
    def judge(self, adder):
        # A reply that is the reference itself would need no judge.
        adder.intercept = lambda body: completion("It comes to five.")
        with Server() as judge:
            judge.intercept = lambda body: completion(
                judge_of_sums(body["messages"][1]["content"]), model="judge-1"
            )
            yield judge

    def arguments(self, judge):
        return ["env.grader=judge", "judge=gpt", f"judge.base_url={judge.url}", "judge.backoff=0"]

    def test_it_never_sees_the_arm_and_its_cost_stands_apart(self, sums, adder, judge):
        analysis = sums.play(ARMS, *self.arguments(judge))
        assert len(bought(judge)) == 12 + PROBES
        assert "MARKER" not in json.dumps(judge.requests)
        assert analysis.results["executors"][0]["cost"] == pytest.approx(12 * A_CALL)
        assert f"12 call(s) (${12 * A_CALL:.4f})" in warnings(analysis)["judge"]

    def test_its_outage_loses_no_reply(self, sums, adder, judge):
        working = judge.intercept
        judge.intercept = lambda body: (
            failure(500, "down") if "five" in str(body) else working(body)
        )
        sums.play(ARMS, *self.arguments(judge))
        assert not sums.folder.finished_keys()
        judge.intercept = working
        assert sums.play(ARMS, *self.arguments(judge)).results["complete"]
        assert len(bought(adder)) == 12

    def test_it_is_asked_again_after_useless_verdicts(self, sums, adder, judge):
        working = judge.intercept
        judge.intercept = lambda body: (
            completion("Hard to say.") if "five" in str(body) else working(body)
        )
        assert not sums.play("content=none", *self.arguments(judge)).results["complete"]
        judge.intercept = working
        assert sums.play("content=none", *self.arguments(judge)).results["complete"]
        assert len(bought(adder)) == 4

    def test_another_judge_is_asked_afresh(self, sums, adder, judge):
        sums.play(ARMS, *self.arguments(judge))
        sums.play(ARMS, *self.arguments(judge), "judge.model=other")
        assert (len(bought(adder)), len(bought(judge))) == (12, 2 * (12 + PROBES))

    def test_it_counts_towards_the_cap_of_a_free_executor(self, sums, adder, judge):
        free = ["executor.price.input=0", "executor.price.output=0", "concurrency=1"]
        sums.play(ARMS, *self.arguments(judge), *free, "max_cost=0.002")
        assert PROBES * A_CALL < sum(call.dollars for call in sums.folder.reader(Call)) <= 0.002
        assert 0 < len(sums.folder.finished_keys()) < 12

    def test_a_dry_run_prices_it_and_no_stored_reply(self, sums, adder, judge):
        sums.play("content=none")
        design = design_of(*sums.command("content=none", *self.arguments(judge), "dry_run=true"))
        executor, judging = preview(design, print)[1]
        assert (executor.dollars.high, judging.calls) == (0, (4, 4, 4))
        assert judging.dollars.low > 0

    def test_a_rehearsal_asks_none(self, sums, judge):
        sums.arguments = [it for it in sums.arguments if not it.startswith("executor")]
        analysis = sums.play(ARMS, "executor=simulated", *self.arguments(judge))
        assert (analysis.results["complete"], judge.requests) == (True, [])

    def test_it_does_not_take_the_executors_place(self, sums):
        design = design_of(*sums.command("executor=qwen,gpt", "env.grader=judge", "judge=smol135"))
        assert list(design.executors) == ["qwen", "gpt"]
        assert "SmolLM2" in design.judge.config["model"]

    def test_it_must_be_named_before_any_call(self, sums, adder):
        with pytest.raises(InputError, match="needs a judge"):
            sums.play("env.grader=judge")
        assert not adder.requests


@pytest.mark.parametrize(
    ("key", "attempt"), [("ab.cd-3", "ab-3"), ("ab.cd", "ab"), ("ab-3", "ab-3"), ("ab", "ab")]
)
def test_an_attempt_is_a_key_without_its_grading(key, attempt):
    assert attempt_of(key) == attempt


@pytest.mark.parametrize(
    ("cut", "end", "kept"), [(2, None, 2), (3, "unfinished", 0), (3, "lost", 3)]
)
def test_a_run_of_cut_off_replies_is_asked_anew_only_if_it_stopped_the_episode(cut, end, kept):
    fields = {"executor": "gpt", "cost": 0, "prompt_hash": "", "reply": Reply("", truncated=True)}
    calls = [Call(episode="ab.cd-0", number=n, **fields) for n in range(cut)]
    episodes = [Episode(key="ab.cd-0", ended="", end=end)] if end else []
    assert len(journal_of(calls, episodes)) == kept
