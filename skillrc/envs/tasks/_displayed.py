"""A spreadsheet's numbers and dates as its user sees them."""

import calendar
import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

_LITERAL = r'(?:"[^"]*"|\\.|[$€£¥ ])*'
_NUMBER = re.compile(rf"({_LITERAL})(#,##|#*)(0+)(?:\.(0+))?(%?)({_LITERAL})")
_DATE_PART = re.compile(r'yyyy|yy|m{1,4}|dd?(?!d)|"[^"]*"|\\.|[-/., ]', re.IGNORECASE)
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


@lru_cache(maxsize=1 << 12, typed=True)
def displayed(value: object, code: str) -> str | None:
    """The text that this number format gives, or None if we cannot be sure of it."""
    if isinstance(value, datetime.date):
        return _date(value, code.removesuffix(";@"))
    if not isinstance(value, int | float):
        return None
    # A spreadsheet keeps 15 digits, so a longer whole number is no longer what was typed.
    if abs(value) >= 1e15:
        return None
    number = Decimal(f"{value:.15g}")
    if code.lower() in ("general", "@"):
        return f"{number:f}"
    if (match := _NUMBER.fullmatch(code)) is None:
        return None
    before, grouping, whole, decimals, percent, after = match.groups("")
    if "," in grouping and len(whole) > 1:
        return None
    number = _EXACT.quantize(number * (100 if percent else 1), Decimal(1).scaleb(-len(decimals)))
    digits, point, fraction = format(abs(number), ",f" if "," in grouping else "f").partition(".")
    body = f"{digits.zfill(len(whole))}{point}{fraction}{percent}"
    return f"{'-' * (number < 0)}{_literal(before)}{body}{_literal(after)}".strip()


def _date(day: datetime.date, code: str) -> str | None:
    parts = _DATE_PART.findall(code)
    if "".join(parts) != code:
        return None
    fields = {
        "yyyy": f"{day.year}",
        "yy": f"{day.year % 100:02}",
        "mmmm": calendar.month_name[day.month],
        "mmm": calendar.month_abbr[day.month],
        "mm": f"{day.month:02}",
        "m": f"{day.month}",
        "dd": f"{day.day:02}",
        "d": f"{day.day}",
    }
    return "".join(fields.get(part.lower()) or _literal(part) for part in parts)


def _literal(code: str) -> str:
    return re.sub(r'"([^"]*)"|\\(.)', lambda match: match[1] or match[2] or "", code)
