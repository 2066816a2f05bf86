"""What both controls keep, and what is special to the irrelevant one."""

import json
import re
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from skillrc import InputError
from skillrc.cli.app import app
from skillrc.skills.corpus import corpus_text
from skillrc.skills.overlap import overlap_of
from skillrc.skills.read import read_skill
from skillrc.skills.skill import block_tokens, join, pack
from skillrc.skills.tokenizers import load_tokenizer
from skillrc.study.controls import KINDS, Controls
from tests.support.studies import write_skill
from tests.support.tokenizers import SKILL, counter

WORDS = load_tokenizer("words")
DOCUMENT = (
    "# Finding things\nLook in the drawer - or the shelf - before step 2. of the plan.",
    "- [x] Open the fridge first.\n  1. Take what the goal names.\n  2) Close the door again.\n",
    "- [put] Carry one object at a time.",
    "> Never heat a pan twice, as # of tries > 1 fails.\n> > Ask for help instead.",
    "| Goal | Tool |\n|:--|--:|\n| heat an egg | the `a \\| b` microwave |\n| cool it | fridge |",
    "```python\nfor box in boxes:  # each one\n    search(box, twice=False)\n```",
    "---",
    "<example>\n<!-- added by a later edit -->\nGo to the sink now.\n</example>",
    "[shr-00012] helpful=3 harmful=0 :: Read the whole listing before you act.\n\n\n",
    "## 检查\n1. 先打开抽屉再搜索。",
)
PROSE = [
    f"{who} {did} {what}."
    for who in ("Otters", "Young badgers", "The oldest grey herons")
    for did in ("watched", "slowly circled", "had long since forgotten")
    for what in ("us", "the weir", "the reeds below the ruined mill")
]


def made(kind, true, count=WORDS, seed=0, **options):
    controls = Controls({"e": count}, seed, None, **options)
    return controls.of(kind, tuple(true), "e"), {it.kind: it.message for it in controls.notices()}


def structure(items):
    """The blocks as a CommonMark parser sees them."""
    tokens = MarkdownIt().enable("table").parse(join(items))
    return [(it.type, it.tag, it.markup, it.info, it.map, it.attrs) for it in tokens]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_markdown_keeps_its_structure_tags_and_tokens(kind, seed):
    count = counter("joining")
    control, _ = made(kind, DOCUMENT, count, seed)
    assert structure(control) == structure(DOCUMENT)
    assert block_tokens(control, count) == block_tokens(DOCUMENT, count)
    assert [a == b for a, b in zip(control, DOCUMENT, strict=True)].count(True) == 1
    assert re.fullmatch(r"- \[x\] .*\n  1\. .*\n  2\) .*\n", control[1])
    assert control[2].startswith("- [put] ")
    assert re.fullmatch(r"```python\n\S.*\n    \S.*\n```", control[5])
    assert re.fullmatch(r"\[shr-00012\] helpful=3 harmful=0 :: .*\n\n\n", control[8])


markup = st.sampled_from(["-", "#", "1.", ">", "|", "```", "---", "*", "<div>", "a", "杯子", "7"])
lines = st.tuples(
    st.sampled_from(["", "- ", "## ", "> ", "1. "]), st.lists(markup, max_size=3).map(" ".join)
)


@given(st.lists(lines, min_size=1, max_size=4), st.integers(0, 99))
@settings(max_examples=60)
def test_a_word_never_moves_to_where_it_would_be_markup(lines, seed):
    true = ["\n".join(f"{it[0]}go{n} {it[1]} to{n} it{n}" for n, it in enumerate(lines))]
    assert structure(made("placebo", true, seed=seed)[0]) == structure(true)


def test_irrelevant_items_are_whole_sentences_of_near_equal_length_in_any_ranking():
    controls = Controls({"e": WORDS}, 0, None)
    control = controls.of("irrelevant", SKILL, "e")
    for before, after in zip(SKILL, control, strict=True):
        assert re.fullmatch(re.escape(before.split()[0]) + r" [A-Z].*\.", after)
        assert abs(WORDS(after) - WORDS(before)) <= 2
    assert sum(map(WORDS, control)) == sum(map(WORDS, SKILL))
    assert controls.of("irrelevant", SKILL[::-1], "e", draw=3) == control[::-1]
    assert not list(controls.notices())
    assert made("irrelevant", SKILL, seed=1)[0] != control


def test_the_studys_seed_decides_the_placebo():
    first, again, other = (made("placebo", SKILL[:3], seed=seed)[0] for seed in (0, 0, 1))
    assert first == again != other


def test_executors_share_one_irrelevant_text():
    counts = {"a": counter("gpt2"), "b": counter("joining")}
    controls = Controls(counts, 0, None)
    (control,) = {controls.of("irrelevant", SKILL, name) for name in counts}
    for count in counts.values():
        assert block_tokens(control, count) == pytest.approx(block_tokens(SKILL, count), rel=0.005)


