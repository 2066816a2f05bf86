import json
import random
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.attribution.pruning import confirm_prunable, write_pruned
from skillrc.base.errors import InputError
from skillrc.skills.checkpoint import FILE, Checkpoint, Recipe, read_checkpoint
from skillrc.skills.contents import StudyFiles
from skillrc.skills.read import read_skill
from skillrc.skills.skill import join
from skillrc.skills.split import sections


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_text() for file in files}


@pytest.mark.parametrize(
    ("name", "text", "kept", "expected"),
    [
        ("a.md", "# T\n\n## A\n- a\n- b\n\n## B\n- c\n", [1], "# T\n\n## A\n- b\n"),
        ("a.md", "# T\n\n## A\n- a\n- b\n\n## B\n- c\n", [2], "# T\n\n## B\n- c\n"),
        ("a.md", "Never:\n- a\n- b\n\nThen rest.\n", [1], "Never:\n- b\n"),
        ("a.md", "Never:\n- a\n- b\n\nThen rest.\n", [0, 2], "Never:\n- a\n\nThen rest.\n"),
        ("a.md", "Never:\n- a\n- b\n\nThen rest.\n", [2], "Then rest.\n"),
        ("a.md", "Steps:\n1. a\n2. b\n3. c\n", [1, 2], "Steps:\n\n2. b\n3. c\n"),
        ("a.md", "<r>\n- a\n- b\n- c\n</r>\n\n- d\n", [1], "<r>\n- b\n</r>\n"),
        ("a.md", "<r>\n- a\n- b\n</r>\n\n- d\n", [2], "- d\n"),
        ("a.md", "- a\n- b\n\n---\n\n- c\n", [0, 2], "- a\n\n---\n\n- c\n"),
        ("a.mdc", "---\nglobs: **/*\n---\n\n- a\n- b\n", [1], "---\nglobs: **/*\n---\n\n- b\n"),
        ("a.yaml", "rules:\n  - a\n  - b\n", [1], "rules:\n  - b\n"),
        ("a.csv", "Id,Step\n1,Look.\n2,Go.\n", [2], "Id,Step\n2,Go.\n"),
        (
            "a.jsonl",
            '{"format": 1, "provenance": {"n": 2}}\n{"text": "a", "x": 1.50}\n{"text": "a"}\n',
            [0],
            '{"format": 1, "provenance": {"n": 2}}\n{"text": "a", "x": 1.50}\n',
        ),
        ("a.json", '[\n "a", // 1\n "b", // 2\n "c"\n]', [1], '[\n "b" // 2\n]'),
        ("a.json", '{"x": "Go on.", "y": "Go in."}', [1], '{"y": "Go in."}'),
        (
            "a.json",
            '{"heat": [{"rule": "a"}, {"rule": "b"}], "cool": ["Go on."], "meta": {"n": 3}}',
            [1, 2],
            '{"heat": [{"rule": "b"}], "cool": ["Go on."], "meta": {"n": 3}}',
        ),
        (
            "a.jsonl",
            '{"q": "Go on.", "r": "Go in."}\n{"q": "Sit up.", "r": "Lie low."}\n',
            [0],
            '{"q": "Go on.", "r": "Go in.", "text": "Q: Go on.\\nR: Go in."}\n',
        ),
    ],
)
def test_what_stays_of_a_file(tmp_path, name, text, kept, expected):
    source = write(tmp_path, {name: text}) / name
    assert write_pruned(source, kept, tmp_path / "out") == tmp_path / "out" / name
    assert contents(tmp_path / "out") == {name: expected}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encoding_and_line_ends_stay(tmp_path, encoding):
    text = "# Café\r\n- Open it.\r\n- Visit the café.  \r\n"
    source = write(tmp_path, {"a.md": text.encode(encoding)}) / "a.md"
    pruned = write_pruned(source, [1], tmp_path / "out")
    assert pruned.read_bytes() == text.replace("- Open it.\r\n", "").encode(encoding)


def test_a_folder_comes_along_and_its_side_files_stay_linked(tmp_path):
    head = "---\nname: cook\ndescription: Cooks.\n---\n"
    files = {
        "SKILL.md": head + "- Heat it.\n- Study `more/a.md` first.\n- Or [this](b.md).\n",
        "more/a.md": "- Stir.\n- Then read c.md twice.\n",
        "more/c.md": "- Salt.\n- Serve.\n",
        "b.md": "- Wait.\n",
        "scripts/run.sh": "true\n",
        ".env": "KEY=1\n",
    }
    source, out = write(tmp_path / "cook", files), tmp_path / "out"
    (source / "scripts/run.sh").chmod(0o755)
    write_pruned(source, range(8), out)
    assert write_pruned(source, [0, 7], out) == out / "cook"
    assert contents(out / "cook") == {
        "SKILL.md": head + "- Heat it.\n\nSee [more/a.md](more/a.md).\n",
        "more/a.md": "See [c.md](c.md).\n",
        "more/c.md": "- Serve.\n",
        "scripts/run.sh": "true\n",
    }
    assert (out / "cook/scripts/run.sh").stat().st_mode & 0o777 == 0o755


