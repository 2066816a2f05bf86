"""What is sent for a document, a memory and a dense ranking."""

import json
import os
from dataclasses import dataclass

import pytest

from skillrc import InputError, analyze
from skillrc.base.settings import build
from skillrc.skills import Retriever
from tests.support.studies import ARMS, GPT, design_of, preview, write_skill
from tests.support.tokenizers import SKILL

pytestmark = pytest.mark.slow

SMALL = (*GPT, "tasks=4", "demo_pair=01")
DOCUMENT = f"# Rules\n\n- {SKILL[0]}\n- {SKILL[1]}\n\n\n## More\n{SKILL[2]}"
MEMORY = """
class Memory:
    def retrieve(self, task):
        assert "Your task is to" in task and task.id.endswith("pddl")
        return [] if task.family == "put" else [f"For {task.family} tasks, go to the desk first."]
"""


@dataclass
class ByKeyword(Retriever):
    keyword: str

    def rank(self, items, query):
        return sorted(range(len(items)), key=lambda index: self.keyword not in items[index])


def notices(plan):
    return {notice.kind: notice.message for notice in plan.warnings}


def test_a_document_is_sent_as_its_author_wrote_it(studies, server, tmp_path):
    (tmp_path / "AGENTS.md").write_text(DOCUMENT + "\n")
    studies.play(*SMALL, "tasks=1", f"skill={tmp_path / 'AGENTS.md'}")
    assert all(system.endswith(f"experience\n\n{DOCUMENT}") for system, _ in server.calls)
    assert studies.folder.plan().cells[0].levels["presentation"] == "as_written"

    short = studies.plan(*SMALL, f"skill={tmp_path / 'AGENTS.md'}", "budget=36", "study=short")
    assert "Never sent: AGENTS.md:" in notices(short)["over_budget"]
    assert "membership" not in notices(short)


@pytest.mark.parametrize("presentation", ["auto", "bm25"])
def test_a_long_document_is_sent_whole_and_a_ranked_pool_is_not(
    studies, server, tmp_path, presentation
):
    items = [f"{item.partition('] ')[2]} So says page {n}." for n in range(5) for item in SKILL]
    (tmp_path / "long.md").write_text("\n\n".join(items))
    arguments = (*SMALL, "tasks=1", f"presentation={presentation}")
    whole = studies.plan(*arguments, f"skill={tmp_path / 'long.md'}")
    assert sorted(whole.block(whole.cells[0].sent[0])) == sorted(items)
    assert whole.cells[0].skill_tokens[0] > 2048
    assert "over_budget" not in notices(whole)
    pool = studies.plan(*arguments, f"skill={write_skill(tmp_path / 'long.jsonl', items)}")
    assert 2000 < pool.cells[0].skill_tokens[0] <= 2048


def test_a_document_beyond_the_window_is_refused_before_any_episode(studies, server, tmp_path):
    (tmp_path / "long.md").write_text("\n\n".join(SKILL * 20))
    with pytest.raises(InputError, match="context window of 8,000 tokens cannot hold"):
        studies.play(*SMALL, f"skill={tmp_path / 'long.md'}", "+executor.context_window=8000")
    assert not server.calls


@pytest.mark.parametrize("representation", ["procedures", "trajectories"])
def test_the_papers_other_pools_keep_their_words(studies, server, representation):
    plan = studies.plan(*SMALL, "tasks=1", "content=placebo", f"representation={representation}")
    true, sent = (plan.block(it[0]) for it in (plan.cells[0].selected, plan.cells[0].sent))
    assert [sorted(it.split()) for it in sent] == [sorted(it.split()) for it in true]
    assert sent != true


def test_a_ranking_that_changes_membership_says_so(studies, server):
    assert "membership" not in notices(studies.plan(*SMALL))
    assert (
        "On 4 of 4 tasks, bm25 changed" in notices(studies.plan(*SMALL, "budget=100"))["membership"]
    )


