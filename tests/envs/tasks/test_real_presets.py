"""The presets of HotpotQA, AIME, PubMedQA, WikiTableQuestions and IFBench."""

import asyncio
import json

import polars as pl
import pytest

from skillrc.graders import Attempt
from skillrc.store.records import Transcript
from tests.support.ifbench import use_nltk_data
from tests.support.studies import Studies, design_of

FILES = {
    "hotpotqa": ("hotpotqa_dev_simplified.json", 7405),
    "aime": ("aime24.jsonl", 30),
    "pubmedqa": ("pubmedqa_test500.json", 500),
    "wtq": ("wtq/pristine-unseen-tables.first200.tsv", 200),
    "ifbench": ("ifbench_test.jsonl", 300),
}
HOTPOT = {"question": "Who?", "answer": "Ann Lee", "type": "bridge"}
# A row shaped as on Hugging Face, a part of the prompt, a right and a wrong reply.
HUB = {
    "hotpotqa": (
        {
            "id": "7",
            **HOTPOT,
            "context": {"title": ["A", "B"], "sentences": [["x.", " y."], ["z."]]},
        },
        "A: x. y.\n\nB: z.\n\nQuestion: Who?",
        "Answer: ann lee",
        "Answer: Bo",
    ),
    "aime": (
        {"id": 7, "problem": "How many?", "solution": "Count.", "answer": "025"},
        "How many?",
        r"So $\boxed{25}$, in 3 steps.",
        r"Not 25 but \boxed{250}",
    ),
    "pubmedqa": (
        {
            "pubid": 7,
            "question": "Does it?",
            "context": {"contexts": ["Aim.", "Result."], "labels": ["AIM", "RESULTS"]},
            "long_answer": "It does not.",
            "final_decision": "no",
        },
        "conclusion:\nAim.\nResult.\n\nQuestion: Does it?",
        "Yes, it was tried.\nAnswer: No.",
        "There is no proof.\nAnswer: maybe",
    ),
    "wtq": (
        {
            "id": "7",
            "question": "Which?",
            "answers": ["Oslo", "Bern"],
            "table": {"header": ["City", "No"], "rows": [["Oslo", "1"]], "name": "csv/1.tsv"},
        },
        "table:\nCity | No\nOslo | 1\n\nQuestion: Which?",
        "Answer: Bern | Oslo",
        "Oslo",
    ),
    "ifbench": (
        {
            "key": "7",
            "prompt": "Give 2 numbers.",
            "instruction_id_list": ["count:numbers"],
            "kwargs": [{"N": 2.0, "word": None}],
        },
        "Give 2 numbers.",
        "4 and 5",
        "4",
    ),
}


def environment(name, path, *more):
    design = design_of(f"env={name}", f"env.path={path}", "executor=simulated", *more)
    return design.environment(design.cells[0])


def scores(env, replies):
    async def graded():
        grades = (env.the_grader.grade(env.problem(t), Attempt(r), None) for t, r in replies)
        return [(await grade).score for grade in grades]

    return asyncio.run(graded())


@pytest.mark.parametrize("name", HUB)
def test_reads_the_columns_of_the_hugging_face_copy(name, tmp_path):
    row, shown, right, wrong = HUB[name]
    pl.DataFrame([row]).write_parquet(tmp_path / "copy.parquet")
    env = environment(name, tmp_path / "copy.parquet")
    (task,) = env.tasks()
    env.check([task])
    assert task.id == "7"
    assert shown in env.opening(task)
    assert scores(env, [(task, right), (task, wrong)]) == [1, 0]


def test_hotpotqa_shows_the_paragraphs_of_the_official_file(tmp_path):
    row = {"_id": "7", **HOTPOT, "context": [["A", ["x.", " y."]], ["B", ["z."]]]}
    (tmp_path / "dev.json").write_text(json.dumps([row]))
    env = environment("hotpotqa", tmp_path / "dev.json", "env.grading.metric=em")
    (task,) = env.tasks()
    assert env.opening(task).startswith(HUB["hotpotqa"][1])
    assert scores(env, [(task, "Answer: Ann")]) == [0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hotpotqa", "aime", "pubmedqa", "wtq"])
def test_real_reference_answers_score_1_and_others_do_not(name, real_data):
    file, count = FILES[name]
    env = environment(name, real_data / "tasks" / file)
    tasks = env.tasks()
    env.check(tasks)
    right = [(task, f"I see.\nAnswer: {env.problem(task).answers[0]}") for task in tasks]
    assert scores(env, right) == [1] * count
    assert not any(scores(env, [(task, "Answer: 987654") for task in tasks]))


@pytest.mark.slow
def test_every_real_ifbench_task_can_be_checked(real_data, tmp_path, monkeypatch):
    use_nltk_data(tmp_path, monkeypatch)
    file, count = FILES["ifbench"]
    env = environment("ifbench", real_data / "tasks" / file)
    env.check(env.tasks())
    assert scores(env, [(task, "") for task in env.tasks()]) == [0] * count


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_small_model_plays_real_tasks(name, real_data, tmp_path, monkeypatch):
    use_nltk_data(tmp_path / "nltk", monkeypatch)
    path = real_data / "tasks" / FILES[name][0]
    studies = Studies(None, tmp_path)
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    arguments = ("executor=smol135", "content=none", "tasks=3", "env.max_tokens=16")
    studies.play(f"env={name}", f"env.path={path}", *arguments)

    env = environment(name, path)
    tasks = {env.opening(task): task for task in env.tasks()}
    transcripts = list(studies.folder.reader(Transcript))
    replies = [(tasks[it.opening], it.turns[0].reply.strip()) for it in transcripts]
    episodes = studies.folder.episodes()
    assert [it.finished for it in episodes.values()] == [True] * 3
    assert all(reply for _, reply in replies)
    assert [episodes[it.episode].score for it in transcripts] == scores(env, replies)
