import gzip
import json
import os
from itertools import product
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.envs.webshop import products
from skillrc.envs.webshop.catalogue import terms
from skillrc.envs.webshop.embedded import Goal, alike, reward
from skillrc.envs.webshop.environment import WebShop
from skillrc.envs.webshop.products import product_of
from tests.support.toy_shop import ToyShop, item, winning_actions, write_files, write_shop

CHOICES = {"Size": [{"value": " S/M "}, {"value": "L"}], "Color": [{"value": "Red"}], "Fit": None}
CAP = item(
    "B1",
    "Wool Cap",
    full_description="Warm & soft.",
    small_description=["One size ", ""],
    pricing="$1,200.50 - $1,300.00",
    customization_options=CHOICES,
)
MINED = {"B1": {"attributes": ["warm"], "instruction": "A cap", "instruction_attributes": ["warm"]}}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("shop"))


def play(env, *actions, session=0):
    game = env.open(env.tasks()[session])
    return [game.reset(), *map(game.step, actions)]


def test_the_pages_of_a_visit(tmp_path):
    items = [CAP, item("B1", "Twin cap"), item("nan", "Cap"), item("B" * 11, "Cap")]
    env = ToyShop(data=write_files(tmp_path, items, MINED))
    links = ["b1", "Features", "< Prev", "description", "< prev", "l", "red", "S | M", "Buy Now"]
    steps = play(env, "search[CAPS]", *(f"click[{it}]" for it in links))
    pages = [step.observation.split(" [SEP] ") for step in steps]
    wanted = pages[0][2]
    assert wanted in {f"A cap with color: red, and size: {size}" for size in ("l", "s | m")}
    assert pages[0] == ["WebShop", "Instruction:", wanted, "Search"]
    top, price = ["Instruction:", wanted, "Back to Search"], "$1200.5 to $1300.0"
    assert pages[1] == [*top, "Page 1 (Total results: 1)", "Next >", "B1", "Wool Cap", price]
    options = ["size", "s | m", "l", "color", "red"]
    buttons = ["Description", "Features", "Reviews", "Buy Now"]
    about = ["Wool Cap", f"Price: {price}", "Rating: N.A."]
    assert pages[2] == pages[4] == pages[7] == [*top, "< Prev", *options, *about, *buttons]
    assert pages[3] == [*top, "< Prev", "One size", ""]
    assert pages[5] == [*top, "< Prev", "Warm & soft."]
    assert steps[0].admissible == ["search[...]"]
    assert steps[1].admissible == ["click[back to search]", "click[next >]", "click[b1]"]
    assert steps[2].admissible[-4:] == ["click[buy now]", "click[s | m]", "click[l]", "click[red]"]
    assert '{"color": "red", "size": "s | m"}' in pages[-1]
    assert [step.done for step in steps] == [False] * 10 + [True]


@pytest.mark.parametrize(
    "action", ["look", "", "search[]", "click[search]", "click[buy now]", f"search[{'a' * 1000}]"]
)
def test_an_action_that_is_not_understood_changes_nothing(data, action):
    first, second = play(ToyShop(data=data, sessions=0), action)
    assert (second.observation, second.understood) == (first.observation, False)


def test_results_come_ten_a_page_and_leaving_a_product_forgets_its_options(data):
    env = ToyShop(data=data, sessions=0)
    steps = play(env, "search[every day]", *["click[next >]"] * 5, "click[< prev]")
    assert [it.observation.count("$") > 0 for it in steps[1:]] == [True] * 5 + [False, True]
    shown = [link for step in steps[1:6] for link in step.admissible if "[t0" in link]
    assert len(set(shown)) == len(shown) == 45
    search, asin, *options, buy = winning_actions(env, env.tasks()[0])
    assert play(env, search, asin, *options, buy)[-1].score == 1
    assert play(env, search, asin, *options, "click[< prev]", asin, buy)[-1].score == 2 / 4


