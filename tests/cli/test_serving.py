"""Servers that a sweep starts for itself, on this machine."""

import json
import os
import signal
import subprocess

import polars as pl
import pytest

from skillrc import InputError
from skillrc.store.records import Call
from tests.support.served import StandIn, is_alive, until
from tests.support.studies import ARMS, design_of, start

SMALL = (ARMS, "tasks=4", "demo_pair=01", "concurrency=4")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def stand_in(tmp_path):
    return StandIn(tmp_path / "server")


@pytest.mark.slow
def test_a_server_that_dies_scores_nothing_and_the_study_resumes_on_another_port(
    studies, stand_in, dead_url
):
    os.environ.update(http_proxy=dead_url, NO_PROXY="", CUDA_VISIBLE_DEVICES="5")
    arguments = (*stand_in.arguments(0.02), *SMALL, "executor.temperature=0,1")
    launcher = start("launch.py", *studies.command(*arguments))
    until(lambda: stand_in.calls > 20, launcher)
    (stand_in.folder / "die").touch()
    err = launcher.communicate()[1]
    assert (launcher.returncode, stand_in.starts, stand_in.is_gone) == (1, 1, True), err
    assert "ended with exit code 3" in err
    assert "with the key ***\n  CUDA out of memory" in err
    broken = pl.read_csv(studies.folder.path / "outcomes.csv").filter(end="unfinished")
    assert broken["error"].str.ends_with("CUDA out of memory").all()
    assert (len(broken) >= 4, broken["score"].count()) == (True, 0)
    for path in studies.output_dir.rglob("*"):
        assert not path.is_file() or stand_in.read("key").encode() not in path.read_bytes()

    (stand_in.folder / "die").unlink()
    done = studies.launch(*arguments)
    assert (done.returncode, stand_in.starts, stand_in.is_gone) == (0, 2, True), done.stderr
    assert stand_in.read("gpus") == "5"
    calls = sum(row["calls"] for row in studies.results()["executors"])
    assert len(list(studies.folder.reader(Call))) == calls


@pytest.mark.parametrize("number", [pytest.param(signal.SIGINT, marks=pytest.mark.slow), 9])
@pytest.mark.slow
def test_no_signal_leaves_the_server_behind(studies, stand_in, number):
    command = studies.command(*stand_in.arguments(0.2), *SMALL)
    launcher = start("launch.py", *command, start_new_session=True)
    until(lambda: stand_in.calls > 2, launcher)
    assert not stand_in.is_gone
    os.killpg(launcher.pid, number)
    launcher.communicate()
    until(lambda: stand_in.is_gone)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "message"),
    [("seed=0", "ended with exit code 3"), ("server.health=/none", "Raise server.start_minutes")],
)
def test_a_server_that_never_comes_up_is_reported(studies, stand_in, setting, message):
    if "exit code" in message:
        (stand_in.folder / "die").touch()
    done = studies.launch(*stand_in.arguments(), *SMALL, setting, "server.start_minutes=0.1")
    assert (done.returncode, stand_in.calls, stand_in.is_gone) == (1, 0, True)
    assert message in done.stderr


def test_vllm_is_started_as_the_protocol_has_it_unless_one_is_running():
    os.environ["SKILLRC_SERVER_API_KEY"] = "generated"
    gpt, qwen = design_of(
        "executor=gpt,qwen", "server=vllm", "server.args=-tp 2,3"
    ).executors.values()
    command, env = qwen.server.filled_in("127.0.0.1", 123)
    assert command[:3] == ["vllm", "serve", "Qwen/Qwen3-8B"]
    assert command[command.index("--revision") + 1].startswith("b968826d9c46")
    assert json.loads(command[-3]) == {"enable_thinking": False}
    assert {"--enable-prefix-caching", "127.0.0.1", "123", "2,3"} < set(command)
    assert (env["VLLM_API_KEY"], gpt.server) == ("generated", None)
    assert "url" not in qwen.identity()
    assert qwen.identity() != design_of("executor=qwen", "server=vllm").executors["qwen"].identity()

    os.environ["VLLM_BASE_URL"] = "http://127.0.0.1:1"
    (running,) = design_of("executor=qwen", "server=vllm").executors.values()
    assert (running.server, running.identity()["url"]) == (None, "http://127.0.0.1:1/v1")


@pytest.mark.parametrize("preset", ["vllm", "sglang", "llama_cpp", "ollama", "transformers"])
def test_on_a_cluster_a_server_has_a_key_or_needs_consent(preset):
    arguments = (f"executor={preset}", "executor.model=m", f"server={preset}")
    (server,) = design_of(*arguments).servers
    if preset in ("ollama", "transformers"):
        with pytest.raises(InputError, match="takes no key"):
            server.confirm_guarded()
        (server,) = design_of(*arguments, "server.unguarded=true").servers
    server.confirm_guarded()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["executor=gpt", "server=vllm"], "is for a self-hosted executor"),
        (["executor=qwen", "server.args=-x"], "which server to start"),
        (["executor=qwen", "server=vllm", "server.command=serve"], r"needs \{port\}"),
        (["executor=qwen", "server=vllm", "server.args=--hf-token=abcdefgh"], "^[^=]*be stored"),
        (["executor=qwen", "server=vllm", "server.command=env A_TOKEN=x b {port}"], "be stored"),
        (["executor.api_key_env=sk-abcdefgh"], "name of a variable"),
        (["+hydra.job.env_set.OPENAI_API_KEY=sk-abcdefgh"], "^[^=]*be stored"),
        (["executor=qwen", "server=vllm", "server.argz=1"], "Did you mean args"),
        (["executor=azure"], "needs a model"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        design_of(*arguments)


@pytest.mark.slow
@pytest.mark.long
def test_a_real_model_is_started_run_lost_and_shut_down(studies):
    def serving():
        found = subprocess.run(["pgrep", "-f", f"serve {MODEL}@"], capture_output=True, text=True)
        return [int(pid) for pid in found.stdout.split() if "sh" not in comm(pid) and is_alive(pid)]

    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    arguments = ["executor=transformers", f"executor.model={MODEL}", "executor.max_tokens=12"]
    arguments += ["server=transformers", "server.args=--dtype float32 --device cpu", "env=house"]
    arguments += [ARMS, "tasks=4", "concurrency=1"]
    launcher = start("launch.py", *studies.command(*arguments))
    until(lambda: len(list(studies.folder.reader(Call))) >= 3, launcher)
    (pid,) = serving()
    os.kill(pid, signal.SIGKILL)
    err = launcher.communicate()[1]
    assert launcher.returncode == 1
    assert "ended with exit code -9" in err
    assert "/v1/chat/completions" in err
    assert "unfinished" in studies.results()["executors"][0]["ends"]

    done = studies.launch(*arguments)
    assert (done.returncode, serving()) == (0, []), done.stderr
    assert len(studies.folder.plan().executors["transformers"].identity["revision"]) == 40
    outcomes = pl.read_csv(studies.folder.path / "outcomes.csv")
    assert (len(list(studies.folder.reader(Call))), outcomes["simulated"].any()) == (12, False)
    sent = outcomes.pivot("content", index="task", values="prompt_tokens")
    assert (sent["true"] == sent["placebo"]).all()
    assert studies.launch(*arguments).returncode == 0
    assert len(list(studies.folder.path.glob("servers/*"))) == 2


def comm(pid):
    return subprocess.getoutput(f"ps -o comm= -p {pid}").split()
