"""`skillrc.run` and `skillrc.open_study`, as a script and a notebook use them."""

import asyncio
import csv
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import hydra
import pytest

import skillrc
from skillrc.report.model import Verdict
from tests.support import stored, studies
from tests.support.server import completion

DEPOT = ("env=depot", "content=none", "study=it", "wandb.mode=disabled")
PAID = (*DEPOT, *studies.GPT, "tasks=20", "concurrency=2", "jobs=1")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "results", "table", "column"),
    [
        ("audit", "results.json", "outcomes.csv", "score"),
        ("attribution", "attribution.json", "outcomes.csv", "score"),
        ("evolution", "evolution.json", "rounds.csv", "held_out"),
    ],
)
def test_a_study_opens_from_its_episodes(name, results, table, column, tmp_path, monkeypatch):
    folder = stored.enter(name, tmp_path, monkeypatch)
    printed = json.loads(stored.skillrc("analyze", folder, "--json"))
    rows = list(csv.DictReader((folder / table).read_text().splitlines()))
    (folder / results).write_text('{"outdated": true}')
    (folder / table).unlink()
    before = stored.files(folder)

    study = skillrc.open_study(folder.name)
    assert (study.path, study.finished, study.results) == (folder.absolute(), True, printed)
    assert {*rows[0]} - {"format"} <= {*study.outcomes.columns}
    assert study.outcomes[column].to_list() == [float(row[column]) for row in rows]
    assert {*study.transcripts} == {it["key"] for it in stored.records(folder, "episodes")}
    key = min(study.transcripts)
    assert study.transcripts[key] == json.loads(stored.skillrc("episode", folder, key))
    assert "simulated" in repr(study)
    assert skillrc.analyze(study) == printed
    assert stored.files(folder) == before


def test_an_unfinished_study_says_so_and_its_text_stays_text(tmp_path, monkeypatch):
    study = skillrc.open_study(stored.enter("halfway", tmp_path, monkeypatch))
    assert not study.finished
    assert "incomplete" in repr(study).partition("\n")[0]
    assert "5 of 9 episodes have no score" in repr(study)

    markup = "<script>"
    texts = {"title": markup, "verdicts": [Verdict(markup, markup)], "notes": [markup]}
    study = replace(study, _report=replace(study._report, **texts, main_figure=None))
    assert markup not in study._repr_html_()
    assert study._repr_html_().count("&lt;script&gt;") == 4


def test_bad_input_raises_the_message_of_the_command(capsys):
    with pytest.raises(skillrc.InputError, match=r"^There is no executor=gtp\. Did you mean gpt\?"):
        skillrc.run("executor=gtp")
    assert capsys.readouterr() == ("", "")
    with pytest.raises(skillrc.InputError, match="each override as a string"):
        skillrc.run(["executor=gpt"])
    with pytest.raises(skillrc.InputError, match="nowhere is not a study"):
        skillrc.open_study("nowhere")


def test_importing_skillrc_loads_no_library():
    code = "import sys; old = {*sys.modules}; import skillrc; print(*{*sys.modules} - old)"
    loaded = {it.partition(".")[0] for it in studies.run("-c", code).stdout.split()}
    assert loaded - {*sys.stdlib_module_names} == {"skillrc"}


