"""Reads a user's table as outcomes."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from skillrc.base.errors import InputError, suggest
from skillrc.base.secrets import redact_error
from skillrc.base.tables import BLANKS, Fit, Rows, TableKind, confirm_width, read_table
from skillrc.base.text import cell_text
from skillrc.base.version import RESULTS_FORMAT
from skillrc.sources.outcomes import (
    CONTENTS,
    OF_LOADING,
    ORDERS,
    SCHEMA,
    UNKNOWN,
    Outcomes,
    Reading,
    conform,
    examples,
)
from skillrc.store.plan import Notice
from skillrc.store.records import DOUBT_OF_A_STOP

_LINE = "line"
_BATCH = 4_000
_REQUIRED = ("executor", "content", "task", "score")
_ALIASES = {
    "executor": ("model", "model_name", "llm", "agent"),
    "content": ("arm", "condition", "treatment"),
    "task": ("task_id", "sample_id", "question_id", "id"),
    "score": ("success", "reward", "correct", "won", "passed"),
    "demo_pair": ("pair",),
    "repeat": ("epoch", "trial", "run", "rep", "seed"),
    "family": ("task_type", "category"),
    "tokens": ("total_tokens",),
    "cost": ("cost_usd",),
}
_KNOWN_FACTORS = ("representation", "presentation", "skill", "budget")
_MOST_LEVELS = 50
_OUTAGE = (
    r"rate.?limit|quota|overloaded|connection.?(error|refused|reset)|api.?(error|timeout|status)"
    r"|service.?unavailable|internal.?server|(http|status|error code)\W*(429|5\d\d)"
)
# Spreadsheets turn `true` into their own word for it.
_TRUE = ("true", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar", "истина")
_FALSE = ("false", "falsch", "faux", "falso", "onwaar", "ложь")
_SCORE_WORDS = {
    **dict.fromkeys((*_TRUE, "yes", "y", "pass", "passed", "success", "correct", "won"), "1"),
    **dict.fromkeys((*_FALSE, "no", "n", "fail", "failed", "failure", "incorrect", "lost"), "0"),
}
_FLAGS = {
    **dict.fromkeys((*_TRUE, "yes", "y", "1"), True),
    **dict.fromkeys((*_FALSE, "no", "n", "0"), False),
}
_NO_VALUE = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\u2013", "\u2014", "error"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
_NOTHING = (*_NO_VALUE, *_FALSE, "0", "no")
_STOP_REASONS = ("finish_reason", "stop_reason")
_CONTENT_WORDS = {
    **{name: name for name in CONTENTS},
    **dict.fromkeys((*_TRUE, "skill", "with_skill"), "true"),
    **dict.fromkeys(("no_skill", "without_skill", "baseline"), "none"),
}
_AMBIGUOUS = r"^[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True)
class Sheet:
    """A table whose cells are still text."""

    name: str
    headings: list[str]
    cells: pl.DataFrame
    """A text column for each heading, named by its position, and the `line` of each row."""
    typed: bool = False
    """Whether numbers were stored as numbers, and so have a decimal point."""


def read_sheet(path: Path, reading: Reading) -> Sheet:
    """The cells of a file of outcomes, as text."""
    kind = TableKind(
        noun="episodes",
        knows=lambda heading: bool(_match_columns([heading], reading).keys() & _REQUIRED),
        find_header=lambda top: _find_header(top, reading),
        enough=len(_REQUIRED),
        choose_sheet="Choose with --sheet NAME.",
        verbatim=False,
        workbook_limit_mb=100,
    )
    table = read_table(path, kind, reading.sheet)
    if table.frame is not None:
        return from_frame(table.name, table.frame)
    if table.header is not None:
        return _from_cells(table, table.header)
    return from_records(table.name, ((row.line, row.value) for _, row in table.rows))


def from_frame(name: str, table: pl.DataFrame) -> Sheet:
    table = table.fill_nan(None)
    flat = [column for column in table if not column.dtype.is_nested()]
    columns = [
        column.cast(pl.String)
        .str.replace(r"^(-?\d+)\.0$", "${1}" if column.dtype.is_float() else "${0}")
        .alias(str(n))
        for n, column in enumerate(flat)
    ]
    cells = _tidy(pl.DataFrame(columns)).with_row_index(_LINE, offset=1)
    return Sheet(name, [column.name for column in flat], cells, typed=True)


def from_records(name: str, records: Iterable[tuple[int, object]]) -> Sheet:
    places: dict[str, str] = {}
    batches = [pl.DataFrame(schema={_LINE: pl.Int64})]
    numbered = iter(records)
    while batch := list(itertools.islice(numbered, _BATCH)):
        rows: list[Mapping[str, object]] = []
        for line, record in batch:
            if not isinstance(record, Mapping):
                raise InputError(f"Line {line} of {name} is not an object. Give one an episode.")
            rows.append(record)
        columns = [pl.Series(_LINE, [line for line, _ in batch])]
        keys = dict.fromkeys(itertools.chain.from_iterable(rows))
        confirm_width(name, len(places.keys() | keys))
        for key in keys:
            place = places.setdefault(str(key), str(len(places)))
            columns.append(pl.Series(place, [cell_text(row.get(key)) for row in rows], pl.String))
        batches.append(_tidy(pl.DataFrame(columns)))
    return Sheet(name, list(places), pl.concat(batches, how="diagonal"), typed=True)


def _tidy(cells: pl.DataFrame) -> pl.DataFrame:
    """Strips space, and the apostrophe that keeps a spreadsheet from running text as a formula."""
    text = pl.col(pl.String).str.strip_chars(BLANKS)
    return cells.with_columns(text.str.replace(r"^'('*[=+\-@])", "${1}").replace("", None))


def _from_cells(table: Rows, header: list[str]) -> Sheet:
    schema = {_LINE: pl.Int64, **{str(n): pl.String for n in range(len(header))}}
    batches = [pl.DataFrame(schema=schema)]
    while batch := [(row.line, *row.value) for _, row in itertools.islice(table.rows, _BATCH)]:
        batches.append(_tidy(pl.DataFrame(batch, schema=schema, orient="row")))
    return Sheet(table.name, header, pl.concat(batches), typed=table.sheet is not None)


def _find_header(top: Sequence[Sequence[str]], reading: Reading) -> tuple[Fit, int]:
    """The first row with the most required columns, or else the widest."""
    best = (0, 0), 0
    for place, row in enumerate(top):
        required = len(_match_columns(row, reading).keys() & _REQUIRED)
        fit = (required, 0 if required else len(list(filter(None, row))))
        if fit > best[0]:
            best = fit, place
    return best


def table_outcomes(sheet: Sheet, reading: Reading, label: dict[str, str]) -> Outcomes:
    """The sheet's rows as outcomes. `label` has levels that the user gave for the whole file."""
    found = _match_columns(sheet.headings, reading)
    _check_columns(sheet.name, sheet.headings, found, reading, set(label))
    others = {
        _plain_name(heading): place
        for place, heading in enumerate(sheet.headings)
        if place not in found.values() and _plain_name(heading) not in ("", _LINE, *SCHEMA)
    }
    text = sheet.cells.select(
        _LINE, *(pl.col(str(place)).alias(name) for name, place in (found | others).items())
    )
    text, notices = _without_notes(text, sheet.name)
    for name in label.keys() & text.columns:
        if text[name].n_unique() > 1:
            raise InputError(
                f"{sheet.name} is labelled {label[name]}, but its {name} column has "
                f"{examples(text[name])}. Leave the label out."
            )
    text = text.with_columns(pl.lit(level).alias(name) for name, level in label.items())
    if text.is_empty():
        raise InputError(f"{sheet.name} has no rows. It needs one for each episode.")
    is_ours = {"format", "episode"} <= {*text.columns}
    if is_ours and (text["format"].cast(pl.Int64, strict=False) > RESULTS_FORMAT).any():
        raise InputError(
            f"{sheet.name} is in a newer format than {RESULTS_FORMAT}. Upgrade skillrc."
        )
    table = _parse_columns(
        text, _ValueReader(sheet.name, text[_LINE], reading), reading, sheet.typed
    )
    named = {_plain_name(factor) for factor in reading.factors}
    factors = [
        name
        for name in others
        if name in named or name in _KNOWN_FACTORS or name.startswith(("env.", "presentation."))
    ]
    kept = {*factors, *_STOP_REASONS}
    unknown = [it for it in others if it not in kept and table[it].n_unique() <= _MOST_LEVELS]
    table = table.drop(_LINE, *(others.keys() - {*kept, *unknown}))
    table = table.rename({name: UNKNOWN + name for name in unknown})
    if "error" in table:
        table = _without_outages(table)
    renamed = [
        f"{ours} from {sheet.headings[place].strip()}"
        for ours, place in found.items()
        if _plain_name(sheet.headings[place]).replace("_", "") != ours.replace("_", "")
    ]
    source = {"kind": "table", "name": sheet.name} | (
        {"columns": ", ".join(renamed)} if renamed else {}
    )
    return Outcomes(_with_doubts(conform(table)), [source], notices)


