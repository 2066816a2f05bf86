import json

import pytest
from backports.zstd import zipfile

from skillrc import InputError, analyze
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
