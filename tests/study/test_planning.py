from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.agent.react import ReAct
from skillrc.envs import Task
from skillrc.envs.depot import Depot
from skillrc.study.planning import episode_key
from skillrc.study.splits import playing_order
from tests.support.studies import ARMS, GPT, write_skill
from tests.support.tokenizers import SKILL, counter, trained

TASKS = [Task(f"{family}{n}", "", family, "") for family in "abc" for n in range(5)]


def keys(plan):
    return {cell.levels["content"]: set(cell.keys) for cell in plan.cells}


@given(st.permutations(TASKS), st.integers(0, 99), st.integers(1, 15))
def test_every_prefix_is_balanced_whatever_order_the_tasks_were_listed_in(listed, seed, size):
    order = playing_order(listed, seed)
    assert order == playing_order(TASKS, seed) != playing_order(TASKS, seed + 1)
    counts = Counter(dict.fromkeys("abc", 0) | Counter(task.family for task in order[:size]))
    assert max(counts.values()) - min(counts.values()) <= 1


def test_paired_prompts_are_byte_identical_outside_the_skill_block(studies, server, tmp_path):
    trained("joining").save(str(tmp_path / "tokenizer.json"))
    # All arms then act alike, so their later prompts can be compared as well.
    alike = {"base_rate": 1, "context_effect": 0, "content_effect": 0}
    server.executor = server.executor.model_copy(update=alike)
    tokenizer = f"executor.tokenizer={tmp_path}"
    studies.play(*GPT, ARMS, "tasks=4", "budget=400", "concurrency=1", tokenizer)
    episodes = []
    for system, user in server.calls:
        if "\n> " not in user:
            episodes.append([])
        episodes[-1].append((system, user))
    assert len(episodes) == 4 * 3 * 3
    count, orders = counter("joining"), set()
    for task in range(4):
        for pair in range(3):
            none, true, placebo = episodes[9 * task + pair : 9 * task + 9 : 3]
            assert len(none) > 3
            for bare, *others in zip(none, true, placebo, strict=True):
                blocks = []
                for system, user in others:
                    before, _, block = system.partition("\n\n## Retrieved experience\n\n")
                    assert (before, user) == bare
                    blocks.append(block.split("\n\n"))
                assert count(others[0][0]) == count(others[1][0])
                assert set(blocks[0]) < set(SKILL)
                for item, control in zip(*blocks, strict=True):
                    assert control != item
                    assert sorted(control.split()) == sorted(item.split())
                orders.add(tuple(blocks[0]))
    assert len(orders) > 1


def test_the_key_covers_what_can_change_a_result_and_nothing_else(studies, tmp_path):
    def changed(*arguments):
        after = keys(studies.plan(ARMS, "tasks=2", "demo_pair=01", *arguments))
        return {content for content in after if after[content] != before[content]}

    before = keys(studies.plan(ARMS, "tasks=2", "demo_pair=01"))
    copy = write_skill(tmp_path / "copy.jsonl", SKILL)
    edited = write_skill(tmp_path / "edited.jsonl", [*SKILL, "Never give up on the search."])
    assert changed(f"skill={copy}", "concurrency=3", "budget=3000", "study=other") == set()
    assert changed(f"skill={edited}") == changed("presentation=as_written") == {"true", "placebo"}
    for setting in ("executor.seed=1", "env.max_steps=9", "env.max_calls=9", "demo_pair=12"):
        assert changed(setting) == {"none", "true", "placebo"}


def test_a_task_that_keeps_its_id_and_changes_its_content_gets_another_key():
    player, task = ReAct(Depot(), ()), Task("P1", "glass", "", "")
    tasks = (task, replace(task, family="other"), replace(task, content_hash="wool"))
    first, refiled, edited = (episode_key({}, player, it, ()) for it in tasks)
    assert first == refiled != edited


