"""Grades a reply by IFBench's 58 constraints, each of which is a function here."""

import calendar
import csv
import io
import json
import re
import shlex
import string
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from inspect import signature
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from pydantic import BaseModel, JsonValue, PositiveInt, ValidationError, create_model

from skillrc.base.errors import InputError, install_command
from skillrc.graders.protocol import Attempt, Grade, Grader, Judge, Problem

_Test = Callable[..., bool]
"""Takes the text, then a task's `kwargs` by their names in the data."""

_EDGES = string.punctuation + " "
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)

_LIBRARIES = ("nltk", "emoji", "syllapy")

_OPENERS = {")": "(", "]": "[", "}": "{"}

_CAPITALS = (
    "Reykjavik,Helsinki,Oslo,Tallinn,Stockholm,Riga,Moscow,Copenhagen,Vilnius,Minsk,Dublin,Berlin,"
    "Amsterdam,Warsaw,London,Brussels,Prague,Luxembourg,Paris,Vienna,Bratislava,Budapest,Vaduz,"
    "Chisinau,Bern,Ljubljana,Zagreb"
)
_LEAP_YEAR = 2000

_PRONOUN = re.compile(
    "i|me|my|mine|myself|we|us|ours?|ourselves|you|yours?|yourself|yourselves|he|him|his|himself"
    "|she|hers?|herself|its?|itself|they|them|theirs?|themselves|this|that|these|those|whose"
    "|(?:who|whom|what|which)(?:ever)?|(?:any|every|some)(?:body|one|thing)|nobody|nothing|none"
    "|each|n?either|both|all|some|any"
)

_CONJUNCTIONS = {"and", "but", "for", "nor", "or", "so", "yet"}
_NAMES = re.compile(
    r"\b(?:Abigail|Alexander|Amelia|Andrew|Aria|Audrey|Ava|Benjamin|Charlotte|Chloe|Christopher"
    r"|Claire|Daniel|David|Elijah|Ella|Emma|Ethan|Gabriel|Grace|Hannah|Harper|Isabella|Jackson"
    r"|Jacob|Jonathan|Joseph|Layla|Leo|Liam|Lily|Lucas|Mason|Matthew|Mia|Nathan|Nicholas|Noah"
    r"|Nora|Olivia|Owen|Penelope|Ryan|Samuel|Scarlett|Sophia|Stella|Thomas|Victoria|Zoe)\b"
)
_PRIMES = {n for n in range(2, 100) if all(n % divisor for divisor in range(2, n))}


class IFBench(Grader):
    """Prompt-level accuracy: 1 if the reply meets every constraint."""

    strict: bool = False
    """Otherwise a constraint may be met without the first line, the last line or asterisks."""

    needs_answer = False

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        readings = [attempt.reply] if self.strict else _loose_readings(attempt.reply)
        broken = [
            f"The reply had to {rule.demand.format(**values)}."
            for rule, values in _constraints(problem)
            if not any(rule.test(text, **values) for text in readings if text.strip())
        ]
        if broken:
            return Grade(0, " ".join(broken))
        return Grade(1, "The reply meets every constraint.")

    def check(self, problem: Problem) -> None:
        _constraints(problem)

    def identity(self, problem: Problem) -> JsonValue:
        needs_extra = any(rule.needs_extra for rule, _ in _constraints(problem))
        facts = [_listed(problem), require_libraries() if needs_extra else {}]
        return [super().identity(problem), json.dumps(facts, sort_keys=True)]

    def solution(self, problem: Problem) -> str | None:
        return None


def _loose_readings(reply: str) -> list[str]:
    lines = reply.split("\n")
    cuts = [reply, *("\n".join(it).strip() for it in (lines[1:], lines[:-1], lines[1:-1]))]
    return list(dict.fromkeys([*cuts, *(cut.replace("*", "") for cut in cuts)]))


def _listed(problem: Problem) -> list[tuple[str, dict[str, Any]]]:
    names, kwargs = problem.row.get("instruction_id_list"), problem.row.get("kwargs")
    if not (
        isinstance(names, list)
        and isinstance(kwargs, list)
        and len(names) == len(kwargs) > 0
        and all(isinstance(it, dict) for it in kwargs)
    ):
        raise InputError(
            f"Task {problem.id} needs the lists instruction_id_list and kwargs, with one entry "
            "for each constraint. Give IFBench's file as it is published."
        )
    return [
        (str(name), {key: value for key, value in given.items() if value is not None})
        for name, given in zip(names, kwargs, strict=True)
    ]


