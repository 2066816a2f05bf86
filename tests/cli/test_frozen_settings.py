"""Defaults may change, and studies keep theirs. Each test edits a copy of `conf/`."""

import os
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.config.arguments import rewrite
from skillrc.config.compose import compose_design
from skillrc.config.conf import CONF
from skillrc.config.project import with_project
from tests.support.server import completion
from tests.support.stored import STORED, as_recorded, enter, files, records, skillrc
from tests.support.studies import design_of, prepare_launch

AUDIT = ("env=house", "executor=gpt", "executor.tokenizer=words", "content=none,true,placebo")
AUDIT += ("tasks=2", "wandb.mode=disabled")
# A file, a key in it, and a default that no release has had.
CHANGES = [
    ("config", "placebo_seeds", 7),
    ("config", "seed", 5),
    ("config", "repeats", 2),
    ("config", "actions", "as_written"),
    ("config", "rounds", 3),
    ("config", "analysis.margin", 0.2),
    ("config", "analysis.interval", "bootstrap"),
    ("config", "evolve.skill_tokens", 99),
    ("config", "attribute.fdr", 0.3),
    ("config", "defaults.representation", "procedures"),
    ("config", "defaults.presentation", "as_written"),
    ("executor/gpt", "model", "another-model"),
    ("executor/gpt", "temperature", 0.7),
    ("executor/gpt", "max_tokens", 77),
    ("executor/gpt", "extra_body.top_p", 0.5),
    ("executor/simulated", "noise", 0.1),
    ("executor/simulated", "seed", 3),
    ("env/depot", "goods", 5),
    ("env/tasks", "split_seed", 4),
    ("env/tasks", "max_tokens", 55),
    ("env/tasks", "split", "train"),
]


class Defaults:
    def __init__(self, folder):
        self._folder = folder

    def restore(self):
        shutil.copytree(CONF, self._folder, dirs_exist_ok=True)

    def change(self, name, key, value):
        path = self._folder / f"{name}.yaml"
        text = path.read_text()
        place = config = yaml.safe_load(text)
        *outer, last = key.split(".")
        if outer == ["defaults"]:
            place = next(it for it in config["defaults"] if last in it)
        else:
            for part in outer:
                place = place.setdefault(part, {})
        place[last] = value
        heading = text.partition("\n")[0] if text.startswith("# @package") else ""
        path.write_text(f"{heading}\n{yaml.safe_dump(config, sort_keys=False)}")

    def change_all(self):
        for change in CHANGES:
            self.change(*change)


@pytest.fixture
def defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("skillrc.config.compose.CONF", tmp_path / "conf")
    defaults = Defaults(tmp_path / "conf")
    defaults.restore()
    return defaults


@pytest.fixture
def audit(defaults, server):
    """A finished study. The server has forgotten its requests."""
    server.intercept = lambda body: completion("The attic.")
    skillrc("run", *AUDIT)
    server.requests.clear()
    return design_of(*AUDIT)


def test_the_same_command_buys_nothing_and_says_what_it_keeps(audit, defaults, server, capsys):
    skillrc("run", *AUDIT)
    assert "today's defaults" not in capsys.readouterr().out

    defaults.change("config", "seed", 5)
    defaults.change("executor/gpt", "model", "another-model")
    defaults.change("executor/gpt", "extra_body.top_p", 0.5)
    skillrc("run", *AUDIT)
    assert not server.requests
    assert [it.name for it in Path("outputs").iterdir()] == [audit.study]
    model = audit.executors["gpt"].config["model"]
    assert capsys.readouterr().out == (
        f"Note: the study keeps seed=0, executor.model={model}, no executor.extra_body.top_p, "
        "unlike today's defaults. For today's, start another with study=NAME.\n"
    )

    skillrc("run", *AUDIT, "study=another")
    assert {(it["model"], it["top_p"]) for it in server.requests} == {("another-model", 0.5)}


@pytest.mark.slow
@settings(max_examples=6, suppress_health_check=[*HealthCheck])
@given(changes=st.lists(st.sampled_from(CHANGES), min_size=3, unique=True))
def test_no_set_of_changed_defaults_changes_its_design(audit, defaults, changes):
    defaults.restore()
    for change in changes:
        defaults.change(*change)
    assert design_of(*AUDIT).model_dump() == audit.model_dump()


