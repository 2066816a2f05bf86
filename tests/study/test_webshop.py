"""Whole studies in the shop: the paper's, a distillation and an evolution."""

import json
import re
import sys

import polars as pl
import pytest
import yaml
from typer.testing import CliRunner

from skillrc import InputError
from skillrc.cli.app import app
from skillrc.envs.webshop.environment import DEMONSTRATIONS, WebShop
from skillrc.evolve.forms import FORM_LINE
from skillrc.executors import Request
from skillrc.simulation.executor import Simulated
from skillrc.simulation.refiner import SimulatedRefiner
from skillrc.skills.read import read_skill
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Episode
from skillrc.study.verify import Verification
from tests.support.demonstration_shop import demonstration_shop
from tests.support.evolution import evolve, refiner_requests
from tests.support.outcomes import find
from tests.support.server import completion
from tests.support.studies import ARMS, GPT, Studies
from tests.support.toy_shop import TARGET, ToyShop, write_shop

PAPER = ("experiment=paper_webshop", "study=test", "wandb.mode=disabled")
RULES = ["Be quick.", *(f"Follow rule number {n}." for n in range(12))]


def serve(server, shop):
    """`shop(request)` answers for the shopper."""

    def answer(body):
        request = Request(*(message["content"] for message in body["messages"]))
        if FORM_LINE in request.system:
            return completion(SimulatedRefiner().answer(request))
        if request.user.startswith("Record"):
            return completion("\n".join(f"- {rule}" for rule in RULES))
        return completion(shop(request)) if "[SEP]" in request.user else None

    server.intercept = answer


@pytest.fixture
def paper(tmp_path):
    studies = Studies(None, tmp_path / "outputs")
    studies.arguments = [*PAPER, f"output_dir={studies.output_dir}", "executor.tokenizer=words"]
    return studies


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return TARGET, f"env.data={write_shop(tmp_path_factory.mktemp('shop'))}"


def test_a_missing_extra_is_named_before_any_call(paper, toy, vllm, monkeypatch):
    monkeypatch.setitem(sys.modules, "bm25s", None)
    with pytest.raises(InputError, match=r"\[webshop\]"):
        paper.plan(*toy)
    assert not vllm.requests


def test_missing_data_is_named_before_any_call(paper, vllm):
    with pytest.raises(InputError, match=r"env\.data=DIR"):
        paper.plan()
    assert not vllm.requests


def test_the_default_skill_is_ten_tagged_rules_and_nothing_else():
    items = read_skill(WebShop().default_skill("insights")).items
    assert [item.split()[0] for item in items] == ["[webshop_buy]"] * 10
    with pytest.raises(InputError, match="distill env=webshop representation=procedures"):
        WebShop().default_skill("procedures")


def test_demonstrations_replay_to_full_reward(tmp_path):
    env = demonstration_shop(tmp_path)
    tasks = {env.opening(task): task for task in env.tasks()}
    demonstrations = yaml.safe_load(DEMONSTRATIONS.read_text(encoding="utf-8"))
    assert len(demonstrations) == 3
    for demonstration in demonstrations:
        opening, *lines = demonstration["transcript"].split("\n")
        step = (game := env.open(tasks[opening])).reset()
        for label, _, text in (line.partition(": ") for line in lines):
            if label == "Action":
                assert (step := game.step(text)).understood
            elif label == "Observation":
                assert text == step.observation
        assert (step.done, step.score) == (True, 1)


@pytest.mark.slow
def test_the_papers_study_recovers_planted_effects_over_http(paper, real_data, vllm):
    serve(vllm, Simulated(base_rate=0.5, context_effect=0, content_effect=0.5, noise=0).answer)
    done = paper.launch(f"env.data={real_data / 'webshop'}", "env.max_steps=6")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The paper's feasibility gate" in done.stdout
    results, table = paper.results(), pl.read_csv(paper.folder.path / "outcomes.csv")
    assert set(table["task"]) == {f"session-{n}" for n in range(100)}
    assert (len(table), results["complete"], table["calls"].max()) == (300, True, 6)
    assert {body["model"] for body in vllm.requests} == {"Qwen/Qwen3-8B"}

    # With the skill it always buys, so half of what it earns there is the planted effect.
    earned = table.filter(content="true")["score"]
    for name, scores in (("effects", earned), ("success", earned == 1)):
        for effect in ("gain", "content"):
            row = find(results[name], effect=effect)
            assert row["estimate"] == pytest.approx(scores.mean() / 2, abs=3 * row["se"])
            assert row["verdict"] == "helps"
    assert find(results["effects"], effect="context")["estimate"] == 0
    gain, context = (find(results["support"], effect=it) for it in ("gain", "context"))
    assert (gain["supported"], gain["down"], gain["up"] + gain["tied"]) == (True, 0, 100)
    assert (context["supported"], context["tied"]) == (False, 100)
    (gate,) = results["feasibility"]
    assert (gate["passed"], gate["searched"], gate["valid_syntax"]) == (True, 1, 1)
    assert list(Verification(paper.folder, 30, None)) == [None] * 30

    page = (paper.folder.path / "report.html").read_text()
    for name in ("success", "success_rates", "support", "feasibility", "changes"):
        assert f'<details id="table-{name}" open>' in page