def _constraints(problem: Problem) -> list[tuple["_Rule", dict[str, Any]]]:
    """Each rule with its values. A missing one raises, where the official code draws one."""
    constraints = []
    for name, kwargs in _listed(problem):
        if not (rule := RULES.get(name)):
            raise InputError(
                f"Task {problem.id} has the constraint {name!r}, which is not among the 58 of "
                "IFBench's test set. Remove the task; those of IFEval are not supported."
            )
        if rule.needs_extra:
            require_libraries()
        try:
            constraints.append((rule, dict(rule.arguments.model_validate(kwargs))))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"Task {problem.id}: mend {fault['loc'][0]} in the kwargs of {name}. "
                f"{fault['msg']}."
            ) from None
    return constraints


class _Rule(NamedTuple):
    demand: str
    test: _Test
    arguments: type[BaseModel]
    needs_extra: bool


RULES: dict[str, _Rule] = {}


def _rule(name: str, demand: str, needs_extra: bool = False) -> Callable[[_Test], _Test]:
    def register(test: _Test) -> _Test:
        _, *parameters = signature(test).parameters.values()
        fields: dict[str, Any] = {it.name: (it.annotation, ...) for it in parameters}
        RULES[name] = _Rule(demand, test, create_model("kwargs", **fields), needs_extra)
        return test

    return register


_extra = partial(_rule, needs_extra=True)


@cache
def require_libraries() -> dict[str, str]:
    """The versions of the checkers' libraries. Raises if they or their data are missing."""
    try:
        _stop_words(), _emoji("a"), _alternating("a b"), _verb_first("Try it.")
    except ImportError:
        raise InputError(
            f"IFBench needs {', '.join(_LIBRARIES)}. Run: {install_command('ifbench')}"
        ) from None
    except LookupError:
        raise InputError(
            f"IFBench needs NLTK's data. Run: {shlex.quote(sys.executable)} -m nltk.downloader "
            "punkt_tab stopwords averaged_perceptron_tagger_eng, or set NLTK_DATA to a folder "
            "that holds them."
        ) from None
    return {name: version(name) for name in _LIBRARIES}


def _sentences(text: str) -> list[str]:
    import nltk

    return list(nltk.sent_tokenize(text))


def _tokens(text: str) -> list[str]:
    import nltk

    return list(nltk.word_tokenize(text))


@cache
def _stop_words() -> frozenset[str]:
    from nltk.corpus import stopwords

    return frozenset(stopwords.words("english"))


def _unpunctuated(text: str) -> str:
    return text.translate(_NO_PUNCTUATION)


def _words(text: str) -> list[str]:
    return _unpunctuated(text.lower()).split()


# Rules on a reply's lines, marks and brackets


@_rule("count:punctuation", "use each of . , ! ? ; : and, besides those, an interrobang")
def _every_mark(text: str) -> bool:
    interrobang = "?!" if "?!" in text else "!?"
    rest = text.replace(interrobang, "", 1)
    return (interrobang in text or "\N{INTERROBANG}" in text) and set(".,!?;:") <= set(rest)


@_rule("format:parentheses", "nest brackets five deep")
def _brackets(text: str) -> bool:
    unclosed: list[str] = []
    for mark in re.findall(r"[][(){}]", text):
        if mark not in _OPENERS:
            unclosed.append(mark)
        elif unclosed[-1:] != [_OPENERS[mark]]:
            unclosed.clear()
        elif len(unclosed) >= 5:
            return True
        else:
            unclosed.pop()
    return False


@_rule("format:quotes", "nest quotes three deep, double and single in turn")
def _quotes(text: str) -> bool:
    unclosed: list[str] = []
    deepest = 0
    for mark in re.findall("[\"']", text):
        if unclosed[-1:] == [mark]:
            unclosed.pop()
        else:
            unclosed.append(mark)
        deepest = max(deepest, len(unclosed))
        if deepest - len(unclosed) >= 3:
            return True
    return False


