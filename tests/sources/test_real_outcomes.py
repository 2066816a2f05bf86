"""Published results and other tools' real logs."""

import csv
import json
import zipfile

import pytest

from skillrc import InputError, analyze
from tests.support.outcomes import find, warning

pytestmark = pytest.mark.slow
EFFECTS = {
    "true-none": "gain",
    "placebo-none": "context",
    "true-placebo": "content",
    "irrelevant-none": "coherent_context",
    "true-irrelevant": "relevance",
    "irrelevant-placebo": "coherence",
}


def read(path, **wanted):
    with path.open() as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def episodes(counts, prefix=""):
    """Which tasks succeeded was not published, and no point estimate depends on it."""
    return [
        {**row, "task": f"{row.get(prefix, '')}{n}", "score": int(n < int(row["successes"]))}
        for row in counts
        for n in range(int(row["episodes"]))
    ]


@pytest.mark.parametrize("study", ["paper134", "rerun60"])
def test_the_published_point_estimates(real_data, study):
    results = analyze(episodes(read(real_data / "study/outcomes/success_by_pair.csv", study=study)))
    assert results["complete"]
    means = read(real_data / "study/published/means.csv", study=study)
    effects = read(real_data / "study/published/effects.csv", study=study)
    assert (len(means), len(effects)) == (
        len(results["means"]),
        len(results["effects"] + results["gaps"]),
    )
    for row in means:
        ours = find(results["means"], executor=row["executor"], content=row["content"])
        assert round(ours["mean"], 4) == float(row["mean"])
    for row in effects:
        who = (
            {"reference": "gpt-4o-mini"}
            if "minus" in row["executor"]
            else {"executor": row["executor"], "reference": None}
        )
        ours = find(results["effects"] + results["gaps"], effect=EFFECTS[row["contrast"]], **who)
        assert round(ours["estimate"], 4) == float(row["estimate"])


def test_counts_by_family_give_the_same_estimates(real_data):
    counts = read(real_data / "study/outcomes/success_by_family.csv", study="rerun60")
    results = analyze(episodes(counts, prefix="family"))
    assert round(find(results["gaps"], effect="gain")["estimate"], 4) == -0.0667
    row = find(results["breakdowns"], level="puttwo", effect="gain", executor="gpt-4o-mini")
    assert row["estimate"] == pytest.approx((16 - 8) / 30)


def test_the_reflexion_table(real_data):
    path = real_data / "outcomes/reflexion_alfworld_trial6.csv"
    wins = [sum(int(row["score"]) for row in read(path, content=arm)) for arm in ("none", "true")]
    results = analyze(path)
    assert [row["mean"] * 134 for row in results["means"]] == pytest.approx(wins)
    assert (results["tasks"], results["complete"], results["effects"][0]["verdict"]) == (
        134,
        True,
        "helps",
    )


def test_real_inspect_logs_give_the_accuracy_that_they_report(real_data):
    logs = sorted(path for path in (real_data / "outcomes/inspect").rglob("*.*") if path.is_file())
    assert len(logs) == 7
    for path in logs:
        log = json.loads(
            zipfile.ZipFile(path).read("header.json")
            if path.suffix == ".eval"
            else path.read_text()
        )
        if not log["results"]["scores"]:
            with pytest.raises(InputError, match="no scored sample"):
                analyze(f"true={path}")
            continue
        (mean,) = analyze(f"true={path}")["means"]
        assert (mean["executor"], mean["episodes"]) == (
            log["eval"]["model"],
            log["results"]["total_samples"],
        )
        assert mean["mean"] == pytest.approx(
            log["results"]["scores"][0]["metrics"]["accuracy"]["value"]
        )


def test_the_real_lm_eval_log(real_data):
    folder = real_data / "outcomes/lm_eval"
    for source in (folder, *folder.iterdir()):
        results = analyze(f"none={source}")
        (mean,) = results["means"]
        assert (mean["executor"][:14], mean["mean"], mean["episodes"]) == ("RylanSchaeffer", 0, 10)
        assert "4990 more" in warning(results, "missing_tasks")
