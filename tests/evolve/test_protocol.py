"""What holds for every method: the splits, the barrier, resuming, budgets and the cap."""

import asyncio
import csv
import json
from collections import Counter
from itertools import count
from types import SimpleNamespace

import pytest

from skillrc import analyze
from skillrc.base.errors import InputError, UnfinishedError
from skillrc.envs import Task
from skillrc.evolve.bench import MethodsBench
from skillrc.evolve.report import evolution_report
from skillrc.evolve.scores import Scores
from skillrc.store.evolution import own_id, split_of
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Call
from skillrc.study.splits import Splits
from tests.support import methods
from tests.support.evolution import DEPOT, METHODS, evolve, form_of, refiner_requests, simulate_both
from tests.support.server import completion, failure
from tests.support.studies import GPT, design_of, prepare_launch, run_job

SMALL = ("tasks=8", "env.goods=4", "rounds=2")


@pytest.fixture
def rewrite(tmp_path):
    def run(*arguments, kind="Rewriter"):
        own = (
            "method=one_shot",
            f"method._target_=tests.support.methods.{kind}",
            "~method.examples",
        )
        return evolve(tmp_path, *SMALL, *own, *arguments)["one-shot"]

    run.folder = StudyFolder(tmp_path / "test")
    return run


def outcome(rounds):
    return [it.model_dump(exclude={"ended"}) for it in rounds]


def bought(server):
    texts = Counter(json.dumps(body["messages"]) for body in server.requests)
    return {text: count for text, count in texts.items() if "connection check" not in text}


def marked_tasks(path):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "question", "answer", "split"])
        for n, split in enumerate(["train", "validation", "test"] * 6):
            mark = f"SECRET{n}X" if split == "test" else f"open{n}"
            question = f"Parcel P{n} holds {['glass', 'wool'][n % 2]}. Its label says {mark}."
            answer = f"{mark}ANSWER" if split == "test" else ["amber", "blue"][n % 2]
            writer.writerow([mark, question, answer, split])
    return ["env=tasks", f"env.path={path}"]


@pytest.mark.parametrize("method", METHODS)
def test_no_held_out_task_reaches_the_refiner(method, server, tmp_path):
    simulate_both(server)
    tasks = marked_tasks(tmp_path / "tasks.csv")
    evolve(tmp_path, *GPT, *tasks, f"method={method}", "rounds=2", "evolve.gate=true")
    sent = [json.dumps(body["messages"]) for body in refiner_requests(server)]
    assert any("open" in text for text in sent)
    assert any("SECRET" in json.dumps(body) for body in server.requests)
    leaks = [text for text in sent if "SECRET" in text]
    if method != "gso":
        assert not leaks
        return
    # Its writer sees the one task that it writes for: neither its answer, nor any other task.
    assert len({form_of(json.loads(text)[0]["content"]) for text in leaks}) == 1
    assert {(text.count("Its label says"), "ANSWER" in text) for text in leaks} == {(1, False)}


