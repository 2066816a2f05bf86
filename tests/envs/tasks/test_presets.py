"""Presets, on rows written in each benchmark's shape. Scores follow the official definitions."""

import asyncio
import base64
import json
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from skillrc.base.errors import InputError
from skillrc.base.settings import build
from skillrc.config.conf import CONF
from skillrc.executors.protocol import Reply
from skillrc.graders import Attempt, Problem
from skillrc.graders.registry import load_grader
from tests.support.studies import Studies

PNG = "data:image/png;base64," + base64.b64encode(b"\x89PNG page").decode()
BULLETINS = "treasury_bulletins_parsed/transformed"


def theorem(number):
    wrong = [{"label": label, "text": f"Only $n = {number}{label}$."} for label in "BCDE"]
    right = {"label": "A", "text": f"Every $n > {number}$."}
    question = f"For which $n$ does bound {number} hold?"
    return {"no": number, "mcq": {"question": question, "correct_choice": right, "choices": wrong}}


ROWS = {
    "searchqa": {
        "key": "k1",
        "context": "[DOC] [TLE] Rivers [PAR] It flows past Cairo.",
        "question": "It ends in a delta north of Cairo",
        "answers": ["the nile", "nile river"],
    },
    "dapo_math": {"prompt": "Square 35.", "solution": "1225"},
    "olympiadbench": {
        "id": 7,
        "subfield": "Algebra",
        "context": None,
        "question": "Solve $2x^2 - 7x + 3 = 0$.",
        "final_answer": [r"$3$,$\frac{1}{2}$"],
        "is_multiple_answer": True,
        "unit": None,
    },
    "omni_math": {"problem": "Halve 5.", "solution": "Divide.", "answer": r"\frac{5}{2}"},
    "livemathematicianbench": theorem(1),
    "docvqa": {
        "questionId": "9",
        "docId": 4,
        "question": "Who signed?",
        "image": PNG,
        "answers": ["Ann Miller", "Mrs. Miller"],
    },
    "officeqa": {
        "uid": "UID1",
        "question": "What was spent, in millions?",
        "answer": "2,750",
        "difficulty": "easy",
    },
    "healthbench": {
        "prompt_id": "p1",
        "prompt": [
            {"role": "user", "content": "My ankle hurts."},
            {"role": "assistant", "content": "Since when?"},
            {"role": "user", "content": "A fall today."},
        ],
        "rubrics": [
            {"criterion": "Advises rest.", "points": 6, "tags": []},
            {"criterion": "Asks about swelling.", "points": 4, "tags": []},
            {"criterion": "Names a diagnosis as certain.", "points": -5, "tags": []},
        ],
    },
    "hover": {
        "uid": "u1",
        "claim": "Oslo is in Peru.",
        "label": "NOT_SUPPORTED",
        "num_hops": 2,
        "hpqa_id": "h1",
    },
    "chemllmbench": {"reactant": "CC(=O)Cl.CCO", "product": "CCOC(C)=O"},
    "socialmaze": {
        "scenario_id": "all_1",
        "roles": {"1": "Lunatic", "2": "Criminal"},
        "prompts": {"1": "You are Player 1.", "2": "You alone did it."},
        "statements": [
            {"round": 1, "statements": [{"statement": "Player 2 blames Player 1."}]},
            {"round": 2, "statements": [{"statement": "Player 1 blames Player 2."}]},
        ],
        "ground_truth": {"criminal": "2", "player1_role": "Lunatic"},
    },
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / BULLETINS).mkdir(parents=True)
    (tmp_path / BULLETINS / "treasury_bulletin_1950_01.txt").write_text("Spent: 2,750")

    def rows_file(rows):
        path = tmp_path / "rows.json"
        path.write_text(json.dumps(rows))
        return path

    return rows_file


@pytest.fixture
def preset(write):
    def suite(name, rows=None):
        files = (OmegaConf.load(CONF / "env" / f"{it}.yaml") for it in ("tasks", name))
        config = OmegaConf.to_container(OmegaConf.merge(*files))
        assert config.pop("defaults") == ["tasks", "_self_"]
        env = build("env", config | {"path": str(write(rows or [ROWS[name]]))})
        env.check(env.tasks())
        return env

    return suite


def problems(env):
    return [env.problem(task) for task in env.tasks()]


def score(grader, problem, reply, verdict=None):
    async def judge(request):
        assert reply in request.user
        return Reply(json.dumps(verdict))

    return asyncio.run(grader.grade(problem, Attempt(reply), judge)).score


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("searchqa", {"Egypt's.\nAnswer: Nile": 1, "A Nile, River!": 1, "Answer: Blue Nile": 0}),
        ("docvqa", {"Answer: ANN MILLER": 1, "Answer: Ann Muller": 0.9, "Answer: Ann": 0}),
        ("hover", {"Answer: Not supported.": 1, "Answer: SUPPORTED": 0, "Hard to say.": 0}),
        ("officeqa", {"<FINAL_ANSWER>$2750</FINAL_ANSWER>": 1, "2,751": 0, "I sum.\n2,750": 0}),
        (
            "socialmaze",
            {
                "Final Criminal Is Player 1? No.\nFinal Criminal Is Player 2.": 1,
                "Final Criminal Is Player 21.": 0,
                "Player 2 is odd.": 0,
            },
        ),
        slow("dapo_math", {"35 * 35\nAnswer: $1,225$": 1, "1225, so\nAnswer: -1225": 0}),
        slow("olympiadbench", {r"\boxed{0.5, 3}": 1, r"\boxed{3}": 0, r"\boxed{3, 2}": 0}),
        slow("chemllmbench", {"Answer: O=C(C)OCC": 1, "Cl.CCOC(C)=O": 1, "CCO": 0, "C(C": 0}),
    ],
)
def test_replies_score_as_the_benchmark_defines(preset, name, scores):
    env = preset(name)
    [problem] = problems(env)
    assert {it: score(env.the_grader, problem, it) for it in scores} == pytest.approx(scores)


