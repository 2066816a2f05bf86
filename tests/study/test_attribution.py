import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.attribution.design import stage_sizes
from skillrc.attribution.results import analyze_attribution
from skillrc.kinds import status_of
from skillrc.skills.read import read_skill
from skillrc.skills.skill import block_tokens
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Call, Transcript
from tests.support.attribution import RULES, Attributions
from tests.support.studies import preview
from tests.support.tokenizers import counter, trained

pytestmark = pytest.mark.slow


@pytest.fixture
def sums(tmp_path):
    return Attributions(tmp_path)


def bought(path):
    folders = (StudyFolder(it.parent) for it in path.rglob("plans"))
    return sum(not call.reused for folder in folders for call in folder.reader(Call))


def test_it_finds_the_planted_items_prunes_the_rest_and_buys_nothing_twice(sums):
    results, outcomes = sums.play(test=False)
    verdicts = [row["verdict"] for row in results["effects"]]
    assert verdicts == ["undecided", "helps", "hurts", "undecided", "undecided"]
    for row, truth in zip(results["effects"], [0, 0.45, -0.45, 0, 0], strict=True):
        assert row["low"] < truth < row["high"]
    assert (results["complete"], results["test"]) == (False, [])
    assert status_of(StudyFolder(sums.path))["state"] == "stopped"

    sent = {it.episode: it.prompts[0].system for it in StudyFolder(sums.path).reader(Transcript)}
    for episode, numbers in outcomes.select("episode", "true_items").iter_rows():
        whole = [str(n) for n, rule in enumerate(RULES, 1) if rule in sent[episode]]
        assert whole == numbers.split()

    results, _ = sums.play()
    pruned = read_skill(sums.path / results["pruned"]["path"])
    assert pruned.items == tuple(it["text"] for it in results["items"] if it["kept"])
    assert f"- {RULES[1]}" in pruned.items
    assert f"- {RULES[2]}" not in pruned.items
    (test,) = results["test"]
    assert test["low"] < 0.45 < test["high"]
    assert test["estimate"] == pytest.approx(test["pruned"] - test["full"])
    assert (test["no_worse"], results["complete"]) == (True, True)
    assert "better than the full one on simulated" in results["sentence"]

    def tasks(folder):
        return {task.content_hash for task in StudyFolder(folder).plan().tasks}

    assert not tasks(sums.path) & tasks(sums.path / "test")
    assert outcomes.group_by("task").agg(pl.col("stage").n_unique())["stage"].max() == 1
    before = bought(sums.path)
    assert sums.play().results == results
    assert bought(sums.path) == before

    with pytest.raises(InputError, match=r"frozen with attribute.keep=promising.*reuse=sums"):
        sums.plan("attribute.keep=helpful")
    lean, _ = sums.play("attribute.keep=helpful", "study=lean", "reuse=sums")
    assert [item["kept"] for item in lean["items"]] == [False, True, False, False, False]
    # Only the new pruned skill's episodes.
    assert bought(sums.path.with_name("lean")) == test["tasks"]


def test_each_pair_has_every_item_true_once_and_the_skill_s_footprint(sums, tmp_path):
    trained("joining").save(str(tmp_path / "tokenizer.json"))
    plan = sums.plan(f"executor.tokenizer={tmp_path}", "attribute.episodes=100")
    count = counter("joining")
    true = read_skill(sums.skill).as_written
    for first, second in zip(plan.cells[::2], plan.cells[1::2], strict=True):
        for blocks in zip(map(plan.block, first.sent), map(plan.block, second.sent), strict=True):
            assert [[a, b].count(it) for a, b, it in zip(*blocks, true, strict=True)] == [1] * 5
            assert {block_tokens(it, count) for it in blocks} == {block_tokens(true, count)}


def test_an_executor_keeps_its_episodes_when_one_with_another_tokenizer_joins(sums, tmp_path):
    for style in ("joining", "gpt2"):
        (tmp_path / style).mkdir()
        trained(style).save(str(tmp_path / style / "tokenizer.json"))
    design = sums.design(f"executor.tokenizer={tmp_path / 'joining'}", "attribute.episodes=60")
    (first,) = design.executors.values()
    second = first.model_copy(
        update={"tokenizer": str(tmp_path / "gpt2"), "config": {**first.config, "base_rate": 0.51}}
    )
    its_cells = [
        it.model_copy(update={"levels": {**it.levels, "executor": "second"}}) for it in design.cells
    ]
    both = {"executors": {**design.executors, "second": second}}
    both["cells"] = (*design.cells, *its_cells)
    (alone, _), (joined, _) = preview(design, print), preview(design.model_copy(update=both), print)
    assert joined.cells[: len(alone.cells)] == alone.cells
    true = block_tokens(read_skill(sums.skill).as_written, counter("gpt2"))
    assert {n for cell in joined.cells[len(alone.cells) :] for n in cell.skill_tokens} == {true}


def test_tasks_that_are_never_solved_are_said_to_show_nothing(sums):
    never = ("executor.base_rate=0", "executor.item_effects=[]", "attribute.episodes=60")
    results, _ = sums.play(*never, test=False)
    assert "floor" in {warning["kind"] for warning in results["warnings"]}


def test_an_interrupted_one_uses_its_complete_start_and_prunes_nothing(sums):
    plan, (whole, _) = sums.plan(), sums.play(test=False)
    (log,) = (sums.path / "episodes").iterdir()
    lost = plan.cells[0].keys[100]
    log.write_text("".join(it for it in log.read_text().splitlines(True) if lost not in it))
    results, _ = analyze_attribution(StudyFolder(sums.path))
    assert sum(results["executors"][0]["tasks"].values()) == 100
    assert {item["kept"] for item in results["items"]} == {None}
    assert (results["pruned"], results["complete"]) == (None, False)
    assert sums.play(test=False).results["effects"] == whole["effects"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("attribute.episodes=30", "cannot tell 5 items apart"),
        ("attribute.by=section", "single section"),
        ("attribute.fdrr=0.2", "attribute.fdr"),
        ("presentation=bm25", "presentation has no place"),
        ("content=mixed,true", "sweeps only executors"),
        ("tasks=4", "needs 5 tasks each"),
    ],
)
def test_bad_input_is_refused_before_anything_is_played(sums, argument, message):
    with pytest.raises(InputError, match=message):
        sums.plan(argument)
    assert not sums.path.exists()


@settings(max_examples=60)
@given(*(st.integers(*it) for it in [(20, 50_000), (5, 5000), (5, 5000), (2, 256)]))
def test_the_stages_keep_to_the_episodes_and_the_tasks(episodes, train, validation, items):
    try:
        sizes = stage_sizes(episodes, train=train, validation=validation, items=items)
    except InputError:
        assume(False)
    assert (sizes.train + sizes.validation) * sizes.draws <= episodes
    assert sizes.train <= train
    assert sizes.validation <= validation
    assert min(sizes.train, sizes.validation) * sizes.draws >= 4 * items
