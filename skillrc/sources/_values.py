"""Reads levels, scores and numbers as people and spreadsheets spell them."""

import polars as pl

from skillrc._base.errors import InputError
from skillrc.sources._outcomes import CONTENTS, Reading

# Spreadsheets turn `true` into their own word for it.
_TRUE = ("true", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar", "истина")
_FALSE = ("false", "falsch", "faux", "falso", "onwaar", "ложь")
_SCORE_WORDS = {
    **dict.fromkeys((*_TRUE, "yes", "y", "pass", "passed", "success", "correct", "won"), "1"),
    **dict.fromkeys((*_FALSE, "no", "n", "fail", "failed", "failure", "incorrect", "lost"), "0"),
}
BLANKS: tuple[str, ...] = (
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "-",
    "\u2013",
    "\u2014",
    "error",
)
BLANKS += ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_CONTENT_WORDS = {
    **{name: name for name in CONTENTS},
    **dict.fromkeys((*_TRUE, "skill", "with_skill"), "true"),
    **dict.fromkeys(("no_skill", "without_skill", "baseline"), "none"),
}
_AMBIGUOUS = r"^[1-9]\d{0,2}[.,]\d{3}$"


class ValueReader:
    """For one sheet. `lines` says where each row came from, for messages."""

    def __init__(self, name: str, lines: pl.Series, reading: Reading) -> None:
        self._name, self._lines, self._reading = name, lines, reading

    def refuse(self, bad: pl.Series, values: pl.Series, problem: str) -> None:
        if bad.any():
            row = bad.arg_true()[0]
            shown = f'"{(values[row] or "")[:60]}"'
            raise InputError(
                f"Line {self._lines[row]} of {self._name} has {shown} as its {values.name}{problem}"
            )

    def contents(self, values: pl.Series) -> pl.Series:
        named = {_word(theirs): ours for ours, theirs in self._reading.levels.items()}
        words = {**_CONTENT_WORDS, **named}
        meanings = {value: words.get(_word(value or "")) for value in values.unique()}
        contents = values.replace_strict(meanings, return_dtype=pl.String)
        self.refuse(
            contents.is_null(),
            values,
            f". Use {', '.join(CONTENTS)}, or say which it is, as in --level none=WORD.",
        )
        return contents

    def scores(self, values: pl.Series) -> pl.Series:
        text = _bare(values).replace(_SCORE_WORDS).str.replace(",", ".", literal=True)
        numbers = self._parse(text.str.strip_suffix("%"), values)
        low, high = self._reading.score_range or (0, 1)
        scale = pl.select(
            pl.when(text.str.ends_with("%"))
            .then(numbers / 100)
            .otherwise((numbers - low) / (high - low))
        )
        scores = scale.to_series().alias(values.name)
        self.refuse(
            ~scores.is_between(-1e-9, 1 + 1e-9),
            values,
            f", outside {low:g} to {high:g}. Give the scale, as in --score-range 0 100.",
        )
        return scores.clip(0, 1)

    def numbers(self, values: pl.Series, decimal: str | None) -> pl.Series:
        whole = values.cast(pl.Int64, strict=False)
        if whole.null_count() == values.null_count():
            return whole.cast(pl.Float64)
        text = _bare(values).str.replace_all(r"\$|usd", "")
        if decimal is None and not values.name.endswith("tokens"):
            problem = ", which can be read two ways. Say which, as in --decimal ,"
            self.refuse(text.str.contains(_AMBIGUOUS), values, problem)
        if decimal is None:
            # No value shows a decimal mark. Tokens are many and whole, so a mark groups digits.
            marked = text.filter(text.str.contains(_AMBIGUOUS))
            padded = len(marked) == text.count() and marked.str.ends_with("000").all()
            text = text.str.replace_all("[.,]000$" if padded else "[.,]", "")
        else:
            grouping = "," if decimal == "." else r"\."
            grouped = text.str.contains(rf"^\d{{1,3}}({grouping}\d{{3}})+([.,]\d*)?$")
            grouped &= ~text.str.starts_with("0")
            text = text.str.replace_all(grouping, "").zip_with(grouped.fill_null(False), text)
            text = text.str.replace(",", ".", literal=True)
        return self._parse(text, values)

    def _parse(self, text: pl.Series, values: pl.Series) -> pl.Series:
        numbers = text.cast(pl.Float64, strict=False)
        unreadable = text.is_not_null() & ~numbers.is_finite().fill_null(False)
        self.refuse(unreadable, values, ". Write a number, or leave it empty if it is unknown.")
        return numbers


def decimal_mark(columns: list[pl.Series]) -> str | None:
    """The mark that a value shows beyond doubt: `0,5` and `1,234.5` do, `1,234` does not."""
    for column in columns:
        text = _bare(column.unique(maintain_order=True)).str.replace_all(r"\$|usd|%", "")
        clear = text.filter(~text.str.contains(r"^[1-9]\d{0,2}((,\d{3})+|(\.\d{3})+)$"))
        if len(marks := clear.str.extract(r"([.,])\d*(e[-+]?\d+)?$").drop_nulls()):
            return str(marks[0])
    return None


def demo_pairs(values: pl.Series) -> pl.Series:
    """Gives back the zero that a spreadsheet takes from 01 and 02."""
    numbers = values.str.replace(r"^0*(\d+)([.,]0+)?$", "${1}")
    if set(numbers.drop_nulls().unique()) <= {"1", "2", "12"}:
        return numbers.str.zfill(2)
    return values


def one_spelling(values: pl.Series) -> pl.Series:
    """Names that differ only in case, in Unicode form, or as `7` and `007` do, get one spelling."""
    distinct = values.drop_nulls().unique(maintain_order=True)
    keys = distinct.str.normalize("NFKC").str.to_lowercase().str.replace(r"^0*(\d+)(\.0)?$", "${1}")
    if keys.n_unique() == len(distinct):
        return values
    firsts = pl.DataFrame({"key": keys, "name": distinct}).select(
        pl.col("name").first().over("key")
    )
    return values.replace(distinct, firsts.to_series())


def _word(text: str) -> str:
    return "_".join(text.lower().replace("-", " ").split())


def _bare(values: pl.Series) -> pl.Series:
    text = values.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s'\u{2019}]", "")
    return text.replace(list(BLANKS), None)