@pytest.mark.slow
def test_the_studys_own_pool_fits_the_budget_whole(paper, real_data, real_tokenizers, toy, vllm):
    pool = real_data / "study" / "pools" / "webshop_oct2026_insights.jsonl"
    tokenizer = f"executor.tokenizer={real_tokenizers['qwen']}"
    plan = paper.plan(*toy, f"skill={pool}", tokenizer, "env.sessions=0-1")
    (true,) = (cell for cell in plan.cells if cell.levels["content"] == "true")
    rules = [json.loads(line)["text"] for line in pool.read_text().splitlines()]
    assert len(rules) == 30
    assert all(rule in plan.block(true.selected[0]) for rule in rules)


@pytest.mark.slow
def test_the_gate_counts_what_was_played_without_a_skill(paper, toy, vllm):
    def shop(request):
        if "## Retrieved" in request.system:
            return "Action: search[mug]"
        moves = ["I wonder.", "Action: click[Buy Now]", "Action: click[x]", "Action: click[y]"]
        return moves[request.user.count("\nAction: ")]

    serve(vllm, shop)
    results = paper.play(*toy, ARMS, "env.sessions=0-3", "env.max_steps=4").results
    (gate,) = results["feasibility"]
    assert [gate[it] for it in ("valid_syntax", "searched", "tried_to_buy")] == [0.75, 0, 1]
    assert (gate["failed"], gate["passed"]) == (["valid_syntax", "searched", "reward"], False)


@pytest.mark.slow
def test_the_papers_memory_is_ten_rules_from_the_twelve_best_runs(toy, server, tmp_path):
    buyer = Simulated(base_rate=1, context_effect=0, content_effect=0)

    def shop(request):
        """It gives up on red things, and for blue and green ones chooses no option."""
        if "color: red" in request.user:
            return "Action: look"
        if "click[buy now]" in request.user and re.search("color: (blue|green)", request.user):
            return "Action: click[buy now]"
        return buyer.answer(request)

    def distill(*arguments):
        common = ["env=webshop", *toy, *GPT, f"output_dir={tmp_path}", "env.max_steps=5"]
        words = ["skill", "distill", *common, "representation=insights", "--json", *arguments]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    serve(server, shop)
    done = distill("env.sessions=500-519", "study=memory")
    (pool,) = json.loads(done.stdout)["pools"]
    assert [*read_skill(tmp_path / pool["path"]).items] == [
        f"[webshop_buy] {rule}" for rule in RULES[1:11]
    ]
    assert set(pool["tasks"]) < {f"session-{n}" for n in range(500, 520)}
    asked = server.requests[-1]["messages"][1]["content"]
    episodes = StudyFolder(tmp_path / "memory").reader(Episode)
    best = sorted((it.score for it in episodes), reverse=True)
    assert best[0] == 1 > best[11] > best[-1] == 0
    assert [float(it) for it in re.findall(r"Reward: (.*)", asked)] == best[:12]
    assert "> click[buy now]" in asked
    assert "Thought" not in asked
    assert "Total results" not in asked

    with pytest.raises(InputError, match=r"of 3 tasks scored above 0, and 1 pool\(s\) need 4"):
        distill("env.sessions=500-502", "study=few")
    with pytest.raises(InputError, match="is an evaluation task"):
        distill("env.sessions=0-19", "study=leak")


@pytest.mark.slow
def test_a_skill_evolves_for_two_rounds_and_no_test_goal_reaches_the_refiner(toy, server, tmp_path):
    serve(server, Simulated(base_rate=0.3, context_effect=0.7, content_effect=0).answer)
    shop = ("env=webshop", *toy, "env.max_steps=5", "demo_pair=01")
    rounds = evolve(tmp_path, *shop, *GPT, "method=skillopt", "rounds=2", "tasks=6")["skillopt"]
    assert [it.number for it in rounds] == [0, 1, 2]
    env = ToyShop(data=toy[1].partition("=")[2])
    seen = " ".join(body["messages"][1]["content"] for body in refiner_requests(server))
    assert "Action: search[" in seen
    assert not any(env.opening(task) in seen for task in env.tasks())
    assert any("Take care with" in body["messages"][0]["content"] for body in server.requests)
