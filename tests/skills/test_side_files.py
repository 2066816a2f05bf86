import pytest

from skillrc import InputError
from skillrc.skills.read import read_skill
from skillrc.skills.skill import join


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "secret.md").write_text("Secret.")
    (tmp_path / "secret.key").write_text("Secret.")

    def write(files):
        for name, text in files.items():
            path = tmp_path / "skill" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        return tmp_path / "skill"

    return write


def test_side_files_follow_the_body_once_each_in_order_of_mention(folder):
    body = "Read `ref/b.md`, [A](ref/a%20one.md#top), B.MD and gone.md. Run scripts/go.py."
    files = {
        "SKILL.md": f"---\nname: s\n---\n{body}\n",
        "ref/a one.md": "---\ntitle: A\n---\nA, then [C](c.md).",
        "ref/b.md": "B, from [the top](../SKILL.md).\n\n\n",
        "ref/c.md": "C.",
        "unused.md": "Unused.",
        "scripts/go.py": "print()",
    }
    skill = read_skill(folder(files))
    expected = [body, "B, from [the top](../SKILL.md).", "A, then [C](c.md).", "C."]
    assert join(skill.as_written) == "\n\n".join(expected)
    places = [(it.file.name, it.line) for it in skill.origins]
    assert places == [("SKILL.md", 4), ("b.md", 1), ("a one.md", 4), ("c.md", 1)]
    for name in ("gone.md", "unused.md", "scripts/go.py"):
        assert any(f"not sent: {name}." in note for note in skill.notes)
    assert read_skill(folder(files) / "SKILL.md") == skill


@pytest.mark.parametrize(
    "mention",
    [
        "[a](<my notes.md>)",
        "[a](my notes.md)",
        '[a](./ref/a.md "title")',
        "[a](/ref/a.md)",
        "[a][1]\n\n[1]: ref/a.md",
        "`ref\\a.md`",
        "`{baseDir}/ref/a.md`",
        "参见a.md了解",
        "@ref/a.md.",
    ],
)
def test_a_side_file_is_found_however_it_is_mentioned(folder, mention):
    skill = read_skill(folder({"SKILL.md": mention, "ref/a.md": "Side.", "my notes.md": "Side."}))
    assert skill.items.count("Side.") == 1


@pytest.mark.parametrize(
    "body",
    [
        "[a](https://example.org/a.md) https://example.org/a.md [b](#top) [c](mailto:a@b.org)",
        "[a page](/docs/intro) [up](..) @someone @/components/ui ![](../secret.key)",
        "`[a](../secret.md)` and ../secret.md\n\n```\n[a](../secret.md)\n@../secret.md\n```",
        f"[a]({'x' * 280}.md) [b](a%00b.md) [c](loop.md)",
    ],
)
def test_what_is_no_side_file_is_left_alone(folder, body):
    path = folder({"SKILL.md": body, "a.md": "Side."})
    (path / "loop.md").symlink_to("loop.md")
    assert join(read_skill(path).as_written) == body


@pytest.mark.parametrize("name", ["SKILL.md", "CLAUDE.md", "guide.md"])
@pytest.mark.parametrize(
    "link",
    [
        "[a](../secret.md)",
        "[a](../secret.key)",
        "[a](%2E%2E/secret.md)",
        "[a](file://TMP/secret.md)",
        "[a](inside.md)",
        "[a](up/secret.md)",
        "@../secret.md",
    ],
)
def test_a_link_out_of_the_folder_is_refused(folder, tmp_path, name, link):
    path = folder({name: f"Text.\n\n{link.replace('TMP', str(tmp_path))}"})
    (path / "inside.md").symlink_to(tmp_path / "secret.md")
    (path / "up").symlink_to(tmp_path)
    with pytest.raises(InputError, match=f"Line 3 of {name} .* outside the skill's folder"):
        read_skill(path / name)


def test_a_skill_file_that_is_a_symlink_stays_in_its_folder(folder, tmp_path):
    path = folder({"AGENTS.md": "Rules."})
    (path / "CLAUDE.md").symlink_to("AGENTS.md")
    (tmp_path / "alias").symlink_to(path)
    assert read_skill(tmp_path / "alias" / "CLAUDE.md").items == ("Rules.",)
    (path / "SKILL.md").symlink_to(tmp_path / "secret.md")
    for named in (path, path / "SKILL.md"):
        with pytest.raises(InputError, match="symlink to a file outside"):
            read_skill(named)


def test_a_repository_file_brings_its_imports_and_direct_links_only(folder):
    body = "@a.md @.env [b](b.md) [how](CONTRIBUTING.md), and update `todo.md`."
    files = {"a.md": "@c.md", "b.md": "[d](d.md)", "c.md": "@CLAUDE.md"}
    unsent = dict.fromkeys(["d.md", "todo.md", "CONTRIBUTING.md", ".env"], "No.")
    skill = read_skill(folder({"CLAUDE.md": body, **files, **unsent}))
    assert skill.items == (body, *files.values())


def test_an_index_does_not_pull_in_the_repository(folder):
    pages = {f"docs/{n}.md": f"Page {n}." for n in range(22)}
    body = " ".join(f"[page]({name})" for name in pages) + " @docs/3.md"
    skill = read_skill(folder({"AGENTS.md": body, **pages}))
    assert skill.items == (body, "Page 3.")
    assert any("as an index does" in note for note in skill.notes)


def test_side_files_count_towards_the_size_limit(folder):
    path = folder({"SKILL.md": "See a.md.", "a.md": " " * 4_999_999})
    with pytest.raises(InputError, match="5 MB, side files included"):
        read_skill(path)


@pytest.mark.parametrize(
    ("files", "items"),
    [
        ({"one/skill.md": "One.", "README.md": "No."}, ("One.",)),
        ({"b.mdc": "---\nglobs: *\n---\nB.", "a.mdc": "A."}, ("A.", "B.")),
        ({"pool.jsonl": '"One."', "LICENSE.txt": "No.", "README.md": "No."}, ("One.",)),
    ],
)
def test_a_folder_stands_for_its_one_skill(folder, files, items):
    assert read_skill(folder(files)).items == items


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a.md", "b.md"], r"Name one: a\.md, b\.md"), (["go.py"], r"has no SKILL\.md")],
)
def test_a_folder_of_no_skill_or_several_is_refused(folder, names, message):
    with pytest.raises(InputError, match=message):
        read_skill(folder(dict.fromkeys(names, "Text.")))