def test_neither_a_repository_nor_the_tasks_are_copied(tmp_path):
    files = {"AGENTS.md": "- a\n- Obey @docs/x.md\n", "docs/x.md": "- b\n", "src/app.py": "pass\n"}
    pruned = write_pruned(write(tmp_path / "repo", files), [0, 2], tmp_path / "out")
    assert contents(pruned) == {"AGENTS.md": "- a\n\n@docs/x.md\n", "docs/x.md": "- b\n"}
    source = write(tmp_path / "cook", {"SKILL.md": "- a\n- b\n", "tasks.jsonl": "{}\n"})
    pruned = write_pruned(
        source / "SKILL.md", [0], tmp_path / "out", study=StudyFiles(source / "tasks.jsonl")
    )
    assert contents(pruned.parent) == {"SKILL.md": "- a\n"}


def test_a_rule_with_nothing_left_goes(tmp_path):
    rules = {f"{name}.mdc": f"---\nglobs: *\n---\n- {name}1\n- {name}2\n" for name in "ab"}
    pruned = write_pruned(write(tmp_path / "rules", rules), [3], tmp_path / "out")
    assert contents(pruned) == {"b.mdc": "---\nglobs: *\n---\n- b2\n"}


def test_a_checkpoint_keeps_its_tasks_and_one_with_a_recipe_is_refused(tmp_path):
    mark = Checkpoint(study="s", method="ace", round=1, draft="d", text="t", tasks={"h": "one"})
    source = write(tmp_path / "round", {"SKILL.md": "- a\n- b\n", FILE: mark.model_dump_json()})
    assert read_checkpoint(write_pruned(source, [0], tmp_path / "out")) == mark
    recipe = Recipe(
        target="x", version=1, settings={}, embeddings=None, tokenizer="t", skill_tokens=9, files=()
    )
    write(source, {FILE: mark.model_copy(update={"recipe": recipe}).model_dump_json()})
    with pytest.raises(InputError, match="prepares a skill for each task"):
        confirm_prunable(source, read_skill(source))


def test_refusals_leave_the_skill_as_it_was(tmp_path):
    text = 'Answer in JSON.\n\n{"answer": 1}\n'
    source = write(tmp_path, {"a.md": text}) / "a.md"
    with pytest.raises(InputError, match="would replace"):
        write_pruned(source, [0], tmp_path)
    with pytest.raises(InputError, match="pruned"):
        write_pruned(source, [1], tmp_path / "out")
    assert contents(tmp_path) == {"a.md": text}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"SKILL.md": "Hi.\n\n# A\n- a\n- b.md\n", "b.md": "- c\n"}, [(0,), (1, 2), (3,)]),
        ({"a.md": "# T\n**A**\n- a\n- b\n\n**B**\n- c\n"}, [(0, 1), (2,)]),
        ({"a.md": "- a\n\n```\n# no heading\n```\n"}, [(0, 1)]),
        ({"a.json": '{"heat": ["Go on.", "Go in."], "cool": ["Sit up."]}'}, [(0, 1), (2,)]),
        ({"a.json": '["[s-01] a", "[t-02] b", "[s-03] c"]'}, [(0, 2), (1,)]),
        ({"a.json": '["# a", "# b"]'}, [(0, 1)]),
    ],
)
def test_sections(tmp_path, files, expected):
    assert sections(read_skill(write(tmp_path, files))) == expected


SHAPES = (
    *("- {}", "2. {}", "{}.", "## Part\n{}.", "Note:\n- {}", "```\n{}\n\nx\n```", "[s-01] {}"),
    *("<r>\n- {}", "- {}\n</r>", "{}.\n\n---", "- {}\n  - child", "Part\n====\n\n{}."),
)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(SHAPES), st.integers(1, 2)), min_size=1, max_size=8),
    st.sampled_from(["\n", "\r\n", "\r", "json", "jsonl"]),
    st.randoms(use_true_random=False),
)
def test_kept_words_stay_and_dropped_ones_go(shapes, form, rng):
    texts = [shape.format(f"Word{at}x") + "\n" * gap for at, (shape, gap) in enumerate(shapes)]
    records = [{"text": text} for text in texts]
    pools = {"json": json.dumps(records, indent=1), "jsonl": "\n".join(map(json.dumps, records))}
    with TemporaryDirectory() as scratch:
        text = pools.get(form) or "".join(texts).replace("\n", form)
        source = write(Path(scratch), {"a.txt": text}) / "a.txt"
        items, out = read_skill(source).items, Path(scratch, "out")
        assert write_pruned(source, range(len(items)), out).read_bytes() == text.encode()
        kept = rng.sample(range(len(items)), rng.randint(1, len(items)))
        sent = join(read_skill(write_pruned(source, kept, out)).as_written)
    assert all(items[index] in sent for index in kept)
    for word in (f"Word{at}x" for at in range(len(shapes))):
        assert (word in sent) == any(word in items[index] for index in kept)


@pytest.mark.slow
def test_real_skills_lose_only_what_is_dropped(real_data, tmp_path):
    folder, rng = real_data / "skills", random.Random(0)
    sources = [file.parent for file in folder.rglob("SKILL.md")]
    sources += [file for file in folder.glob("*/*.*") if file.is_file()]
    assert len(sources) >= 9
    for source in sorted(sources):
        skill = read_skill(source)
        indices = range(len(skill.items))
        assert sorted(it for section in sections(skill) for it in section) == list(indices)
        confirm_prunable(source, skill)
        for size in (1, 2, len(indices) // 4, len(indices) // 2, len(indices) - 1):
            kept = rng.sample(indices, size)
            sent = join(read_skill(write_pruned(source, kept, tmp_path)).as_written)
            texts = [it if skill.is_document else it.partition("] ")[2] for it in skill.items]
            staying = "\n".join(texts[index] for index in kept)
            for index, text in enumerate(texts):
                assert (text in sent) == (text in staying), (source, index)