def nouns(title):
    return title.lower().split()


@pytest.mark.parametrize(
    ("changes", "chosen", "price", "expected"),
    [
        ({}, ["red wine", "large"], 20, 1),
        ({}, ["dark red", "large"], 20, 3 / 4),
        ({}, ["blue", "large"], 20, 3 / 4),
        ({}, ["red"], 20.01, 2 / 4),
        ({"Attributes": ["machine washed"]}, [], 20, 2 / 4),
        ({"Attributes": ["dry clean"]}, [], 20, 1 / 4),
        ({"Attributes": [], "small_description": ["Machine", "Wash"]}, [], 20, 2 / 4),
        ({"name": "a b c", "query": "x"}, [], 20, 2 / 4),
        ({"name": "a b"}, [], 20, 2 / 4),
        ({"name": "a b", "query": "x", "product_category": "Caps \u203a Men"}, [], 20, 2 / 4),
        ({"name": "a b", "query": "x", "product_category": "Men"}, [], 20, 2 / 4 * 0.5),
        ({"name": "a"}, [], 20, 2 / 4 * 0.1),
        ({"name": "z"}, ["red", "large"], 20, 0),
    ],
)
def test_the_reward(changes, chosen, price, expected):
    listed = item("B1", "a b c d e f g h i j k", product_category="Men \u203a Caps")
    listed["Attributes"] = ["machine wash"]
    goal = Goal(product_of(listed, {}, []), "", ["machine wash"], ["red", ("size", "large")], 20)
    assert reward(goal, product_of(listed | changes, {}, []), chosen, price, nouns) == expected


def test_likeness_and_terms_are_those_of_thefuzz_and_lucene():
    assert alike("X-Large", "large")
    assert not alike("16 ounce", "32 ounce")
    assert not alike("", "")
    text = "The Women's 3.5mm anti-aging technology, 1,000 pcs as possibly US"
    assert " ".join(terms(text)) == "women 3.5mm anti ag technolog 1,000 pc possibl us"


def test_splits_sessions_and_goals(data):
    splits = {it: ToyShop(data=data, split=it).tasks() for it in ("test", "validation", "train")}
    every = [task for tasks in splits.values() for task in tasks]
    assert [len(tasks) for tasks in splits.values()] == [500, 1000, 120]
    assert [task.id for task in every] == [f"session-{number}" for number in range(1620)]
    assert len({task.content_hash for task in every}) == 1620
    assert len({task.cluster for task in every}) == 45
    memory = ToyShop(data=data, sessions="500-519")
    assert memory.tasks() == every[500:520]
    assert [memory.is_for_training(every[number]) for number in (499, 500)] == [False, True]
    assert memory.training_settings() == {}
    with pytest.raises(InputError, match="0-499 are held out"):
        memory.split_settings()
    human = ToyShop(data=data, goals="human")
    assert "45 products and human goals" in human.notes()[0]
    assert "tagger every-word" in human.notes()[1]
    assert len(human.tasks()) == 45
    assert "i need a red " in human.opening(human.tasks()[0])


def test_a_task_is_its_content(tmp_path):
    first, copy = (write_shop(tmp_path / name, colours=1, sizes=1) for name in "ab")
    file = copy / "items_shuffle_1000.json"
    items = json.loads(file.read_text())
    lines = "".join(json.dumps({"id": it["asin"], "product": it}) + "\r\n" for it in items)
    (copy / "products_1000.jsonl.gz").write_bytes(gzip.compress(lines.encode("utf-8-sig")))
    file.unlink()
    tasks = ToyShop(data=first).tasks()
    assert ToyShop(data=copy).tasks() == tasks
    assert not {*ToyShop(data=first, price_seed=1).tasks()} & {*tasks}
    assert len(ToyShop(data=first, products=9).tasks()) == 9
    items[-1]["full_description"] = "Changed."
    file.write_text(json.dumps(items))
    with pytest.raises(InputError, match="changed after the study was planned"):
        ToyShop(data=copy).open(tasks[0])


