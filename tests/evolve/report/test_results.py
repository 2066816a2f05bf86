"""The numbers of `evolution.json`, and how `analyze` comes to them."""

import io
import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from rich.console import Console
from typer.testing import CliRunner

from skillrc import InputError, analyze
from skillrc.cli.app import app
from skillrc.evolve.drafts import DraftReader
from skillrc.evolve.figures import moving_average
from skillrc.evolve.report import evolution_report
from skillrc.evolve.results import analyze_evolution, new_hints
from skillrc.executors import Reply
from skillrc.report.terminal import print_report
from skillrc.store.evolution import Draft, Effort
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import AnalysisPlan, Notice
from skillrc.store.records import Call, Episode
from tests.support.evolution import evolve
from tests.support.rounds import wins, written

OVERFITS = [(8, 6, 10), (16, 12, 7), (18, 12, 12), (20, 9, 2)]


def only(folder):
    (method,) = analyze(folder.path)["methods"]
    return method


def printed(results):
    print_report(evolution_report(results), Console(file=(out := io.StringIO()), width=120))
    return out.getvalue()


def messages(results):
    return {it["kind"]: it["message"] for it in results["warnings"]}


def test_the_checkpoint_is_the_earliest_best_on_validation(tmp_path):
    method = only(written(tmp_path / "s", {"m": OVERFITS}, no_skill=(4, 19, 4)))
    assert [(it["round"], it["train"], it["held_out"]) for it in method["rounds"]] == [
        *((0, 0.2, 0.2), (1, 0.4, 0.5), (2, 0.8, 0.35), (3, 0.9, 0.6), (4, 1, 0.1))
    ]
    assert (method["checkpoint"]["round"], method["checkpoint"]["path"]) == (2, "checkpoints/02/m")
    assert method["retention"] == 3 / 12
    assert method["last"]["retention"]["estimate"] == -2 / 16
    assert method["last"]["retention"]["class"] == "none"
    assert method["change"]["held_out"]["estimate"] == -0.4
    assert [it["round"] for it in method["rounds"] if it["overfit"]] == [2, 4]
    assert method["rounds"][2]["changes"]["held_out"] == {"repairs": 0, "regressions": 3}


@pytest.mark.parametrize(
    "plan", [{}, {"weights": "family"}, {"interval": "bootstrap", "resamples": 1000}]
)
def test_a_gain_is_what_an_audit_of_the_same_scores_gives(tmp_path, plan):
    after = [n % 3 / 2 for n in range(20)]
    method = only(written(tmp_path / "s", {"m": [(9, 9, after)]}, analysis=AnalysisPlan(**plan)))
    table = [
        {
            "executor": "e",
            "content": arm,
            "task": f"{n:02d}",
            "family": f"f{n < 5}",
            "score": float(it),
        }
        for arm, scores in (("none", wins(4, 4, 4)[2]), ("true", after))
        for n, it in enumerate(scores)
    ]
    (expected,) = analyze(table, **plan)["effects"]
    gain = method["checkpoint"]["gains"]["held_out"]
    assert gain == pytest.approx({key: expected[key] for key in gain})
    assert method["checkpoint"]["held_out"] - method["rounds"][0]["held_out"] == pytest.approx(
        gain["estimate"]
    )


def test_retention_claims_no_more_than_the_tasks_bear(tmp_path):
    methods = {"flat": [(4, 9, 9)], "slight": [(5, 9, 9)], "memorises": [(20, 4, 4)]}
    plan = AnalysisPlan(interval="bootstrap", resamples=1000)
    results = analyze(written(tmp_path / "s", methods, analysis=plan).path)
    flat, slight, memorises = (it["checkpoint"]["retention"] for it in results["methods"])
    assert flat is None is results["methods"][0]["retention"]
    assert slight == {"estimate": 5, "low": None, "high": None, "class": "full", "uncertain": True}
    assert memorises["low"] < memorises["estimate"] == 0 < memorises["high"]
    assert "5.00 [unbounded]" in printed(results)