@pytest.mark.slow
def test_it_runs_again_in_an_event_loop_and_sees_an_edited_grader(tmp_path, monkeypatch, capsys):
    def process():
        handlers = [signal.getsignal(it) for it in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
        return handlers, [*sys.argv], {**os.environ}, Path.cwd(), hydra.compose(None, ["+a=1"])

    async def cell(score):
        (tmp_path / "lib/marks.py").write_text(
            # Programs that the study starts must not get the caller's paths.
            f"import os\nassert os.environ.get('PYTHONPATH') == {os.environ.get('PYTHONPATH')!r}\n"
            f"def grade(reply):\n    return {score}\n"
        )
        return skillrc.run(
            project, "content=none,true", "executor.base_rate=0.2", "env.grader=marks:grade"
        )

    project = stored.enter("audit", tmp_path, monkeypatch).absolute().parents[1]
    (project / "outputs").rename(tmp_path / "unused")
    (tmp_path / "lib").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "lib")
    monkeypatch.chdir(tmp_path)
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"), ThreadPoolExecutor() as it:
        before = process()
        first = asyncio.run(cell("1"))
        second = it.submit(asyncio.run, cell("0.25")).result()
        assert process() == before
    assert ({*first.outcomes["score"]}, {*second.outcomes["score"]}) == ({1}, {0.25})
    assert second.path.parent == project / "outputs"
    assert second.results == json.loads((second.path / "results.json").read_bytes())
    assert capsys.readouterr().out.count("Mean score") == 2


@pytest.mark.slow
def test_only_a_finished_study_is_returned(server, capsys):
    server.intercept = lambda body: completion("amber")
    key = "sk-given-0123456789abcdef"
    with pytest.raises(skillrc.UnfinishedError, match=r"open_study\('/.*/outputs/it'\)"):
        skillrc.run(*PAID, "max_cost=0.001", f"executor.api_key={key}")
    assert "higher max_cost" in capsys.readouterr().err
    assert server.headers[-1]["Authorization"] == f"Bearer {key}"
    assert not [it for it, content in stored.files(Path()).items() if key.encode() in content]
    assert not skillrc.open_study("outputs/it").finished
    assert skillrc.run(*PAID, "dry_run=true") is None


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "death"])
def test_the_study_stops_with_its_caller_and_keeps_the_replies_in_flight(number, server):
    async def once_it_is_stopping(request, answer):
        in_flight.set()
        while not Path("outputs/it/launches/0001.stop").exists():  # noqa: ASYNC110, ASYNC240
            await asyncio.sleep(0.05)
        await asyncio.sleep(0.5)
        return completion("amber")

    def intercept(body):
        if "connection check" in str(body["messages"]):
            return completion("ready")
        bought.append(body)
        return once_it_is_stopping

    bought, in_flight, server.intercept = [], threading.Event(), intercept
    script = f"import skillrc; skillrc.run(*{PAID}); print('It went on.')"
    env = {**os.environ, "PYTHONPATH": str(studies.ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    caller = subprocess.Popen([sys.executable, "-c", script], env=env, process_group=0, **pipes)
    assert any("episode(s) to play" in line for line in caller.stdout)
    assert in_flight.wait(120)
    os.killpg(caller.pid, number)
    said = caller.communicate(timeout=120)[0]
    assert (caller.returncode, "It went on." in said.splitlines()) == (-number, False)

    deadline = time.monotonic() + 120 * (number == signal.SIGKILL)
    while json.loads(stored.skillrc("status", "it", "--json"))["state"] != "stopped":
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert 0 < len(stored.records(Path("outputs/it"), "calls")) == len(bought) < 20


@pytest.mark.slow
def test_the_notebook_runs_in_a_kernel(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(studies.ROOT / "docs/audit.ipynb", 4)
    cells = [it for it in notebook.cells if it.cell_type == "code"]
    assert not any(it.outputs for it in cells)
    os.environ.update(PYTHONPATH=str(studies.ROOT), IPYTHONDIR=str(tmp_path / "ipython"))
    nbclient.NotebookClient(notebook, timeout=300).execute()

    _, ran, (shown,), _, (plot,), _ = (it.outputs for it in cells)
    printed = "".join(it.text for it in ran)
    assert "180/180 episodes" in printed
    assert "\x1b" not in printed
    assert "planted by a simulation" in shown.data["text/html"]
    assert '<img src="data:image/png;base64,iVBOR' in shown.data["text/html"]
    assert plot.data["image/png"].startswith("iVBOR")