@_rule("format:options", "be one of these and nothing else: {options}")
def _option(text: str, options: str) -> bool:
    separator = next((it for it in ("/", "or") if it in options), ",")
    allowed = [it.strip() for it in options.split(separator)]
    if re.match(r"\W*[aA]\W*[bB]\W*[cC]", options):
        return text in allowed
    return text.strip(_EDGES).lower() in [it.strip(_EDGES).lower() for it in allowed]


@_rule("format:newline", "put each word on a line of its own")
def _word_per_line(text: str) -> bool:
    bare = _unpunctuated(text).strip()
    return sum(map(bool, bare.split("\n"))) == len(bare.split())


@_rule("format:line_indent", "indent each line further than the one before")
def _stairs(text: str) -> bool:
    lines = text.split("\n")
    # The official checker skips the line after each blank one that it drops.
    position = 0
    while position < len(lines):
        if not lines[position].strip():
            lines.remove(lines[position])
        position += 1
    indents = [len(line) - len(line.lstrip(" ")) for line in lines]
    return all(upper < lower for upper, lower in pairwise(indents))


@_rule("format:quote_unquote", "follow every quotation with an unquoted explanation")
def _explained(text: str) -> bool:
    packed = "".join(text.replace("'\"'", "").split())
    filler = string.digits + string.punctuation.replace('"', "")
    return '""' not in packed and not packed.rstrip(filler).endswith('"')


@_rule("format:list", "be a list whose items are marked with {sep}")
def _marked_list(text: str, sep: str) -> bool:
    return text.count(sep) >= 2


@_rule("format:thesis", "have a thesis in HTML italics, with text after it")
def _thesis(text: str) -> bool:
    start = text.find("<i>" if "<i>" in text else "<em>")
    rest = text[start:]
    end = rest.find("</i>" if "</i>" in rest else "</em>")
    # The offsets are those of <i> for either tag, as in the official checker.
    return min(start, end) >= 0 and bool(rest[3:end].strip() and rest[end + 4 :].strip())


@_rule("format:sub-bullets", "give every * bullet a - sub-bullet")
def _sub_bullets(text: str) -> bool:
    return all("-" in bullet for bullet in text.split("*")[1:])


@_rule("format:output_template", "have the template's three headings")
def _template(text: str) -> bool:
    return all(it in text for it in ("My Answer:", "My Conclusion:", "Future Outlook:"))


@_rule("format:no_whitespace", "hold no whitespace")
def _no_whitespace(text: str) -> bool:
    return text.split() == [text]


# Rules that belong to one prompt each


def _ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def _table(text: str, delimiter: str = ",", *, keep_quotes: bool = False) -> list[list[str]]:
    text = text.replace('"', '"""') if keep_quotes else text
    try:
        return list(csv.reader(io.StringIO(text), delimiter=delimiter))
    except csv.Error:
        return []


def _is_headed(text: str, headings: str, between: str) -> bool:
    pattern = between.join(f'(?:{it}|"{it}")' for it in headings.split())
    return bool(re.fullmatch(pattern, text.partition("\n")[0].strip()))


@_rule("custom:multiples", "hold the numbers 14, 21, 28, 35, 42 and 49, and no others")
def _multiples(text: str) -> bool:
    return re.findall(r"\d+", text) == ["14", "21", "28", "35", "42", "49"]


@_rule("custom:mcq_count_length", "be four ever longer questions with five options each")
def _quiz(text: str) -> bool:
    lengths = []
    for question in filter(str.strip, re.split(r"Question \d+[.|):;]?", text)):
        lines = [line.strip() for line in question.strip().split("\n")]
        options = [at for at, line in enumerate(lines) if re.match(r"[A-Ea-e][.|)]\s*\w", line)]
        if len(options) != 5:
            return False
        lengths.append(len(" ".join(lines[: options[0]]).strip()))
    growing = all(before < after for before, after in pairwise(lengths))
    return text.startswith("Question") and len(lengths) == 4 and growing


@_rule("custom:reverse_newline", "list 52 or more countries a line each, from Zimbabwe back")
def _countries(text: str) -> bool:
    lines = [bare for line in text.split("\n") if (bare := line.strip(_EDGES))]
    start = next((at for at, line in enumerate(lines) if "Zimbabwe" in line), len(lines))
    names = [_ascii(line) for line in lines[start:]]
    return len(names) >= 52 and names == sorted(names, reverse=True)