def _without_notes(text: pl.DataFrame, name: str) -> tuple[pl.DataFrame, list[Notice]]:
    """Drops empty rows, and totals or remarks below the data."""
    text = text.filter(pl.any_horizontal(pl.exclude(_LINE).is_not_null()))
    naming = [column for column in ("executor", "content", "task") if column in text]
    filled = pl.sum_horizontal(pl.col(naming).is_not_null())
    total = pl.col("task").str.contains(r"(?i)^(grand )?(total|sum|mean|average):?$")
    is_note = (filled < min(2, len(naming))) | (total & (filled < len(naming))).fill_null(False)
    # Higher up, such a row may be an episode with merged or missing cells.
    is_note &= (~is_note).cum_sum(reverse=True) == 0
    lines = text.filter(is_note)[_LINE]
    if lines.is_empty():
        return text, []
    message = (
        f"{len(lines)} row(s) of {name}, from line {lines[0]} on, name no episode and are skipped."
    )
    return text.filter(~is_note), [Notice(kind="skipped_rows", message=message)]


def _parse_columns(
    text: pl.DataFrame, values: "_ValueReader", reading: Reading, typed: bool
) -> pl.DataFrame:
    for name in ("executor", "task"):
        values.refuse(text[name].is_null(), text[name], ". Fill it in on every row.")
    numeric = [name for name in text.columns if SCHEMA.get(name) == pl.Float64 and name != "score"]
    evidence = [text[name] for name in ("score", *numeric)]
    decimal = reading.decimal or (numeric and _decimal_mark(evidence)) or ("." if typed else None)
    columns = [values.contents(text["content"]), values.scores(text["score"])]
    columns += [values.numbers(text[name], decimal) for name in numeric]
    for points in (it for it in columns if any(it.name in both for both in ORDERS.values())):
        problem = ". Write 1 for a win, 0.5 for a tie or 0 for a loss."
        values.refuse(~points.is_between(0, 1), text[points.name], problem)
    if "demo_pair" in text:
        columns.append(_demo_pairs(text["demo_pair"]))
    if "repeat" in text:
        numbers = text["repeat"].cast(pl.Int64, strict=False)
        all_numbers = numbers.null_count() == text["repeat"].null_count()
        columns.append(numbers if all_numbers else text["repeat"].rank("dense"))
    if "position" in text:
        columns.append(text["position"].cast(pl.Int64, strict=False))
    for name in (name for name in text.columns if SCHEMA.get(name) == pl.Boolean):
        is_true = text[name].str.to_lowercase().is_in(["true", "1", "yes", "wahr", "vrai"])
        columns.append(values.flags(text[name]) if name in OF_LOADING else is_true)
    table = text.with_columns(columns)
    if "end" in table:
        # An outage is never a failed task, whatever score was written beside it.
        end = pl.col("end").str.to_lowercase()
        broken = end.is_in(["unfinished", "not_run", "set_aside", "error"]).fill_null(False)
        table = table.with_columns(end, score=pl.when(~broken).then("score"))
    return table


