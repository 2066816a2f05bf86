"""Rules that belong to one prompt each."""

import calendar
import csv
import io
import re
import unicodedata
from itertools import pairwise

from skillrc.graders.benchmarks._ifbench._rule import EDGES, Rules, unpunctuated

RULES = Rules()

_CAPITALS = (
    "Reykjavik,Helsinki,Oslo,Tallinn,Stockholm,Riga,Moscow,Copenhagen,Vilnius,Minsk,Dublin,Berlin,"
    "Amsterdam,Warsaw,London,Brussels,Prague,Luxembourg,Paris,Vienna,Bratislava,Budapest,Vaduz,"
    "Chisinau,Bern,Ljubljana,Zagreb"
)
_LEAP_YEAR = 2000


def _ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def _table(text: str, delimiter: str = ",") -> list[list[str]]:
    try:
        return list(csv.reader(io.StringIO(text), delimiter=delimiter))
    except csv.Error:
        return []


def _table_with_quotes(text: str, delimiter: str) -> list[list[str]]:
    """Each quoted field keeps its quotes."""
    return _table(text.replace('"', '"""'), delimiter)


def _is_headed(text: str, headings: str, between: str) -> bool:
    pattern = between.join(f'(?:{it}|"{it}")' for it in headings.split())
    return bool(re.fullmatch(pattern, text.partition("\n")[0].strip()))


@RULES.add("custom:multiples", "hold the numbers 14, 21, 28, 35, 42 and 49, and no others")
def _multiples(text: str) -> bool:
    return re.findall(r"\d+", text) == ["14", "21", "28", "35", "42", "49"]


@RULES.add("custom:mcq_count_length", "be four ever longer questions with five options each")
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


@RULES.add("custom:reverse_newline", "list 52 or more countries a line each, from Zimbabwe back")
def _countries(text: str) -> bool:
    lines = [bare for line in text.split("\n") if (bare := line.strip(EDGES))]
    start = next((at for at, line in enumerate(lines) if "Zimbabwe" in line), len(lines))
    names = [_ascii(line) for line in lines[start:]]
    return len(names) >= 52 and names == sorted(names, reverse=True)


@RULES.add("custom:word_reverse", "name the bald eagle, with the words in reverse order")
def _words_reversed(text: str) -> bool:
    return "bald eagle" in " ".join(reversed(unpunctuated(text.lower()).split()))


@RULES.add("custom:character_reverse", "name the bald eagle, with the letters in reverse order")
def _letters_reversed(text: str) -> bool:
    return "bald eagle" in text.lower()[::-1]


@RULES.add("custom:european_capitals_sort", "be only the 27 capitals, north to south, with commas")
def _capitals(text: str) -> bool:
    return ",".join(filter(None, map(str.strip, _ascii(text).split(",")))) == _CAPITALS


@RULES.add("custom:csv_city", "be only CSV, with the given five headings and 7 rows")
def _cities(text: str) -> bool:
    rows = _table(text)
    headings = ["ID", "Country", "City", "Year", "Count"]
    return [len(row) for row in rows] == [5] * 8 and rows[0] == headings


@RULES.add(
    "custom:csv_special_character",
    "be only CSV, with the given five headings, 14 rows and a quoted special character",
)
def _products(text: str) -> bool:
    rows = _table_with_quotes(text, ",")
    if len(rows) != 15 or not _is_headed(text, "ProductID Category Brand Price Stock", ",[ \t]*"):
        return False
    for row in rows[1:]:
        if len(row) != 5 or any(re.match(r'".*[^\w\s].*"', field) for field in row):
            return len(row) == 5
    return False


@RULES.add(
    "custom:csv_quotes", "be only tab-separated quoted fields: the given five headings and 3 rows"
)
def _students(text: str) -> bool:
    rows = _table_with_quotes(text, "\t")
    fields = [field.strip() for row in rows for field in row]
    return (
        _is_headed(text, "StudentID Subject Grade Semester Score", "\t *")
        and [len(row) for row in rows] == [5] * 4
        and all(field.startswith('"') and field.endswith('"') for field in fields)
    )


@RULES.add("custom:date_format_list", "be only YYYY-MM-DD dates from 1769 to 1821, with commas")
def _dates(text: str) -> bool:
    return all(_is_napoleonic(it.strip()) for it in text.split(","))


def _is_napoleonic(date: str) -> bool:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", date):
        return False
    year, month, day = map(int, date.split("-"))
    if not 1769 <= year <= 1821 or month > 12:
        return False
    return month == 0 or day <= calendar.monthrange(_LEAP_YEAR, month)[1]
