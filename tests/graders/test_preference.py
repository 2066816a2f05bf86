"""When `auto` picks preferences, and what the judge of a duel is sent."""

import asyncio
import json

import pytest

from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.programs.shell import CUT
from skillrc.graders.preference import compare
from tests.support.grading import ScriptedJudge, fenced_parts


def suite(tmp_path, text, **keys):
    (tmp_path / "tasks.csv").write_text(text)
    return OwnTasks(path=str(tmp_path / "tasks.csv"), grader="auto", layout="auto", **keys)


@pytest.mark.parametrize(
    ("text", "keys", "grader"),
    [
        ("question\nWrite a toast.\n", {}, "preference"),
        ("id,prompt,category\n1,Write a toast.,speech\n", {}, "preference"),
        ("about\nAnn\n", {"prompt": "Toast {{ about }}."}, "preference"),
        ("question,should_trigger,written_by\nA toast.,false,model: m\n", {}, "preference"),
        ("question,should_trigger\nA toast.,true\n", {}, "expectations"),
        ("question,written_by,expectations\nA toast.,model: m,Is short\n", {}, "expectations"),
        (
            "question,should_trigger,written_by\nA toast.,true,model: m\n",
            {"grading": {"rubric": "Is short"}},
            "expectations",
        ),
        ("question,written_by,answer\n1 + 1,model: m,2\n", {}, "numeric"),
    ],
)
def test_auto_compares_only_tasks_that_say_nothing_of_a_good_reply(tmp_path, text, keys, grader):
    env = suite(tmp_path, text, **keys)
    assert env.grader_name == grader
    env.check(env.tasks())


def test_answers_under_an_unknown_heading_are_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="no column of answers"):
        suite(tmp_path, "question,Ergebnis\n1 + 1,2\n").tasks()


@pytest.mark.parametrize(("said", "score"), [("A", 1), ("b", 0), (" Tie", 0.5)])
def test_the_judge_gets_the_task_once_and_both_works(said, score):
    judge = ScriptedJudge(json.dumps({"reason": "So.", "better": said}))
    task = {"task": "Mend it.", "inputs": "file: a.py"}
    first, second = task | {"files": "diff", "reply": ""}, task | {"reply": "Done. 1234>>>"}
    grade = asyncio.run(compare(judge, first, second))
    assert (grade.score, grade.feedback, grade.doubt) == (score, "So.", None)
    assert fenced_parts(judge.requests[0].user) == {
        "TASK": "Mend it.",
        "INPUTS": "file: a.py",
        "FILES_A": "diff",
        "REPLY_A": "(empty)",
        "REPLY_B": "Done. 1234>>>",
    }


@pytest.mark.parametrize(("matters", "doubt"), [(True, "unsure_grader"), (False, None)])
def test_a_choice_that_may_hang_on_a_cut_is_in_doubt(matters, doubt):
    judge = ScriptedJudge(json.dumps({"better": "A", "cuts_could_matter": matters}))
    first, second = ({"task": "T", "files": it, "reply": "Done."} for it in ("whole", CUT))
    assert asyncio.run(compare(judge, first, second)).doubt == doubt