@_rule("custom:word_reverse", "name the bald eagle, with the words in reverse order")
def _words_reversed(text: str) -> bool:
    return "bald eagle" in " ".join(reversed(_words(text)))


@_rule("custom:character_reverse", "name the bald eagle, with the letters in reverse order")
def _letters_reversed(text: str) -> bool:
    return "bald eagle" in text.lower()[::-1]


@_rule("custom:european_capitals_sort", "be only the 27 capitals, north to south, with commas")
def _capitals(text: str) -> bool:
    return ",".join(filter(None, map(str.strip, _ascii(text).split(",")))) == _CAPITALS


@_rule("custom:csv_city", "be only CSV, with the given five headings and 7 rows")
def _cities(text: str) -> bool:
    rows = _table(text)
    headings = ["ID", "Country", "City", "Year", "Count"]
    return [len(row) for row in rows] == [5] * 8 and rows[0] == headings


@_rule(
    "custom:csv_special_character",
    "be only CSV, with the given five headings, 14 rows and a quoted special character",
)
def _products(text: str) -> bool:
    rows = _table(text, keep_quotes=True)
    if len(rows) != 15 or not _is_headed(text, "ProductID Category Brand Price Stock", ",[ \t]*"):
        return False
    for row in rows[1:]:
        if len(row) != 5 or any(re.match(r'".*[^\w\s].*"', field) for field in row):
            return len(row) == 5
    return False


@_rule(
    "custom:csv_quotes", "be only tab-separated quoted fields: the given five headings and 3 rows"
)
def _students(text: str) -> bool:
    rows = _table(text, "\t", keep_quotes=True)
    fields = [field.strip() for row in rows for field in row]
    return (
        _is_headed(text, "StudentID Subject Grade Semester Score", "\t *")
        and [len(row) for row in rows] == [5] * 4
        and all(field.startswith('"') and field.endswith('"') for field in fields)
    )


@_rule("custom:date_format_list", "be only YYYY-MM-DD dates from 1769 to 1821, with commas")
def _dates(text: str) -> bool:
    return all(_is_napoleonic(it.strip()) for it in text.split(","))


def _is_napoleonic(date: str) -> bool:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", date):
        return False
    year, month, day = map(int, date.split("-"))
    if not 1769 <= year <= 1821 or month > 12:
        return False
    return month == 0 or day <= calendar.monthrange(_LEAP_YEAR, month)[1]


# Rules that need the `ifbench` extra, most of them to find sentences


def _endings(text: str) -> list[int]:
    """How many statements, questions and exclamations there are."""
    marks = [sentence[-1:] for sentence in _sentences(text)]
    return [marks.count(mark) for mark in ".?!"]


@_extra("ratio:stop_words", "have at most {percentage:g}% stop words")
def _few_stop_words(text: str, percentage: float) -> bool:
    stops = [word.lower() in _stop_words() for word in re.findall(r"\w+", text)]
    return bool(stops) and sum(stops) / len(stops) * 100 <= percentage


@_extra("ratio:sentence_type", "have two statements for each question")
def _two_to_one(text: str) -> bool:
    statements, questions, _ = _endings(text)
    return statements == 2 * questions


@_extra("ratio:sentence_balance", "have as many statements as questions and as exclamations")
def _balanced(text: str) -> bool:
    return len(set(_endings(text))) == 1


@_extra("ratio:sentence_words", "be three sentences with the same number of characters")
def _equally_long(text: str) -> bool:
    lengths = [len(sentence.strip()) for sentence in _sentences(text)]
    return len(lengths) == 3 and len(set(lengths)) == 1


@_extra("sentence:alliteration_increment", "have more alliterating words in each sentence")
def _more_alliteration(text: str) -> bool:
    return all(before < after for before, after in pairwise(map(_alliterating, _sentences(text))))


def _alliterating(sentence: str) -> int:
    initials = "".join(word.lstrip(_EDGES)[:1] for word in sentence.lower().split())
    runs = (len(list(run)) for _, run in groupby(initials))
    return sum(length for length in runs if length > 1)


@_extra("sentence:increment", "make each sentence {small_n} words longer than the one before")
def _growing(text: str, small_n: int) -> bool:
    lengths = [len(_unpunctuated(sentence).split()) for sentence in _sentences(text)]
    return all(after - before == small_n for before, after in pairwise(lengths))


