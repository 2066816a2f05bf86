"""Checkpoints as folders, and in an audit."""

import json
import shutil
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.audit.results import analyze_source
from skillrc.base.console import UNFINISHED
from skillrc.base.errors import UnfinishedError
from skillrc.evolve.checkpoints import restore_checkpoints
from skillrc.evolve.preparing import Preparation
from skillrc.skills.checkpoint import FILE, read_checkpoint
from skillrc.skills.skill import join
from skillrc.store.evolution import own_id, split_of
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Transcript
from skillrc.study.design import Design
from skillrc.study.launch import spent_so_far
from tests.support.agents import Project
from tests.support.evolution import evolve, refiner_requests, simulate_both
from tests.support.server import completion, failure
from tests.support.studies import ARMS, design_of, prepare_launch, preview, run, run_job

SIZES = ("evolve.train=12", "evolve.validation=8", "evolve.held_out=6")
GPT = ("refiner=gpt", "refiner.backoff=0.001", "refiner.retries=0")


@pytest.fixture(scope="module")
def evolved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evolved")
    evolve(folder, "method=one_shot,gso,expel", "rounds=2", *SIZES)
    return StudyFolder(folder / "test")


@pytest.fixture
def copy_of(evolved, tmp_path):
    def copy_of(method, **recipe):
        folder = shutil.copytree(evolved.path / "checkpoints/02" / method, tmp_path / "elsewhere")
        origin = json.loads((folder / FILE).read_text())
        origin["recipe"] = origin["recipe"] and origin["recipe"] | recipe
        (folder / FILE).write_text(json.dumps(origin))
        return folder

    return copy_of


class Audit:
    def __init__(self, output_dir):
        self.said, self.folder = [], StudyFolder(output_dir / "audit")
        self._given = ["env=depot", "executor=simulated", "wandb.mode=disabled", "study=audit"]
        self._given += [f"output_dir={output_dir}", "unseen_only=true", "tasks=6", "content=true"]

    def command(self, skill, *arguments):
        given = [*self._given, f"skill={skill}", *arguments]
        return list({it.partition("=")[0]: it for it in given}.values())

    def __call__(self, skill, *arguments, play=False):
        self.design = design = design_of(*self.command(skill, *arguments))
        preparer = design.preparation and Preparation(design, self.said.append)
        if design.dry_run:
            return preview(design, self.said.append, preparer)[0]
        with prepare_launch(design, self.said.append, preparer) as number:
            launch = design.folder.launch(number)
            for job in range(len(launch.jobs) * play):
                run_job(design.folder, number, job)
        return launch.plan


@pytest.fixture
def audit(tmp_path):
    return Audit(tmp_path)


