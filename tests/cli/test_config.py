import json

import hydra
import pytest
from omegaconf import OmegaConf

from skillrc import InputError
from skillrc.base.secrets import redact
from skillrc.config.conf import CONF
from tests.support.studies import design_of, run

OPTIONS = [
    f"{path.parent.name}={path.stem}"
    for path in sorted(CONF.glob("*/*.yaml"))
    if path.parent != CONF and not path.stem.startswith("_")
]
PROGRAMS = {
    **dict.fromkeys(("claude_code", "codex", "gemini_cli", "mini_swe_agent"), ()),
    "command": ("executor.command=true",),
    "function": ("executor.function=json:dumps",),
}


def levels(design, factor):
    return [cell.levels[factor] for cell in design.cells]


@pytest.mark.slow
@pytest.mark.parametrize("option", OPTIONS)
def test_every_option_composes_and_builds(option):
    given = [*["executor=vllm"] * option.startswith("server="), option, "judge=gpt"]
    given += ["embeddings=words"] * option.startswith("method=")
    # An attribution counts its tasks, which for ALFWorld would mean fetching them.
    given += ["env=house"] * (option in ("content=mixed", "experiment=attribute"))
    starter = CONF.parent / "skillrc/cli/starter"
    if (name := option.removeprefix("executor=")) in PROGRAMS:
        given += ["env=tasks", *PROGRAMS[name]]
    if option == "content=forced":
        given += ["executor=codex", "env=tasks", f"skill={starter}/ticket-routing"]
    given += [f"env.path={starter}/tasks.csv"] * ("env=tasks" in given)
    try:
        design = design_of(*given)
    except InputError:
        design = design_of(*given, "executor.model=any")
    assert all(executor.build() for executor in design.executors.values())
    assert all(design.player(cell) for cell in design.cells)


def test_levels_are_read_as_typed_and_only_once():
    design = design_of("content=true,'true',none", "demo_pair=12,all")
    assert levels(design, "content") == ["true"] * 3 + ["none"] * 3
    assert levels(design, "demo_pair") == ["12", "01", "02"] * 2


@pytest.mark.parametrize("name", ["my skill (2).jsonl", "技能[v1].jsonl", "it's=a\\b.jsonl", "007"])
def test_a_path_needs_no_second_layer_of_quotes(name):
    assert str(design_of(f"skill={name}").cells[0].skill) == name


def test_a_swept_setting_becomes_a_factor():
    design = design_of("executor.model=a,b", "budget=100,200", "demo_pair=01")
    assert list(design.executors) == ["gpt(model=a)", "gpt(model=b)"]
    assert [(cell.levels["budget"], cell.budget) for cell in design.cells[:2]] == [
        ("100", 100),
        ("200", 200),
    ]


def test_one_executor_of_a_sweep_can_have_settings_of_its_own():
    plain = design_of("executor=gpt,qwen").executors
    assert [it.tokenizer for it in plain.values()] == ["o200k_base", "Qwen/Qwen3-8B"]
    own = design_of("executor=gpt,qwen", "executors.qwen.tokenizer=words").executors
    assert [it.tokenizer for it in own.values()] == ["o200k_base", "words"]


def test_a_sweep_cannot_give_one_executor_two_reply_limits(tmp_path):
    (tmp_path / "tasks.csv").write_text("question,answer\na,b\n")
    with pytest.raises(InputError, match="Sweep a key of the executor itself"):
        design_of("env=tasks", f"env.path={tmp_path}/tasks.csv", "env.max_tokens=16,64")


def test_the_default_name_follows_the_cells():
    name = design_of("content=none,true").study
    assert design_of("content=true,none", "tasks=5", "jobs=4", "env.engine=official").study == name
    assert design_of("content=none,true", "skill=mine.jsonl").study != name


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("seed=1,2", "use repeats=N"),
        ("env.engine=native,official", "holds for a whole study"),
        ("rounds=5", "rounds is for evolution"),
        ("evolve.gate=true", "evolve.gate is for evolution"),
        ("attribute.by=section", "Add experiment=attribute"),
        ("tasks=0", "tasks=0 is not valid"),
        ("tasks=true", "tasks=True is not valid"),
        ("budget=lots", "budget=lots is not valid"),
        ("study=../up", "cannot be a folder's name"),
        ("wandb.mode=of", "wandb.mode=of is not valid"),
        ("analysis.margn=0.1", "Did you mean margin"),
        ("env.engin=native", "Did you mean engine"),
        ("executors.qwn.model=m", "executors.qwn is not in this sweep"),
        ("+task=5", "no setting task. Did you mean tasks"),
    ],
)
def test_a_bad_setting_is_named(argument, message):
    with pytest.raises(InputError, match=message):
        design_of(argument)


def test_a_key_under_any_usual_name_is_kept_out_of_text_and_settings(monkeypatch):
    key = "wJalrXUtnFEMIK7MDENGbPxRfiCY"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key)
    monkeypatch.setenv("SORT_KEY", "customer_name")
    assert redact(f"{key} by customer_name") == "*** by customer_name"
    design = design_of(
        "env=tasks", "executor=command", "executor.command=true", f"executor.env.X_KEY={key}x"
    )
    assert key not in design.model_dump_json() + str(design.executors["command"].identity())


COMPOSE = """
import json, sys, hydra, omegaconf
with hydra.initialize_config_dir(sys.argv[1], version_base="1.3"):
    print(json.dumps(omegaconf.OmegaConf.to_container(hydra.compose("config", sys.argv[2:]))))
"""


@pytest.mark.slow
def test_the_configs_that_tests_remember_are_those_of_a_new_process():
    groups = ["experiment=evolve", "executor=qwen", "method=gepa", "env=depot"]
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        hydra.compose("config", [*groups, "seed=7", "executor.model=other"])
        remembered = OmegaConf.to_container(hydra.compose("config", [*groups, "tasks=3"]))
    assert remembered == json.loads(run("-c", COMPOSE, CONF, *groups, "tasks=3").stdout)
