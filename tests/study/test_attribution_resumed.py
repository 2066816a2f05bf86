"""An attribution that is graded anew, refused in part or cut short, as its server sees it."""

import json
from collections import Counter

import pytest

from skillrc import InputError, analyze
from skillrc.attribution.kind import Attribution
from skillrc.attribution.report import attribution_report
from skillrc.kinds import status_of
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import Ending
from tests.support.attribution import RULES, Attributions
from tests.support.server import completion, failure
from tests.support.studies import preview

pytestmark = pytest.mark.slow
HELD_OUT, REPLAYED = 12, 5


class Paid(Attributions):
    """The reply says `carries` and `desk` if their rules are true, and the answer picks one."""

    def __init__(self, folder, server):
        super().__init__(folder)
        self.folder, self.asked, self.refuse = StudyFolder(self.path), Counter(), None
        self.arguments = [it for it in self.arguments if not it.startswith("executor")]
        self.arguments += [
            *("executor=gpt", "executor.tokenizer=words", "env.grader=contains"),
            *(f"tasks={HELD_OUT}", "attribute.episodes=96", "attribute.keep=helpful"),
            *("executor.price.input=1000", "executor.price.cached=1000", "executor.price.output=0"),
        ]
        self.expect("carries")
        self.server, server.intercept = server, self._reply

    def expect(self, answer):
        rows = (f"What is {n} + {n}?,{answer}\n" for n in range(100))
        self.tasks.write_text("question,answer\n" + "".join(rows))

    def _reply(self, body):
        text = json.dumps(body["messages"])
        if "What is" in text:
            if self.refuse and self.refuse in text:
                return failure(400, "Refused.", "content_filter")
            self.asked[text] += 1
        said = [word for word, n in (("carries", 1), ("desk", 3)) if RULES[n] in text]
        return completion(" ".join(["Well,", *said]))


@pytest.fixture
def paid(tmp_path, server):
    return Paid(tmp_path, server)


def kept(results):
    return [item["item"] for item in results["items"] if item["kept"]]


def test_a_regrade_and_its_undoing_buy_only_what_is_new(paid):
    first, _ = paid.play()
    before = paid.asked.total()
    paid.expect("desk")
    assert (kept(first), kept(paid.play().results)) == ([2], [4])
    assert paid.asked.total() == before + HELD_OUT + REPLAYED

    paid.expect("carries")
    assert paid.play().results["test"] == first["test"]
    assert paid.asked.total() == before + HELD_OUT + REPLAYED
    # Each call reads 1,000 tokens, for a dollar.
    assert status_of(paid.folder)["spent"] == pytest.approx(len(paid.server.requests))


def test_a_test_under_the_old_grader_is_never_reported(paid):
    paid.arguments.append("analysis.trust=reading")
    (test,) = paid.play().results["test"]
    before = paid.asked.total()
    paid.arguments.append("env.grader=exact")
    paid.expect('"Well, carries"')
    results, _ = paid.play(test=False)
    assert (kept(results), results["test"], results["complete"]) == ([2], [], False)
    (regraded,) = paid.play().results["test"]
    assert (test["full"], regraded["full"], regraded["pruned"]) == (1, 0, 1)
    assert paid.asked.total() == before


def test_a_changed_test_is_refused_with_advice_that_works(paid):
    paid.arguments += ["attribute.episodes=60", "tasks=20"]
    paid.play("repeats=2")
    before = paid.asked.total()
    # More held-out tasks, in fewer repeats, neither enlarge it nor lie within it.
    with pytest.raises(InputError, match="study=sums-2 reuse=sums "):
        paid.play("tasks=21")
    assert paid.play("tasks=21", "study=sums-2", "reuse=sums").results["test"][0]["tasks"] == 21
    assert paid.asked.total() == before + 2


def test_refused_prompts_do_not_hold_up_a_detached_test(paid):
    design = paid.design()
    task = paid.plan().tasks[0]
    paid.refuse = design.environment(design.cells[0]).opening(task)
    paid.play(test=False)
    found = status_of(paid.folder)
    left = found["planned"] - found["finished"]
    assert left
    assert Attribution.follow_up.is_next(paid.folder, left)
    paid.play()
    assert status_of(paid.folder)["test"]["finished"] == 2 * HELD_OUT
    # Now the same command tries them again.
    assert not Attribution.follow_up.is_next(paid.folder, left)


