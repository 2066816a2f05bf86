import json
import random

import pytest
from backports.zstd import zipfile

from skillrc import InputError, analyze
from skillrc.sources.load import load
from skillrc.sources.outcomes import Reading
from tests.support.outcomes import warning

DATE = "2026-01-02T03-04-05.678"


def inspect_log(path, values, task="qa", planned=None, target="x"):
    samples = [
        {"id": n, "epoch": 1, "target": target}
        | (
            {"error": {"message": "Outage"}}
            if value is None
            else {"scores": {"match": {"value": value}}}
        )
        for n, value in enumerate(values)
    ]
    dataset = {"sample_ids": list(range(planned or len(values)))}
    spec = {"run_id": "r", "task": task, "model": "m", "dataset": dataset, "config": {}}
    path.write_text(json.dumps({"version": 2, "eval": spec, "samples": samples}))
    return path


def lm_eval_run(folder, **filters):
    folder.mkdir()
    lines = [
        {"doc_id": n, "filtered_resps": [], "filter": name, "metrics": ["acc"], "acc": score}
        for name, scores in filters.items()
        for n, score in enumerate(scores)
    ]
    (folder / f"samples_sums_{DATE}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (folder / f"results_{DATE}.json").write_text('{"results": {}, "n-shot": {}, "model_name": "m"}')
    return folder


def test_inspect_errors_and_samples_never_reached_are_not_failures(tmp_path):
    none = inspect_log(tmp_path / "a.json", ["I", "P", "C", "C"])
    true = inspect_log(tmp_path / "b.json", ["C", 1.0, None], task="qa_with_skill", planned=4)
    results = analyze([f"none={none}", f"true={true}"])
    assert (results["tasks"], results["effects"][0]["estimate"], results["complete"]) == (
        2,
        0.75,
        False,
    )
    assert "2 of 8 episodes have no score" in warning(results, "unfinished")


def test_an_archive_in_zstandard_that_was_cut_short(tmp_path):
    log = json.loads(inspect_log(tmp_path / "a.json", ["C", "I"], planned=3).read_text())
    with zipfile.ZipFile(tmp_path / "a.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        for sample in log.pop("samples"):
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
        archive.writestr("_journal/start.json", json.dumps(log))
    results = analyze(f"true={tmp_path / 'a.eval'}")
    assert (results["means"][0]["mean"], results["complete"]) == (0.5, False)


def test_logs_of_different_tasks_are_not_paired(tmp_path):
    none, true = (
        inspect_log(tmp_path / "a.json", ["I"]),
        inspect_log(tmp_path / "b.json", ["C"], target="y"),
    )
    with pytest.raises(InputError, match="not the same tasks"):
        analyze([f"none={none}", f"true={true}"])
    with pytest.raises(InputError, match="say which arm"):
        analyze(none)
    with pytest.raises(InputError, match="no arm ture"):
        analyze(f"ture={none}")


def test_lm_eval_filters_are_never_mixed(tmp_path):
    none = lm_eval_run(tmp_path / "a", strict=[0, 0], loose=[1, 0])
    true = lm_eval_run(tmp_path / "b", strict=[1, 1], loose=[1, 1]) / f"results_{DATE}.json"
    with pytest.raises(InputError, match=r"several metrics.*acc,loose, acc,strict"):
        analyze([f"none={none}", f"true={true}"])
    for metric, gain in (("acc,strict", 1), ("acc,loose", 0.5)):
        (row,) = analyze([f"none={none}", f"true={true}"], metric=metric)["effects"]
        assert (row["executor"], row["estimate"]) == ("m", gain)


def means(results):
    return [row["mean"] for row in results["means"]]


def doubts(source):
    return load(source, Reading()).table["doubt"].to_list()


def edited(path, change):
    change(log := json.loads(path.read_text()))
    path.write_text(json.dumps(log))
    return path


def test_an_error_that_inspect_scored_counts_and_is_in_doubt(tmp_path):
    none = inspect_log(tmp_path / "a.json", "CCCI")
    true = inspect_log(tmp_path / "b.json", "CCII")
    edited(true, lambda log: [it.update(error={"message": "Boom"}) for it in log["samples"][2:]])
    results = analyze([f"none={none}", f"true={true}"])
    assert means(results) == [0.75, 0.5]
    assert doubts(f"true={true}") == [None, None, "missing", "missing"]


def with_epochs(path, epochs, **reduced):
    """`epochs` has each sample's grades, and `reduced` what each reducer made of them."""

    def change(log):
        log["eval"]["config"] = {"epochs": len(epochs[0]), "epochs_reducer": list(reduced)}
        log["samples"] = [
            {"id": n, "epoch": epoch, "scores": {"match": {"value": grade}}}
            for n, grades in enumerate(epochs)
            for epoch, grade in enumerate(grades, start=1)
        ]
        log["reductions"] = [
            {
                "scorer": "match",
                "reducer": name,
                "samples": [{"sample_id": n, "value": it} for n, it in enumerate(values)],
            }
            for name, values in reduced.items()
        ]

    return edited(inspect_log(path, epochs), change)


def test_epochs_are_reduced_as_inspect_reduced_them(tmp_path):
    one = with_epochs(tmp_path / "a.json", ["CI", "CC"], at_least_2=[0, 1])
    two = with_epochs(tmp_path / "b.json", ["CI", "IC"], at_least_2=[0, 0], max=["C", "C"])
    assert means(analyze(f"none={one}")) == [0.5]
    both = [f"none={one}", f"true={two}"]
    with pytest.raises(InputError, match=r"several metrics.*match,at_least_2, match,max"):
        analyze(both)
    assert means(analyze(both, metric="match,at_least_2")) == [0.5, 0]
    assert means(analyze(both, metric="match,mean")) == [0.75, 0.5]
    with_epochs(two, ["CI", "IC"], max=["C", "C"])
    with pytest.raises(InputError, match="in different ways: at_least_2 in"):
        analyze(both)
    with pytest.raises(InputError, match="before its epochs were reduced by max"):
        analyze(f"true={edited(two, lambda log: log.pop('reductions'))}")


def test_an_epoch_without_a_score_leaves_the_mean_of_the_others(tmp_path):
    def fail(log):
        log["samples"][0].update(scores=None, error={"message": "Boom"})
        log["results"] = {"scores": []}

    log = edited(with_epochs(tmp_path / "a.json", ["CCI", "CCC"], mean=[0.5, 1]), fail)
    assert means(analyze(f"true={log}")) == [0.75]
    assert doubts(f"true={log}") == ["missing", *[None] * 5]


def test_a_figure_that_is_no_mean_of_the_scores_is_pointed_out(tmp_path):
    results = {"scores": [{"name": "match", "metrics": {"accuracy": {"value": 0.9}}}]}
    log = edited(inspect_log(tmp_path / "a.json", "CI"), lambda it: it.update(results=results))
    assert "reports 0.9" in warning(analyze(f"true={log}"), "other_mean")


def asked(path, numbers, wording="{}"):
    """A log whose ids are places, and in which only the even questions are answered rightly."""

    def change(log):
        for sample, number in zip(log["samples"], numbers, strict=True):
            sample["input"] = wording.format(f"What is {number} doubled?")

    return edited(inspect_log(path, ["CI"[it % 2] for it in numbers]), change)


@pytest.mark.parametrize("wording", ["{}", "Be careful.\n{}\nAnswer:"])
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_samples_are_paired_by_question(tmp_path, seed, wording):
    numbers = random.Random(seed).sample(range(14), 14)
    none = asked(tmp_path / "a.json", range(14))
    true = asked(tmp_path / "b.json", numbers, wording)
    table = load([f"none={none}", f"true={true}"], Reading()).table
    scores = table.group_by("task").agg("score")["score"].to_list()
    assert sorted(scores) == [[0, 0]] * 7 + [[1, 1]] * 7


def test_other_questions_under_the_same_ids_are_not_paired(tmp_path):
    none = asked(tmp_path / "a.json", [1, 2, 3])
    true = asked(tmp_path / "b.json", [1, 2, 3], "Be careful. {}")
    assert analyze([f"none={none}", f"true={true}"])["tasks"] == 3
    with pytest.raises(InputError, match="different questions"):
        analyze([f"none={none}", f"true={asked(true, [4, 5, 6])}"])


def test_lm_eval_filters_without_names_are_not_repeats(tmp_path):
    folder = lm_eval_run(tmp_path / "a", strict=[0, 0], loose=[1, 0])
    samples = folder / f"samples_sums_{DATE}.jsonl"
    samples.write_text(samples.read_text().replace('"filter"', '"other"'))
    with pytest.raises(InputError, match=r"several metrics.*acc,1, acc,2"):
        analyze(f"none={folder}")
    assert means(analyze(f"none={folder}", metric="acc,2")) == [0.5]
    config = {"sums": {"filter_list": [{"name": "strict"}, {"name": "loose"}]}}
    edited(folder / f"results_{DATE}.json", lambda it: it.update(configs=config))
    assert means(analyze(f"none={folder}", metric="acc,strict")) == [0]