def test_each_choice_of_options_is_one_goal(tmp_path):
    env = ToyShop(data=write_shop(tmp_path, colours=2, sizes=3, makers=["Arlo"]), products=1)
    choices = [tuple(winning_actions(env, task)[2:4]) for task in env.tasks()]
    clicks = [[f"click[{it}]" for it in own.split()] for own in ("blue red", "medium mini small")]
    assert sorted(choices) == list(product(*clicks))


@settings(max_examples=25)
@given(
    st.lists(st.fixed_dictionaries({"a": st.sampled_from(["]", '},"\\', "\u00e9", float("nan")])})),
    st.integers(1, 40),
)
def test_a_file_is_streamed_whatever_the_size_of_a_chunk(tmp_path_factory, items, chunk):
    path = tmp_path_factory.getbasetemp() / "streamed.json"
    path.write_text(json.dumps(items, indent=1))
    with patch.object(products, "_CHUNK", chunk), path.open() as file:
        assert json.dumps(list(products._array(file))) == json.dumps(items)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"data": None}, "needs env.data=DIR"),
        ({"data": Path(__file__)}, "is not a folder"),
        ({"data": Path(__file__).parent}, "holds no WebShop products"),
        ({"sessions": "9-1"}, "Give a range"),
        ({"sessions": "1600-1620"}, "only sessions 0-1619"),
        ({"sessions": "0-999999"}, "at most 200,000"),
        ({"sessions": "499-500", "split": "test"}, "not within env.split=test"),
        ({"goals": "human", "split": "train"}, "too few for env.split=train"),
        ({"products": 46}, "holds 45"),
        ({"url": "http://127.0.0.1:1"}, "Set env.data=null"),
    ],
)
def test_bad_settings_are_named(data, given, message):
    with pytest.raises(InputError, match=message):
        ToyShop(**{"data": data, **given}).tasks()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("items_shuffle_1000.json", json.dumps([CAP])[:-9], "cut short"),
        ("items_shuffle_1000.json", "<html>Quota exceeded", "not a JSON list"),
        ("items_shuffle_1000.json", '[{"asin": "B1"}]', "Item 1 of .* has no 'small_description'"),
        ("items_shuffle_1000.json", "[]", "holds no product"),
        ("items_ins_v2_1000.json", "[]", "not a JSON object"),
        ("items_ins_v2_1000.json", '{"B1": {}}', "has a synthetic goal"),
        ("items_shuffle.json", "[]", "no items_ins_v2.json"),
    ],
)
def test_bad_files_are_named(tmp_path, name, text, message):
    (write_files(tmp_path, [CAP], MINED) / name).write_text(text)
    with pytest.raises(InputError, match=message):
        ToyShop(data=tmp_path).tasks()


def test_a_cache_that_is_damaged_or_cannot_be_written_is_named(tmp_path):
    data = write_files(tmp_path, [CAP], MINED)
    os.environ["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    ToyShop(data=data).tasks()
    next(tmp_path.rglob("products.jsonl")).write_text("{")
    with pytest.raises(InputError, match="Delete that folder"):
        ToyShop(data=data).tasks()
    os.environ["XDG_CACHE_HOME"] = str(data / "items_shuffle_1000.json")
    with pytest.raises(InputError, match="Set XDG_CACHE_HOME"):
        ToyShop(data=data).tasks()


@pytest.mark.parametrize("module", ["environment", "tagger"])
def test_a_missing_library_or_tagger_is_named(data, module):
    missing = patch(f"skillrc.envs.webshop.{module}.find_spec", return_value=None)
    with missing, pytest.raises(InputError, match=r"\[webshop\].*spacy download en_core_web_sm"):
        WebShop(data=data).tasks()
