import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks
from tests.support.studies import design_of

SIDES = ("train", "validation", "test")


def rows_of(count, **columns):
    return [
        {"question": f"Q{n}", "answer": "A", **{key: it(n) for key, it in columns.items()}}
        for n in range(count)
    ]


def suite(folder, rows, **keys):
    (folder / "t.json").write_text(json.dumps(rows))
    return OwnTasks(path=str(folder / "t.json"), **keys)


def played(folder, rows, **keys):
    env = suite(folder, rows, **keys)
    return {env.opening(task) for task in env.tasks()}


def sides(folder, rows, **keys):
    return [played(folder, rows, split=side, **keys) for side in SIDES]


@settings(max_examples=15)
@given(st.integers(3, 12), st.integers(0, 99), st.randoms(use_true_random=False))
def test_sides_part_the_tasks_by_group_in_any_order(tmp_path_factory, groups, seed, random):
    folder, rows = tmp_path_factory.getbasetemp(), rows_of(24, group=lambda n: n % groups)
    parts = sides(folder, rows, split_seed=seed)
    assert sorted(it for part in parts for it in part) == sorted(it["question"] for it in rows)
    assert sum(len({int(it[1:]) % groups for it in part}) for part in parts) == groups
    random.shuffle(rows)
    assert sides(folder, rows, split_seed=seed) == parts


def test_sides_follow_the_shares_and_the_seed_and_survive_new_tasks(tmp_path):
    parts = sides(tmp_path, rows_of(1000), split_shares=(7, 1, 2))
    assert list(map(len, parts)) == pytest.approx([700, 100, 200], abs=45)
    fewer = sides(tmp_path, rows_of(100), split_shares=(7, 1, 2))
    assert all(map(set.issubset, fewer, parts))
    assert sides(tmp_path, rows_of(100), split_shares=(7, 1, 2), split_seed=1) != fewer


def test_identical_prompts_join_their_groups_and_repeated_rows_count_once(tmp_path):
    rows = rows_of(3, group="abc".__getitem__)
    env = suite(tmp_path, [*rows, {**rows[0], "group": "b"}, rows[2]])
    assert [task.cluster for task in env.tasks()] == ["a", "a", "c", "a"]
    assert "Rows that repeat another are left out: 1." in env.notes()


@pytest.mark.parametrize(
    "labels", ["train", "test", "Train Test", "train dev", "val test", "train valid test_x", "easy"]
)
def test_the_three_names_work_with_any_split_column(tmp_path, labels):
    names = labels.split()
    rows = rows_of(30, split=lambda n: names[n % len(names)])
    parts = sides(tmp_path, rows)
    assert sum(map(len, parts)) == len(set().union(*parts)) == 30
    marked = {it["question"] for it in rows if it["split"].lower().startswith("test")}
    if marked and len(names) > 1:
        assert played(tmp_path, rows) == parts[2] == marked
    else:
        assert len(played(tmp_path, rows)) == 30


def test_spellings_of_one_label_are_one_family_and_one_group(tmp_path):
    labels = ["Géo.", "géo", "ge\u0301o", "géo", "math"].__getitem__
    tasks = suite(tmp_path, rows_of(5, category=labels, group=labels)).tasks()
    assert [(it.family, it.cluster) for it in tasks] == [("géo", "géo")] * 4 + [("math", "math")]


def test_a_twin_of_a_held_out_task_is_never_for_training(tmp_path):
    rows = rows_of(4, split=["train", "train", "dev", "test"].__getitem__)
    rows[0]["question"] = "Q3"
    env = suite(tmp_path, rows, split="all")
    assert [env.is_for_training(task) for task in env.tasks()] == [False, True, False, False]
    assert played(tmp_path, rows, **env.training_settings()) == {"Q1"}


def test_only_the_tasks_in_play_need_answers(tmp_path):
    rows = rows_of(2, split=["dev", "test"].__getitem__, answer=["A", ""].__getitem__)
    rows += [{"question": "T", "answer": "A", "split": "train"}]
    assert played(tmp_path, rows, split="val") == {"Q0"}
    with pytest.raises(InputError, match=r"Record 2 .* empty answer"):
        played(tmp_path, rows)


@pytest.mark.parametrize(("split", "message"), [("tset", "mean test"), ("test", "None of the 2")])
def test_a_split_that_cannot_be_had_is_refused(tmp_path, split, message):
    with pytest.raises(InputError, match=message):
        played(tmp_path, rows_of(2), split=split)


def test_the_keys_arrive_from_the_command_line(tmp_path):
    (tmp_path / "my tasks.csv").write_text("Frage,Antwort (kurz),kind\nQ,007,x")
    design = design_of(
        *("executor=simulated", "content=none", "env=tasks", f"env.path={tmp_path}/my tasks.csv"),
        *("env.columns.question=[q,Frage]", "env.columns.answer=Antwort (kurz)"),
        *("env.columns.family=kind", "env.prompt=Say, {{ question }}"),
        *("env.split=train", "env.split_shares=[1,0,0]"),
    )
    env = design.environment(design.cells[0])
    (task,) = env.tasks()
    assert (task.family, env.opening(task), env.problem(task).answers) == ("x", "Say, Q", ("007",))
