import errno
import itertools
import shutil

import pytest

from skillrc import InputError
from skillrc.audit.results import analyze_source
from skillrc.store.locks import lock
from skillrc.store.log import Writer
from skillrc.store.records import Call, Transcript
from tests.support.server import A_CALL, completion, failure
from tests.support.studies import ARMS, GPT

SMALL = (*GPT, ARMS, "tasks=9", "demo_pair=01", "executor.retries=0", "concurrency=4")


def test_prompts_tokens_and_cost_are_stored(studies, server, tmp_path):
    analysis = studies.play(*SMALL)
    stored = [pair for it in studies.folder.reader(Transcript) for pair in it.messages()]
    assert sorted(stored) == sorted(server.calls)
    (summary,) = analysis.results["executors"]
    assert summary["prompt_tokens"] == 1000 * len(server.calls)
    assert summary["cost"] == pytest.approx(A_CALL * len(server.calls))
    moved = shutil.move(studies.folder.path, tmp_path / "elsewhere")
    assert analyze_source(moved).results == analysis.results


def test_an_unknown_price_or_usage_is_not_zero(studies, server):
    other = studies.play(*SMALL, "tasks=1", "executor.model=other", "study=other")
    server.intercept = lambda body: completion("look", usage=False)
    silent = studies.play(*SMALL, "tasks=1")
    assert other.results["executors"][0]["cost"] is silent.results["executors"][0]["cost"] is None
    assert silent.outcomes.table["tokens"].null_count() == 3


@pytest.mark.parametrize("status", [401, 503])
def test_an_outage_scores_nothing_and_the_resume_buys_nothing_twice(studies, server, status):
    clean = studies.play(*SMALL, "study=clean")
    bought = sorted(server.calls)
    server.calls.clear()
    server.intercept = lambda body: failure(status, "Down") if len(server.calls) >= 40 else None
    broken = studies.play(*SMALL)
    assert not broken.results["complete"]
    assert {"unfinished", "missing_tasks"} <= {it["kind"] for it in broken.results["warnings"]}
    assert {"unfinished", "not_run"} <= set(broken.outcomes.table["end"])
    for score, end, expected in zip(
        *broken.outcomes.table["score", "end"], clean.outcomes.table["score"], strict=True
    ):
        assert score == (None if end in ("unfinished", "not_run") else expected)

    server.intercept = lambda body: None
    resumed = studies.play(*SMALL).outcomes.table
    assert resumed.drop("doubt", "seconds").equals(clean.outcomes.table.drop("doubt", "seconds"))
    assert {*resumed["doubt"]} <= {None, "drift"}
    assert sorted(server.calls) == bought


def test_a_window_too_small_for_the_skill_is_not_the_agents_failure(studies, server):
    overflow = ("Too long", "context_length_exceeded")
    server.intercept = lambda body: failure(400, *overflow) if "##" in str(body) else None
    results = studies.play(*SMALL).results
    assert results["effects"] == []
    assert "Even the first prompt is too long" in str(results["warnings"])
    server.intercept = lambda body: None
    assert studies.play(*SMALL).results["complete"]


def test_a_finished_study_makes_no_call(studies, server):
    first = studies.play(*SMALL, "tasks=1")
    server.requests.clear()
    assert studies.play(*SMALL, "tasks=1").results == first.results
    assert server.requests == []


def test_every_repeat_is_played(studies, server):
    analysis = studies.play(*SMALL, "tasks=1", "repeats=3")
    assert analysis.outcomes.table["episode"].n_unique() == 9
    assert len(server.calls) == analysis.outcomes.table["calls"].sum()


def test_a_failed_write_stops_the_spending_and_loses_no_reply(studies, server, monkeypatch):
    append, written = Writer.append, itertools.count()

    def append_until_full(writer, record):
        if isinstance(record, Call) and next(written) in (20, 21):
            raise OSError(errno.ENOSPC, "No space left on device")
        append(writer, record)

    monkeypatch.setattr(Writer, "append", append_until_full)
    results = studies.play(*SMALL).results
    assert len(list(studies.folder.reader(Call))) == len(server.calls) <= 20 + 4
    assert "No space left" in str(results["warnings"])


def test_a_running_study_cannot_be_launched_again(studies):
    with lock(studies.folder, "launcher"), pytest.raises(InputError, match="already running"):
        studies.plan("tasks=1")