def _without_outages(table: pl.DataFrame) -> pl.DataFrame:
    """Voids the score beside a server's failure, where scripts often write 0."""
    error = pl.col("error").str.to_lowercase()
    said = ~error.is_in(_NOTHING)
    table = table.with_columns(error=pl.when(said).then("error"))
    outage = error.str.contains(_OUTAGE).fill_null(False)
    table = table.with_columns(score=pl.when(~outage).then("score"))
    cleaned = {it: redact_error(it) for it in table["error"].drop_nulls().unique()}
    return table.with_columns(pl.col("error").replace(cleaned))


def _with_doubts(table: pl.DataFrame) -> pl.DataFrame:
    """Tidies the causes of doubt, and adds those that a stop reason or an error shows."""
    stops = [name for name in _STOP_REASONS if name in table]
    stated = pl.col("doubt").str.to_lowercase().replace(list(_NOTHING), None)
    cleaned = {it: redact_error(it) for it in table["doubt"].drop_nulls().unique()}
    doubt = pl.coalesce(
        stated,
        *(
            pl.col(name).str.to_lowercase().replace_strict(DOUBT_OF_A_STOP, default=None)
            for name in stops
        ),
        pl.when(pl.col("error").is_not_null()).then(pl.lit("missing")),
    )
    return table.with_columns(pl.col("doubt").replace(cleaned)).with_columns(doubt).drop(stops)


