import json
import os
import re
import shlex
import shutil
import sys

import hydra
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from pydantic import TypeAdapter

from skillrc import InputError
from skillrc.base.settings import build
from skillrc.config.conf import CONF, installed_levels, unambiguous
from skillrc.envs import Step, Task
from skillrc.executors import Reply
from tests.support.studies import ROOT, Studies, run, skillrc

REPLIES = TypeAdapter(Reply)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that packages are installed in."""
    (folder := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(folder)
    installed_levels.cache_clear()
    yield folder
    installed_levels.cache_clear()
    for name in [it for it in sys.modules if it.startswith(("skillrc_doors", "theirs"))]:
        del sys.modules[name]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.slow
def test_the_example_package_as_the_docs_run_it(site, tmp_path):
    block = re.search(r"```sh\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)[1]
    out = tmp_path / "outputs"
    lines = block.replace("\\\n", "").replace("=outputs/", f"={out}/").splitlines()
    install, audit, evolve, quiz = (shlex.split(line)[2:] for line in lines)
    source = shutil.copytree(ROOT / install[0], tmp_path / "source")
    done = run("-m", "pip", "install", "--no-deps", "--target", site, source)
    assert done.returncode == 0, done.stderr
    os.environ["PYTHONPATH"] = os.pathsep.join([str(site), str(ROOT)])
    for arguments in (audit, evolve):
        done = skillrc("run", *arguments, f"output_dir={out}", "wandb.mode=disabled")
        assert done.returncode == 0, done.stderr

    # A guess opens one colour of four, and each rule opens another.
    results = json.loads((out / "doors/results.json").read_text())
    means = {it["content"]: it["mean"] for it in results["means"]}
    assert (results["tasks"], means["none"], means["true"]) == (120, 0.25, 1)
    assert means["placebo"] < 0.3
    [method] = json.loads((out / "lessons/evolution.json").read_text())["methods"]
    none, first, second = (it["held_out"] for it in method["rounds"])
    assert none < first < second < 1

    studies = Studies("", out)
    studies.arguments = [f"output_dir={out}", "wandb.mode=disabled"]
    quiz = [it.replace("=docs/", f"={ROOT}/docs/") for it in quiz]
    means = {it["content"]: it["mean"] for it in studies.play(*quiz).results["means"]}
    assert means == {"none": 0.25, "true": 0.75}


@pytest.mark.slow
def test_installed_levels_reach_skillrc_alone_and_shadow_nothing(site, tmp_path, capsys):
    files = {
        "theirs-1.dist-info/METADATA": "Name: theirs\nVersion: 1\n",
        "theirs-1.dist-info/entry_points.txt": "[skillrc.levels]\na = theirs\nb = gone.away\n",
        "theirs/__init__.py": "raise RuntimeError('It is imported only when it is used.')",
        "theirs/conf/executor/other.yaml": "defaults: [qwen, _self_]\nmodel: other\n",
        "theirs/conf/executor/gpt.yaml": "model: not-ours\n",
    }
    write(site, files)
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = hydra.compose("config", ["executor=other"], True)
    assert unambiguous(config).executor.model == "other"
    assert config.executor.base_url_env == "VLLM_BASE_URL"
    assert "'gone.away' names no package" in capsys.readouterr().err

    runtime = OmegaConf.to_container(config.hydra.runtime)
    runtime["choices"]["executor@judge"] = "gpt"
    with pytest.raises(InputError, match=r"executor=gpt could be .*gpt.yaml or .*theirs"):
        unambiguous(OmegaConf.create({"hydra": {"runtime": runtime}}))

    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        sources = hydra.compose(None, [], True).hydra.runtime.config_sources
    assert "theirs" not in [it.provider for it in sources]


MISTAKES = """
from skillrc.envs import Environment
from skillrc.executors import Executor

class Plain:
    def tasks(self): ...

class Unfinished(Environment):
    def tasks(self): ...

class Blocking(Executor):
    def identity(self): ...
    def complete(self, request): ...

class Picky:
    def __init__(self):
        raise ValueError("k must be positive")
    def rank(self, items, query): ...
"""


@pytest.mark.parametrize(
    ("group", "target", "message"),
    [
        ("env", None, "has no _target_"),
        ("env", "theirs.Plain", "Subclass skillrc.envs.Environment"),
        ("env", "theirs.Unfinished", "lacks briefing, open"),
        ("method", "theirs.Plain", "Subclass skillrc.evolve.Method"),
        ("presentation", "theirs.Plain", "lacks rank"),
        ("presentation", "theirs.Picky", "k must be positive"),
        ("executor", "theirs.Blocking", "complete is awaited"),
        ("executor", "theirs.needy.Model", "No module named 'not_installed'"),
        ("executor", "theirs.broken.Model", "SyntaxError"),
    ],
)
def test_a_mistake_in_a_class_is_named_before_any_call(site, group, target, message):
    files = {"__init__.py": MISTAKES, "needy.py": "import not_installed", "broken.py": "def"}
    write(site / "theirs", files)
    with pytest.raises(InputError, match=message):
        build(group, {"_target_": target})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Step("", [], True, 75), "from 0 to 1"),
        (lambda: Step("", [], True, float("nan")), "from 0 to 1"),
        (lambda: Task(7, "hash", "family"), "must all be strings"),
        (lambda: Reply(None), "text is a string"),
        (lambda: Reply("", cost=float("nan")), "cannot cost"),
        (lambda: Reply("", tool_calls=[object()]), "valid dictionary"),
    ],
)
def test_what_would_spoil_a_study_is_refused_where_it_is_made(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_clients_nulls_are_stored_as_nothing_to_report():
    assert Reply("a", truncated=None, refused=None, tool_calls=None) == Reply("a")


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([int, np.int64, np.float32, lambda it: it + 0.25]))
def test_any_kind_of_count_is_stored_and_read_back(count, kind):
    stored = REPLIES.dump_json(Reply("", kind(count), cost=np.float32(0.5)))
    assert REPLIES.validate_json(stored) == Reply("", count, cost=0.5)