def test_a_lint_finding_is_new_once(tmp_path):
    bad = "Always read /data/q3_sales_2024.xlsx first."
    bodies = [f"Look around.\n\n{bad}", f"Think.\n\nLook around.\n\n{bad}", ""]
    method = only(
        written(tmp_path / "s", {"m": [(5, 5, 5, {"skill": Draft(body=it)}) for it in bodies]})
    )
    first, second, empty = method["rounds"][1:]
    assert ("hard_coded", "SKILL.md", bad) in [
        tuple(it.values())[:3] for it in first["new_findings"]
    ]
    assert (second["findings"], second["new_findings"]) == (first["findings"], [])
    assert (empty["findings"], empty["path"]) == (0, None)


PIECES = st.sampled_from(
    [
        "# H",
        "---",
        "```",
        "- Always open `a_1.csv`.",
        "[r](refs/r.md)",
        "{}",
        "\x0c",
        "\r",
        "",
        "  x",
    ]
)
TEXTS = st.lists(PIECES, max_size=6).map("\n".join)


@settings(max_examples=40)
@given(TEXTS, TEXTS)
def test_any_valid_checkpoint_can_be_linted(tmp_path_factory, body, side):
    skill = Draft(body=body, files={"refs/r.md": side})
    assume(not DraftReader(tmp_path_factory.mktemp("shelf"), len, 4096).fault(skill))
    for hint in new_hints(Draft(), skill):
        assert "a_1.csv" in hint.text
        assert "a_1.csv" in {"SKILL.md": body, "refs/r.md": side}[hint.file]
    assert new_hints(skill, skill) == []


def test_unfinished_and_stopped_methods_are_marked(tmp_path):
    stop = {"stopped": "The budget is spent.", "effort": Effort(rollouts=7, cost=None)}
    methods = {
        "whole": OVERFITS,
        "short": OVERFITS[:1],
        "new": [],
        "poor": [(9, 9, 9)] + [(9, 9, 9, stop)] * 3,
    }
    folder = written(tmp_path / "s", methods, warnings=(Notice(kind="x", message="Mind \x1b[2J."),))
    results = analyze(folder.path)
    found = [(it["complete"], it["rounds_run"]) for it in results["methods"]]
    assert found == [(True, 4), (False, 1), (False, 0), (True, 1)]
    assert results["methods"][3]["stop"] == {"round": 2, "reason": "The budget is spent."}
    assert "short has 1 and new has 0. Methods with fewer" in messages(results)["unfinished"]
    text = printed(results)
    for part in (
        "incomplete",
        "short (1 of 4 rounds)",
        "poor ran 1. The budget",
        "unknown",
        "Mind  [2J",
        "a selection",
    ):
        assert part in text
    command = CliRunner().invoke(app, ["analyze", str(folder.path), "--json"])
    assert (command.exit_code, json.loads(command.stdout)) == (1, results)


def test_a_study_without_a_round_has_a_report(tmp_path):
    folder = written(tmp_path / "s", {"m": []}, rounds=2, no_skill=None)
    results = analyze(folder.path, out=tmp_path / "out")
    assert not results["complete"]
    assert (results["methods"][0]["rounds"], results["methods"][0]["retention"]) == ([], None)
    for text in (printed(results), (tmp_path / "out/report.html").read_text()):
        assert "No method has finished a round yet." in text
    assert (tmp_path / "out/rounds.csv").read_text().count("\n") == 1


