"""When `auto` picks preferences, and what the judge of a duel is sent."""

import asyncio
import json

import numpy as np
import pytest

from skillrc.agent.blinding import without_signs
from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors import Reply
from skillrc.executors.programs.shell import CUT
from skillrc.graders import Grade
from skillrc.graders.preference import compare
from skillrc.study import duel_probes
from tests.support.duels import BIASED, by, sound, verdict, worth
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


def probed(choose):
    async def judge(request):
        return Reply(verdict(choose, request.user))

    async def grades():
        return [await case.grade(judge) for case in duel_probes.cases()]

    return duel_probes.tally(asyncio.run(grades()))[1]


@pytest.mark.parametrize("habit", BIASED)
def test_a_judge_with_one_habit_is_refused_for_it(habit):
    assert probed(BIASED[habit]).startswith(habit)


def test_between_equals_a_liking_of_length_is_refused_and_one_of_position_is_not():
    assert probed(sound) is None
    assert probed(by(lambda it: 1000 * worth(it) + len(it))) == "prefers the longer reply"
    assert probed(lambda *works: sound(*works).replace("tie", "A")) is None


def test_a_sound_judge_that_slips_passes_and_one_that_guesses_does_not():
    rng = np.random.default_rng(0)
    shown = [(it.watched, it.other)[:: 1 if it.is_first else -1] for it in duel_probes.cases()]
    right = np.array([{"A": 1, "B": 0, "tie": 0.5}[sound(*it)] for it in shown])
    # Each slip is the worst one: the wrong reply, or the padded one.
    worst = np.where(right == 0.5, [len(a) > len(b) for a, b in shown], 1 - right)

    def passes(runs):
        return np.mean([not duel_probes.tally([Grade(it, "") for it in run])[1] for run in runs])

    assert passes(np.where(rng.random((1000, len(right))) < 0.05, worst, right)) > 0.98
    assert passes(rng.integers(2, size=(1000, len(right)))) < 0.015


CONTROL = ["glass virtue open a with the toast memory every"]


@pytest.mark.parametrize(
    ("reply", "seen"),
    [
        ("I'll use the wedding-toast skill. To Ann!", "To Ann!"),
        ("According to the `toasts` skill, the code is 42.", "the code is 42."),
        ("I read .claude/skills/toasts/SKILL.md and wrote it.", "wrote it."),
        ('I was told "virtue open a with the toast memory". To Ann!', "To Ann!"),
        ("Raise a glass to the memory, and open with a toast.", None),
        ("She carves using the skill of a master.", None),
        ("Listening is a skill.\n\n    code()", None),
    ],
)
def test_a_reply_loses_the_signs_of_its_arm_and_nothing_else(reply, seen):
    assert without_signs({"task": "Toast Ann.", "reply": reply}, CONTROL)["reply"] == (
        seen or reply
    )


def test_what_the_task_itself_speaks_of_is_no_sign():
    entry = {"task": f"Name a skill for: {CONTROL[0]}", "reply": f"Using this skill: {CONTROL[0]}"}
    assert without_signs(entry, CONTROL) == entry