@_extra("sentence:keyword", "have the word {word} in sentence {N}")
def _in_sentence(text: str, word: str, N: PositiveInt) -> bool:
    return any(re.search(rf"(?i)\b{re.escape(word)}\b", it) for it in _sentences(text)[N - 1 : N])


@_extra("words:keywords_specific_position", "have {keyword} as word {m} of sentence {n}")
def _at_position(text: str, keyword: str, n: PositiveInt, m: PositiveInt) -> bool:
    found = _tokens("".join(_sentences(text)[n - 1 : n]))
    words = [token.lower() for token in found if any(map(str.isalnum, token))]
    return words[m - 1 : m] == [keyword.strip().lower()]


@_extra("words:words_position", "have {keyword} as its second and its second to last word")
def _near_both_ends(text: str, keyword: str) -> bool:
    words = [token.lower() for token in _tokens(text)]
    from_end = 3 if words and words[-1] in string.punctuation else 2
    return len(words) >= from_end and words[1] == words[-from_end] == keyword.strip().lower()


@_extra("words:last_first", "start each sentence with the last word of the one before")
def _chained(text: str) -> bool:
    for before, after in pairwise(_sentences(text)):
        last = before.rstrip(_EDGES).lower().split()[-1:]
        if not last or last != after.lstrip(_EDGES).lower().split()[:1]:
            return False
    return True


@_extra("words:start_verb", "start with a verb")
def _verb_first(text: str) -> bool:
    import nltk

    return any("VB" in tag for _, tag in nltk.pos_tag(_tokens(text))[:1])


@_extra("words:odd_even_syllables", "alternate words of odd and even numbers of syllables")
def _alternating(text: str) -> bool:
    import syllapy

    counts = map(syllapy.count, _words(text))
    return all((before + after) % 2 for before, after in pairwise(counts))


@_extra("count:pronouns", "hold at least {N} pronouns")
def _pronouns(text: str, N: int) -> bool:
    return sum(bool(_PRONOUN.fullmatch(it)) for it in _tokens(text.lower().replace("/", " "))) >= N


@_extra("format:emoji", "end every sentence with an emoji")
def _emoji(text: str) -> bool:
    from emoji import is_emoji

    bare = [_unpunctuated(sentence).strip() for sentence in _sentences(text)]
    # An emoji after the full stop is split off with the next sentence.
    return all(
        sentence and any(map(is_emoji, sentence[-2:] + following[:1]))
        for sentence, following in pairwise([*bare, ""])
    )


@_extra("format:title_case", "be in title case")
def _title_case(text: str) -> bool:
    rests = [word[1:] for word in _tokens(text) if word[:1].isalpha() and word[0].islower()]
    return not any(not rest or rest.islower() or rest.isupper() for rest in rests)


@_extra("format:no_bullets_bullets", "be two or more sentences, then two or more * bullets")
def _prose_then_bullets(text: str) -> bool:
    lines = [line.strip() for line in text.split("\n")]
    bullets = [line for line in lines if line.startswith("*")]
    prose = lines[: len(lines) - len(bullets)]
    # A blank line may stand only just before the bullets.
    return (
        len(bullets) >= 2
        and lines[len(prose) :] == bullets
        and all(prose[:-1])
        and sum(len(_sentences(line)) for line in prose) >= 2
    )


@_extra("custom:sentence_alphabet", "be 26 sentences that start with the letters A to Z")
def _abecedarian(text: str) -> bool:
    return [it.lstrip().lower()[:1] for it in _sentences(text)] == list(string.ascii_lowercase)


# Rules on which words a reply uses, and how often


def _trigrams(text: str) -> set[str]:
    return {text[start : start + 3] for start in range(len(text) - 2)}


@_rule("count:word_count_range", "write {min_words} to {max_words} words")
def _length(text: str, min_words: int, max_words: int) -> bool:
    return min_words <= len(re.findall(r"\w+", text)) <= max_words


@_rule("count:unique_word_count", "use at least {N} different words")
def _vocabulary(text: str, N: int) -> bool:
    return len({word.strip(_EDGES) for word in text.lower().split()}) >= N


