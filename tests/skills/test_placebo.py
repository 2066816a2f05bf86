import itertools
import re
from collections import Counter
from difflib import SequenceMatcher

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.simulation.executor import reads_in_order
from skillrc.skills.overlap import filler_words, overlap_of, unchanged
from skillrc.skills.placebo import Placebo, TokenMeter
from skillrc.skills.read import read_skill
from skillrc.skills.skill import render_block
from skillrc.skills.tokenizers import load_tokenizer
from skillrc.study.controls import Controls
from tests.support.tokenizers import SKILL, counter

words = st.one_of(
    st.sampled_from(["a", "b", "x", "the", "The", "fridge", "it.", "open,", "/", "1", "🙂"]),
    st.text(
        st.characters(max_codepoint=0xDFF, categories=("L", "M")) | st.sampled_from(",!?'$%"),
        min_size=1,
    ),
)
gaps = st.sampled_from([" ", " ", " ", "  ", "\n", "\t", "\n\n", "\u00a0"])
bodies = st.lists(st.tuples(words, gaps).map("".join), min_size=1, max_size=14).map("".join)
tags = st.sampled_from(["", "[heat] ", "[put]\n"])
skills = st.lists(st.tuples(tags, bodies.map(str.strip)), min_size=1, max_size=5)


def pairs(text):
    return set(itertools.pairwise(text.split()))


@settings(max_examples=150)
@given(skills, st.sampled_from(["gpt2", "joining"]), st.integers(0, 99))
def test_a_shuffles_promises_hold_on_arbitrary_text(skill, style, seed):
    true, count = [tag + body for tag, body in skill], counter(style)
    placebo = Placebo(TokenMeter([count]), seed).of(true, only_shuffle=True)
    # Two words have one other order, which may be longer than any filler makes up for.
    has_room = len(" ".join(body for _, body in skill).split()) > 2
    assert count(render_block(placebo)) == count(render_block(true)) or not has_room
    foreign = 0
    for (tag, body), item in zip(skill, placebo, strict=True):
        assert item.startswith(tag)
        shuffled = item[len(tag) :]
        if len(set(body.split())) == 1:
            assert shuffled == body
            assert item in unchanged(true, placebo) or not any(map(str.isalnum, body))
            continue
        assert not pairs(shuffled) & pairs(body)
        added = Counter(shuffled.split()) - Counter(body.split())
        foreign += added.total()
        if not added:
            assert sorted(shuffled.split()) == sorted(body.split())
            assert re.findall(r"\s+", shuffled) == re.findall(r"\s+", body)
    assert foreign == filler_words(true, placebo)
    assert placebo == Placebo(TokenMeter([count]), seed).of(true, only_shuffle=True)


@settings(max_examples=100)
@given(skills, st.sampled_from(["gpt2", "joining"]), st.integers(0, 99))
def test_a_placebo_of_arbitrary_text_has_its_tokens_and_none_of_its_pairs(skill, style, seed):
    true, count = [tag + body for tag, body in skill], counter(style)
    placebo = Placebo(TokenMeter([count]), seed).of(true)
    assert count(render_block(placebo)) == count(render_block(true))
    assert not unchanged(true, placebo)
    for (tag, body), item in zip(skill, placebo, strict=True):
        assert item.startswith(tag)
        assert len(set(body.split())) == 1 or not pairs(item[len(tag) :]) & pairs(body)
    assert placebo == Placebo(TokenMeter([count]), seed).of(true)


@given(st.permutations(SKILL))
@settings(max_examples=10)
def test_any_order_of_items_matches_under_two_tokenizers_at_once(true):
    counts = [counter("gpt2"), counter("joining")]
    placebo = Placebo(TokenMeter(counts), seed=1).of(true)
    assert filler_words(true, placebo) == 0
    assert [c(render_block(placebo)) for c in counts] == [c(render_block(true)) for c in counts]


def test_seeds_differ():
    assert len({Placebo(TokenMeter([counter("gpt2")]), seed).of(SKILL) for seed in range(5)}) == 5


def test_filler_is_spread_over_the_items():
    true = [f"w a{n} b{n} c{n}" for n in range(12)]

    def count(text):
        """Every shuffle is a token longer than its item, and filler is a token shorter."""
        intact = sum(item in text for item in true)
        return sum(2 - (word == "x") for word in text.split()) - intact

    placebo = Placebo(TokenMeter([count]), seed=0).of(true, only_shuffle=True)
    assert count(render_block(placebo)) == count(render_block(true))
    assert [item.split().count("x") for item in placebo] == [1] * 12


def test_a_length_is_reached_even_if_every_shortening_goes_too_far():
    def count(text):
        return sum(1 if word == "x" else 3 for word in text.split()) - ("one two" in text)

    placebo = Placebo(TokenMeter([count]), seed=0).of(["one two"], only_shuffle=True)
    assert count(render_block(placebo)) == count(render_block(["one two"]))