def test_a_shared_text_is_not_bought_with_repeats():
    def by_digit(text):
        return WORDS(re.sub(r"\d", r" \g<0>", text))

    true = tuple(f"Go to cabinet {n} and open it." for n in range(100, 130))
    counts = {"a": WORDS, "b": by_digit}
    controls = Controls(counts, 0, None)
    for name, count in counts.items():
        control = controls.of("irrelevant", true, name)
        assert (sum(map(count, control)), len(set(control))) == (sum(map(count, true)), 30)
    assert [notice.kind for notice in controls.notices()] == ["irrelevant_differs"]


def test_the_tasks_words_are_screened_out_and_read_only_for_the_irrelevant_control():
    frequent = Counter(re.findall(r"\b[a-z]{6,}\b", " ".join(made("irrelevant", SKILL)[0])))
    banned = {word for word, _ in frequent.most_common(40)} - {"examine", "puttwo"}
    banned -= {"before", "because", "through", "around", "between", "beneath", "across", "toward"}
    control, _ = made("irrelevant", SKILL, vocabulary=lambda: [" ".join(banned).upper()])
    assert not banned & set(re.findall("[a-z]+", " ".join(control).lower()))
    assert made("placebo", SKILL, vocabulary=lambda: 1 / 0)[0]


def test_tasks_that_share_most_of_the_corpus_still_get_a_control():
    everything = [corpus_text("en")]
    control, notices = made("irrelevant", SKILL, vocabulary=lambda: everything)
    assert (sum(map(WORDS, control)), len(set(control))) == (sum(map(WORDS, SKILL)), len(SKILL))
    assert not notices


def test_a_skill_on_the_subjects_of_our_corpus_is_not_refused():
    true = corpus_text("en").splitlines()[:300]
    control, notices = made("irrelevant", true)
    assert sum(map(str.__eq__, control, true)) < len(true) / 10
    assert not notices


def test_a_long_document_repeats_no_sentence():
    true = [f"- {item}" for item in SKILL * 20]
    control, notices = made("irrelevant", true)
    texts = [it for item in control for it in re.split(r"(?<=\.) ", item.partition("] ")[2])]
    assert sum(map(WORDS, control)) == sum(map(WORDS, true)) > 10_000
    assert len(set(texts)) == len(texts)
    assert not notices


@pytest.mark.parametrize("length", [1, 3, 7, 12, 20, 60])
def test_2048_tokens_repeat_nothing(length):
    line = " ".join(["word"] * length)
    true = pack([f"- [n{n}] {line}." for n in range(400)], 2048, [WORDS])
    control, notices = made("irrelevant", true)
    texts = [it for item in control for it in re.split(r"(?<=\.) ", item.partition("] ")[2])]
    assert len(set(texts)) == len(texts)
    assert not notices


def test_the_language_follows_the_skill_or_the_owner_of_the_corpus_is_told(tmp_path):
    control, notices = made("irrelevant", ["- 先打开抽屉再搜索整个房间。"] * 3, len)
    assert not notices
    assert not re.search("[A-Za-z]", "".join(control))
    russian, corpus = ["Сначала откройте ящик и ищите."], write_skill(tmp_path / "c.jsonl", PROSE)
    assert not made("irrelevant", russian)[1]
    assert "irrelevant_language" in made("irrelevant", russian, corpus=corpus)[1]


def test_a_users_corpus_is_fitted_and_its_shortcomings_are_reported(tmp_path):
    corpus = tmp_path / "river.md"
    corpus.write_text(" ".join(PROSE))
    control, notices = made("irrelevant", SKILL[:4], corpus=corpus)
    assert {it for item in control for it in re.findall(r"[A-Z][^.]*\.", item)} <= set(PROSE)
    assert (sum(map(WORDS, control)), notices) == (sum(map(WORDS, SKILL[:4])), {})
    _, notices = made("irrelevant", ["# Hints", *SKILL], corpus=corpus)
    assert set(notices) == {"irrelevant_repeats", "irrelevant_cut"}


def test_a_matched_pool_stands_item_for_item(tmp_path):
    pool = ("[a] Open the door.\n", "[b] Shut it.", "[a] Open the door.", "[c] Look around first.")
    theirs = ["[a] Owls hunt mice.", "[b] x fly.", "[a] Bees like clover.", "[c] Cats nap often."]
    controls = Controls({"e": WORDS}, 0, None, corpus=write_skill(tmp_path / "c.jsonl", theirs))
    ranked = (pool[3], pool[0], pool[2])
    assert controls.of("irrelevant", ranked, "e", pool=pool) == (
        theirs[3],
        theirs[0] + "\n",
        theirs[2],
    )
    assert not list(controls.notices())

    longer = write_skill(tmp_path / "d.jsonl", [*theirs[:3], "[c] Cats nap in the sun all day."])
    assert "irrelevant_unmatched" in made("irrelevant", pool, corpus=longer)[1]