def test_it_is_not_finished_before_both_analyses(paid):
    paid.play()
    for folder in (paid.folder, paid.folder.test):
        assert status_of(paid.folder)["state"] == "stopped"
        folder.write_note(1, "ended-analysis", Ending(results_written=True))
    assert status_of(paid.folder)["state"] == "finished"

    # As when the launcher is killed before anything is pruned.
    paid.folder.set_pruning(None)
    paid.plan()
    assert status_of(paid.folder)["state"] == "stopped"


def test_a_dry_run_prices_the_test(paid):
    def forecast():
        design = paid.design("repeats=2")
        plan, (stages,) = preview(design, print)
        (test,) = Attribution.follow_up.forecast(design, plan)
        return stages, test

    stages, test = forecast()
    assert (test.executor, test.planned, test.done) == ("gpt (test)", 4 * HELD_OUT, 0)
    assert test.dollars.likely / test.planned == pytest.approx(
        stages.dollars.likely / stages.planned, rel=0.05
    )
    paid.play()
    _, test = forecast()
    assert (test.planned, test.done) == (4 * HELD_OUT, 2 * HELD_OUT)


class Wordy(Paid):
    """The third rule makes replies so long that they are cut, while `cuts` says so."""

    def __init__(self, folder, server, cuts):
        super().__init__(folder, server)
        self.arguments.append("executor.max_tokens=64")
        self.cuts = cuts

    def _reply(self, body):
        text = json.dumps(body["messages"])
        if RULES[2] in text and self.cuts(text):
            return completion("Let me see,", finish_reason="length", written=64)
        return super()._reply(body)


def test_an_item_whose_replies_are_cut_is_neither_harmful_nor_pruned(tmp_path, server):
    wordy = Wordy(tmp_path, server, lambda text: True)
    wordy.arguments += ["attribute.episodes=240", "tasks=30"]
    results, outcomes = wordy.play(test=False)
    third = results["effects"][2]
    assert (third["verdict"], third["withheld"]["cause"]) == ("undecided", "cut_reply")
    assert 3 in kept(results)
    cut = outcomes.filter(doubt="cut_reply")["episode"].n_unique()
    assert results["executors"][0]["in_doubt"] == {"cut_reply": cut}
    assert "episodes with a reply that was cut could decide it" in results["sentence"]
    report = attribution_report(results)
    assert any("max_tokens=auto" in note for note in report.notes)
    assert "max_tokens" not in json.dumps(
        [it.model_dump(exclude={"heading"}) for it in report.wandb_runs(wordy.folder)]
    )

    trusting = analyze(wordy.path, trust=["cut_reply"])
    assert (trusting["effects"][2]["verdict"], kept(trusting)) == ("hurts", [2])
    assert trusting["sentence"].index("1 hurts") < trusting["sentence"].index("1 helps")

    # A study of format 1 must not come to another pruned skill, whose test it would have to buy.
    wordy.folder.add_plan(Plan.model_validate(wordy.folder.plan().model_dump() | {"format": 1}))
    earlier = analyze(wordy.path)
    assert (kept(earlier), earlier["effects"]) == ([2], results["effects"])
    assert "earlier_pruning" in {it["kind"] for it in earlier["warnings"]}


def test_a_pruned_skill_is_not_better_because_the_full_ones_replies_are_cut(tmp_path, server):
    wordy = Wordy(tmp_path, server, lambda text: False)
    wordy.play(test=False)
    wordy.cuts = lambda text: True
    results, _ = wordy.play()
    (test,) = results["test"]
    assert (test["estimate"], test["no_worse"], test["withheld"]["cause"]) == (
        1,
        False,
        "cut_reply",
    )
    assert "is not shown to be as good as the full one" in results["sentence"]
    assert "is better than the full one" in analyze(wordy.path, trust=["cut_reply"])["sentence"]
