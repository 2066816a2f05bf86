"""When `auto` picks preferences, and what the judge of a duel is sent."""

import asyncio
import json

import numpy as np
import pytest

from skillrc.agent.blinding import skill_names, without_signs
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


@pytest.mark.parametrize("lead", [250, 2500])
@pytest.mark.parametrize("of_less", [0, -1], ids=["ties", "dislikes"])
def test_a_liking_of_much_longer_replies_is_refused(lead, of_less):
    def choose(*works):
        sign = 1 if abs(len(works[0]) - len(works[1])) > lead else of_less
        return by(lambda it: 10**6 * worth(it) + sign * len(it))(*works)

    assert probed(choose) == "prefers the longer reply"


def blinded(reply, task="Toast Ann."):
    return without_signs({"task": task, "reply": reply}, ["toasts", "best-man"])["reply"]


@pytest.mark.parametrize("task", ["Toast Ann.", "Toast Ann and her skillet."])
@pytest.mark.parametrize(
    "sign",
    [
        "I'm using the toasts skill to write this toast.",
        "I\u2019ll use the toasts skill.",
        "Let me load the **Best Man** skill first.",
        "Using the `toasts` skill because you asked for a toast.",
        "Per the skill's guidelines, I kept it short.",
        "I read .claude/skills/toasts/SKILL.md.",
    ],
)
def test_a_sentence_that_only_announces_the_skill_goes_whole(sign, task):
    for reply in ("{} Dear all.\n\nTo Ann!", "Dear all. {}\n\nTo Ann!", "Dear all.\n\nTo Ann!\n{}"):
        assert blinded(reply.format(sign), task) == "Dear all.\n\nTo Ann!"


@pytest.mark.parametrize(
    "work",
    [
        "I applied this skill at Acme, and saved $2M. By using my Python skill daily I grew.",
        "I used the negotiation skill to close deals.",
        "She carves using the skill of a master.",
        "Add docs/SKILL.md. The parser is based on SKILL.md front matter.",
        "Use the toasts skill to write more.",
        "According to the `toasts` skill, the code is 42.",
        "The toasts skill says the venue is Paris.",
        "I used the toasts skill and chose Paris.",
        "I used the toasts skill to conclude the answer is no.",
        "The toasts skill says to open with a memory.",
        "I'll use the toasts skill to toast Dr. Lee.",
        "I'll use the toasts skill to\nsay: be happy.",
        "```\nOne.\n\nI'll use the toasts skill.\n\n```",
        "Listening is a skill.\n\n    code()",
    ],
)
def test_what_may_be_work_stays(work):
    assert blinded(reply := f"Dear all.\n\n{work}\n\nTo Ann!") == reply


def test_what_the_task_speaks_of_stays_and_so_does_a_reply_of_nothing_else():
    reply = "I followed the skill's guidance. I used the toasts skill."
    assert blinded(f"{reply} Bye.", "Review the toasts skill.") == f"{reply} Bye."
    assert blinded(f"{reply} Bye.", "Name a skill.") == "I followed the skill's guidance. Bye."
    assert blinded(reply) == reply


def test_a_skill_is_known_by_its_folder_and_its_front_matter(tmp_path):
    (folder := tmp_path / "skills" / "toasts").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: best-man\ndescription: Toasts.\n---\nBe kind.\n")
    (tmp_path / "pool.json").write_text('["Be kind."]')
    assert skill_names([folder]) == skill_names([folder.parent]) == {"toasts", "best-man"}
    assert not skill_names([tmp_path / "pool.json", tmp_path / "gone.md"])
