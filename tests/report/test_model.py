"""The report model by itself, and the reports that are built from stored results."""

import gc
import io
import json
import types
import typing

import pytest
from rich.console import Console

from skillrc.attribution.results import Results as AttributionResults
from skillrc.audit.schema import Results as AuditResults
from skillrc.evolve.results import Results as EvolutionResults
from skillrc.report.canvas import new_figure
from skillrc.report.files import write_report
from skillrc.report.model import Column, Figure, Html, Report, Section, Table, Verdict
from skillrc.report.terminal import print_report
from tests.support.studies import ROOT, run

TYPES = {"results": AuditResults, "attribution": AttributionResults, "evolution": EvolutionResults}
STORED = [
    it for name in TYPES for it in sorted(ROOT.glob(f"tests/fixtures/format-2/**/{name}.json"))
]
PRINT = """
import json, pathlib, pkgutil, sys
from rich.console import Console
from skillrc.report.terminal import print_report
BUILDERS = {
    "results": "audit.report:audit_report",
    "attribution": "attribution.report:attribution_report",
    "evolution": "evolve.report:evolution_report",
}
for path in map(pathlib.Path, sys.argv[1:]):
    build = pkgutil.resolve_name("skillrc." + BUILDERS[path.stem])
    print_report(build(json.loads(path.read_text())), Console())
    # The public names of skillrc.evolve need NumPy, and its studies come last.
    assert path.stem == "evolution" or "numpy" not in sys.modules
print(sorted({"jinja2", "matplotlib", "polars", "scipy", "wandb"} & {*sys.modules}))
"""


def conforms(value, kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind)
        has_its_keys = isinstance(value, dict) and kind.__required_keys__ <= {*value} <= {*hints}
        return has_its_keys and all(conforms(it, hints[key]) for key, it in value.items())
    if origin in (types.UnionType, typing.Union):
        return any(conforms(value, it) for it in arguments)
    if origin:
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(conforms(it, arguments[-1]) for it in items)
    return kind is typing.Any or isinstance(value, int | float if kind is float else kind)


def test_the_types_describe_the_stored_results():
    assert {path.stem for path in STORED} == {*TYPES}
    for path in STORED:
        results = json.loads(path.read_text())
        assert conforms(results, TYPES[path.stem]), path
        assert not conforms({**results, "warnings": [{"kind": "x"}]}, TYPES[path.stem])


def test_printing_stored_results_imports_no_heavy_library():
    printed = run("-c", PRINT, *STORED)
    assert printed.returncode == 0, printed.stderr
    assert printed.stdout.splitlines()[-1] == "[]"
    for path in (it for it in STORED if it.stem == "attribution"):
        assert json.loads(path.read_text())["sentence"] in printed.stdout


def toy_report(folder, draw):
    (folder / "own.html").write_text("<i>{{ word }}</i>")
    (folder / "own.css").write_text("i { color: teal; }")
    columns = [Column.word("name"), Column.number("wins"), Column.number("unknown")]
    table = Table.of("wins", "Wins", "So far.", [{"name": "a&b", "wins": 1200}], columns)
    figure = Figure("line", draw)
    own = Html(folder / "own.html", lambda: {"word": "<b>"})
    blocks = [table, Table.of("empty", "Empty", "", [], columns), Figure("blank", lambda: None)]
    return Report(
        kind="Toy",
        title="A toy",
        verdicts=[Verdict("It wins.", "small")],
        notes=["It is a toy."],
        overview=[figure],
        sections=[Section("all", "All", "All of it", [*blocks, own])],
        terminal_tables=lambda width: [table],
        data_files={"toy.json": lambda: "{}"},
    )


def test_the_terminal_draws_nothing_and_ends_with_the_verdict(tmp_path):
    print_report(toy_report(tmp_path, pytest.fail), Console(file=(screen := io.StringIO())))
    assert [line for line in screen.getvalue().splitlines() if line] == [
        *("A toy", "Wins", "name   wins", "a&b   1,200", "So far."),
        *("Note: It is a toy.", "small: It wins."),
    ]


def test_a_figure_that_fails_does_not_cost_the_numbers(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write_report(toy_report(tmp_path, lambda: 1 / 0), tmp_path)
    assert (tmp_path / "toy.json").read_text() == "{}"
    assert gc.isenabled()


def test_the_files_hold_every_block_and_a_figure_is_drawn_once(tmp_path):
    drawn = []

    def draw():
        drawn.append(new_figure(1))
        drawn[-1].subplots().set_title("A line")
        return drawn[-1], "Its caption."

    write_report(toy_report(tmp_path, draw), out := tmp_path / "out")
    assert len(drawn) == 1
    assert {it.name for it in out.glob("*/*")} == {"line.png", "line.pdf", "wins.md", "wins.tex"}
    assert r"a\&b & 1,200 \\" in (out / "tables/wins.tex").read_text()
    # A TrueType font is embedded.
    assert b"/FontFile2" in (out / "figures/line.pdf").read_bytes()
    page = (out / "report.html").read_text()
    for part in ("<i>&lt;b&gt;</i>", "color: teal", "a&amp;b", "Its caption.", 'href="#all"'):
        assert part in page
    assert "Empty" not in page
    assert "script" not in page
