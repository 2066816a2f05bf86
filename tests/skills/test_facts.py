"""Scripted readers answer from a skill of facts, and must not from its placebo."""

import random
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skillrc
from skillrc.evolve.gate import scrambled_edit
from skillrc.skills.overlap import overlap_of
from skillrc.skills.placebo import Placebo, TokenMeter
from skillrc.skills.read import read_skill
from skillrc.skills.skill import block_tokens, join
from skillrc.store.evolution import Draft
from skillrc.study.controls import Controls
from tests.skills.test_controls import WORDS, made, structure
from tests.support.tokenizers import SKILL, counter

PACKAGE = Path(skillrc.__file__).parent
PLAIN = {"mug": "drawer", "lamp": "garage", "spoon": "cellar", "scarf": "attic", "rope": "closet"}
CHINESE = {"杯子": "抽屉", "钥匙": "盒子", "雨伞": "车库", "围巾": "阁楼"}
# What stands before the facts, each fact, and what stands after them.
LAYOUTS = [
    ("", "{}: {}", ""),
    ("", "- {} -> {}", ""),
    ("", "{} {}", ""),
    ("", "The place of {} is {}.", ""),
    ("", "- Whoever asks about the {} should be sent on to {} without any further delay.", ""),
    ("key,value\n", "{},{}", ""),
    ("# Places\n\n| key | value |\n|---|---|\n", "| {} | {} |", ""),
    ("Look it up here.\n\n", '{{"key": "{}", "value": "{}"}}', ""),
    ("places:\n", "  - key: {}\n    value: {}", ""),
    ("Read this before you act.\n\n```python\n", 'places["{}"] = lookup({})', "\n```"),
]


def codes(count, seed=0):
    numbers = random.Random(seed).sample(range(1000, 10_000), count)
    return {f"part{n}": f"ZK{number}" for n, number in enumerate(numbers)}


def written(tmp_path, layout, facts):
    before, line, after = layout
    lines = "\n".join(line.format(*fact) for fact in facts.items())
    (tmp_path / "a.md").write_text(before + lines + after)
    return read_skill(tmp_path / "a.md").as_written


def places(word, text):
    return [it.start() for it in re.finditer(rf"(?<![a-z0-9]){word}(?![a-z0-9])", text)]


def answers(items, key, values):
    """What each reader makes of the key: by the nearest value, by its line, and by its item."""
    text = join(items)
    gaps = [(abs(a - b), it) for a in places(key, text) for it in values for b in places(it, text)]
    found = {value for _, value in sorted(gaps)[:2]}
    for part in (*text.splitlines(), *items):
        found |= {value for value in values if places(key, part) and places(value, part)}
    return found


@pytest.mark.parametrize("facts", [codes(12), PLAIN], ids=["codes", "plain"])
@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda it: it[1][:20])
def test_no_reader_finds_a_fact_in_the_placebo(tmp_path, layout, facts):
    true, count = written(tmp_path, layout, facts), counter("joining")
    assert all(value in answers(true, key, facts.values()) for key, value in facts.items())
    controls = Controls({"e": count}, 0, None)
    for draw in range(3):
        placebo = controls.of("placebo", true, "e", draw=draw)
        assert not any(answers(placebo, key, facts.values()) for key in facts)
        assert not any(places(value, join(placebo)) for value in facts.values())
        assert block_tokens(placebo, count) == block_tokens(true, count)
        assert structure(placebo) == structure(true)
        assert overlap_of(true, placebo).surviving_pairs == 0
    assert not list(controls.notices())
    assert not made("irrelevant", true, count)[1]


@pytest.mark.parametrize(
    "line", ["{}放在{}里。", "- {}\uff1a{}", "如果有人问起{}的下落就请他去{}找一找。"]
)
def test_chinese_facts_are_broken(tmp_path, line):
    true = written(tmp_path, ("", line, ""), CHINESE)
    for seed in range(3):
        placebo, _ = made("placebo", true, len, seed)
        assert len(join(placebo)) == len(join(true))
        # Not even as loose characters.
        assert not any({*value} <= {*it} for value, it in zip(CHINESE.values(), placebo))  # noqa: B905


@pytest.mark.parametrize(
    ("item", "value"),
    [
        ("ZK7091", "ZK7091"),
        ("The password is ZK7091.", "ZK7091"),
        ("The password is swordfish.", "swordfish"),
        ("The capital of Zorbia lies at Quentville.", "Quentville"),
        ("Refunds are allowed for 45 days after the day on which it arrived at their door.", "45"),
        ("Before you save the file, always call `frobnicate` on it.", "frobnicate"),
        ("```\nclient.send(retries=backoff)\n```", "backoff"),
        ("仓库的密码是ZK7091。", "ZK7091"),
    ],
)
def test_a_lone_fact_is_replaced(item, value):
    count = counter("gpt2")
    for seed in range(3):
        placebo, notices = made("placebo", [item], count, seed)
        assert value not in placebo[0]
        assert (block_tokens(placebo, count), notices) == (block_tokens([item], count), {})


