import fcntl
import gc
import os
import socket
import sys
import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.games import unpack_as_downloaded
from tests.support.composing import remember_configs
from tests.support.sandbox import stand_in_if_needed
from tests.support.server import Server
from tests.support.studies import Studies
from tests.support.toy_games import write_games

_SERVICES = ("OPENAI_", "VLLM_", "WANDB_", "ALFWORLD_", "AZURE_", "SLURM_")
_SERVICES += ("ANTHROPIC_", "GEMINI_", "GOOGLE_", "AWS_")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# By default the collector walks all imported objects often, and finds little.
gc.set_threshold(50_000)


def pytest_ignore_collect(collection_path, config):
    """The quick tier does not import a file whose tests are all slow."""
    if config.option.markexpr == "not slow" and collection_path.match("test_*.py"):
        return b"\npytestmark = pytest.mark.slow\n" in collection_path.read_bytes() or None
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files with a long test go first, so that no core waits for one at the end."""
    first = {it.path for it in items if it.get_closest_marker("long")}
    items.sort(key=lambda it: it.path not in first)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def remembered_configs(made_once):
    with pytest.MonkeyPatch.context() as monkeypatch:
        remember_configs(monkeypatch, made_once("configs", lambda folder: None))
        yield


@pytest.fixture(scope="session")
def dead_url():
    """A loopback port that is ours, and that nothing listens on."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(autouse=True)
def isolated(request, dead_url, tmp_path_factory):
    """No test sees the developer's keys, or reaches a real service by default."""
    before = dict(os.environ)
    for name in before:
        if name.startswith(_SERVICES) or name.endswith("_BASE_URL"):
            del os.environ[name]
    scratch = tmp_path_factory.getbasetemp()
    os.environ.update(
        OPENAI_BASE_URL=f"{dead_url}/v1",
        WANDB_BASE_URL=dead_url,
        WANDB_CONFIG_DIR=str(scratch / "wandb"),
        WANDB_CACHE_DIR=str(scratch / "wandb"),
        XDG_CACHE_HOME=str(scratch / "cache"),
        HF_HOME=os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
        NETRC=str(scratch / "netrc"),
        AWS_EC2_METADATA_DISABLED="true",
        NO_PROXY="127.0.0.1",
    )
    if not request.node.get_closest_marker("slow"):
        os.environ["HF_HUB_OFFLINE"] = "1"
        stand_in_if_needed(scratch / "programs")
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory):
    return write_games(tmp_path_factory.mktemp("toy"), count=12)


@pytest.fixture
def studies(toy_data, tmp_path):
    return Studies(toy_data, tmp_path / "outputs")


@pytest.fixture
def server():
    """Stands in for OpenAI."""
    with Server() as running:
        os.environ.update(OPENAI_BASE_URL=running.url, OPENAI_API_KEY="sk-test-0123456789")
        yield running


@pytest.fixture
def vllm():
    with Server() as running:
        os.environ["VLLM_BASE_URL"] = running.url
        yield running


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SKILLRC_TEST_DATA", "")).resolve()
    assert (folder / "alfworld").is_dir(), "Set SKILLRC_TEST_DATA; see CONTRIBUTING.md."
    return folder


@pytest.fixture(scope="session")
def real_agents():
    """A PATH that has the real Claude Code and Codex."""
    agents = Path(os.environ.get("SKILLRC_TEST_AGENTS") or Path(sys.prefix, "agents")).resolve()
    assert (agents / "node_modules").is_dir(), "Run .ci/install-agents; see CONTRIBUTING.md."
    return f"{agents}/node_modules/.bin:{os.environ['PATH']}"


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives a folder that all workers share. The first to ask for it fills it."""
    scratch = tmp_path_factory.getbasetemp()
    shared = scratch.parent if "PYTEST_XDIST_WORKER" in os.environ else scratch

    def made_once(name, fill):
        with (shared / f"{name}.lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if not (shared / name).exists():
                fill(unfinished := tmp_path_factory.mktemp(name))
                unfinished.rename(shared / name)
        return shared / name

    return made_once


@pytest.fixture(scope="session")
def real_games(real_data, made_once):
    """As downloaded today: release 2.1.2, in the `move` grammar."""
    return made_once("alfworld", lambda folder: unpack_as_downloaded(real_data, folder))


@pytest.fixture(scope="session")
def older_games(real_data, made_once):
    """Release 2.1.1, in the `put` grammar."""
    with tarfile.open(real_data / "alfworld" / "games.tar.xz") as archive:
        return made_once("older_alfworld", lambda folder: archive.extractall(folder, filter="data"))


@pytest.fixture
def real_tokenizers(real_data):
    os.environ["TIKTOKEN_CACHE_DIR"] = str(real_data / "tokenizers")
    return {"gpt": "o200k_base", "qwen": str(real_data / "tokenizers")}