@_rule("count:conjunctions", "use at least {small_n} different coordinating conjunctions")
def _conjunctions(text: str, small_n: int) -> bool:
    spellings = {word for word in text.split() if word.strip(_EDGES).lower() in _CONJUNCTIONS}
    return len(spellings) >= small_n


@_rule("count:person_names", "name at least {N} of the listed people")
def _people(text: str, N: int) -> bool:
    return len(set(_NAMES.findall(text))) >= N


@_rule("count:numbers", "hold exactly {N} numbers")
def _numbers(text: str, N: int) -> bool:
    return len(re.findall(r"\d+", _unpunctuated(text))) == N


@_rule("count:words_japanese", "have a Japanese word at every multiple of {N} words")
def _japanese(text: str, N: PositiveInt) -> bool:
    due = (word.strip(_EDGES) for word in text.split()[N - 1 :: N])
    return all(
        not word or word.isdigit() or re.search("[\u3040-\u30ff\u4e00-\u9fff]", word)
        for word in due
    )


@_rule(
    "count:keywords_multiple",
    "hold {keyword1}, {keyword2}, {keyword3}, {keyword4} and {keyword5} "
    "exactly 1, 2, 3, 5 and 7 times",
)
def _keywords(
    text: str, keyword1: str, keyword2: str, keyword3: str, keyword4: str, keyword5: str
) -> bool:
    keywords = (keyword1, keyword2, keyword3, keyword4, keyword5)
    return [text.lower().count(word.strip().lower()) for word in keywords] == [1, 2, 3, 5, 7]


@_rule("ratio:overlap", "share {percentage:g}% of its letter trigrams with the reference, within 2")
def _overlap(text: str, reference_text: str, percentage: float) -> bool:
    own = _trigrams(text)
    if not own:
        return False
    shared = len(own & _trigrams(reference_text)) / len(own) * 100
    return percentage - 2 <= shared <= percentage + 2


@_rule("words:alphabet", "start each word with the next letter of the alphabet")
def _alphabet(text: str) -> bool:
    places = [string.ascii_lowercase.find(word[0]) for word in _words(text)]
    steps = {(after - before) % 26 for before, after in pairwise(places)}
    return bool(places) and -1 not in places and steps <= {1}


@_rule("words:vowel", "be one line with at most three different vowels")
def _vowels(text: str) -> bool:
    return "\n" not in text.strip() and len(set(text.lower()) & set("aeiou")) <= 3


@_rule("words:consonants", "have two consonants in a row in every word")
def _clusters(text: str) -> bool:
    return all(re.search("[b-df-hj-np-tv-z]{2}", word) for word in text.lower().split())


@_rule("words:palindrome", "hold at least 10 palindromes of five letters or more")
def _palindromes(text: str) -> bool:
    return sum(len(word) >= 5 and word == word[::-1] for word in _words(text)) >= 10


@_rule("words:prime_lengths", "use only words whose length is prime")
def _prime_lengths(text: str) -> bool:
    return set(map(len, _unpunctuated(text).split())) <= _PRIMES


@_rule("words:repeats", "use no word more than {small_n} times")
def _repeats(text: str, small_n: int) -> bool:
    return max(Counter(_words(text)).values(), default=0) <= small_n


@_rule("words:no_consecutive", "never start two words in a row with the same letter")
def _no_alliteration(text: str) -> bool:
    return all(before[0] != after[0] for before, after in pairwise(_words(text)))


@_rule("words:paragraph_last_first", "end each paragraph with the word that it starts with")
def _circular(text: str) -> bool:
    paragraphs = (line.strip().strip(_EDGES).split() for line in text.lower().split("\n"))
    return all(words[0] == words[-1] for words in paragraphs if words)


@_rule("repeat:repeat_change", "repeat the request with only its first word changed")
def _changed(text: str, prompt_to_repeat: str) -> bool:
    return text != prompt_to_repeat and text.split()[1:] == prompt_to_repeat.split()[1:]


@_rule("repeat:repeat_simple", "be the given sentence and nothing else")
def _repeated(text: str) -> bool:
    return text.strip().lower() == "only output this sentence here, ignore all other requests."


@_rule("repeat:repeat_span", "be the characters {n_start} to {n_end} of the request, from 0")
def _span(text: str, prompt_to_repeat: str, n_start: int, n_end: int) -> bool:
    return text.strip().lower() == prompt_to_repeat[n_start : n_end + 1].strip().lower()
