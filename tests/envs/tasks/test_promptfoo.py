"""The expected scores follow promptfoo's handlers, in src/csv.ts and src/assertions."""

import asyncio
import csv
import json

import pytest

from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.graders import Attempt
from tests.support.grading import ScriptedJudge


@pytest.fixture
def suite(tmp_path):
    def make(content, name="tests.yaml", **keys):
        if isinstance(content, str):
            (tmp_path / name).write_text(content)
        else:
            with (tmp_path / (name := "tests.csv")).open("w", newline="") as file:
                csv.writer(file).writerows(content)
        env = OwnTasks(path=str(tmp_path / name), **{"grader": "auto", "answers": "auto", **keys})
        env.check(env.tasks())
        return env

    return make


def scores(env, *replies, judge=None):
    problem = env.problem(env.tasks()[0])
    return [asyncio.run(env.the_grader.grade(problem, Attempt(it), judge)).score for it in replies]


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("Oslo", "Oslo", "oslo"),
        ("contians:Oslo", "contians:Oslo", "Oslo"),
        ("equals: 7", "7", "7.0"),
        ("contains:Oslo", "In Oslo.", "in oslo"),
        ("icontains: oslo", "OSLO", "Bern"),
        ("not-contains:sorry", "Oslo", "I am sorry"),
        ("contains-all:a, b", "b a", "a"),
        ('icontains-any:"x, y",z', "X, Y", "x"),
        ("starts-with:Yes", "Yes, it is", "Oh, Yes"),
        (r"regex:^\d{4}$", "2024", "٢٠٢٤"),
        ("is-json", '{"a": 1}', "NaN"),
        ("contains-json", 'Here: {"a": {"b": "}"}}.', "Here: {a}"),
        ("word-count:2", "two words", "one"),
        ("contains:{{ q }}", "Where? Here.", "Here."),
    ],
)
def test_a_cell_is_an_assertion(suite, cell, right, wrong):
    env = suite([("q", "__expected"), ("Where?", cell)])
    assert env.opening(env.tasks()[0]) == "Where?"
    assert scores(env, right, wrong) == [1, 0]


def test_all_must_hold_unless_there_is_a_threshold(suite):
    cells = [
        ("q", "__expected1", "__expected2", "__expected3"),
        ("Q", "contains:a", "contains:b", ""),
    ]
    assert scores(suite(cells), "ab", "a") == [1, 0]
    checks = [{"type": "contains", "value": "a", "weight": 3}, {"type": "contains", "value": "b"}]
    tests = json.dumps([{"vars": {"q": "Q"}, "assert": checks, "threshold": 0.75}])
    assert scores(suite(tests, "tests.json"), "a", "b") == [1, 0]


def test_a_config_gives_its_prompt_defaults_and_files(suite, tmp_path):
    (tmp_path / "more.csv").write_text("word,__expected\nsun,contains:sol\n")
    env = suite("""
prompts: ['Say {{ word }} in {{ tongue }}.']
defaultTest: {vars: {tongue: Danish}, assert: [{type: not-contains, value: no}]}
tests:
  - {vars: {word: 007, tongue: [Dutch, Czech]}, assert: [{type: contains, value: 1.10}]}
  - file://more.csv
""")
    prompts = ["Say 007 in Dutch.", "Say 007 in Czech.", "Say sun in Danish."]
    assert list(map(env.opening, env.tasks())) == prompts
    assert scores(env, "1.10", "no 1.10", "1.1") == [1, 0, 0]
    assert not env.needs_judge


def test_a_prompt_may_be_a_conversation(suite, tmp_path):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{ q }}"}]
    (tmp_path / "chat.json").write_text(json.dumps(chat))
    env = suite("""
prompts: [file://chat.json]
tests: [{vars: {q: 'Say "{}"'}, assert: [{type: equals, value: {a: [1, true]}}]}]
""")
    assert env.conversation(env.tasks()[0]) == ("Be brief.", ({**chat[1], "content": 'Say "{}"'},))
    assert scores(env, '{"a":[1,true]}', '{"a": []}') == [1, 0]


@pytest.mark.parametrize("met", [True, False])
def test_a_rubric_goes_to_the_judge(suite, met):
    env = suite([("q", "__expected"), ("Q", "grade: is polite")])
    judge = ScriptedJudge(json.dumps({"criteria": [{"number": 1, "reason": "So.", "met": met}]}))
    assert (env.needs_judge, scores(env, "Thanks", judge=judge)) == (True, [met])
    assert "is polite" in judge.requests[0].user


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([("q", "__expected"), ("Q", "javascript:output.length")], "Row 2 .* javascript"),
        ([("q", "__expected"), ("Q", "similar(0.8):Hi")], "assertion similar"),
        ([("q", "__expected"), ("Q", "file://check.py")], "assertion file"),
        ([("q", "__expected"), ("Q", "regex:(")], "Row 2 .* regex cannot be used"),
        ([("q", "__expected"), ("Q", "")], "Row 2 .* no assertion"),
        ([("a", "b", "__expected"), ("1", "2", "x")], "no prompt for its variables: a, b"),
        ("- {vars: {q: Q}, assert: [{type: is-json, value: {type: object}}]}", "schema"),
        ("- {vars: {q: Q}, assert: [{type: is-json, transform: x}]}", "Record 1 .* transform"),
        ("prompts: [a, b]\ntests: [{vars: {q: Q}, assert: [{type: is-json}]}]", "2 prompts"),
        ("providers: [echo]\ntests: file://absent.csv", "absent.csv, which is no file"),
    ],
)
def test_what_is_not_run_is_refused_by_name(suite, content, message):
    with pytest.raises(InputError, match=message):
        suite(content)


def test_assertions_are_never_taken_for_answers(suite):
    with pytest.raises(InputError, match=r"env\.grader=promptfoo"):
        suite([("question", "__expected"), ("Q", "contains:a")], grader="exact")
    assert scores(suite([("question", "__expected"), ("Q", "a")], grader="exact"), "A") == [1]
