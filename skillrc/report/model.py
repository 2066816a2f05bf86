"""`Report`: what a study has to say, in a form that every renderer reads.

Each kind of study builds one from its results. `terminal`, `page`, `files` and `wandb` render it.
Its text is plain, and each renderer escapes it. What is slow to make is a function, which only the
renderers that need it call, so printing a report imports no heavy library.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skillrc.report.canvas import Drawn, Picture, render
from skillrc.report.labels import AnyRow, spaced

if TYPE_CHECKING:
    from skillrc.store.folder import StudyFolder
    from skillrc.tracking.records import Upload


@dataclass(frozen=True, kw_only=True)
class Report:
    """Only the first three fields are needed. Each further one adds to some of the outputs."""

    kind: str
    """The line above the title, such as "Skill audit"."""
    title: str
    verdicts: Sequence[Verdict]
    answers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Questions, each with the lines of its answer. They stand before the verdicts."""
    notes: Sequence[str] = ()
    """What a reader must know before trusting the numbers."""
    next_step: str = ""
    """What to run next. It follows the verdicts."""
    main_figure: Figure | None = None

    overview: Sequence[Block] = ()
    """What the page shows right under the verdicts."""
    sections: Sequence[Section] = ()
    terminal_tables: Callable[[int], Iterable[Table]] = lambda width: ()
    """The few tables that a terminal of this width shows."""
    terminal_lines: Sequence[str] = ()
    """What a terminal prints under those."""

    methods: str = ""
    """A paragraph for a paper's methods section."""
    data_files: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    """The text of the results' JSON and CSV files, by file name."""
    inputs: Sequence[str] = ()
    """The paths that were analysed, which no data file may overwrite."""
    wandb_runs: Callable[[StudyFolder], list[Upload]] = lambda folder: []
    """The study's runs in W&B. The last is the analysis, to which the figures are added."""

    @property
    def verdict(self) -> str:
        """The verdicts as plain text, one to a line."""
        return "\n".join(it.text for it in self.verdicts)

    @property
    def blocks(self) -> list[Block]:
        return [*self.overview, *(block for it in self.sections for block in it.blocks)]

    @property
    def tables(self) -> dict[str, Table]:
        """The page's tables that have rows, by name."""
        return {it.name: it for it in self.blocks if isinstance(it, Table) and it.rows}

    @property
    def figures(self) -> dict[str, Figure]:
        return {it.name: it for it in self.blocks if isinstance(it, Figure)}


class Verdict(NamedTuple):
    sentence: str
    scope: str = ""
    """The skills or levels that it holds for, in a study that has several."""

    @property
    def text(self) -> str:
        return f"{self.scope}: {self.sentence}" if self.scope else self.sentence


@dataclass(frozen=True)
class Section:
    id: str
    link: str
    """Its name in the page's navigation."""
    heading: str
    blocks: Sequence[Block]
    exploratory: bool = False


@dataclass(frozen=True)
class Table:
    """Rows of text. A table without rows is shown nowhere."""

    title: str
    note: str
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    name: str = ""
    """Names its files, and its anchor on the page."""
    folded: bool = False
    """Whether the page shows only its title until that is clicked."""

    @classmethod
    def of(
        cls, name: str, title: str, note: str, rows: Sequence[AnyRow], columns: Sequence[Column]
    ) -> Table:
        """Formats rows of results, and leaves out the columns that stay empty."""
        headings, numeric = [it.heading for it in columns], [it.numeric for it in columns]
        cells = [[column.text(row) for column in columns] for row in rows]
        return cls(title, note, headings, numeric, cells, name).without_empty_columns()

    def without(self, *headings: str) -> Table:
        return self._only([n for n, it in enumerate(self.headings) if it not in headings])

    def without_empty_columns(self) -> Table:
        return self._only([n for n in range(len(self.headings)) if any(it[n] for it in self.rows)])

    def fold(self, folded: bool = True) -> Table:
        return replace(self, folded=folded)

    def _only(self, kept: list[int]) -> Table:
        headings, *rows = ([row[n] for n in kept] for row in (self.headings, *self.rows))
        return replace(self, headings=headings, numeric=[self.numeric[n] for n in kept], rows=rows)


@dataclass(frozen=True)
class Column:
    """A table's column: its heading, and the text that a row of results gets in it."""

    heading: str
    text: Callable[[AnyRow], str]
    numeric: bool = True

    @classmethod
    def word(cls, key: str) -> Column:
        return cls(key, lambda row: spaced(row[key]), numeric=False)

    @classmethod
    def number(cls, key: str, style: str = ",") -> Column:
        return cls(spaced(key), lambda row: "" if row.get(key) is None else format(row[key], style))


@dataclass(frozen=True)
class Figure:
    """A figure that is drawn when its picture is first asked for."""

    name: str
    draw: Callable[[], Drawn]
    public: Figure | None = None
    """What W&B gets instead, if this one quotes the user's text."""

    @cached_property
    def picture(self) -> Picture | None:
        """None if the results have nothing for it."""
        return render(self.draw)


@dataclass(frozen=True)
class Paragraph:
    text: str
    faint: bool = False
    code: str = ""
    """A part of the text, such as a path, that is set as code."""


@dataclass(frozen=True)
class Definitions:
    """Terms, each with its description."""

    entries: Sequence[tuple[str, str]]
    heading: str = ""


@dataclass(frozen=True)
class Html:
    """A part of the page that has a Jinja template of its own, such as the task explorer.

    A `.css` and a `.js` file of the template's name, beside it, are put into the page too.
    """

    template: Path
    context: Callable[[], Mapping[str, Any]]


Block = Table | Figure | Paragraph | Definitions | Html