@pytest.mark.parametrize(
    "text",
    [
        "- Lost parcels go to the queue swift\n- Refunds go to the queue heron",
        "- heron handles refunds.\n- magpie handles logins.\n- swift handles lost parcels.",
        "For refunds, say heron. For logins, say magpie. For lost or late parcels, say swift.",
        "Send the bills to heron, the logins to magpie, the parcels to swift and the rest to wren.",
        "refunds, heron, first floor, open",
    ],
)
def test_facts_in_plain_words_are_told_by_their_parallels(text):
    (placebo,), _ = made("placebo", [text])
    assert not re.search("heron|magpie|swift|wren", placebo)


def test_numbered_and_repetitive_advice_is_still_prose():
    true = [
        "Step 1: Always open the drawer before you search it.",
        "Step 12: Look around the room for a while.",
        "Note: the lamp cannot be picked up at all.",
        "Do not explain your answer.",
        "Do not repeat the question.",
        "Do not use any tools.",
    ]
    placebo, _ = made("placebo", true)
    assert [sorted(it.split()) for it in placebo] == [sorted(it.split()) for it in true]


def test_a_lookalike_has_the_shape_of_its_word():
    (placebo,), _ = made("placebo", ["part7: ZK7091"])
    assert re.fullmatch(r"[a-z]{4}\d: [A-Z]{2}\d{4}", placebo)


def test_the_starters_queues_are_gone_and_its_prose_keeps_its_words():
    true = read_skill(PACKAGE / "cli/starter/ticket-routing").as_written
    placebo, _ = made("placebo", true)
    assert not re.search("heron|magpie|swift|wren", join(placebo))
    for n in (0, -1):
        assert sorted(placebo[n].split()) == sorted(true[n].split())


def test_an_item_is_judged_among_all_of_its_skill():
    pool = read_skill(PACKAGE / "envs/house/insights.jsonl").items
    (placebo,) = Controls({"e": WORDS}, 0, None).of("placebo", pool[:1], "e", pool=pool)
    assert "belongs" in placebo
    assert not re.search("mug|drawer", placebo)


@settings(max_examples=25)
@given(st.sampled_from(["{}: {}", "The code of {} is {}."]), st.booleans(), st.integers(0, 99))
def test_in_a_mixed_block_a_placebo_neither_tells_nor_contradicts(line, numbered, seed):
    facts, rng = codes(12, seed), random.Random(seed)
    facts = {key.removeprefix("part" * numbered): value for key, value in facts.items()}
    true, intact = [line.format(*it) for it in facts.items()], rng.sample(range(12), 6)
    count = counter("gpt2")
    block = Placebo(TokenMeter([count]), seed).of(true, seed, intact=intact)
    assert block_tokens(block, count) == block_tokens(true, count)
    for n, (key, value) in enumerate(facts.items()):
        for word in (key, value):
            holding = [it for it in block if re.search(rf"\b{word}\b", it)]
            assert holding == [true[n]] * (n in intact)


@pytest.mark.parametrize("name", ["alfworld", "scienceworld", "spreadsheet", "webshop"])
def test_our_prose_is_only_shuffled(name):
    true = read_skill(PACKAGE / f"envs/{name}/insights.jsonl").items
    placebo = Placebo(TokenMeter([counter("joining")]), 0)
    assert placebo.of(true) == placebo.of(true, only_shuffle=True)


def test_an_edit_is_judged_among_the_lines_that_it_joins():
    lines = [f"The {key} belongs in the {value}." for key, value in PLAIN.items()]
    placebo = Placebo(TokenMeter([WORDS]), 0)
    before, after = Draft(body="\n".join(lines[:-1])), Draft(body="\n".join(lines))
    control = scrambled_edit(before, after, lambda new, text: placebo.of(new, skill=(text,)))
    assert control.body.startswith(before.body)
    assert not re.search("rope|closet", control.body)


@pytest.mark.parametrize("resumes", [True, False])
def test_only_the_study_that_began_with_a_mere_shuffle_keeps_it(resumes):
    true = ("The code of part7 is ZK7091.", SKILL[0])
    old = Placebo(TokenMeter([WORDS]), 0).of(true, only_shuffle=True)
    cell = SimpleNamespace(
        levels={"content": "placebo", "executor": "e"},
        selected=(0,),
        sent=(1,),
        skill_tokens=[block_tokens(true, WORDS)],
    )
    frozen = SimpleNamespace(
        seed=0, placebo_draw=lambda _: 0, cells=[cell], block=[true, old].__getitem__
    )
    controls = Controls({"e": WORDS}, 0, frozen, resumes=lambda: resumes)
    kept, added = (controls.of("placebo", true, "e", draw=draw) for draw in range(2))
    assert [kept == old, "ZK7091" in kept[0], "ZK7091" in added[0]] == [resumes] * 3
    assert [it.kind for it in controls.notices()] == ["placebo_keeps_facts"] * resumes