def test_the_gate_is_guarded_but_its_decisions_of_format_1_stand(rewrite, server, monkeypatch):
    def answer(body):
        if "Answer in one word, and no more." not in json.dumps(body):
            return completion("Let me see,", finish_reason="length", written=64)
        return completion(("amber", "blue")["holds timber" in json.dumps(body)])

    def accepted(*arguments):
        given = (*GPT, "executor.max_tokens=64", "env.goods=2", "evolve.gate=true", *arguments)
        return [bool(it.skill) for it in rewrite(*given, kind="Terse")[1:]]

    server.intercept = answer
    assert accepted("study=guarded") == [False, False]
    assert accepted("study=trusting", "analysis.trust=cut_reply") == [True, True]

    with monkeypatch.context() as patch:
        guarded = Scores.of
        patch.setattr(Scores, "of", lambda *given: guarded(*given[:3], ["cut_reply"]))
        assert accepted("rounds=1") == [True]
    for path in rewrite.folder.path.glob("rounds/*/*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 1}))
    before = bought(server)
    assert (accepted("rounds=3"), bought(server)) == ([True] * 3, before)

    # The gain is withheld all the same, and its advice stays out of W&B.
    report = evolution_report(analyze(rewrite.folder.path))
    own, _ = runs = report.wandb_runs(rewrite.folder)
    assert own.summary["reported/withheld"] == "cut_reply"
    assert "max_tokens=auto" in report.notes[0]
    assert not any("max_tokens=auto" in it.model_dump_json() for it in runs)


def test_a_method_cannot_run_a_held_out_task(rewrite):
    rewrite("rounds=1")
    methods.HELD_OUT[:] = [
        it.id for it in rewrite.folder.plan().tasks if split_of(it) == "held_out"
    ]
    with pytest.raises(ValueError, match="no training or validation task"):
        rewrite("study=other", kind="Snoop")


def test_a_methods_bench_holds_no_held_out_task():
    tasks = [Task(f"{split}/1", split, "", split) for split in ("held_out", "validation", "train")]
    plan = SimpleNamespace(tasks=tasks)
    workbench = SimpleNamespace(plan=plan, opening=lambda task: task.id, asking=lambda *_: None)
    assert list(MethodsBench(workbench, None, 200).tasks.values()) == tasks[1:]


def test_no_twin_or_near_duplicate_of_a_held_out_task_is_trained_on(monkeypatch):
    def task(name, content=None, cluster=None):
        return Task(name, content or name, "", cluster or name)

    pools = {
        "held_out": [task("a"), task("b")],
        "train": [task("twin", content="a"), task("near", cluster="b"), task("c"), task("d")],
    }
    monkeypatch.setattr(Splits, "_pool", lambda self, split: pools[split])
    drawn = Splits(env={}, sizes=dict.fromkeys(pools, 9), seed=0).tasks()
    assert {it.id for it in drawn} == {"held_out/a", "held_out/b", "train/c", "train/d"}


def test_splits_share_no_task_and_no_group(rewrite):
    rewrite("rounds=1", "tasks=30", "evolve.held_out=50")
    tasks = rewrite.folder.plan().tasks
    assert Counter(map(split_of, tasks)) == {"train": 30, "validation": 30, "held_out": 50}
    assert len({own_id(task) for task in tasks}) == len({task.cluster for task in tasks}) == 110


def test_methods_share_no_skill_and_an_unchanged_skill_is_scored_once(server, tmp_path):
    simulate_both(server)
    arguments = ("method=one_shot", "method.examples=4,5", "rounds=3")
    found = evolve(tmp_path, *GPT, *SMALL, *arguments)
    assert list(found) == ["one-shot-examples-4", "one-shot-examples-5"]
    # No Skill, and each method's one skill, on 24 tasks; and one call to the refiner each.
    assert sum(bought(server).values()) == 3 * 24 + 2
    assert [rounds[-1].effort.rollouts for rounds in found.values()] == [4, 5]


def test_an_outage_in_any_call_resumes_to_the_same_rounds(rewrite, server):
    working = simulate_both(server).intercept
    unbroken, calls = outcome(rewrite(*GPT, "study=unbroken")), bought(server)
    answered, left = Counter(), [0]

    def failing(body):
        if (text := json.dumps(body["messages"])) in calls:
            if left[0] <= 0:
                return failure(500, "down")
            left[0] -= 1
            answered[text] += 1
        return working(body)

    server.intercept, outages = failing, 0
    while True:
        left[0] = 17
        try:
            resumed = rewrite(*GPT, "executor.retries=0")
            break
        except UnfinishedError:
            outages += 1
    assert outages >= 3
    assert (outcome(resumed), answered) == (unbroken, calls)


def test_more_rounds_go_on_from_the_last_and_are_marked(rewrite):
    rewrite()
    assert outcome(rewrite("rounds=4")) == outcome(rewrite("rounds=4", "study=whole"))
    assert "enlarged" in [notice.kind for notice in rewrite.folder.plan().warnings]


def test_a_method_that_has_changed_buys_nothing(rewrite, server, monkeypatch):
    simulate_both(server)
    rewrite(*GPT)
    before = bought(server)
    monkeypatch.setattr(methods, "SALT", " Changed.")
    with pytest.raises(UnfinishedError, match="come out differently"):
        rewrite(*GPT, "rounds=3")
    assert bought(server) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("evolve.gate=true", r"evolve\.gate=False"),
        ("refiner.learns=cases", r"refiner\.learns=rules"),
        ("method.salt=x", "one-shot's salt="),
        ("repeats=2", "repeats=1"),
        ("seed=1", "seed=0"),
    ],
)
def test_the_protocol_is_frozen(rewrite, change, message):
    rewrite("rounds=1")
    with pytest.raises(InputError, match=f"frozen with {message}"):
        rewrite("rounds=1", change)