@pytest.mark.parametrize(
    ("name", "shown", "hidden"),
    [
        ("searchqa", ["past Cairo", "in a delta"], "nile"),
        ("socialmaze", ["You are Player 1", "2 blames Player 1", "1 blames Player 2"], "did it"),
        ("healthbench", ["ankle", "Since when?", "A fall"], "Advises rest"),
        ("omni_math", ["Halve 5."], "Divide"),
        slow("olympiadbench", ["Solve", "several answers"], "None"),
    ],
)
def test_a_prompt_shows_the_task_and_not_its_answer(preset, name, shown, hidden):
    [problem] = problems(preset(name))
    assert re.search(".*".join(map(re.escape, shown)), problem.prompt, re.DOTALL)
    assert hidden not in problem.prompt


def test_docvqa_attaches_the_page(preset):
    [problem] = problems(preset("docvqa"))
    assert [it.read_bytes() for it in problem.images] == [b"\x89PNG page"]


@pytest.mark.parametrize(("met", "expected"), [("110", 1), ("100", 0.6), ("101", 0.1), ("001", 0)])
def test_healthbench_gives_points_earned_over_points_possible(preset, met, expected):
    env = preset("healthbench")
    verdict = {"criteria": [{"number": n, "met": it == "1"} for n, it in enumerate(met, 1)]}
    assert score(env.the_grader, *problems(env), "Rest it.", verdict) == pytest.approx(expected)


def test_healthbench_sends_a_lone_message_as_it_is(preset):
    row = ROWS["healthbench"] | {"prompt": ROWS["healthbench"]["prompt"][:1]}
    assert problems(preset("healthbench", [row]))[0].prompt == "My ankle hurts."


@pytest.mark.parametrize("correct", [True, False])
def test_omni_math_is_judged_without_its_unanswered_and_repeated_rows(preset, correct):
    row = ROWS["omni_math"]
    env = preset("omni_math", [row, row | {"problem": "Prove it.", "answer": ""}, row])
    [problem] = problems(env)
    assert score(env.the_grader, problem, r"\boxed{2.5}", {"correct": correct}) == correct
    assert "Rows without an answer are left out: 1." in env.notes()


def test_the_right_theorem_may_stand_under_any_letter(preset):
    rows = list(map(theorem, range(100)))
    env = preset("livemathematicianbench", rows)
    letters = Counter()
    for problem in problems(env):
        options = dict(re.findall(r"^([A-E])\. (\w+)", problem.prompt, re.MULTILINE))
        assert sorted(options.values()) == ["Every", *["Only"] * 4]
        for letter, word in options.items():
            grade = env.the_grader.grade_reply(problem, rf"So it is \boxed{{{letter}}}.")
            assert grade.score == (word == "Every")
            letters[letter] += word == "Every"
    assert min(letters.values()) >= 10
    assert set(preset("livemathematicianbench", rows[::-1]).tasks()) == set(env.tasks())


def test_officeqa_hands_an_agent_the_bulletins(preset, tmp_path):
    env = preset("officeqa")
    assert problems(env)[0].folder == (tmp_path / BULLETINS).resolve()
    bulletin = tmp_path / BULLETINS / "treasury_bulletin_1950_01.txt"
    bulletin.write_text("Spent: more")
    assert preset("officeqa").tasks() != env.tasks()
    bulletin.unlink()
    bulletin.parent.rmdir()
    with pytest.raises(InputError, match=BULLETINS):
        preset("officeqa")


@pytest.mark.parametrize(
    ("reference", "reply", "tolerance", "expected"),
    [
        ("200", "201", 0, 0),
        ("200", "201", 0.01, 1),
        ("200", "203", 0.01, 0),
        ("-12.5", "($12.5)", 0, 1),
        ("7 million", "7", 0, 1),
        ("7 million", "7 billion", 0, 0),
        ("7 million", "7,000,000", 0, 0),
        ("36", "36 in 1962", 0, 1),
        ("36", "36 or 37", 0, 0),
        ("June 1962", "1962", 0, 0),
        ("June 1962", "July 1962", 0, 0),
        ("[4, 310500]", "[4,310,500]", 0, 1),
        ("[4, 9]", "[9, 4]", 0, 0),
        ("[Ohio, 0.25]", "Ohio, at 0.25", 0, 1),
        ("Highway (HTF) Fund", "highway fund", 0, 1),
        ("Highway Fund", "not the Highway Fund", 0, 0),
    ],
)
def test_officeqa_compares_figures_scales_and_words(reference, reply, tolerance, expected):
    grader = load_grader("officeqa", {"tolerance": tolerance})
    assert score(grader, Problem("1", "", (reference,)), reply) == expected


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=5))
def test_officeqa_reads_a_list_however_its_thousands_are_grouped(values):
    grader, problem = load_grader("officeqa", {}), Problem("1", "", (str(values),))
    assert score(grader, problem, ", ".join(f"{it:,}" for it in values)) == 1
    assert score(grader, problem, str([*values[:-1], values[-1] + 0.5])) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(ROWS.keys() - {"healthbench", "omni_math"}))
def test_a_study_plays_the_preset_by_its_name(write, tmp_path, name):
    studies = Studies(None, tmp_path / "outputs")
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    studies.play(f"env={name}", f"env.path={write([ROWS[name]])}", "content=none", "repeats=20")
    # The simulated executor gives the reference in some of its replies.
    assert {it.score for it in studies.folder.episodes().values()} == {0, 1}
