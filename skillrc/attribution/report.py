"""An attribution's report."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from rich.console import Console
from rich.text import Text

from skillrc.audit.panel import Column, Definition, number
from skillrc.audit.tables import Table, build_tables
from skillrc.base.files import write_atomically
from skillrc.base.text import dollars, listing, printable
from skillrc.base.version import __version__
from skillrc.report.figures import Picture, render
from skillrc.report.files import outcomes_csv, results_json, write_files, writing_to
from skillrc.report.labels import Row, executor_label, interval_text, signed
from skillrc.report.markup import latex_text, markdown_text
from skillrc.report.page import page_templates
from skillrc.report.terminal import table_lines
from skillrc.stats.attribution import LENIENCE

# Words and marks that an attribution's page, figure, tables and terminal share.

_BULLET = re.compile(r"^(?:[-*+]|\[[A-Za-z_]+[-_]?\d+\]) ")


class Standing(NamedTuple):
    mark: str
    words: str
    meaning: str


STANDINGS = {
    "helps": Standing("▲", "helps", "better than its placebo, and confirmed on fresh tasks"),
    "hurts": Standing("▼", "hurts", "worse than its placebo, and confirmed on fresh tasks"),
    "equivalent": Standing("=", "equivalent", "its whole interval lies within the margin"),
    "unconfirmed": Standing("!", "unconfirmed", "undecided: passed the screen, and then failed"),
    "undecided": Standing("?", "undecided", "not resolved, which is no evidence of no effect"),
    "mixed": Standing("▲▼", "mixed", "helps on one executor, and hurts on another"),
    "untested": Standing("\N{EN DASH}", "not tested", "has no placebo, so it is always kept"),
    "waiting": Standing("…", "no estimate", "too few episodes have been played"),
}
FINDINGS = ("helps", "hurts", "unconfirmed")
"""What is shown first where not everything fits."""


def standing(effect: Row) -> str:
    """The verdict, but that a lead which failed its confirmation is told from the undecided."""
    is_lead = effect["verdict"] == "undecided" and effect["screen"]["passed"]
    return "unconfirmed" if is_lead else str(effect["verdict"])


def overall_standing(results: Row, item: Row, effects: dict[str, Row]) -> str:
    """A finding on any executor counts. Equivalence needs them all."""
    found = {standing(effect) for effect in effects.values()}
    if not found:
        return "waiting" if item["tested"] else "untested"
    if {"helps", "hurts"} <= found:
        return "mixed"
    is_idle = found == {"equivalent"} and len(effects) == len(results["executors"])
    return next((it for it in FINDINGS if it in found), "equivalent" if is_idle else "undecided")


def effects_by_item(results: Row) -> dict[int, dict[str, Row]]:
    """For every item, by executor."""
    found: dict[int, dict[str, Row]] = {item["item"]: {} for item in results["items"]}
    for effect in results["effects"]:
        found[effect["item"]][effect["executor"]] = effect
    return found


def most_telling(effects: list[Row]) -> list[Row]:
    """Verdicts first, then leads, and each kind by the size of its estimate."""
    ranks = {"helps": 0, "hurts": 0, "unconfirmed": 1}
    return sorted(effects, key=lambda it: (ranks.get(standing(it), 2), -abs(it["estimate"])))


def fate(results: Row, item: Row) -> str:
    if item["kept"] is None:
        return ""
    return "kept" if item["kept"] else "pruned" if results["pruned"] else "would go"


def opening(results: Row, item: Row, width: int) -> str:
    """An item's first words. Its bullet or id, and a heading that it carries, say little of it."""
    lines = item["text"].split("\n")
    body = [it for it in lines if results["by"] == "section" or not it.startswith("#")]
    text = _BULLET.sub("", " ".join(printable(" ".join(body).strip() or item["text"]).split()))
    return text if len(text) <= width else text[: width - 1].rstrip() + "…"


def title(results: Row) -> str:
    count = len(results["items"])
    size = f"{count:,} {results['by']}{'s' * (count != 1)}"
    state = "" if results["complete"] else ", incomplete"
    return printable(f"{results['study']}: {size} of {results['skill']}{state}")


def keep_rule(results: Row) -> str:
    if results["keep"] == "helpful":
        return "what is confirmed to help on some executor"
    return f"what appears to help, or might still add {results['margin']:g}, on some executor"


# A paragraph for a paper's methods section, from what was really done.