def files_in(folder):
    return {it.relative_to(folder): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def write_tasks(path, rows):
    lines = ({"id": id, "question": question, "answer": "red"} for id, question in rows)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_each_round_with_a_skill_is_a_folder_named_as_its_front_matter_says(evolved):
    plan, root = evolved.require_plan(), evolved.path / "checkpoints"
    assert sorted(it.relative_to(root).as_posix() for it in root.glob("*/*")) == [
        f"{number}/{method}" for number in ("01", "02") for method in ("expel", "gso", "one-shot")
    ]
    for method in plan.evolution.methods:
        _, head, body = (root / "02" / method / "SKILL.md").read_text().split("---\n", 2)
        assert yaml.safe_load(head)["name"] == method
        assert body.strip() == evolved.rounds(plan, method)[2].skill.body


def test_folders_that_are_missing_torn_or_of_other_rounds_are_put_right(evolved, tmp_path):
    folder = StudyFolder(shutil.copytree(evolved.path, tmp_path / "test"))
    root = folder.path / "checkpoints"
    shutil.move(root / "02/gso", root / ".gso/gso")
    shutil.copytree(root / "01/expel", root / "03/expel")
    shutil.rmtree(root / "01/one-shot")
    shutil.copytree(root / "01/gso", root / "01/one-shot")
    (root / "02/expel" / FILE).write_text("{")
    restore_checkpoints(folder, Design.model_validate(folder.launch(1).design))
    assert files_in(root) == files_in(evolved.path / "checkpoints")
    assert sorted(it.name for it in root.iterdir()) == ["01", "02"]


@pytest.mark.parametrize("method", ["one-shot", "gso", "expel"])
def test_an_audit_sends_each_task_what_evolution_sent_it(evolved, copy_of, audit, method):
    def systems(folder):
        return {it.episode: next(it.messages())[0] for it in folder.reader(Transcript)}

    before = evolved.require_plan()
    sent = systems(evolved)
    keys = zip(before.tasks, evolved.rounds(before, method)[2].episodes, strict=True)
    expected = {own_id(it): sent[f"{key}-0"] for it, key in keys if split_of(it) == "held_out"}
    refiner = ["refiner=simulated"] * (method == "gso")
    plan = audit(copy_of(method), "tasks=48", *refiner, play=True)
    sent, (cell,) = systems(audit.folder), plan.cells
    found = {it.id: sent[f"{key}-0"] for it, key in zip(plan.tasks, cell.keys, strict=True)}
    assert (both := found.keys() & expected.keys())
    assert {it: found[it] for it in both} == {it: expected[it] for it in both}
    assert (cell.levels["representation"], cell.pool_method) == (f"{method}-round-02", None)
    assert (len(set(cell.sent)) == 1) == (method == "one-shot")


@pytest.mark.slow
def test_a_checkpoint_longer_than_the_usual_budget_is_sent_whole_and_an_edit_is_noted(
    copy_of, audit
):
    with ((skill := copy_of("one-shot")) / "SKILL.md").open("a") as file:
        file.write(
            "".join(f"\nThe rule with the number {n} is to take care.\n" for n in range(300))
        )
    plan = audit(skill / "SKILL.md")
    assert "number 299" in join(plan.block(plan.cells[0].sent[0]))
    assert any("was edited" in it.message for it in plan.warnings)


def test_tasks_that_taught_it_are_refused_or_left_out(evolved, copy_of, audit):
    skill = copy_of("one-shot")
    with pytest.raises(InputError, match="validated on 20 of the tasks"):
        audit(skill, "unseen_only=false", "tasks=null")
    assert not audit.folder.path.exists()
    taught = {own_id(it) for it in evolved.require_plan().tasks if split_of(it) != "held_out"}
    ids = {task.id for task in audit(skill, "tasks=null", "dry_run=true").tasks}
    assert (len(ids), ids & taught) == (1180, set())


@pytest.mark.slow
def test_a_task_is_known_by_its_content_and_not_by_its_id(tmp_path, audit):
    questions = [f"Parcel P{n} holds wool. Which dock does it go to?" for n in range(30)]
    first = write_tasks(tmp_path / "first.jsonl", enumerate(questions))
    arguments = ("rounds=1", f"env.path={first}")
    evolve(tmp_path, "method=gso", "env=tasks", *arguments)
    skill, own = (
        tmp_path / "test/checkpoints/01/gso",
        ("env=tasks", "unseen_only=false", "refiner=simulated"),
    )
    renumbered = write_tasks(tmp_path / "renumbered.jsonl", enumerate(questions, 100))
    with pytest.raises(InputError, match="trained or validated"):
        audit(skill, *own, "tasks=null", f"env.path={renumbered}")
    others = write_tasks(tmp_path / "others.jsonl", ((n, f"Name colour {n}.") for n in range(30)))
    assert len(audit(skill, *own, "tasks=null", f"env.path={others}").tasks) == 30
    assert audit(skill, *own, f"env.path={first}", "env.split=test", "study=b").tasks


@pytest.mark.slow
def test_evolving_on_from_a_checkpoint_keeps_what_taught_it(copy_of, tmp_path):
    skill, smaller = copy_of("one-shot"), ("evolve.train=4", "evolve.validation=4")
    evolve(tmp_path, "method=gso", "rounds=1", f"skill={skill}", *SIZES, *smaller)
    later = json.loads((tmp_path / "test/checkpoints/01/gso" / FILE).read_text())
    assert later["tasks"] == json.loads((skill / FILE).read_text())["tasks"]


@pytest.mark.slow
def test_each_skill_is_written_once_for_all_executors_and_has_its_own_placebo(
    copy_of, audit, server
):
    simulate_both(server)
    skill, arguments = copy_of("gso"), (*GPT, "content=true,placebo", "executor.seed=0,1")
    plan = audit(skill, *arguments, play=True)
    assert len(refiner_requests(server)) == 6
    trues, placebos = (
        [it for it in plan.cells if it.levels["content"] == arm] for arm in ("true", "placebo")
    )
    assert len({it.selected for it in (*trues, *placebos)}) == 1
    assert len(set(trues[0].sent)) > 1
    for true, placebo in zip(trues[0].sent, placebos[1].sent, strict=True):
        true, placebo = (join(plan.block(it)).lower().replace(".", "") for it in (true, placebo))
        assert true != placebo
        assert sorted(true.split()) == sorted(placebo.split())
    calls = len(server.requests)
    assert audit(skill, *arguments).cells == plan.cells
    assert audit(skill, *arguments, "study=other", "reuse=audit").cells == plan.cells
    with pytest.raises(InputError, match="seed=0"):
        audit(skill, *arguments, "tasks=9", "seed=1")
    assert len(server.requests) == calls
    audit(skill, *arguments, "tasks=9")
    assert len(refiner_requests(server)) == 9


@pytest.mark.slow
def test_an_outage_stops_the_writing_and_a_resume_buys_only_the_rest(copy_of, audit, server):
    answer, skill = simulate_both(server).intercept, copy_of("gso")
    server.intercept = lambda it: (
        failure(500, "Down") if refiner_requests(server)[3:] else answer(it)
    )
    with pytest.raises(UnfinishedError, match="refiner gave no reply"):
        audit(skill, *GPT, "concurrency=1")
    assert audit.folder.plan() is None
    server.intercept, server.requests[:] = answer, []
    assert all(audit(skill, *GPT).cells[0].skill_tokens)
    assert len(refiner_requests(server)) == 3


@pytest.mark.slow
def test_the_writing_counts_towards_the_cap(copy_of, audit, server):
    simulate_both(server)
    skill, price = copy_of("gso"), ("refiner.price.input=0", "refiner.price.output=1000")
    capped = run("launch.py", *audit.command(skill, *GPT, *price, "max_cost=0.02"))
    assert (capped.returncode, "higher max_cost resumes" in capped.stderr) == (UNFINISHED, True)
    assert 0 < len(refiner_requests(server)) < 6
    audit(skill, *GPT, *price, "max_cost=50")
    assert len(refiner_requests(server)) == 6
    assert audit.folder.launch(1).spent_before == spent_so_far(audit.design)[0] > 0.02


@pytest.mark.slow
def test_a_refiner_that_writes_nothing_usable_is_not_paid_again(copy_of, audit, server):
    server.intercept, skill = lambda body: completion("No JSON here."), copy_of("gso")
    for _ in range(2):
        with pytest.raises(InputError, match="no usable reply"):
            audit(skill, *GPT)
    assert len(refiner_requests(server)) == 6 * 3


@pytest.mark.slow
def test_a_dry_run_and_a_refusal_call_nothing(copy_of, audit, server):
    skill = copy_of("gso")
    audit(skill, *GPT, "dry_run=true")
    assert "6 call(s) to the refiner, up to $" in audit.said[0]
    refused = {
        "as with refiner=gpt": [],
        "trained or validated": [*GPT, "unseen_only=false", "tasks=null"],
        "context window": [*GPT, "executor.context_window=10"],
        "over budget=1": [*GPT, "budget=1"],
        "refiner has no price": [*GPT, "refiner.model=other", "max_cost=1"],
    }
    for message, arguments in refused.items():
        with pytest.raises(InputError, match=message):
            audit(skill, *arguments)
    assert not server.requests
    assert not audit.folder.path.exists()


@pytest.mark.slow
def test_a_class_is_imported_only_if_the_users_config_names_it(
    copy_of, audit, tmp_path, monkeypatch
):
    source = "from skillrc.evolve.methods.gso import Gso\nclass Mine(Gso): pass\n"
    (tmp_path / "strangers_method.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    skill = copy_of("gso", target="strangers_method.Mine")
    with pytest.raises(InputError, match="no method of yours names"):
        audit(skill, "refiner=simulated")
    assert "strangers_method" not in sys.modules
    (tmp_path / "mine/method").mkdir(parents=True)
    (tmp_path / "mine/method/mine.yaml").write_text("_target_: strangers_method.Mine\n")
    assert audit(skill, "refiner=simulated", f"hydra.searchpath=[file://{tmp_path}/mine]").items
    del sys.modules["strangers_method"]


@pytest.mark.slow
def test_embeddings_come_from_the_users_own_server_and_are_bought_once(
    copy_of, audit, server, vllm
):
    server.embed = lambda text: [len(text), 1.0]
    named = {"_target_": "skillrc.skills._embedders.Endpoint", "model": "small"}
    skill = copy_of("expel", embeddings=named, settings={"base_url": vllm.url})
    with pytest.raises(InputError, match=r"add embeddings=openai embeddings\.model=small"):
        audit(skill)
    mine = ("embeddings=openai", "embeddings.model=small")
    audit(skill, *mine, "dry_run=true")
    assert not server.embedded
    audit(skill, *mine)
    assert (bought := len(server.embedded))
    audit(skill, *mine, "budget=9999")
    assert (len(server.embedded), vllm.embedded, vllm.requests) == (bought, [], [])


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"files": ["../beside.md"]}, "inside its folder"),
        ({"version": 99}, "version 99"),
        ({"settings": {"rules": "many"}}, "do not fit"),
        ({"target": "a b"}, "is damaged"),
    ],
)
def test_a_checkpoint_that_cannot_be_followed_is_refused(copy_of, audit, tmp_path, recipe, message):
    (tmp_path / "beside.md").write_text("Not of the skill.")
    with pytest.raises(InputError, match=message):
        audit(copy_of("expel", **recipe))


