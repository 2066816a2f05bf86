import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.skills.retrievers import Bm25
from skillrc.skills.skill import pack
from tests.support.tokenizers import SKILL


def words(text):
    return len(text.split())


def test_bm25_ranks_as_the_okapi_formula_does():
    query = "You see a Fridge 1, a microwave 1. heat some mug and put it in the cabinet."
    documents = [item.lower().split() for item in SKILL]
    length = sum(map(len, documents)) / len(documents)
    holders = {w: sum(w in d for d in documents) for document in documents for w in document}
    idf = {w: math.log((len(documents) - n + 0.5) / (n + 0.5)) for w, n in holders.items()}
    floor = 0.25 * sum(idf.values()) / len(idf)

    def score(document):
        damping = 1.5 * (0.25 + 0.75 * len(document) / length)
        counts = [(w, document.count(w)) for w in query.lower().split() if w in document]
        return sum((idf[w] if idf[w] >= 0 else floor) * n * 2.5 / (n + damping) for w, n in counts)

    expected = sorted(range(len(SKILL)), key=lambda n: -round(score(documents[n]), 9))
    assert Bm25().rank(SKILL, query) == expected != list(range(len(SKILL)))


def test_ties_keep_the_skills_order():
    assert Bm25().rank(["a b", "c d", "e f", "g h"], "e") == [2, 0, 1, 3]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=200), st.integers(9, 900))
def test_packing_stops_at_the_first_item_that_would_overflow(lengths, budget):
    items = [" ".join(["word"] * length) for length in lengths]
    packed = pack(items, budget, [words])
    assert list(packed) == items[: len(packed)]
    assert sum(lengths[: len(packed)]) <= budget
    assert len(packed) == len(items) or sum(lengths[: len(packed) + 1]) > budget


def test_the_strictest_tokenizer_decides_for_all():
    assert pack(["aa bb", "cc dd"], 8, [words, len]) == ("aa bb",)


def test_an_item_is_never_cut():
    with pytest.raises(InputError, match="takes 3 tokens, over budget=2"):
        pack(["one two three"], 2, [words])