def test_results_below_no_skill_are_counted_over_studies(tmp_path):
    first = written(tmp_path / "a/s", {"m": [(9, 9, 9)], "n": [(9, 9, 10)]}, no_skill=(4, 4, 10))
    second = written(tmp_path / "b/s", {"m": [(9, 9, 2)] * 2}, no_skill=(4, 4, 18))
    results = analyze([first.path, second.path])
    assert results["below_no_skill"] == {"count": 2, "clearly": 1, "of": 3}
    assert [it["study"] for it in results["methods"]] == ["s#1", "s#1", "s#2"]
    assert "s#1 1, s#2 2" in messages(results)["unequal_rounds"]
    assert "Scores: quiz, gpt, s#2" in printed(results)
    assert (
        "1 of 3 results is clearly below No Skill (m in s#2), and 0 clearly above it."
        in printed(results)
    )


@pytest.mark.parametrize("role", ["executor", "refiner"])
def test_a_stand_in_server_is_labelled(tmp_path, role):
    folder = written(tmp_path / "s", {"m": OVERFITS})
    assert "imulated" not in printed(analyze(folder.path))
    record = Episode(key="k", ended="", end="won", score=1, models=("simulated-1",))
    if role == "refiner":
        reply = Reply("", model="simulated-1")
        record = Call(executor=role, cost=0, episode="k", number=0, prompt_hash="", reply=reply)
    (writer := folder.writer(type(record), 1)).append(record)
    writer.close()
    text = printed(analyze(folder.path))
    assert text.count(f"quiz, gpt (simulated {role})") == 5
    assert text.splitlines()[-1].startswith("Simulated")


def test_a_refiner_that_often_garbles_its_replies_is_named(tmp_path):
    methods = {
        name: [(9, 9, 9, {"effort": Effort(refiner_calls=10, unusable_replies=count)})]
        for name, count in (("rarely", 2), ("often", 3))
    }
    results = analyze(written(tmp_path / "s", methods).path)
    assert "unusable: often 3 of 10." in messages(results)["unusable_replies"]


def test_bad_sources_and_options_get_one_message(tmp_path):
    study = written(tmp_path / "s", {"m": OVERFITS}).path
    audit = written(tmp_path / "audit", {"m": OVERFITS})
    audit.add_plan(audit.plan().model_copy(update={"evolution": None}))
    for sources, options, message in (
        ([audit.path, study], {}, "audit is not. Name only evolution studies, or only audits"),
        ([study, tmp_path / "typo"], {}, "typo does not exist"),
        ([study, study], {}, "named twice"),
        (study, {"seed": 0, "score_range": (0, 1)}, "Leave out --seed and --score-range"),
        (study, {"out": study / "plans/0001.json"}, "cannot be written"),
    ):
        with pytest.raises(InputError, match=message):
            analyze(sources, **options)
    for folders, message in (
        ([audit], "is an audit"),
        ([StudyFolder(tmp_path)], "not a study"),
        ([], "at least"),
    ):
        with pytest.raises(InputError, match=message):
            analyze_evolution(folders)


def test_the_moving_average_is_of_the_last_three_rounds():
    assert moving_average([3, 6, 0, 9]) == [3, 4.5, 3, 5]


def test_a_starting_skill_is_scored_and_the_first_edit_starts_from_it(tmp_path):
    sizes = ("method=one_shot", "rounds=1", "tasks=12")
    (learned,) = evolve(tmp_path / "first", *sizes)["one-shot"][1:]
    (start := tmp_path / "start.md").write_text(learned.skill.body)
    evolve(tmp_path, *sizes, f"skill={start}")
    first, second = (analyze(it / "test") for it in (tmp_path / "first", tmp_path))
    assert first["studies"][0]["start"] is None
    assert second["studies"][0]["start"]["gains"] == first["methods"][0]["checkpoint"]["gains"]
    row, began = second["methods"][0]["rounds"][1], second["studies"][0]["start"]["train"]
    moved = row["changes"]["train"]
    assert began > second["studies"][0]["no_skill"]["train"]
    assert (moved["repairs"] - moved["regressions"]) / 12 == pytest.approx(row["train"] - began)
    assert second["studies"][0]["simulated"] == ["executor", "refiner"]
    assert "starting skill" in printed(second)
