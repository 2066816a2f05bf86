"""A kind of study needs only its class and its line in `KINDS`."""

import json

import pytest

from skillrc.base.errors import InputError
from skillrc.kinds import KINDS, Registration, analyze_any, status_of
from skillrc.launchers.analysis import is_current, run_analysis
from tests.support.studies import design_of, prepare_launch, run_job
from tests.support.toy_kind import Wins

PLANTED = ("executor.base_rate=0", "executor.context_effect=1", "executor.content_effect=0")
WINS = ("+kind=wins", "+wins.at_least=0.5", "content=none,true", "tasks=4", "demo_pair=01")


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, "wins", Registration("tests.support.toy_kind:Wins"))


def launch(studies, *arguments):
    """Returns whether the analysis was skipped."""
    design = design_of(*studies.command(*arguments))
    with prepare_launch(design, print) as number:
        for job in range(len(design.folder.launch(number).jobs)):
            run_job(design.folder, number, job)
        if not (skipped := is_current(design, number)):
            run_analysis(design.folder, number)
    return skipped


def test_an_added_kind_is_planned_played_reported_and_resumed(studies):
    launch(studies, *WINS, *PLANTED)
    results = json.loads((studies.folder.path / "results.json").read_text())
    assert {it["content"]: it["wins"] for it in results["arms"]} == {"none": 0, "true": 4}
    assert "The arm true won most often." in (studies.folder.path / "report.html").read_text()
    assert analyze_any(studies.folder.path, {}).results == results
    with pytest.raises(InputError, match=r"is a wins study. Analyse it by itself"):
        analyze_any([studies.folder.path] * 2, {})
    assert status_of(studies.folder)["state"] == "finished"
    assert not launch(studies, *WINS)
    assert not studies.folder.launch(2).jobs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*WINS, "+wins.at_least=1"), "frozen with wins.at_least=0.5.* reuse=test"),
        ((*WINS, "+wins.at_lest=1"), "no setting wins.at_lest. Did you mean at_least"),
        (("+kind=wins", "+wins=5"), "wins takes keys"),
        ((*WINS, "method=one_shot"), "does not go with experiment=evolve"),
        (("+kind=evolution",), "write experiment=evolve"),
        (("experiment=attribute", "+attribution.episodes=9"), "Did you mean attribute"),
        (WINS[2:], "is a wins study, and is not an audit"),
        (WINS[1:], "wins.at_least is for wins. Add [+]kind=wins"),
        ((*WINS, "rounds=2"), "rounds is for evolution"),
        (("+kind=win",), "no kind=win. Did you mean wins"),
    ],
)
def test_a_study_keeps_its_kind_and_that_kinds_settings(studies, arguments, message):
    launch(studies, *WINS)
    with pytest.raises(InputError, match=message):
        studies.plan(*arguments)


def test_an_added_kind_keeps_a_setting_that_is_left_out(studies):
    launch(studies, *WINS)
    assert studies.plan(WINS[0], *WINS[2:]).added_kind.settings == {"at_least": 0.5}


def test_a_finished_study_is_analysed_again_only_after_a_change(studies, monkeypatch):
    monkeypatch.setattr(Wins, "can_skip_analysis", True)
    report = studies.folder.path / "report.html"
    assert [launch(studies, *WINS) for _ in range(3)] == [False, True, True]
    report.unlink()
    assert [launch(studies, *WINS) for _ in range(2)] == [False, True]
    assert report.exists()
    assert not launch(studies, *WINS, "tasks=5")
    assert not launch(studies, *WINS, "tasks=5", "wandb.project=other")