def test_the_round_that_would_pass_the_budget_does_not_count(rewrite):
    free = rewrite("rounds=4", "study=free")
    rounds = rewrite("rounds=4", "evolve.max_rollouts=20")
    assert [it.effort.rollouts for it in rounds] == [0, 8, 16, 16, 16]
    assert [it.skill for it in rounds] == [it.skill for it in free[:3]] + [free[2].skill] * 2
    assert "evolve.max_rollouts=20" in rounds[3].stopped


def test_the_cap_covers_the_refiner_and_a_higher_one_resumes(rewrite, server):
    simulate_both(server)
    dear = ("refiner.price.input=10", "refiner.price.output=0", "concurrency=1", "rounds=4")
    # A refiner's call costs a cent, its probe too, and 24 episodes 0.3 of one.
    assert len(rewrite(*GPT, *dear, "max_cost=0.045")) == 3
    assert sum(it.dollars for it in rewrite.folder.charges()) < 0.045 + 0.01
    assert len(rewrite(*GPT, *dear, "max_cost=1")) == 5
    keys = [call.episode for call in rewrite.folder.reader(Call)]
    assert len(keys) == len(set(keys))


def test_a_request_too_long_for_the_refiner_is_a_rejection_and_is_not_sent_again(rewrite, server):
    working = simulate_both(server).intercept
    too_long = ("This model's maximum context length is 10 tokens", "context_length_exceeded")
    server.intercept = lambda body: (
        failure(400, *too_long) if "Improve it" in str(body) else working(body)
    )
    assert [it.reason for it in rewrite(*GPT, "rounds=1")[1].decisions] == ["No reply."]
    asked = len(refiner_requests(server))
    rewrite(*GPT, "rounds=2")
    assert len(refiner_requests(server)) == 2 * asked


def test_like_questions_keep_their_own_replies_whichever_came_first(rewrite, server):
    working, arrivals, overtaken = simulate_both(server).intercept, count(), asyncio.Event()

    async def sample(request, _):
        number = next(arrivals)
        if number == 0:
            await overtaken.wait()
        elif number == 2:
            overtaken.set()
        return completion(json.dumps({"skill": f"Sample {number}."}))

    server.intercept = lambda body: sample if "schema" in str(body) else working(body)
    first = rewrite(*GPT, "rounds=1", kind="Twins")
    assert first[1].skill.body == "Sample 3. and Sample 2."
    assert rewrite(*GPT, "rounds=2", kind="Twins")[:2] == first


@pytest.mark.slow
@pytest.mark.parametrize(
    "outage",
    [lambda: failure(400, "Your credit balance is too low."), lambda: completion("")],
    ids=["turned_away", "blank"],
)
def test_a_refiner_that_answers_nothing_at_all_is_an_outage(outage, rewrite, server):
    working = simulate_both(server).intercept
    unbroken = outcome(rewrite(*GPT, "study=unbroken"))
    asked = len(refiner_requests(server))

    def failing(body):
        return outage() if len(refiner_requests(server)) > asked + 1 else working(body)

    server.intercept = failing
    with pytest.raises(UnfinishedError, match="The refiner gave no reply"):
        rewrite(*GPT)
    server.intercept = working
    assert outcome(rewrite(*GPT)) == unbroken


@pytest.mark.slow
@pytest.mark.parametrize(
    "answer",
    [lambda: failure(400, "The content filter was triggered."), lambda: completion("")],
    ids=["turned_away", "blank"],
)
def test_one_request_that_gets_no_answer_is_a_rejection_for_good(answer, rewrite, server):
    working = simulate_both(server).intercept
    server.intercept = lambda body: answer() if "Improve it" in str(body) else working(body)
    assert [it.reason for it in rewrite(*GPT, "rounds=1")[1].decisions] == ["No reply."]
    server.intercept = working
    assert [bool(it.skill) for it in rewrite(*GPT, "rounds=2")] == [False, False, True]


