"""Turns a row into what the executor is asked."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from skillrc._base.errors import InputError
from skillrc.envs.tasks._cells import LETTERS, CellError
from skillrc.envs.tasks._columns import heading_like
from skillrc.envs.tasks._table import Row, Table, listing, shown, text_of

_NO_ITEMS: dict[str, tuple[str, ...]] = {"choices": (), "files": ()}
_OURS = ("row", "file", "letters", "range")

ReadFile = Callable[[object], str]


def default_prompt(roles: Mapping[str, Any], file: ReadFile) -> str:
    question, choices = roles["question"], roles["choices"]
    if not isinstance(question, str):
        raise CellError(
            "has a question that is not text. Name a part of it, as in "
            "env.columns.question=COLUMN.0.content, or show it all with env.prompt."
        )
    parts = [f'<file name="{name}">\n{file(name).rstrip()}\n</file>' for name in roles["files"]]
    parts.append(question)
    if choices:
        parts.append("\n".join(map("{}. {}".format, LETTERS, choices)))
    return "\n\n".join(parts)


class Template:
    def __init__(self, source: str) -> None:
        jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined, finalize=_printed)
        counting = jinja.globals["range"]
        jinja.globals.clear()
        self._constants = {"letters": LETTERS, "range": counting, **_NO_ITEMS}
        try:
            self._tree = jinja.parse(source)
            self.names = meta.find_undeclared_variables(self._tree)
            self._template = jinja.from_string(source)
        except TemplateSyntaxError as error:
            raise InputError(
                f"Line {error.lineno} of env.prompt is not valid Jinja ({error.message}). Mend it."
            ) from None
        # Jinja chains these to its own, which are none, and walks the chain for every row.
        self._template.globals = {}
        if not self.names - {"letters", "range"}:
            raise InputError(
                "env.prompt shows no column, so all tasks would be alike. Add one, as in "
                "{{ question }}."
            )
        self._headings: dict[str, str] = {}
        self._blank: Row = {}

    def bind(self, table: Table, roles: Collection[str]) -> list[str]:
        """Ties the template's names to columns, and gives the headings that it reads."""
        tests = [it for it in self._tree.find_all(nodes.Test) if it.name.endswith("defined")]
        defaults = [it for it in self._tree.find_all(nodes.Filter) if it.name in ("default", "d")]
        optional = {getattr(it.node, "name", None) for it in (*tests, *defaults)}
        for name in sorted(self.names - {*roles, *_OURS}):
            if heading := heading_like(name, table.headings):
                self._headings[name] = heading
            elif name not in optional and name not in _NO_ITEMS:
                raise InputError(
                    f"env.prompt uses {name}, but {table.name} has no such column in "
                    f"{table.header_place}. Use one of: {listing(table.headings)}."
                )
        self._blank = dict.fromkeys(table.headings)
        return [*self._headings.values(), *self._read_through_row(table.headings)]

    def render(self, row: Row, roles: Mapping[str, Any], file: ReadFile) -> str:
        values = {name: row.get(heading) for name, heading in self._headings.items()}
        values = {**self._constants, **values, **roles, "file": file}
        if "row" in self.names:
            values["row"] = self._blank | row
        try:
            return self._template.render(values).strip()
        except CellError:
            raise
        except Exception as error:  # a template can raise whatever Python can
            raise CellError(f"does not fit env.prompt ({shown(error, 200)}). Mend one.") from None

    def _read_through_row(self, headings: Sequence[str]) -> list[str]:
        words = {it.value for it in self._tree.find_all(nodes.Const) if isinstance(it.value, str)}
        words |= {it.attr for it in self._tree.find_all(nodes.Getattr)}
        return [it for it in headings if it in words] if "row" in self.names else []


def _printed(value: object) -> object:
    """An empty cell shows as nothing, and not as None or nan."""
    return text_of(value) if value is None or type(value) is float else value