def methods_paragraph(results: Row) -> str:
    unit, margin = results["by"], f"{results['margin']:g}"
    tested = sum(item["tested"] for item in results["items"])
    sentences = [
        f"We estimated the effect of {tested:,} {unit}s of a skill, with "
        f"{listing([_executor(results, it) for it in results['executors']])}.",
        f"In each episode about half of the {unit}s were true, and the rest were replaced by a "
        "placebo, which shuffles the words within each item and keeps its token count.",
        "Episodes came in pairs on one task, with complementary halves true.",
        f"An effect is the difference in score between a true {unit} and its placebo, averaged "
        "over the states of the others, and was fitted by least squares to the differences within "
        "pairs.",
        "Effects were screened on training tasks by the Benjamini-Hochberg procedure at a false "
        f"discovery rate of {LENIENCE * results['fdr']:g}, and those that passed were tested again "
        f"on fresh tasks, one-sided, at {results['fdr']:g}.",
        "The 95% intervals are over the tasks of both stages, and are not adjusted for selection.",
        "An effect counts as helping or hurting only if it passed both stages, as equivalent if "
        f"its interval lies within ±{margin}, and otherwise as undecided.",
    ]
    if untested := len(results["items"]) - tested:
        sentences.append(f"Another {untested:,} had no placebo, and stayed true throughout.")
    if pruned := results["pruned"]:
        sentences.append(
            f"The pruned skill keeps {keep_rule(results)}: {pruned['items']:,} of "
            f"{len(results['items']):,} {unit}s, and {pruned['tokens']:,} of "
            f"{pruned['full_tokens']:,} tokens."
        )
    if results["test"]:
        fewest, *_, most = sorted([row["tasks"] for row in results["test"]] * 2)
        sentences.append(
            f"It was compared with the full skill on {'up to ' * (fewest < most)}{most:,} held-out "
            f"tasks, and counts as no worse if the 95% interval of the difference lies above "
            f"-{margin}."
        )
    if not results["complete"]:
        sentences.append("The study is incomplete.")
    return " ".join([*sentences, f"The analysis used skillrc {__version__}."])


def _executor(results: Row, summary: Row) -> str:
    tasks, name = summary["tasks"], executor_label(results, summary["executor"])
    models = [] if summary["simulated"] else summary.get("models", [])[:3]
    return (
        f"{name} ({''.join(f'{it}; ' for it in models if it != name)}{summary['episodes']:,} "
        f"episodes, on {tasks['screen']:,} training and {tasks['confirmation']:,} fresh tasks)"
    )


_TEXT_WIDTH = 48


def tables(results: Row) -> dict[str, Table]:
    """By file name. Those with nothing to show are left out."""
    return build_tables(_definitions(results))


def _definitions(results: Row) -> Iterator[Definition]:
    items, unit = {item["item"]: item for item in results["items"]}, results["by"]
    order = [it["executor"] for it in results["executors"]]
    effects = sorted(results["effects"], key=lambda it: (order.index(it["executor"]), it["item"]))
    who = Column("executor", lambda row: executor_label(results, row["executor"]), numeric=False)
    which = Column(unit, lambda row: str(row["item"]))
    estimate = Column("estimate", lambda row: signed(row["estimate"], row))
    interval = Column("95% interval", interval_text)
    yield (
        "effects",
        f"Effect of each {unit}",
        f"True less placebo, averaged over the states of the other {unit}s. Unconfirmed: "
        "undecided, after passing the screen. Undecided is no evidence of no effect.",
        effects,
        [
            *(who, which),
            Column("text", lambda row: opening(results, items[row["item"]], _TEXT_WIDTH), False),
            Column("tokens", lambda row: f"{items[row['item']]['tokens']:,}"),
            *(estimate, interval, Column("verdict", standing, numeric=False)),
            Column("pruning", lambda row: fate(results, items[row["item"]]), numeric=False),
        ],
    )
    yield (
        "stages",
        "Screen and confirmation",
        f"The confirmation holds the false discovery rate to {results['fdr']:g}. It is on "
        "fresh tasks, so the screen's selection does not inflate its estimate.",
        effects,
        [who, which, *_stage("screen"), *_stage("confirmation")],
    )
    yield (
        "test",
        "The pruned skill against the full one",
        "On held-out tasks. No worse: the interval of pruned less full lies above "
        f"-{results['margin']:g}.",
        results["test"],
        [
            *(who, number("full", ".3f"), number("pruned", ".3f"), estimate, interval),
            number("tasks"),
            Column("no worse", lambda row: "yes" if row["no_worse"] else "not shown", False),
        ],
    )
    yield (
        "executors",
        "What the study could see",
        "Detectable: the effect that is found with 80% power, if it is alike on all tasks. "
        f"The mean is with about half of the "
        f"{unit}s true.",
        results["executors"],
        [
            *(who, number("detectable", ".3f"), number("episodes")),
            Column("screen tasks", lambda row: f"{row['tasks']['screen']:,}"),
            Column("fresh tasks", lambda row: f"{row['tasks']['confirmation']:,}"),
            number("mean", ".3f"),
            Column("cost", lambda row: dollars(row["cost"]).removeprefix("cost ")),
        ],
    )