def test_a_job_plays_nothing_if_the_answers_changed_after_the_launch(tmp_path):
    tasks = marked_tasks(path := tmp_path / "tasks.csv")
    given = ("experiment=evolve", "executor=simulated", "wandb.mode=disabled", "method=one_shot")
    design = design_of(*given, *tasks, "rounds=1", f"output_dir={tmp_path}")
    with prepare_launch(design, print) as number:
        path.write_text(path.read_text().replace("amber", "green and red"))
        with pytest.raises(UnfinishedError, match="changed after the launch"):
            run_job(design.folder, number, 0)
    assert not design.folder.episodes()


@pytest.mark.parametrize("method", METHODS)
def test_a_refiner_that_babbles_changes_nothing(method, server, tmp_path):
    working = simulate_both(server).intercept
    server.intercept = lambda body: (
        completion('Sure! {"a": [') if "schema" in str(body) else working(body)
    )
    (rounds,) = evolve(tmp_path, *GPT, *SMALL, "tasks=4", "rounds=1", f"method={method}").values()
    assert rounds[1].effort.unusable_replies == rounds[1].effort.refiner_calls > 0
    assert not all(decision.accepted for decision in rounds[1].decisions)


def test_a_starting_skill_is_where_methods_begin(rewrite, tmp_path):
    (tmp_path / "seed.md").write_text("# Docks\n\nParcels of glass go to the amber dock.\n")
    rounds = rewrite(f"skill={tmp_path / 'seed.md'}")
    assert not rounds[0].skill
    assert rounds[1].skill.body.startswith("# Docks\n\nParcels of glass")


def test_a_proposed_solution_is_tried_without_the_executor(rewrite):
    rounds = rewrite("rounds=1", kind="Solver")
    assert rounds[1].skill.body == "Scores: [0, 0, 0, 1.0]"
    assert rounds[1].effort.rollouts == 0


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("content=none,true", "sweeps only methods"),
        ("executor=simulated,gpt", "sweeps only methods"),
        ("subset=4", "is for audits"),
        ("evolve.trian=4", "Did you mean train"),
        ("rounds=0", "rounds=0 is not valid"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(rewrite, argument, message):
    with pytest.raises(InputError, match=message):
        rewrite(argument)
    assert not rewrite.folder.path.exists()


def test_a_starting_skill_over_the_limit_is_refused_before_any_episode(rewrite, tmp_path):
    (tmp_path / "seed.md").write_text("Sort each parcel with care.\n" * 4)
    with pytest.raises(InputError, match=r"takes \d+ tokens, over evolve\.skill_tokens=10\."):
        rewrite(f"skill={tmp_path / 'seed.md'}", "evolve.skill_tokens=10")
    assert not rewrite.folder.path.exists()


def test_a_memory_system_is_no_starting_skill_since_it_is_shown_held_out_tasks(rewrite, tmp_path):
    code = "class Echo:\n    def retrieve(self, query):\n        return [str(query)]\n"
    (tmp_path / "memory.py").write_text(code)
    with pytest.raises(InputError, match="is a memory system"):
        rewrite(f"skill={tmp_path / 'memory.py'}:Echo")


def test_an_embeddings_endpoint_is_tried_before_any_episode(server, tmp_path):
    endpoint = ("embeddings=openai", f"embeddings.base_url={server.url}/wrong")
    with pytest.raises(InputError, match="Embedding failed"):
        evolve(tmp_path, *SMALL, "method=expel", *endpoint)
    assert not (tmp_path / "test").exists()


def test_variants_with_long_names_stay_apart():
    keys = ("analyst_turns=0,1", "reports_per_patch=1,2", "patches_per_merge=3,5")
    design = design_of(*DEPOT, "method=trace2skill", *(f"method.{it}" for it in keys))
    assert len(design.evolution.methods) == 8
    assert max(map(len, design.evolution.methods)) <= 64