@pytest.mark.slow
def test_the_simulated_executor_gains_from_the_prepared_skills_content(copy_of, audit):
    audit(copy_of("gso"), "refiner=simulated", ARMS, "tasks=48", play=True)
    means = {it["content"]: it["mean"] for it in analyze_source(audit.folder.path).results["means"]}
    assert means["true"] > max(means["none"], means["placebo"])


@pytest.mark.slow
def test_an_agent_program_gets_the_prepared_skill_alone(copy_of, tmp_path, monkeypatch):
    skill = copy_of("expel")
    monkeypatch.chdir(tmp_path)
    project = Project("executor.command=true", "executor.install=.agents/skills/", "content=true")
    design = design_of(*project.command(f"skill={skill}"))
    plan, _ = preview(design, print, Preparation(design, print))
    (file,) = design.player(design.cells[0])._installer.files(plan.block(plan.cells[0].sent[0]))
    assert file.path == ".agents/skills/expel/SKILL.md"
    assert b"Similar tasks that were solved" in file.content


@settings(max_examples=15)
@given(data=st.data())
def test_a_damaged_origin_is_read_or_refused(evolved, tmp_path_factory, data):
    origin = json.loads((evolved.path / "checkpoints/02/gso" / FILE).read_text())
    odd = st.sampled_from([None, float("inf"), -1, 2, "", "\x1b[2J", [{}], {"a": 1}])
    origin[data.draw(st.sampled_from(sorted(origin)))] = data.draw(odd)
    ((folder := tmp_path_factory.mktemp("odd")) / FILE).write_text(json.dumps(origin))
    try:
        said = read_checkpoint(folder).name
    except InputError as error:
        said = str(error)
    assert "-round-" in said or FILE in said
    assert said.isprintable()
