import csv
import io
import os

from rich.console import Console

from skillrc.report._files import write_report
from skillrc.report._terminal import print_results
from skillrc.report._wandb import default_mode, mirror
from tests.support.server import failure
from tests.support.studies import ARMS, GPT, write_skill
from tests.support.tokenizers import SKILL
from tests.support.wandb_files import read_run


def test_users_text_stays_text(studies, tmp_path, monkeypatch):
    names = ["=SUM(A1)", "[bold]$\\input$"]
    for name, items in zip(names, (SKILL[:10], SKILL[10:]), strict=True):
        write_skill(tmp_path / name, items)
    monkeypatch.chdir(tmp_path)
    analysis = studies.play("content=none,true", "tasks=2", f"skill={','.join(names)}")
    write_report(analysis, tmp_path)
    with (tmp_path / "outcomes.csv").open() as file:
        assert {row["representation"] for row in csv.DictReader(file)} == {"'=SUM(A1)", names[1]}
    print_results(analysis.results, Console(file=(screen := io.StringIO()), width=120))
    assert f"representation={names[1]}" in screen.getvalue()
    assert (tmp_path / "figures/forest.png").read_bytes().startswith(b"\x89PNG")


def test_a_stand_in_server_is_labelled_simulated(studies, server):
    analysis = studies.play(*GPT, "content=none,true", "tasks=1", "demo_pair=01")
    print_results(analysis.results, Console(file=(screen := io.StringIO())))
    assert screen.getvalue().count("gpt (simulated)") >= 3
    assert "gpt (simulated)" in analysis.results["conclusions"][0]["sentence"]
    assert analysis.outcomes.table["simulated"].all()


def test_each_cell_is_one_wandb_run_and_a_failed_one_is_marked(studies, server):
    server.intercept = lambda body: (
        failure(400, "No") if SKILL[0] in body["messages"][0]["content"] else None
    )
    analysis = studies.play(*GPT, ARMS, "tasks=4", "demo_pair=01")
    for _ in range(2):
        mirror(studies.folder, analysis, "offline", "project", None)
    runs = [read_run(path) for path in studies.folder.path.glob("wandb/offline-*/*.wandb")]
    by_content = {run["config"]["content"]: run for run in runs}
    assert len(runs) == len({run["id"] for run in runs}) == 3
    assert {name: run["exit_code"] for name, run in by_content.items()} == {
        "none": 0,
        "placebo": 0,
        "true": 1,
    }
    for mean in analysis.results["means"]:
        run = by_content[mean["content"]]
        assert (run["group"], run["tags"], run["config"]["demo_pair"]) == (
            "test",
            ["simulated"],
            "01",
        )
        assert run["summary"]["mean_score"] == mean["mean"]
        assert sum(row["episode/score"] for row in run["history"]) == 4 * mean["mean"]


def test_wandb_is_offline_unless_logged_in(tmp_path):
    assert default_mode() == "offline"
    host = os.environ["WANDB_BASE_URL"].removeprefix("http://")
    (tmp_path / "netrc").write_text(f"machine {host}\n  login user\n  password {'0' * 40}\n")
    os.environ["NETRC"] = str(tmp_path / "netrc")
    assert default_mode() == "online"
    os.environ["WANDB_MODE"] = "offline"
    assert default_mode() == "offline"