# Which column is which.


def _plain_name(heading: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", heading.strip()).lower()
    return re.sub(r"[^\w.]+", "_", words).strip("_.")


def _match_columns(headings: Sequence[str], reading: Reading) -> dict[str, int]:
    """The position of each of our columns that is among the headings."""
    names = [_plain_name(heading) for heading in headings]
    for ours in reading.columns.keys() - SCHEMA.keys():
        raise InputError(f"--column {ours}= is not one of our columns. {suggest(ours, SCHEMA)}")
    named = {ours: _plain_name(theirs) for ours, theirs in reading.columns.items()}
    found = {ours: names.index(theirs) for ours, theirs in named.items() if theirs in names}
    reserved = {_plain_name(factor) for factor in reading.factors}

    def free(candidates: Sequence[str]) -> list[int]:
        taken = found.values()
        return [n for n, name in enumerate(names) if name in candidates and n not in taken]

    # Our own names come first, but for `model`, which is also the commonest name for an executor.
    for ours in SCHEMA:
        if (
            ours not in named
            and ours != "model"
            and (places := free([ours, ours.replace("_", "")]))
        ):
            found[ours] = places[0]
    for ours, aliases in {**_ALIASES, "model": ("model",)}.items():
        places = free([alias for alias in aliases if alias not in reserved])
        if ours not in found and ours not in named and len(places) == 1:
            found[ours] = places[0]
    return found


def _check_columns(
    source: str, headings: Sequence[str], found: dict[str, int], reading: Reading, given: set[str]
) -> None:
    names = [_plain_name(heading) for heading in headings]
    listing = ", ".join(heading[:30] for heading in headings[:25] if heading.strip())
    for theirs in (*reading.columns.values(), *reading.factors):
        if _plain_name(theirs) not in names:
            raise InputError(f"{source} has no column {theirs}. Its columns are: {listing}.")
    for name in {_plain_name(factor) for factor in reading.factors} & SCHEMA.keys():
        raise InputError(
            f"{name} has a meaning of its own, so it cannot be a --factor. Rename the column, or "
            f"use it as the executor with --column executor={name}"
        )
    if missing := [name for name in _REQUIRED if name not in found and name not in given]:
        raise InputError(
            f"{source} has no column for {' or '.join(missing)}; it has: {listing}. It needs one "
            f"row an episode. Name the column, as in --column {missing[0]}=NAME."
        )
    for place in found.values():
        if names.count(names[place]) > 1:
            raise InputError(f"{source} has two columns named {headings[place]}. Rename one.")


# Levels, scores and numbers as people and spreadsheets spell them.


class _ValueReader:
    """Parses the columns of one sheet. `lines` says where each row came from, for messages."""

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

    def flags(self, values: pl.Series) -> pl.Series:
        """Yes, no or unknown. A word that is none of these must not pass for a no."""
        text = _bare(values).str.replace(r"^([01])[.,]0+$", "${1}").replace(["unknown", "?"], None)
        flags = text.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
        problem = ". Write true or false, or leave it empty if it is unknown."
        self.refuse(text.is_not_null() & flags.is_null(), values, problem)
        return flags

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


def _decimal_mark(columns: list[pl.Series]) -> str | None:
    """The mark that a value shows beyond doubt: `0,5` and `1,234.5` do, `1,234` does not."""
    for column in columns:
        text = _bare(column.unique(maintain_order=True)).str.replace_all(r"\$|usd|%", "")
        clear = text.filter(~text.str.contains(r"^[1-9]\d{0,2}((,\d{3})+|(\.\d{3})+)$"))
        if len(marks := clear.str.extract(r"([.,])\d*(e[-+]?\d+)?$").drop_nulls()):
            return str(marks[0])
    return None


def _demo_pairs(values: pl.Series) -> pl.Series:
    """Gives back the zero that a spreadsheet takes from 01 and 02."""
    numbers = values.str.replace(r"^0*(\d+)([.,]0+)?$", "${1}")
    if set(numbers.drop_nulls().unique()) <= {"1", "2", "12"}:
        return numbers.str.zfill(2)
    return values


def one_spelling(values: pl.Series) -> pl.Series:
    """Gives one spelling to names that differ only in case, Unicode form or leading zeros."""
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
    return text.replace(list(_NO_VALUE), None)