def test_each_task_draws_one_of_the_placebos_seeds(studies, server):
    arguments = (*SMALL, ARMS, "presentation=as_written")
    _, _, each = studies.plan(*arguments).cells
    _, _, two = studies.plan(*arguments, "placebo_seeds=2", "tasks=12").cells
    assert (len(set(each.sent)), len(set(two.sent))) == (4, 2)


def test_a_memory_system_stands_in_for_a_file(studies, server, tmp_path):
    (tmp_path / "random.py").write_text(MEMORY)
    arguments = (
        *SMALL,
        "content=none,true,placebo,irrelevant",
        f"skill={tmp_path}/random.py:Memory",
    )
    assert studies.play(*arguments).results["complete"]
    plan = studies.folder.plan()
    none, true, placebo, irrelevant = plan.cells
    assert true.levels["representation"] == "Memory"
    assert true.skill_tokens == placebo.skill_tokens == irrelevant.skill_tokens
    for n, task in enumerate(plan.tasks):
        wanted = (
            () if task.family == "put" else (f"For {task.family} tasks, go to the desk first.",)
        )
        assert plan.block(true.sent[n]) == wanted
        assert (true.keys[n] == none.keys[n]) == (not wanted)
    assert "nothing_retrieved" in notices(plan)

    (tmp_path / "random.py").write_text(MEMORY.replace("desk", "kitchen table"))
    with pytest.raises(InputError, match="another skill"):
        studies.plan(*arguments)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import nothing_like_it", "cannot be loaded .ModuleNotFoundError"),
        ("class Memory: pass", "no method retrieve"),
        ("class Memory:\n def retrieve(self, task): 1 / 0", "retrieve failed.*ZeroDivision"),
        ("class Memory:\n def retrieve(self, task): return [{}]", "gave a dict"),
        ("class Memory:\n def retrieve(self, task): pass", "retrieved nothing for any"),
    ],
)
def test_a_broken_memory_is_refused(studies, server, tmp_path, source, message):
    (tmp_path / "memory.py").write_text(source)
    with pytest.raises(InputError, match=message):
        studies.plan(*SMALL, f"skill={tmp_path}/memory.py:Memory")


def test_a_pool_is_not_tested_on_the_tasks_that_taught_it(studies, tmp_path):
    taught = studies.plan("tasks=2").tasks[1].id
    pool = write_skill(tmp_path / "pool.jsonl", SKILL)
    header = {"format": 1, "provenance": {"method": "m", "tasks": [taught]}}
    pool.write_text(json.dumps(header) + "\n" + pool.read_text())
    assert studies.plan("tasks=1", f"skill={pool}").cells[0].pool_method == "m"
    with pytest.raises(InputError, match="distilled from 1 of the tasks"):
        studies.plan("tasks=2", f"skill={pool}")


def test_an_endpoint_embeds_each_text_once_and_controls_follow_its_ranking(
    studies, server, tmp_path
):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path)
    items = ["Fill the kettle with cold water.", "Heat it in the microwave at once, then wait."]
    skill = write_skill(tmp_path / "pool.jsonl", items)
    server.embed = lambda text: [float("microwave" in text), 0.5]
    arguments = (*SMALL, ARMS, f"skill={skill}", "presentation=dense", "embeddings=openai")
    preview(design_of(*studies.command(*arguments, "dry_run=true")), print)
    assert server.embedded == []

    plan = studies.plan(*arguments, "executor.temperature=0,1")
    studies.plan(*arguments, "study=other")
    assert len(server.embedded) == len(set(server.embedded)) > 2
    _, true, placebo = (plan.block(cell.sent[0]) for cell in plan.cells[::2])
    assert list(true) == items[::-1]
    assert [sorted(it.split()) for it in placebo] == [sorted(it.split()) for it in true]


def test_a_subset_is_read_from_a_table_of_ids(studies, tmp_path):
    ids = [task.id for task in studies.plan().tasks]
    (file := tmp_path / "ids.csv").write_text(f'n;game\r\n1;"{ids[7]}"\r\n2;{ids[2]}\r\n;\r\n')
    assert studies.plan(f"subset={file}").subset == (ids[2], ids[7])
    file.write_text(f"{ids[0]}\nmistyped\n")
    with pytest.raises(InputError, match="Line 2"):
        studies.plan(f"subset={file}")


