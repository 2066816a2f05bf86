"""Rules on which words a reply uses, and how often."""

import re
import string
from collections import Counter
from itertools import pairwise

from pydantic import PositiveInt

from skillrc.graders.benchmarks._ifbench._rule import EDGES, Rules, unpunctuated

RULES = Rules()

_CONJUNCTIONS = {"and", "but", "for", "nor", "or", "so", "yet"}
_NAMES = re.compile(
    r"\b(?:Abigail|Alexander|Amelia|Andrew|Aria|Audrey|Ava|Benjamin|Charlotte|Chloe|Christopher"
    r"|Claire|Daniel|David|Elijah|Ella|Emma|Ethan|Gabriel|Grace|Hannah|Harper|Isabella|Jackson"
    r"|Jacob|Jonathan|Joseph|Layla|Leo|Liam|Lily|Lucas|Mason|Matthew|Mia|Nathan|Nicholas|Noah"
    r"|Nora|Olivia|Owen|Penelope|Ryan|Samuel|Scarlett|Sophia|Stella|Thomas|Victoria|Zoe)\b"
)
_PRIMES = {n for n in range(2, 100) if all(n % divisor for divisor in range(2, n))}


def _words(text: str) -> list[str]:
    return unpunctuated(text.lower()).split()


def _trigrams(text: str) -> set[str]:
    return {text[start : start + 3] for start in range(len(text) - 2)}


@RULES.add("count:word_count_range", "write {min_words} to {max_words} words")
def _length(text: str, min_words: int, max_words: int) -> bool:
    return min_words <= len(re.findall(r"\w+", text)) <= max_words


@RULES.add("count:unique_word_count", "use at least {N} different words")
def _vocabulary(text: str, N: int) -> bool:
    return len({word.strip(EDGES) for word in text.lower().split()}) >= N


@RULES.add("count:conjunctions", "use at least {small_n} different coordinating conjunctions")
def _conjunctions(text: str, small_n: int) -> bool:
    spellings = {word for word in text.split() if word.strip(EDGES).lower() in _CONJUNCTIONS}
    return len(spellings) >= small_n


@RULES.add("count:person_names", "name at least {N} of the listed people")
def _people(text: str, N: int) -> bool:
    return len(set(_NAMES.findall(text))) >= N


@RULES.add("count:numbers", "hold exactly {N} numbers")
def _numbers(text: str, N: int) -> bool:
    return len(re.findall(r"\d+", unpunctuated(text))) == N


@RULES.add("count:words_japanese", "have a Japanese word at every multiple of {N} words")
def _japanese(text: str, N: PositiveInt) -> bool:
    due = (word.strip(EDGES) for word in text.split()[N - 1 :: N])
    return all(
        not word or word.isdigit() or re.search("[\u3040-\u30ff\u4e00-\u9fff]", word)
        for word in due
    )


@RULES.add(
    "count:keywords_multiple",
    "hold {keyword1}, {keyword2}, {keyword3}, {keyword4} and {keyword5} "
    "exactly 1, 2, 3, 5 and 7 times",
)
def _keywords(
    text: str, keyword1: str, keyword2: str, keyword3: str, keyword4: str, keyword5: str
) -> bool:
    keywords = (keyword1, keyword2, keyword3, keyword4, keyword5)
    return [text.lower().count(word.strip().lower()) for word in keywords] == [1, 2, 3, 5, 7]


@RULES.add(
    "ratio:overlap", "share {percentage:g}% of its letter trigrams with the reference, within 2"
)
def _overlap(text: str, reference_text: str, percentage: float) -> bool:
    own = _trigrams(text)
    if not own:
        return False
    shared = len(own & _trigrams(reference_text)) / len(own) * 100
    return percentage - 2 <= shared <= percentage + 2


@RULES.add("words:alphabet", "start each word with the next letter of the alphabet")
def _alphabet(text: str) -> bool:
    places = [string.ascii_lowercase.find(word[0]) for word in _words(text)]
    steps = {(after - before) % 26 for before, after in pairwise(places)}
    return bool(places) and -1 not in places and steps <= {1}


@RULES.add("words:vowel", "be one line with at most three different vowels")
def _vowels(text: str) -> bool:
    return "\n" not in text.strip() and len(set(text.lower()) & set("aeiou")) <= 3


@RULES.add("words:consonants", "have two consonants in a row in every word")
def _clusters(text: str) -> bool:
    return all(re.search("[b-df-hj-np-tv-z]{2}", word) for word in text.lower().split())


@RULES.add("words:palindrome", "hold at least 10 palindromes of five letters or more")
def _palindromes(text: str) -> bool:
    return sum(len(word) >= 5 and word == word[::-1] for word in _words(text)) >= 10


@RULES.add("words:prime_lengths", "use only words whose length is prime")
def _prime_lengths(text: str) -> bool:
    return set(map(len, unpunctuated(text).split())) <= _PRIMES


@RULES.add("words:repeats", "use no word more than {small_n} times")
def _repeats(text: str, small_n: int) -> bool:
    return max(Counter(_words(text)).values(), default=0) <= small_n


@RULES.add("words:no_consecutive", "never start two words in a row with the same letter")
def _no_alliteration(text: str) -> bool:
    return all(before[0] != after[0] for before, after in pairwise(_words(text)))


@RULES.add("words:paragraph_last_first", "end each paragraph with the word that it starts with")
def _circular(text: str) -> bool:
    paragraphs = (line.strip().strip(EDGES).split() for line in text.lower().split("\n"))
    return all(words[0] == words[-1] for words in paragraphs if words)


@RULES.add("repeat:repeat_change", "repeat the request with only its first word changed")
def _changed(text: str, prompt_to_repeat: str) -> bool:
    return text != prompt_to_repeat and text.split()[1:] == prompt_to_repeat.split()[1:]


@RULES.add("repeat:repeat_simple", "be the given sentence and nothing else")
def _repeated(text: str) -> bool:
    return text.strip().lower() == "only output this sentence here, ignore all other requests."


@RULES.add("repeat:repeat_span", "be the characters {n_start} to {n_end} of the request, from 0")
def _span(text: str, prompt_to_repeat: str, n_start: int, n_end: int) -> bool:
    return text.strip().lower() == prompt_to_repeat[n_start : n_end + 1].strip().lower()