@pytest.mark.parametrize(
    ("corpus", "message"),
    [(SKILL, "mostly the skill"), (SKILL[:20], "mostly the skill"), (["1 2"], "no sentences")],
)
def test_a_corpus_that_is_no_control_is_refused(tmp_path, corpus, message):
    with pytest.raises(InputError, match=message):
        made("irrelevant", SKILL, corpus=write_skill(tmp_path / "c.jsonl", corpus))


@pytest.mark.parametrize("kind", KINDS)
def test_a_study_keeps_each_draw_when_an_executor_joins(kind, tmp_path):
    true, first = SKILL[:8], Controls({"a": WORDS}, 0, None)
    blocks = [true, *(first.of(kind, true, "a", draw=draw) for draw in range(2))]
    cell = SimpleNamespace(
        levels={"content": kind, "executor": "a"},
        selected=(0, 0, 0),
        sent=(1, 2, 1),
        skill_tokens=[block_tokens(true, WORDS)] * 3,
    )
    frozen = SimpleNamespace(
        seed=0, placebo_draw=lambda n: n % 2, cells=[cell], block=blocks.__getitem__
    )
    count = counter("joining")
    later = Controls({"b": count, "a": WORDS, "c": WORDS}, 0, frozen)
    for draw in range(2):
        kept = {later.of(kind, true, name, draw=draw) for name in "ac"}
        assert kept == {blocks[1 + draw]}
        joined = later.of(kind, true, "b", draw=draw)
        assert block_tokens(joined, count) == pytest.approx(block_tokens(true, count), rel=0.005)

    corpus = write_skill(tmp_path / "c.jsonl", PROSE)
    other = Controls({"a": WORDS}, 0, frozen, corpus=corpus).of(kind, true, "a")
    assert (other == blocks[1]) == (kind == "placebo")


def test_the_audit_counts_what_a_reader_would():
    true = ["- [t] open red drawer slowly", "Hurry", "---", "先打开抽屉再搜索"]
    control = ["- [t] drawer red x open red otters", "Hurry", "---", "索先打开抽屉再搜"]
    found = overlap_of(true, control)
    assert found[:4] == (1 + 3, 1, 1, 1)
    assert overlap_of(true[:1], control[:1]).vocabulary_overlap == 0.8


def command(*arguments):
    return CliRunner().invoke(app, ["skill", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("kind", KINDS)
def test_the_command_prints_the_control_and_its_audit(kind, tmp_path):
    (tmp_path / "a.md").write_text(join([*DOCUMENT, "Be \x1b[31m quick about it."]))
    file = (tmp_path / "a.md", "--tokenizer", "words")
    shown = json.loads(command("show", *file, "--json").stdout)
    printed = json.loads(command("control", *file, "--kind", kind, "--json").stdout)
    assert printed["tokens"] == WORDS("\n\n".join(printed["items"])) == shown["tokens"]
    assert (len(printed["items"]), printed["tokens_off"]) == (len(shown["items"]), 0)
    text = command("control", *file, "--kind", kind).stdout
    assert f"Reversed pairs: {printed['reversed_pairs']}." in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--kind", "irelevant"], "irrelevant"),
        (["--corpus", "c.md"], "--kind irrelevant"),
        (["--kind", "irrelevant", "--corpus", "absent.md"], "corpus cannot be used.*absent.md"),
    ],
)
def test_the_command_refuses_bad_flags(tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        command("control", write_skill(tmp_path / "a.jsonl", SKILL), "--tokenizer", "words", *flags)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt", "qwen", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_every_real_skill_gets_both_controls(real_data, real_tokenizers, name):
    tokenizer = real_tokenizers.get(name, name)
    count = load_tokenizer(tokenizer)
    files = sorted(path for path in (real_data / "skills").rglob("*") if path.is_file())
    assert len(files) >= 18
    for file in files:
        skill = read_skill(file)
        for kind in KINDS:
            flags = ("--kind", kind, "--tokenizer", tokenizer, "--json")
            printed = json.loads(command("control", file, *flags).stdout)
            control = printed["items"]
            assert count("\n\n".join(control)) == count("\n\n".join(skill.items)), (file, kind)
            assert structure(control) == structure(skill.items), (file, kind)
            assert printed["filler_words"] == 0, (file, kind)
            assert kind == "irrelevant" or printed["surviving_pairs"] == 0, file
            assert kind == "placebo" or not {*made(kind, skill.as_written, count)[1]}, file


@pytest.mark.slow
def test_the_studys_own_irrelevant_pool_stands_unchanged(real_data, real_tokenizers):
    true = read_skill(real_data / "study/pools/alfworld_insights.jsonl").items
    file = real_data / "study/pools/alfworld_irrelevant_control.jsonl"
    theirs = tuple(json.loads(line)["text"] for line in file.read_text().splitlines())
    counts = {name: load_tokenizer(it) for name, it in real_tokenizers.items()}
    controls = Controls(counts, 0, None, corpus=file)
    for name in counts:
        assert controls.of("irrelevant", true[::-1], name, pool=true) == theirs[::-1]
    assert overlap_of(true, theirs).filler_words == 30