def test_the_irrelevant_arm_is_sent_no_true_item(studies):
    plan = studies.plan("content=irrelevant", "tasks=1", "demo_pair=01", "budget=100")
    (cell,) = plan.cells
    true, sent = plan.block(cell.selected[0]), plan.block(cell.sent[0])
    assert len(sent) == len(true) > 1
    assert not {*sent} & {*true}


def test_the_no_skill_arm_is_played_once_for_all_presentations(studies):
    analysis = studies.play("content=none,true", "presentation=bm25,as_written", "tasks=2")
    assert (len(analysis.outcomes.table), len(studies.folder.episodes())) == (24, 18)
    assert analysis.results["executors"][0]["episodes"] == 18
    assert [row["where"] for row in analysis.results["effects"]] == [
        {"presentation": "bm25"},
        {"presentation": "as_written"},
    ]


def test_a_study_can_grow_and_is_marked(studies, server):
    small = studies.play(*GPT, "content=none,true", "tasks=2", "demo_pair=01")
    large = studies.play(*GPT, ARMS, "tasks=3", "demo_pair=01")
    assert set(small.outcomes.table["episode"]) < set(large.outcomes.table["episode"])
    replayed = small.outcomes.table.filter(position=0)["calls"].sum()
    assert len(server.calls) == large.outcomes.table["calls"].sum() + replayed
    assert "enlarged" in [warning["kind"] for warning in large.results["warnings"]]
    assert studies.play(*GPT, "content=true", "tasks=1", "demo_pair=01").results == large.results


def test_an_executor_that_joins_leaves_the_placebo_as_it_was(studies, server, tmp_path):
    trained("joining").save(str(tmp_path / "tokenizer.json"))
    first = studies.play("content=placebo", "tasks=2", "demo_pair=01").outcomes.studies[0][1]
    joined = ("executor=simulated,gpt", f"executors.gpt.tokenizer={tmp_path}")
    second = studies.play("content=placebo", "tasks=2", "demo_pair=01", *joined).outcomes.studies[
        0
    ][1]
    assert second.cells[0].keys == first.cells[0].keys
    assert "placebo_length" not in [notice.kind for notice in second.warnings]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("analysis.margin=0.2", r"frozen with analysis\.margin=0\.05"),
        ("seed=1", "frozen with seed=0"),
        ("executor.base_rate=0.4", r"base_rate=0\.5 for simulated, which is now 0\.4"),
        ("env.max_steps=50", "step or call limits"),
        ("budget=200", "another skill"),
        ("content=placebo", "has executor=simulated content=true .* ask for all of that"),
    ],
)
def test_a_study_with_results_is_not_changed(studies, change, message):
    before = studies.play("tasks=1", "demo_pair=01").outcomes.studies[0][1]
    with pytest.raises(InputError, match=message):
        studies.plan("tasks=1", "demo_pair=01", change)
    assert studies.folder.plan() == before


def test_a_skill_that_cannot_be_scrambled_is_not_audited_against_itself(studies, server, tmp_path):
    skill = write_skill(tmp_path / "terse.jsonl", ["[look] ...", "[put] ..."])
    with pytest.raises(InputError, match="would be the skill itself"):
        studies.plan(*GPT, ARMS, f"skill={skill}")


def test_a_part_of_a_study_selects_the_items_that_the_whole_did(studies, server, tmp_path):
    trained("joining").save(str(tmp_path / "tokenizer.json"))
    shared = ("budget=300", "tasks=2", "demo_pair=01")
    whole = studies.play(*shared, "executor=simulated,gpt", f"executors.gpt.tokenizer={tmp_path}")
    assert studies.play(*shared).results == whole.results


def test_a_new_study_points_to_one_that_it_could_grow_from(studies, capsys):
    studies.play("content=none", "tasks=2", "study=first")
    studies.plan("content=none", "tasks=3")
    assert "6 of these episodes were already played" in capsys.readouterr().out