def test_items_that_a_shuffle_cannot_change_are_kept_and_reported():
    true = ("[put] Hurry", "no no no", "Open the drawer before you look in it.")
    controls = Controls({"e": counter("gpt2")}, seed=0, frozen=None, only_shuffled=[true])
    assert controls.of("placebo", true, "e")[:2] == true[:2]
    (notice,) = controls.notices()
    assert notice.kind == "unscrambled_items"
    assert '"[put] Hurry"; "no no no"' in notice.message


def test_executors_get_their_own_shuffle_only_where_tokenizers_force_it():
    true = ("one two three",)

    def favouring(*orders):
        return lambda text: (
            len(text.split()) + (not any(order in text for order in (*true, *orders)))
        )

    picky = {"a": favouring("three two one"), "b": favouring("two one three")}
    controls = Controls(picky, seed=0, frozen=None, only_shuffled=[true])
    assert [controls.of("placebo", true, name) for name in "ab"] == [
        ("three two one",),
        ("two one three",),
    ]
    assert [notice.kind for notice in controls.notices()] == ["placebo_differs"]

    controls = Controls(
        {**picky, "b": favouring("two one three", "three two one")}, 0, None, only_shuffled=[true]
    )
    assert {controls.of("placebo", true, name) for name in "ab"} == {("three two one",)}


def test_draws_are_independent_and_the_simulated_executor_sees_that_each_is_scrambled():
    placebo = Placebo(TokenMeter([counter("joining")]), seed=0)
    draws = [placebo.of(SKILL, draw) for draw in range(20)]
    assert len({item for control in draws for item in control}) == 20 * len(SKILL)
    assert not any(reads_in_order("\n\n".join(control)) for control in draws)
    assert draws[7] == Placebo(TokenMeter([counter("joining")]), seed=0).of(SKILL, 7)


@pytest.mark.parametrize(
    "text",
    [
        "先打开抽屉再搜索，用git status确认，不要猜测bug的原因。",  # noqa: RUF001
        "引き出しを開ける前に、机の上を確認してください。",
        "เปิดลิ้นชักก่อนที่จะค้นหาสิ่งของ แล้ววางไว้บนโต๊ะ",
    ],
)
@pytest.mark.parametrize("count", [counter("gpt2"), len])
def test_scripts_without_spaces_keep_their_characters_but_not_their_order(text, count):
    for seed in range(5):
        (placebo,) = Placebo(TokenMeter([count]), seed).of([text])
        assert sorted(placebo) == sorted(text)
        assert count(placebo) == count(text)
        assert sorted(re.findall("[a-z]+", placebo)) == sorted(re.findall("[a-z]+", text))
        assert overlap_of([text], [placebo]).surviving_pairs == 0
        assert SequenceMatcher(None, text, placebo).find_longest_match().size <= 8
        # A Thai tone or vowel mark stays on its consonant.
        marked = "[ก-ฮ][\u0e31\u0e34-\u0e3a\u0e47-\u0e4e]+"
        assert sorted(re.findall(marked, placebo)) == sorted(re.findall(marked, text))


def test_characters_that_make_one_token_move_together():
    vocabulary = ["打开", "抽屉", "然后", "搜索", "房间", "里面"]

    def count(text):
        return len(re.findall("|".join([*vocabulary, r"\S"]), text))

    (placebo,) = Placebo(TokenMeter([count]), seed=0).of(["".join(vocabulary)])
    shuffled = re.findall("..", placebo)
    assert sorted(shuffled) == sorted(vocabulary)
    assert not pairs(" ".join(shuffled)) & pairs(" ".join(vocabulary))


def test_the_text_that_is_counted_grows_in_step_with_the_skill():
    def counted(copies):
        lengths = []

        def count(text):
            lengths.append(len(text))
            return len(re.findall(r"\.\n+|\w+|\S|\n+", text))

        true = [f"{n} {item[item.index(' ') + 1 :]}" for n in range(copies) for item in SKILL]
        Placebo(TokenMeter([count]), seed=0).of(true)
        return sum(lengths)

    assert counted(10) <= 12 * counted(1)


@pytest.mark.slow
def test_the_studys_insights_and_100_placebos_count_645_tokens(real_data, real_tokenizers):
    import tiktoken

    true = read_skill(real_data / "study/pools/alfworld_insights.jsonl").items
    encode = tiktoken.get_encoding("o200k_base").encode
    counts = [load_tokenizer(name) for name in real_tokenizers.values()]
    assert (len(true), len(encode("\n\n".join(true)))) == (33, 645)
    for seed, tokenizers in itertools.product(range(100), (counts[:1], counts)):
        placebo = Placebo(TokenMeter(tokenizers), seed).of(true)
        assert len(encode("\n\n".join(placebo))) == tokenizers[-1]("\n\n".join(placebo)) == 645
        for before, after in zip(true, placebo, strict=True):
            assert sorted(after.split()) == sorted(before.split())
            assert after.split()[0] == before.split()[0]
            assert not pairs(after.partition(" ")[2]) & pairs(before.partition(" ")[2])
