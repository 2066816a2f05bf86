"""Audits against real Ollama, whose default window is 4,096 tokens."""

import json
import os
import socket
import subprocess
from contextlib import closing

import polars as pl
import pytest
from tokenizers import Tokenizer

from skillrc import InputError
from skillrc.serving.server import ServerProcess, _free_port
from skillrc.store.records import Call
from tests.support.served import until
from tests.support.studies import ARMS

pytestmark = pytest.mark.slow
CHATML = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)


def first_layer_of(model, folder):
    """It is quick to read a long prompt, and writes nonsense."""
    from safetensors.torch import load_file, save_file

    folder.mkdir()
    for file in model.glob("*token*.json"):
        (folder / file.name).write_bytes(file.read_bytes())
    config = json.loads((model / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1}))
    weights = load_file(model / "model.safetensors")
    kept = {key: it for key, it in weights.items() if "layers" not in key or ".0." in key}
    save_file(kept, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def running(installed, smol, tmp_path_factory):
    """The environment of an Ollama that was started with its defaults."""
    home, port = tmp_path_factory.mktemp("ollama"), _free_port("127.0.0.1")
    env = {
        "PATH": f"{installed}/ollama/bin:{os.defpath}",
        "HOME": str(home),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    with closing(ServerProcess(["ollama", "serve"], env, home / "log")) as process:
        until(lambda: process.exit_code is not None or is_up(port))
        whole = home / "whole"
        whole.mkdir()
        for file in smol.iterdir():
            (whole / file.name).write_bytes(file.read_bytes())
        thin = first_layer_of(smol, home / "thin")
        # One layer repeats the prompt's last token, and a line break would be no answer.
        for name, folder, template in (("smol", whole, CHATML), ("thin", thin, f"{CHATML}Yes")):
            # More threads would spin while they wait for a core that another test holds.
            recipe = f'FROM .\nTEMPLATE """{template}"""\nPARAMETER num_thread 1\n'
            (folder / "Modelfile").write_text(recipe)
            create = ["ollama", "create", name, "--quantize", "q8_0"]
            done = subprocess.run(create, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        yield env


def is_up(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def audit(studies, smol, tmp_path):
    rows = [{"question": f"What is {n} + 1?", "answer": str(n + 1)} for n in (1, 2)]
    (tasks := tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    studies.arguments += ["env=tasks", f"env.path={tasks}", ARMS, "concurrency=1"]
    studies.arguments += ["executor=ollama", f"executor.tokenizer={smol}", "executor.max_tokens=12"]
    return studies


@pytest.fixture
def long_skill(tmp_path):
    """About 5,000 tokens, most of them digits. Counted in words, it would fit into 4,096."""
    lines = (f"Remember that {n} plus one makes {n + 1}." for n in range(1000, 1290))
    (path := tmp_path / "long.md").write_text("\n".join(lines))
    return path


def confirm_the_skill_arrived(studies, skill, smol):
    """Ollama read what the model's tokenizer makes of the skill, and a few tokens around it."""
    tokens = len(Tokenizer.from_file(str(smol / "tokenizer.json")).encode(skill.read_text()))
    outcomes = pl.read_csv(studies.folder.path / "outcomes.csv")
    read = outcomes.pivot("content", index="task", values="prompt_tokens")
    assert (read["true"] - read["none"] - tokens).is_between(0, 10).all(), (tokens, read)
    assert read["true"].to_list() == read["placebo"].to_list()
    assert (outcomes["score"].count(), outcomes["simulated"].any()) == (6, False)
    assert (studies.folder.path / "report.html").exists()
    return tokens


def test_an_audit_of_a_real_model(running, audit, smol, tmp_path):
    os.environ["OLLAMA_BASE_URL"] = f"http://{running['OLLAMA_HOST']}"
    (skill := tmp_path / "short.md").write_text("To add one, count on to the next number.")
    done = audit.launch("executor.model=smol", f"skill={skill}")
    assert done.returncode == 0, done.stdout + done.stderr
    confirm_the_skill_arrived(audit, skill, smol)
    assert any("2" in call.reply.text for call in audit.folder.reader(Call))


def test_a_long_skill_arrives_whole_at_a_server_that_we_start(running, audit, long_skill, smol):
    os.environ["PATH"] = f"{running['PATH'].split(':')[0]}:{os.environ['PATH']}"
    os.environ.update(OLLAMA_MODELS=running["OLLAMA_MODELS"], OLLAMA_NO_CLOUD="1")
    arguments = ("server=ollama", f"server.env.HOME={running['HOME']}", "executor.model=thin")
    done = audit.launch(*arguments, f"skill={long_skill}")
    assert done.returncode == 0, done.stdout + done.stderr
    assert confirm_the_skill_arrived(audit, long_skill, smol) > 4096
    assert audit.folder.plan().executors["ollama"].identity["server_window"] == 8192


def test_a_running_server_is_refused_before_a_long_skill_is_sent(running, audit, long_skill):
    os.environ["OLLAMA_BASE_URL"] = f"http://{running['OLLAMA_HOST']}"
    with pytest.raises(InputError, match=r"(?s)4,096 tokens cannot hold.*OLLAMA_CONTEXT_LENGTH"):
        audit.plan("executor.model=thin", f"skill={long_skill}")


def test_a_cut_that_our_count_did_not_foresee_stops_the_study(running, audit, long_skill):
    os.environ["OLLAMA_BASE_URL"] = f"http://{running['OLLAMA_HOST']}"
    done = audit.launch("executor.model=thin", f"skill={long_skill}", "executor.tokenizer=words")
    assert done.returncode == 1, done.stdout + done.stderr
    assert "drops part of a long prompt" in done.stderr
    assert "OLLAMA_CONTEXT_LENGTH" in done.stderr
    outcomes = pl.read_csv(audit.folder.path / "outcomes.csv")
    assert outcomes.filter(pl.col("content") != "none")["score"].count() == 0
