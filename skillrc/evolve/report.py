"""The report on one or more evolution studies. `docs/evolution.md` explains it."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from rich.console import Console
from rich.text import Text

from skillrc.audit.tables import Table
from skillrc.base.files import write_atomically
from skillrc.base.text import dollars, listing, printable
from skillrc.evolve.drafts import diff, markdown_of
from skillrc.evolve.results import Study, before
from skillrc.report.figures import Picture, render
from skillrc.report.files import inert_csv, results_json, write_files, writing_to
from skillrc.report.labels import Row, interval_text, signed
from skillrc.report.page import page_templates
from skillrc.report.terminal import table_lines
from skillrc.store.evolution import SPLITS, Round
from skillrc.store.folder import StudyFolder

# Words and numbers as the terminal, the tables, the figures and the page show them.

SPLIT_NAMES = {"train": "training", "validation": "validation", "held_out": "held-out"}
SELECTION = (
    "Picking the best method by its held-out score is a selection, which flatters that score: "
    "confirm the winner on fresh tasks."
)


def title(results: Row) -> str:
    studies = results["studies"]
    name = ", ".join(it["study"] for it in studies)
    name = f"{len(studies)} studies" if len(studies) > 1 and len(name) > 60 else name
    simulated = " (simulated)" * any(it["simulated"] for it in studies)
    count = len({it["method"] for it in results["methods"]})
    return f"{name}{simulated}: {count} method{'s' * (count > 1)}" + (
        "" if results["complete"] else ", incomplete"
    )


def study_label(results: Row, study: Row) -> str:
    return f"{study_names(results, study)} {study_remark(study)}".strip()


def study_names(results: Row, study: Row) -> str:
    """Its benchmark and executor, and its own name where those do not tell it from another."""
    names = [study["benchmark"], study["executor"]]
    if sum([it["benchmark"], it["executor"]] == names for it in results["studies"]) > 1:
        names.append(study["study"])
    if study["simulated"] and study["executor"] == "simulated":
        del names[1]
    return printable(", ".join(names))


def study_remark(study: Row) -> str:
    remarks = [f"simulated {listing(study['simulated'])}"] * bool(study["simulated"])
    remarks += ["incomplete"] * (not study["complete"])
    return f"({'; '.join(remarks)})" if remarks else ""


def methods_of(results: Row, study: Row) -> list[Row]:
    return [it for it in results["methods"] if it["study"] == study["study"]]


def method_label(method: Row, study: Row) -> str:
    return (
        f"{method['method']} ({short})" if (short := shortfall(method, study)) else method["method"]
    )


def shortfall(method: Row, study: Row) -> str:
    """Empty for a method that ran all its rounds."""
    if method["stop"]:
        return f"stopped after {method['rounds_run']}"
    return "" if method["complete"] else f"{method['rounds_run']} of {study['rounds']} rounds"


def file_name(results: Row, name: str, study: Row) -> str:
    """Of a table or figure that each study has."""
    return f"{name}_{results['studies'].index(study) + 1}" if results["studies"][1:] else name


def gain_text(gain: Row) -> str:
    interval = "" if gain["low"] is None else f" {interval_text(gain)}"
    return signed(gain["estimate"], gain) + interval


def retention_text(retention: Row | None) -> str:
    if retention is None:
        return "undefined"
    low, high = retention["low"], retention["high"]
    interval = "unbounded" if low is None else f"{low:.2f}, {high:.2f}"
    return f"{retention['estimate']:.2f} [{interval}]"


def class_text(retention: Row | None) -> str:
    if retention is None:
        return "no training gain"
    return str(retention["class"]) + ", uncertain" * bool(retention["uncertain"])


def conclusion(results: Row) -> str:
    scored = [it for it in results["methods"] if it["checkpoint"]]
    if not scored:
        return "No method has finished a round yet."
    remarks = ["simulated"] * any(it["simulated"] for it in scored)
    remarks += ["so far"] * (not results["complete"])
    lead = f"{', '.join(remarks).capitalize()}: on" if remarks else "On"
    finding = _counts(results["below_no_skill"], scored) if scored[1:] else _only_gain(scored[0])
    return f"{lead} held-out tasks, {finding}"


def _counts(below: Row, scored: list[Row]) -> str:
    above = sum((it["checkpoint"]["gains"]["held_out"]["low"] or 0) > 0 for it in scored)
    clearly = f" ({below['clearly']} clearly)" * bool(below["count"])
    return (
        f"{above} of {len(scored)} results {'is' if above == 1 else 'are'} clearly above No Skill, "
        f"and {below['count']} below it{clearly}."
    )


def _only_gain(method: Row) -> str:
    gain, retention = method["checkpoint"]["gains"]["held_out"], method["checkpoint"]["retention"]
    kept = f"Retention: {class_text(retention)}." if retention else "It has no training gain."
    return f"{method['method']} gains {gain_text(gain)} over No Skill. {kept}"


# The report's tables, as plain text in rows.

_WORDS = {"method", "verdict", "class", "class at the last round", "folder"}
_SCORES = "At the reported round, which is the best on validation, and at the last."
_GAINS = "With paired 95% intervals. The verdict is on the held-out gain."
_FLATTERED = "The skill was fitted to the training tasks and chosen on validation."
_RETENTION = (
    "Held-out gain over training gain, with Fieller's 95% interval: full from 1, none up to 0. "
    "It is unbounded where the training gain is not clearly positive."
)
_EFFORT = "In all rounds. Scoring the checkpoints is not counted."
_GATED = " Gated: accepted by the method, and stopped by the extra gate."

Definition = tuple[str, str, str, list[str], list[list[str]]]


def tables(results: Row) -> dict[str, Table]:
    """By file name. Those with nothing to show are left out."""
    built = {}
    for study in results["studies"]:
        for name, title, note, headings, rows in _definitions(study, methods_of(results, study)):
            built[file_name(results, name, study)] = _table(
                f"{title}: {study_label(results, study)}", note, headings, rows
            )
    if results["studies"][1:]:
        built["benchmarks"] = _benchmarks(results)
    return {name: table for name, table in built.items() if table.rows}


def _table(title: str, note: str, headings: list[str], rows: list[list[str]]) -> Table:
    table = Table(title, note, headings, [it not in _WORDS for it in headings], rows)
    return table.without(*(n for n in range(len(headings)) if not any(row[n] for row in rows)))


def _definitions(study: Row, methods: list[Row]) -> Iterator[Definition]:
    scored = {
        it["method"] if it["complete"] else method_label(it, study): it
        for it in methods
        if it["checkpoint"]
    }
    ran = {name: f"{it['rounds_run']}/{study['rounds']}" for name, it in scored.items()}
    start = {"starting skill": study["start"]} if study["start"] else {}
    reported = start | {name: it["checkpoint"] for name, it in scored.items()}
    last = {name: it["last"] for name, it in scored.items()}
    baseline = {"No Skill": study["no_skill"]} if study["no_skill"] else {}
    splits = list(SPLIT_NAMES.values())
    yield (
        "scores",
        "Scores",
        _SCORES,
        ["method", "ran", "round", *splits, "last: training", "last: held-out"],
        [
            [name, ran.get(name, ""), str(it.get("round", ""))]
            + [f"{it[split]:.3f}" for split in SPLIT_NAMES]
            + [
                f"{last[name][split]:.3f}" if name in last else ""
                for split in ("train", "held_out")
            ]
            for name, it in (baseline | reported).items()
        ],
    )
    for name, when, standings in (("gains", "reported", reported), ("last_gains", "last", last)):
        yield (
            name,
            f"Gain over No Skill at the {when} round",
            f"{_GAINS} {_FLATTERED}",
            ["method", *splits, "verdict"],
            [
                [who, *map(gain_text, it["gains"].values()), it["gains"]["held_out"]["verdict"]]
                for who, it in standings.items()
            ],
        )
    yield (
        "retention",
        "Retention",
        _RETENTION,
        ["method", "retention", "class", "at the last round", "class at the last round"],
        [
            [name, *_retention(it["checkpoint"]), *_retention(it["last"])]
            for name, it in scored.items()
        ],
    )
    yield (
        "change",
        "Change from round 1 to the last",
        "With paired 95% intervals.",
        ["method", *splits],
        [
            [name, *map(gain_text, it["change"].values())]
            for name, it in scored.items()
            if it["change"]
        ],
    )
    yield (
        "effort",
        "Effort",
        _EFFORT + _GATED * study["settings"]["gate"],
        ["method", "rollouts", "refiner calls", "unusable", "tokens", "cost", "accepted", "gated"],
        [[name, *_effort(it, study["settings"]["gate"])] for name, it in scored.items()],
    )
    yield (
        "checkpoints",
        "Reported skills",
        "Folders are inside the study's. To audit one, launch with skill=FOLDER.",
        ["method", "tokens", "lint findings", "folder"],
        [[name, *_skill(it["rounds"][it["checkpoint"]["round"]])] for name, it in scored.items()],
    )


def _retention(standing: Row) -> list[str]:
    return [retention_text(standing["retention"]), class_text(standing["retention"])]


def _effort(method: Row, gated: bool) -> list[str]:
    effort = method["effort"]
    decisions = [decision for it in method["rounds"] for decision in it["decisions"]]
    return [
        *(f"{effort[it]:,}" for it in ("rollouts", "refiner_calls", "unusable_replies", "tokens")),
        "unknown" if effort["cost"] is None else dollars(effort["cost"]),
        f"{sum(it['accepted'] for it in decisions)}/{len(decisions)}",
        str(sum(it["gate"] == "stopped" for it in decisions)) if gated else "",
    ]


def _skill(row: Row) -> list[str]:
    return [f"{row['skill_tokens']:,}", str(row["findings"]), row["path"] or "(an empty skill)"]


def _benchmarks(results: Row) -> Table:
    studies = results["studies"]
    columns: list[dict[str, str]] = []
    for study in studies:
        column = {"No Skill": f"{study['no_skill']['held_out']:.3f}"} if study["no_skill"] else {}
        for it in methods_of(results, study):
            if checkpoint := it["checkpoint"]:
                gain = checkpoint["gains"]["held_out"]["estimate"]
                remark = method_label(it, study).removeprefix(it["method"])
                column[it["method"]] = f"{checkpoint['held_out']:.3f} ({gain:+.3f}){remark}"
        columns.append(column)
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(column.get(name, "") for column in columns)] for name in names]
    if rows:
        counts = ("{count} of {of}".format(**it["below_no_skill"]) for it in studies)
        rows.append(["below No Skill", *counts])
    headings = ["method", *(study_label(results, it) for it in studies)]
    note = f"At the reported round, with the gain over No Skill. {SELECTION}"
    return _table("Held-out scores by benchmark", note, headings, rows)


# With the columns that only the page has room for.
_SHOWN = {
    "scores": ("last: training",),
    "gains": ("validation",),
    "retention": ("class at the last round",),
    "effort": (),
    "checkpoints": (),
}


def print_results(results: Row, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)

    built = tables(results)
    console.print()
    say(title(results), "bold")
    for study in results["studies"]:
        for name, left_out in _SHOWN.items():
            if table := built.get(file_name(results, name, study)):
                columns = (n for n, heading in enumerate(table.headings) if heading in left_out)
                console.print()
                say(table.title, "bold")
                for line in table_lines(table.without(*columns), console.width):
                    console.print(line, soft_wrap=True)
                if study is results["studies"][-1]:
                    say(table.note, "dim")
    console.print()
    for warning in results["warnings"]:
        say(f"Note: {warning['message']}", "yellow")
    if results["below_no_skill"]["of"] > 1:
        say(SELECTION)
    say(conclusion(results), "bold")


# `report.html`: one file, which has no script and fetches nothing.

_ASSETS = Path(__file__).parents[1] / "report/page"
# A study may have thousands of proposals, each of which rewrites the whole skill.
_ROUND_CHARACTERS, _PROPOSAL_CHARACTERS = 40_000, 3_000
_LINE_CLASSES = {"+": "added", "-": "removed", "@": "place"}


def render_page(
    studies: Sequence[Study], results: Row, tables: dict[str, Table], pictures: list[Picture]
) -> str:
    templates = page_templates(_ASSETS)
    templates.filters["printable"] = printable
    return templates.get_template("evolution.html").render(
        results=results,
        studies=list(zip(results["studies"], studies, strict=True)),
        tables=tables,
        pictures={picture.name: picture for picture in pictures},
        labels=sys.modules[__name__],
        named=partial(file_name, results),
        edit=_edit,
        proposal=partial(_diff_lines, most=_PROPOSAL_CHARACTERS),
    )


def _edit(study: Study, record: Round) -> Row:
    old, new = before(study, record)[0], record.skill
    unread = (old.files | new.files).keys() - markdown_of(old).keys() - markdown_of(new).keys()
    text = diff(old, new)
    return {
        "text": text,
        "lines": list(_diff_lines(text, _ROUND_CHARACTERS)),
        "other_files": sorted(it for it in unread if old.files.get(it) != new.files.get(it)),
    }


def _diff_lines(text: str, most: int) -> Iterator[tuple[str, str]]:
    """Each with its class."""
    for line in text[:most].splitlines():
        kind = "place" if line.startswith(("--- ", "+++ ")) and line.endswith(".md") else ""
        yield kind or _LINE_CLASSES.get(line[:1], ""), printable(line.expandtabs(4))
    if len(text) > most:
        yield "place", f"[{len(text) - most:,} more characters are left out]"


def write_report(studies: Sequence[Study], results: Row, out: Path) -> None:
    """The numbers are written first, so that no trouble with a figure can cost them."""
    with writing_to(out):
        write_atomically(out / "evolution.json", results_json(results))
        write_atomically(out / "rounds.csv", _rounds_csv(results))

        from skillrc.evolve.figures import by_benchmark, curves, retention

        drawers = {
            "methods": partial(by_benchmark, results),
            "retention": partial(retention, results),
            **{
                file_name(results, "curves", it): partial(curves, results, it)
                for it in results["studies"]
            },
        }
        built, drawn = tables(results), list(render(drawers))
        write_files(out, {"report.html": render_page(studies, results, built, drawn)}, built, drawn)


_CHANGES = [(split, kind) for split in SPLITS for kind in ("repairs", "regressions")]
_OF_STUDY = ("study", "benchmark", "executor", "refiner")
_OF_ROUND = ("round", *SPLITS, "changed", "overfit", "stopped", "skill_tokens", "findings")
_OF_EFFORT = ("rollouts", "refiner_calls", "unusable_replies", "tokens", "cost")


def _rounds_csv(results: Row) -> str:
    studies = {it["study"]: it for it in results["studies"]}
    headings = [*_OF_STUDY, "simulated", "method", *_OF_ROUND, "reported", "proposals", "accepted"]
    headings += [*map("_".join, _CHANGES), *_OF_EFFORT]
    rows = [
        [
            *(studies[method["study"]][name] for name in _OF_STUDY),
            *(method["simulated"], method["method"]),
            *(it[name] for name in _OF_ROUND),
            it["round"] == (method["checkpoint"] or {}).get("round"),
            len(it["decisions"]),
            sum(decision["accepted"] for decision in it["decisions"]),
            *(it["changes"][split][kind] for split, kind in _CHANGES),
            *(it["effort"][name] for name in _OF_EFFORT),
        ]
        for method in results["methods"]
        for it in method["rounds"]
    ]
    return inert_csv(pl.DataFrame(rows, schema=headings, orient="row", infer_schema_length=None))


if TYPE_CHECKING:
    from rich.console import Console

# `skillrc.analyze` is the public way to these.

# An audit's analysis imports this package to tell the two kinds apart, so the rest loads on use.


def evolution_results(folders: Sequence[StudyFolder]) -> dict[str, Any]:
    """What `evolution.json` holds."""
    from skillrc.evolve.results import read_studies, results_of

    return results_of(read_studies(folders))


def write_evolution_report(folders: Sequence[StudyFolder], out: Path) -> dict[str, Any]:
    """Writes evolution.json, rounds.csv, report.html, figures/ and tables/. Returns the first."""
    from skillrc.evolve.results import read_studies, results_of

    results = results_of(studies := read_studies(folders))
    write_report(studies, results, out)
    return results


def print_evolution(results: dict[str, Any], console: "Console") -> None:

    print_results(results, console)