def _stage(name: str) -> list[Column]:
    def passed(row: Row) -> str:
        is_at_stake = name == "screen" or row["screen"]["passed"]
        return "yes" if row[name]["passed"] else "no" if is_at_stake else ""

    return [
        Column(name, lambda row: signed(row[name]["estimate"], row[name])),
        Column("95% interval", lambda row: interval_text(row[name])),
        Column("p", lambda row: f"{row[name]['p']:.4f}" if row[name]["p"] >= 1e-4 else "<0.0001"),
        Column("passed", passed, numeric=False),
    ]


_MOST_ROWS = 18
_ROOMY = 100


def print_attribution(results: Row, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)

    shown = _shown(results)
    built = tables({**results, "effects": shown})
    console.print()
    say(title(results), "bold")
    for name in ("effects", "executors", "test"):
        if table := built.get(name):
            console.print()
            say(table.title, "bold")
            for line in table_lines(_fitted(table, console.width), console.width):
                console.print(line, soft_wrap=True)
            if name == "effects" and (more := len(results["effects"]) - len(shown)):
                say(f"The report has the other {more:,}.")
            say(table.note, "dim")
    console.print()
    for warning in results["warnings"]:
        say(f"Note: {warning['message']}", "yellow")
    say(results["sentence"], "bold")


def _shown(results: Row) -> list[Row]:
    """All of a few effects. Of many, each executor's findings, or else its largest."""
    if len(results["effects"]) <= _MOST_ROWS:
        return list(results["effects"])
    shown, most = [], max(3, _MOST_ROWS // len(results["executors"]))
    for it in results["executors"]:
        own = most_telling([row for row in results["effects"] if row["executor"] == it["executor"]])
        shown += [row for row in own if standing(row) in FINDINGS][:most] or own[:3]
    return shown


def _fitted(table: Table, width: int) -> Table:
    """The text gets the room that the numbers leave, and stands last, as its width is unsure."""
    if "text" not in table.headings:
        return table
    at = table.headings.index("text")
    rest = table.without(at, *[table.headings.index("tokens")] * (width < _ROOMY))
    taken = sum(max(map(len, it)) + 2 for it in [*zip(rest.headings, *rest.rows, strict=True)][1:])
    texts = [Text(row[at]) for row in table.rows]
    for text in texts:
        text.truncate(max(12, width - taken - 2), overflow="ellipsis")
    rows = [[*row, text.plain] for row, text in zip(rest.rows, texts, strict=True)]
    return Table(table.title, table.note, [*rest.headings, "text"], [*rest.numeric, False], rows)


# `report.html`: one file, which has no script and fetches nothing.

_ASSETS = Path(__file__).parents[1] / "report/page"
# Control codes, and the marks that would show a text in another order than a model reads it.
_HIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class _Scale:
    """One for all intervals, even about zero."""

    reach: float

    def __call__(self, value: float) -> str:
        return f"{50 + 47 * value / self.reach:.1f}%"


def render_page(
    results: Row, tables: dict[str, Table], pictures: list[Picture], methods: str
) -> str:
    by_item = effects_by_item(results)
    rows = [
        {
            **item,
            "text": _HIDDEN.sub("\N{REPLACEMENT CHARACTER}", item["text"]),
            "effects": by_item[item["item"]],
            "standing": overall_standing(results, item, by_item[item["item"]]),
            "fate": fate(results, item),
        }
        for item in results["items"]
    ]
    tokens: Counter[str] = Counter()
    for row in rows:
        tokens[row["standing"]] += row["tokens"]
    ends = [abs(effect[end]) for effect in results["effects"] for end in ("low", "high")]
    templates = page_templates(_ASSETS)
    templates.filters.update(printable=printable, interval=interval_text)
    return templates.get_template("attribution.html").render(
        results=results,
        rows=rows,
        counts=Counter(row["standing"] for row in rows),
        tokens=tokens,
        used={*tokens, *map(standing, results["effects"])},
        x=_Scale(math.ceil(20 * max([*ends, 1.5 * results["margin"], 0.05])) / 20),
        tables=tables,
        pictures={picture.name: picture for picture in pictures},
        methods=methods,
        labels=sys.modules[__name__],
        who=partial(executor_label, results),
        signed=signed,
    )


def write_attribution_report(results: Row, outcomes: pl.DataFrame, out: Path) -> list[Picture]:
    """The numbers are written first, so that no trouble with a figure can cost them."""
    with writing_to(out):
        write_atomically(out / "attribution.json", results_json(results))
        write_atomically(out / "outcomes.csv", outcomes_csv(outcomes))

        from skillrc.attribution.figure import forest

        built, drawn = tables(results), list(render({"forest": partial(forest, results)}))
        methods = methods_paragraph(results)
        texts = {
            "report.html": render_page(results, built, drawn, methods),
            "methods.md": markdown_text(methods) + "\n",
            "methods.tex": latex_text(methods) + "\n",
        }
        write_files(out, texts, built, drawn)
    return drawn