def test_minilm_ranks_by_meaning_as_its_library_does(tmp_path):
    from sentence_transformers import SentenceTransformer, util

    os.environ["XDG_CACHE_HOME"] = str(tmp_path)
    dense = build("presentation", design_of("presentation=dense").cells[0].presentation)
    items = [
        "Rinse dirty things at the sink.",
        "Warm food in the microwave.",
        "Switch the lamp on.",
    ]
    goal = "Your task is to: heat some egg."
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    cosines = util.cos_sim(model.encode(goal), model.encode(items))[0]
    assert dense.rank(items, goal) == cosines.argsort(descending=True).tolist()
    assert dense.rank(items, goal)[0] == 1

    room = "You see " + ", ".join(f"a cabinet {n}" for n in range(90))
    dense.prepare(queries := [f"{room}. {goal}", f"{room}. Your task is to: wash a mug."])
    assert (model.encode(queries[0]) == model.encode(queries[1])).all()
    assert dense._vectors[queries[0]] @ dense._vectors[queries[1]] < 0.999


def test_copies_of_a_memorys_folder_keep_their_own_modules(studies, server, tmp_path):
    source = "class M:\n def retrieve(self, task):\n  import shelf\n  return shelf.ITEMS"
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "memory.py").write_text(source)
        (tmp_path / name / "shelf.py").write_text(f"ITEMS = {{'Use {name}.', 'Go on.'}}")
    plan = studies.plan(*SMALL, f"skill={tmp_path}/a/memory.py:M,{tmp_path}/b/memory.py:M")
    sent = [plan.block(cell.sent[3]) for cell in plan.cells]
    assert sent == [("Go on.", "Use a."), ("Go on.", "Use b.")]


def test_new_tasks_do_not_get_an_edited_skill(studies, server, tmp_path):
    skill = write_skill(tmp_path / "pool.jsonl", SKILL)
    arguments = (*SMALL, f"skill={skill}", "presentation=as_written", "budget=40")
    studies.play(*arguments, "tasks=1")
    with pytest.raises(InputError, match="frozen with pool_method=null"):
        studies.plan(*arguments, "tasks=1", "pool_method=late")
    write_skill(skill, [*SKILL, "One more, which no task so far was sent."])
    with pytest.raises(InputError, match="another skill"):
        studies.plan(*arguments)


def test_a_retrievers_own_setting_keeps_its_selection_on_a_resume(studies, server, tmp_path):
    items = ["Look in the fridge first.", "Look on the desk first."]
    skill = write_skill(tmp_path / "pool.jsonl", items)
    ranking = ("presentation=bm25", f"presentation._target_={__name__}.ByKeyword")
    arguments = (*SMALL, *ranking, f"skill={skill}", "tasks=1")
    studies.play(*arguments, "+presentation.keyword=fridge,desk")
    plan = studies.plan(*arguments, "+presentation.keyword=fridge,desk")
    assert [list(plan.block(cell.sent[0])) for cell in plan.cells] == [items, items[::-1]]


def test_two_irrelevant_texts_are_never_one_control(studies, server, tmp_path):
    text = write_skill(tmp_path / "text.jsonl", [f"The {n} geese flew south." for n in range(99)])
    arguments = (*SMALL, "content=true,irrelevant", "budget=60")
    studies.play(*arguments, "tasks=1")
    with pytest.raises(InputError, match="irrelevant"):
        studies.plan(*arguments, f"irrelevant={text}")
    studies.play(*arguments, "tasks=1", f"irrelevant={text}", "study=other")
    with pytest.raises(InputError, match="different irrelevant texts"):
        analyze([studies.folder.path, studies.output_dir / "other"])


def test_a_memorys_source_is_not_audited_as_text(studies, tmp_path):
    (tmp_path / "memory.py").write_text(MEMORY)
    with pytest.raises(InputError, match=r"Name the object.*memory\.py:MyMemory"):
        studies.plan("tasks=1", "demo_pair=01", f"skill={tmp_path / 'memory.py'}")
