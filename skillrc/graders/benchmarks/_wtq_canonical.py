"""Stands in for `targetCanon`, which CoreNLP wrote into the benchmark's tagged files."""

import re

_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTH = rf"(?i:(?P<month>{_MONTHS}))\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4})"
_DATES = (
    rf"{_MONTH}(?: {_DAY})?(?:,? {_YEAR})?",
    rf"{_DAY} {_MONTH}(?:,? {_YEAR})?",
    rf"(?P<month>\d\d?)/{_DAY}/{_YEAR}",
)
_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9}
_QUANTITY = re.compile(
    r"[$£€#]?(?P<digits>[-+]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)"
    r"(?:st|nd|rd|th|%| (?P<unit>[a-z]+)\.?)?"
)


def canonical(answer: str) -> str:
    """`1,200 km` is 1200.0, `May 2004` is 2004-05-xx, and most else stays as it is."""
    for pattern in _DATES:
        if date := re.fullmatch(pattern, answer):
            return f"{date['year'] or 'xxxx'}-{_month(date['month']):02}-{date['day'] or 'xx'}"
    if quantity := _QUANTITY.fullmatch(answer):
        return str(float(quantity["digits"].replace(",", "")) * _SCALES.get(quantity["unit"], 1))
    return answer


def _month(name: str) -> int:
    if name.isdigit():
        return int(name)
    return 1 + [it[:3] for it in _MONTHS.split("|")].index(name[:3].lower())