@pytest.mark.slow
def test_it_grows_with_its_own_settings_and_keeps_them_again(audit, defaults, server):
    defaults.change_all()
    defaults.change("config", "budget", 9)
    for tasks in (3, 4):
        skillrc("run", *AUDIT, f"tasks={tasks}")
    assert len(records(audit.folder.path, "episodes")) == 4 * 3
    sent = {(it["model"], it["temperature"], "top_p" in it) for it in server.requests}
    assert sent == {(audit.executors["gpt"].config["model"], 0, False)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wish", "refusal"),
    [
        ("executor.temperature=0.7", "temperature=0.0 for gpt, which is now 0.7"),
        ("executors.gpt.model=another-model", "for gpt, which is now another-model"),
        ("analysis.margin=0.2", "analysis.margin=0.05"),
    ],
)
def test_what_the_user_sets_goes_on_top_even_if_it_is_the_default(audit, defaults, wish, refusal):
    defaults.change_all()
    with pytest.raises(InputError, match=f"was frozen with .*{refusal}"):
        skillrc("run", *AUDIT, wish)


@pytest.mark.slow
def test_an_experiment_goes_on_top_unless_the_study_began_with_it(audit, defaults):
    defaults.change("experiment/quickstart", "analysis.margin", 0.1)
    assert design_of(*AUDIT, "experiment=quickstart", f"study={audit.study}").analysis.margin == 0.1

    skillrc("run", *AUDIT, "experiment=quickstart")
    defaults.change("experiment/quickstart", "analysis.margin", 0.3)
    assert design_of(*AUDIT, "experiment=quickstart").analysis.margin == 0.1


@pytest.mark.slow
def test_keys_of_one_launch_are_not_kept(audit, defaults):
    skillrc("run", *AUDIT, "max_cost=9", "executor.price={input:1,output:1}", "executor.retries=1")
    defaults.change("config", "concurrency", 3)
    defaults.change("config", "wandb.project", "another")
    design = design_of(*AUDIT)
    assert (design.max_cost, design.concurrency, design.wandb.project) == (None, 3, "another")
    assert (design.executors["gpt"].retries, design.kept) == (audit.executors["gpt"].retries, ())


def test_a_study_that_bought_nothing_keeps_nothing(defaults, server):
    with prepare_launch(design_of(*AUDIT), print):
        defaults.change("executor/gpt", "temperature", 0.7)
    assert design_of(*AUDIT).executors["gpt"].config["temperature"] == 0.7


def test_reuse_takes_the_settings_with_the_episodes(audit, defaults, server, capsys):
    defaults.change_all()
    skillrc("run", *AUDIT, "study=second", f"reuse={audit.study}")
    assert "For today's, leave reuse out." in capsys.readouterr().out
    skillrc("run", *AUDIT, "study=second")
    assert ["connection check" in str(it) for it in server.requests] == [True]
    assert [it["reused_from"] for it in records(Path("outputs/second"), "episodes")] == [
        audit.study
    ] * 6


@pytest.mark.slow
def test_a_started_server_keeps_its_command(defaults, audit):
    served = (*AUDIT, "executor=qwen", "server=vllm", "study=served")
    first = design_of(*served)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("skillrc.serving.settings.download_model", lambda _, it: Path(it))
        with prepare_launch(first, print):
            shutil.copytree(audit.folder.path / "calls", first.folder.path / "calls")
    assert design_of(*served).kept == ()
    defaults.change("server/vllm", "command", "vllm serve {model} --port {port}")
    defaults.change("server/vllm", "context_window", 999)
    defaults.change("executor/qwen", "model", "Qwen/Another")
    assert design_of(*served).executors["qwen"].identity() == first.executors["qwen"].identity()

    os.environ["VLLM_BASE_URL"] = os.environ["OPENAI_BASE_URL"]
    assert design_of(*served).executors["qwen"].server is None


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(it.parent.name for it in STORED.glob("*/outputs")))
def test_studies_of_format_1_keep_theirs(name, defaults, tmp_path, monkeypatch):
    study = enter(name, tmp_path, monkeypatch)
    before = files(study / "plans") | files(study / "calls")
    defaults.change_all()
    assert design_of(*with_project([])).study == study.name
    with as_recorded():
        skillrc("run")
    after = files(study / "plans") | files(study / "calls")
    added = [path.parent.name for path in after.keys() - before.keys()]
    assert before.items() <= after.items()
    assert added == ["calls"] * (name == "halfway")


def test_a_judge_of_format_1_keeps_a_model_that_its_own_file_inherits(tmp_path, monkeypatch):
    enter("gpt_judged", tmp_path, monkeypatch)
    (own := tmp_path / "own/executor").mkdir(parents=True)
    (own / "mine.yaml").write_text("defaults: [gpt, _self_]\n")
    arguments = [*map(rewrite, with_project(["judge=mine"]))]
    design = compose_design(arguments, [f"hydra.searchpath=['file://{own.parent}']"])
    assert design.judge.config["model"] == "gpt-4o-mini"
