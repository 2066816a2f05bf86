"""Rules that need the `ifbench` extra, most of them to find sentences."""

import re
import string
from itertools import groupby, pairwise

from pydantic import PositiveInt

from skillrc.graders.benchmarks._ifbench._language import (
    first_tag,
    is_emoji,
    sentences,
    stop_words,
    syllables,
    tokens,
)
from skillrc.graders.benchmarks._ifbench._rule import EDGES, Rules, unpunctuated

RULES = Rules()

_PRONOUN = re.compile(
    "i|me|my|mine|myself|we|us|ours?|ourselves|you|yours?|yourself|yourselves|he|him|his|himself"
    "|she|hers?|herself|its?|itself|they|them|theirs?|themselves|this|that|these|those|whose"
    "|(?:who|whom|what|which)(?:ever)?|(?:any|every|some)(?:body|one|thing)|nobody|nothing|none"
    "|each|n?either|both|all|some|any"
)


def _endings(text: str) -> list[int]:
    """How many statements, questions and exclamations there are."""
    marks = [sentence[-1:] for sentence in sentences(text)]
    return [marks.count(mark) for mark in ".?!"]


@RULES.add("ratio:stop_words", "have at most {percentage:g}% stop words")
def _stop_words(text: str, percentage: float) -> bool:
    stops = [word.lower() in stop_words() for word in re.findall(r"\w+", text)]
    return bool(stops) and sum(stops) / len(stops) * 100 <= percentage


@RULES.add("ratio:sentence_type", "have two statements for each question")
def _two_to_one(text: str) -> bool:
    statements, questions, _ = _endings(text)
    return statements == 2 * questions


@RULES.add("ratio:sentence_balance", "have as many statements as questions and as exclamations")
def _balanced(text: str) -> bool:
    return len(set(_endings(text))) == 1


@RULES.add("ratio:sentence_words", "be three sentences with the same number of characters")
def _equally_long(text: str) -> bool:
    lengths = [len(sentence.strip()) for sentence in sentences(text)]
    return len(lengths) == 3 and len(set(lengths)) == 1


@RULES.add("sentence:alliteration_increment", "have more alliterating words in each sentence")
def _more_alliteration(text: str) -> bool:
    return all(before < after for before, after in pairwise(map(_alliterating, sentences(text))))


def _alliterating(sentence: str) -> int:
    initials = "".join(word.lstrip(EDGES)[:1] for word in sentence.lower().split())
    runs = (len(list(run)) for _, run in groupby(initials))
    return sum(length for length in runs if length > 1)


@RULES.add("sentence:increment", "make each sentence {small_n} words longer than the one before")
def _growing(text: str, small_n: int) -> bool:
    lengths = [len(unpunctuated(sentence).split()) for sentence in sentences(text)]
    return all(after - before == small_n for before, after in pairwise(lengths))


@RULES.add("sentence:keyword", "have the word {word} in sentence {N}")
def _in_sentence(text: str, word: str, N: PositiveInt) -> bool:
    return any(re.search(rf"(?i)\b{re.escape(word)}\b", it) for it in sentences(text)[N - 1 : N])


@RULES.add("words:keywords_specific_position", "have {keyword} as word {m} of sentence {n}")
def _at_position(text: str, keyword: str, n: PositiveInt, m: PositiveInt) -> bool:
    found = tokens("".join(sentences(text)[n - 1 : n]))
    words = [token.lower() for token in found if any(map(str.isalnum, token))]
    return words[m - 1 : m] == [keyword.strip().lower()]


@RULES.add("words:words_position", "have {keyword} as its second and its second to last word")
def _near_both_ends(text: str, keyword: str) -> bool:
    words = [token.lower() for token in tokens(text)]
    from_end = 3 if words and words[-1] in string.punctuation else 2
    return len(words) >= from_end and words[1] == words[-from_end] == keyword.strip().lower()


@RULES.add("words:last_first", "start each sentence with the last word of the one before")
def _chained(text: str) -> bool:
    for before, after in pairwise(sentences(text)):
        last = before.rstrip(EDGES).lower().split()[-1:]
        if not last or last != after.lstrip(EDGES).lower().split()[:1]:
            return False
    return True


@RULES.add("words:start_verb", "start with a verb")
def _verb_first(text: str) -> bool:
    return "VB" in first_tag(text)


@RULES.add("words:odd_even_syllables", "alternate words of odd and even numbers of syllables")
def _alternating(text: str) -> bool:
    counts = map(syllables, unpunctuated(text).lower().split())
    return all((before + after) % 2 for before, after in pairwise(counts))


@RULES.add("count:pronouns", "hold at least {N} pronouns")
def _pronouns(text: str, N: int) -> bool:
    return sum(bool(_PRONOUN.fullmatch(it)) for it in tokens(text.lower().replace("/", " "))) >= N


@RULES.add("format:emoji", "end every sentence with an emoji")
def _emoji(text: str) -> bool:
    bare = [unpunctuated(sentence).strip() for sentence in sentences(text)]
    # An emoji after the full stop is split off with the next sentence.
    return all(
        sentence and any(map(is_emoji, sentence[-2:] + following[:1]))
        for sentence, following in pairwise([*bare, ""])
    )


@RULES.add("format:title_case", "be in title case")
def _title_case(text: str) -> bool:
    rests = [word[1:] for word in tokens(text) if word[:1].isalpha() and word[0].islower()]
    return not any(not rest or rest.islower() or rest.isupper() for rest in rests)


@RULES.add("format:no_bullets_bullets", "be two or more sentences, then two or more * bullets")
def _prose_then_bullets(text: str) -> bool:
    lines = [line.strip() for line in text.split("\n")]
    bullets = [line for line in lines if line.startswith("*")]
    prose = lines[: len(lines) - len(bullets)]
    # A blank line may stand only just before the bullets.
    return (
        len(bullets) >= 2
        and lines[len(prose) :] == bullets
        and all(prose[:-1])
        and sum(len(sentences(line)) for line in prose) >= 2
    )


@RULES.add("custom:sentence_alphabet", "be 26 sentences that start with the letters A to Z")
def _abecedarian(text: str) -> bool:
    return [it.lstrip().lower()[:1] for it in sentences(text)] == list(string.ascii_lowercase)
