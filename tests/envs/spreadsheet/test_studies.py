import pytest

from skillrc import analyze
from skillrc.envs.spreadsheet.environment import Spreadsheets, _split_of
from tests.support.evolution import evolve, refiner_requests, simulate_both
from tests.support.server import completion
from tests.support.spreadsheets import fenced, filling, write_tasks
from tests.support.studies import ARMS, GPT, Studies

pytestmark = pytest.mark.slow


def test_golden_workbooks_pass_and_untouched_inputs_fail(real_data):
    env = Spreadsheets(data=real_data / "tasks" / "spreadsheetbench", split="all")
    tasks = env.tasks()
    assert len(tasks) == 48
    left_out, unsaved, doubted = env.notes()
    assert left_out == "Left out, as the untouched input already passes: task(s) 13-1."
    assert unsaved.endswith("formulas without saved values: task(s) 524-31.")
    assert doubted.endswith("does not: task(s) 50526, 31011, 51354.")
    read_for_the_default_skill = {"267-21", "97-36", "38074", "38985", "50526", "41589"}
    assert {it.id for it in tasks if _split_of(it.cluster) == "train"} == read_for_the_default_skill
    assert all("The first rows of" in env.opening(task) for task in tasks)


def test_a_sweep_and_two_rounds_of_evolution(tmp_path, server):
    sides = ("train", "validation", "test")
    ids = [n for side in sides for n in [n for n in range(1, 99) if _split_of(str(n)) == side][:2]]
    data = write_tasks(tmp_path / "data", ids)
    refine = simulate_both(server).intercept
    advice = "compute the results in Python and write them as plain values"

    def answer(body):
        system, user = (message["content"] for message in body["messages"])
        if not system.startswith("You edit Excel workbooks"):
            return refine(body)
        if "[Result]" not in user:
            return completion(fenced("print('looked')"))
        knows = advice in system or "Take care with" in system
        return completion(filling("sheet['A1'].value * 2") if knows else "I cannot.")

    server.intercept = answer
    studies = Studies(data, tmp_path / "audit")
    del studies.arguments[0]
    common = ("env=spreadsheet", *GPT, "env.max_steps=2")
    means = studies.play(*common, ARMS, "presentation=as_written").results["means"]
    assert {it["content"]: it["mean"] for it in means} == {"none": 0, "true": 1, "placebo": 0}

    evolve(tmp_path, *common, f"env.data={data}", "method=skillopt", "rounds=2")
    (method,) = analyze(tmp_path / "test", out=tmp_path / "report")["methods"]
    assert [it["held_out"] for it in method["rounds"]] == [0, 1, 1]
    assert (tmp_path / "report" / "report.html").is_file()
    told = str(refiner_requests(server))
    assert f"Double {ids[0]}." in told
    assert not [n for n in ids[-2:] if f"Double {n}." in told]
