"""A study that is topped up needs no flag, and no other study can launder that or its tries."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from skillrc import analyze
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Notice
from tests.support.gating import decide, enter_project, gate, play, write_tasks
from tests.support.outcomes import warning
from tests.support.server import completion
from tests.support.tickets import RULE, SKILL, write_skill

pytestmark = pytest.mark.slow

GAIN = "content=none,true"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, server):
    enter_project(tmp_path, monkeypatch, server)


def winning(server, items):
    """The skill wins those items, no skill wins none, and no two replies are of one length."""

    def reply(body):
        system, user = (message["content"] for message in body["messages"])
        number = "".join(filter(str.isdigit, user)) or "0"
        wins = RULE in system and int(number) in items
        return completion(number.zfill(3) if wins else "?", written=next(lengths), model="stand-in")

    lengths, server.intercept = itertools.count(1), reply


def standing(*arguments):
    code, marks, decision = decide(*arguments)
    return code, marks, decision["bars"][0]["tries"]


def test_an_undecided_study_passes_with_more_rows_and_no_twin_launders_that(server):
    winning(server, {0, 1, 2, *range(8, 18)})
    write_tasks(8)
    play("study=a", GAIN)
    code, text = gate("a")
    assert (code, "a top-up needs no flag" in text) == (3, True)
    shutil.copytree("outputs/a", "outputs/backup")
    play("study=twin", GAIN, "reuse=a")
    write_tasks(18)
    play("study=a", GAIN)
    assert standing("a") == (0, set(), 0)
    assert "topped up after it had results, at 8 tasks" in gate("a")[1].partition("<details>")[0]
    assert decide("a")[2]["top_ups"] == [{"tasks": 8, "repeats": 1}]

    # The twin had the first look too, so with the same top-up it is the same study.
    assert standing("twin") == (3, set(), 1)
    play("study=twin", GAIN, "reuse=a")
    assert standing("twin") == (0, set(), 0)
    play("study=launders", GAIN, "reuse=a")
    assert standing("launders") == (3, {"enlarged"}, 1)


def test_more_repeats_settle_both_bars_of_a_small_suite(server):
    winning(server, {0, 1, 2})
    write_tasks(6)
    suite = (GAIN, "executor.temperature=1")
    write_skill(f"old/{SKILL}", f"{RULE} Take your time.")
    both, flags = f"skill=old/{SKILL},{SKILL}", ("a", "--previous", f"old/{SKILL}", "--these-tasks")
    play("study=a", both, *suite)
    code, _, decision = decide(*flags)
    assert (code, [it["verdict"] for it in decision["bars"]]) == (3, ["undecided"] * 2)
    # At a top-up's level, ties rule out a loss of 0.2 from 26 runs on: 1.25 * 0.8^26 < 0.004.
    assert decision["bars"][1]["to_settle"]["repeats"] == 5
    play("study=a", both, *suite, "repeats=5")
    assert standing(*flags) == (0, set(), 0)


def test_other_growth_keeps_its_mark(server):
    write_tasks(12)
    play("study=a", GAIN, "tasks=10")
    play("study=other-tasks", GAIN, "reuse=a")
    assert decide("other-tasks")[:2] == (3, {"enlarged"})
    play("study=more-repeats", GAIN, "reuse=a", "tasks=10", "repeats=2")
    assert decide("more-repeats")[1] == {"enlarged"}
    write_skill("second", f"{RULE} Take your time.")
    play("study=a", GAIN, f"skill={SKILL}/SKILL.md,second")
    assert decide("a")[:2] == (3, {"enlarged"})
    play("study=b", GAIN, "tasks=10")
    play("study=b", GAIN, "executor=gpt,simulated")
    assert decide("b", "--executor", "gpt")[:2] == (3, {"enlarged"})


def test_a_top_up_sheds_no_try_and_gives_none_a_second_chance(server):
    winning(server, set())
    write_tasks(10)
    play("study=failed", GAIN)
    # Six wins of ten have p = 0.026, and after a failed try the bar is 0.0125.
    winning(server, {*range(6), 10, 11})
    play("study=a", GAIN)
    assert decide("a")[2]["bars"][0]["withheld"]["cause"] == "earlier_tries"
    write_tasks(22)
    play("study=a", GAIN)
    # Eight of 22 have p = 0.008, which would do at first, and not for a top-up.
    (bar,) = decide("a")[2]["bars"]
    assert (bar["tries"], bar["withheld"]["cause"]) == (1, "earlier_tries")

    # Eight of ten had met the stricter bar, and so keep that level.
    shutil.rmtree("outputs/a")
    winning(server, range(8))
    write_tasks(10)
    play("study=b", GAIN)
    write_tasks(22)
    play("study=b", GAIN)
    assert standing("b") == (0, set(), 1)


def test_a_second_draw_of_a_top_up_is_a_try(server):
    winning(server, {0, 1, 2})
    write_tasks(10)
    play("study=a", GAIN)
    play("study=b", GAIN, "reuse=a")
    write_tasks(13)
    for name in "ab":
        play(f"study={name}", GAIN)
    assert standing("b") == (3, set(), 1)


def test_a_try_that_stopped_within_its_first_round_is_counted_and_one_cut_shorter_is_not(server):
    winning(server, set())
    rounds = (GAIN, "stop.verdicts=gain", "repeats=3", "stop.looks=2")
    play("study=a", *rounds)
    play("study=b", GAIN)
    # Its first look has 30 episodes of the skill, and half of them are a chance.
    slots = [it.key for it in StudyFolder(Path("outputs/a")).plan().slots()]
    for steps, tries in [(15, 1), (14, 0)]:
        for log in Path("outputs/a/episodes").iterdir():
            lines = log.read_text().splitlines(True)
            log.write_text(
                "".join(it for it in lines if json.loads(it)["key"] in slots[: 2 * steps])
            )
        assert decide("b")[2]["bars"][0]["tries"] == tries


def test_a_study_that_grew_under_the_first_release_keeps_its_mark():
    play("study=a", GAIN, "tasks=10")
    folder, grew = StudyFolder(Path("outputs/a")), Notice(kind="enlarged", message="It grew.")
    folder.add_plan(folder.plan().model_copy(update={"warnings": (grew,)}))
    play("study=a", GAIN, "tasks=12")
    assert decide("a")[:2] == (3, {"enlarged"})


def test_adding_an_arm_by_reuse_is_no_enlargement_in_the_report_either():
    play("study=a", GAIN, "tasks=10")
    play("study=wider", "reuse=a", "tasks=10")
    play("study=longer", GAIN, "reuse=a", "tasks=11")
    marked = [bool(warning(analyze(f"outputs/{it}"), "enlarged")) for it in ("wider", "longer")]
    assert marked == [False, True]
