"""An attribution's report: the marked-up skill, its tables and figure, and its run in W&B."""

from __future__ import annotations

import json
import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text

from skillrc.audit.schema import DOUBTS
from skillrc.base.text import dollars, listing, printable
from skillrc.base.version import __version__
from skillrc.report.canvas import (
    BLUE,
    ORANGE,
    PURPLE,
    RED,
    Drawn,
    first_few,
    new_figure,
    zero_and_margin,
)
from skillrc.report.files import outcomes_csv, results_json
from skillrc.report.labels import AnyRow, Row, executor_label, interval_text, signed
from skillrc.report.model import (
    Block,
    Column,
    Figure,
    Html,
    Paragraph,
    Report,
    Section,
    Table,
    Verdict,
)
from skillrc.report.wandb import as_table
from skillrc.stats import LENIENCE
from skillrc.store.folder import StudyFolder
from skillrc.tracking.cells import Naming
from skillrc.tracking.records import ATTRIBUTION, FORMAT, Upload

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

    from skillrc.attribution.results import Effect, ExecutorSummary, Item, Results


class _Standing(NamedTuple):
    mark: str
    words: str
    meaning: str


_STANDINGS = {
    "helps": _Standing("▲", "helps", "better than its placebo, and confirmed on fresh tasks"),
    "hurts": _Standing("▼", "hurts", "worse than its placebo, and confirmed on fresh tasks"),
    "equivalent": _Standing("=", "equivalent", "its whole interval lies within the margin"),
    "unconfirmed": _Standing("!", "unconfirmed", "undecided: passed the screen, and then failed"),
    "withheld": _Standing(
        "\N{MULTIPLICATION SIGN}",
        "withheld",
        "undecided: something else could decide it, as the notes say",
    ),
    "undecided": _Standing("?", "undecided", "not resolved, which is no evidence of no effect"),
    "mixed": _Standing("▲▼", "mixed", "helps on one executor, and hurts on another"),
    "untested": _Standing("\N{EN DASH}", "not tested", "has no placebo, so it is always kept"),
    "waiting": _Standing("…", "no estimate", "too few episodes have been played"),
}
_FINDINGS = ("hurts", "helps", "unconfirmed", "withheld")
"""The standings that are shown first where not everything fits."""
# What is resolved is filled, and what is not is hollow.
_STYLES = {
    "helps": (BLUE, "^", BLUE),
    "hurts": (RED, "v", RED),
    "equivalent": ("0.15", "s", "0.15"),
    "unconfirmed": (ORANGE, "D", "white"),
    "withheld": (PURPLE, "X", "white"),
    "undecided": ("0.55", "o", "white"),
}
_MOST_ITEMS, _MOST_EXECUTORS = 40, 4
# The figure's font has Latin, Greek and Cyrillic letters, and punctuation.
_DRAWABLE = frozenset(map(chr, (*range(0x530), *range(0x1E00, 0x2300))))
_BULLET = re.compile(r"^(?:[-*+]|\[[A-Za-z_]+[-_]?\d+\]) ")
# Control codes, and the marks that would show a text in another order than a model reads it.
_HIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TEXT_WIDTH = 48
_MOST_ROWS = 18
_ROOMY = 100
_TEMPLATE = Path(__file__).with_name("page") / "skill.html"
_INTERVAL = ("estimate", "low", "high")
_STAGES = ("screen", "confirmation")
_VERDICTS = ("helps", "hurts", "equivalent", "undecided")


def attribution_report(results: Results, outcomes: pl.DataFrame | None = None) -> Report:
    """The report. Without the outcomes, it lacks only `outcomes.csv`."""
    tables = {it.name: it for it in _tables(results, results["effects"])}
    public = Figure("forest", partial(_forest, results, with_text=False))
    forest, methods = Figure("forest", partial(_forest, results), public), _methods(results)
    marked_up = Html(_TEMPLATE, partial(_skill_context, results))
    heading = f"The skill, {results['by']} by {results['by']}"
    sections = [Section("skill", "The skill", heading, [marked_up])]
    if blocks := _about_the_pruned(results, tables["test"]):
        sections.append(Section("pruned", "The pruned skill", "The pruned skill", blocks))
    if results["effects"]:
        blocks = [forest, tables["effects"].fold(), tables["stages"].fold()]
        sections.append(Section("effects", "Effects", "Effects", blocks))
    return Report(
        kind="Attribution",
        title=_title(results),
        verdicts=[Verdict(results["sentence"])],
        notes=[*_withheld_notes(results), *(it["message"] for it in results["warnings"])],
        main_figure=forest,
        overview=[tables["executors"], tables["in_doubt"]],
        sections=[*sections, Section("methods", "Methods", "Methods", [Paragraph(methods)])],
        terminal_tables=partial(_terminal_tables, results),
        methods=methods,
        data_files={"attribution.json": partial(results_json, results)}
        | ({} if outcomes is None else {"outcomes.csv": partial(outcomes_csv, outcomes)}),
        wandb_runs=partial(_wandb_runs, results),
    )


def _withheld_notes(results: Results) -> Iterator[str]:
    """For each executor and cause, the message of the largest effect withheld. Then the test's."""
    groups: dict[tuple[str, str], list[Effect]] = {}
    for row in _most_telling(results["effects"]):
        if "withheld" in row:
            groups.setdefault((row["executor"], row["withheld"]["cause"]), []).append(row)
    for first, *others in groups.values():
        more = f", as on {len(others):,} more" * bool(others)
        yield (
            f"{executor_label(results, first['executor'])}: the verdict on {results['by']} "
            f"{first['item']} is withheld{more}. {first['withheld']['message']}"
        )
    for test in results["test"]:
        if "withheld" in test:
            yield (
                f"{executor_label(results, test['executor'])}: whether the pruned skill differs "
                f"from the full one is withheld. {test['withheld']['message']}"
            )


def _about_the_pruned(results: Results, test: Table) -> list[Block]:
    if not (pruned := results["pruned"]):
        return []
    size = (
        f"It keeps {_keep_rule(results)}: {pruned['items']:,} of {len(results['items']):,} "
        f"{results['by']}s, and {pruned['tokens']:,} of {pruned['full_tokens']:,} tokens. It is "
        f"{pruned['path']} in the study's folder."
    )
    after = Paragraph("It has not been tested against the full skill yet.")
    if results["test"]:
        after = Paragraph(
            "That test has a report of its own, with its transcripts: test/report.html in the "
            "study's folder.",
            faint=True,
            code="test/report.html",
        )
    return [Paragraph(size, code=pruned["path"]), test, after]


def _methods(results: Results) -> str:
    """A paragraph for a paper's methods section, from what was really done."""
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
        f"its interval lies within ±{margin} and includes 0, and otherwise as undecided.",
        "A verdict had to be the same with every missing or doubtful episode scored worst and best "
        f"for that {unit}.",
    ]
    if trusted := results["trust"]:
        which = listing([DOUBTS[cause] for cause in trusted])
        sentences.append(f"Episodes {which} were not counted as doubtful.")
    if len(results["executors"]) > 1:
        sentences.append(
            "Both stages also had to be passed with all executors' effects as one set."
        )
    if untested := len(results["items"]) - tested:
        sentences.append(f"Another {untested:,} had no placebo, and stayed true throughout.")
    if pruned := results["pruned"]:
        sentences.append(
            f"The pruned skill keeps {_keep_rule(results)}: {pruned['items']:,} of "
            f"{len(results['items']):,} {unit}s, and {pruned['tokens']:,} of "
            f"{pruned['full_tokens']:,} tokens."
        )
    if results["test"]:
        fewest, *_, most = sorted([row["tasks"] for row in results["test"]] * 2)
        sentences.append(
            f"It was compared with the full skill on {'up to ' * (fewest < most)}{most:,} held-out "
            f"tasks, and counts as no worse if the 95% interval of the difference lies above "
            f"-{margin} and shows no loss."
        )
    if not results["complete"]:
        sentences.append("The study is incomplete.")
    return " ".join([*sentences, f"The analysis used skillrc {__version__}."])


def _executor(results: Results, summary: ExecutorSummary) -> str:
    tasks, name = summary["tasks"], executor_label(results, summary["executor"])
    models = [] if summary["simulated"] else summary.get("models", [])[:3]
    return (
        f"{name} ({''.join(f'{it}; ' for it in models if it != name)}{summary['episodes']:,} "
        f"episodes, on {tasks['screen']:,} training and {tasks['confirmation']:,} fresh tasks)"
    )


# Words that the tables, the figure and the page share


def _standing(effect: AnyRow) -> str:
    """The verdict, or for an undecided effect, whether it was withheld or had passed the screen."""
    if "withheld" in effect:
        return "withheld"
    is_lead = effect["verdict"] == "undecided" and effect["screen"]["passed"]
    return "unconfirmed" if is_lead else str(effect["verdict"])


def _overall_standing(results: Results, item: Item, effects: dict[str, Effect]) -> str:
    """An item's standing over executors: a finding on any counts, and equivalence needs all."""
    found = {_standing(effect) for effect in effects.values()}
    if not found:
        return "waiting" if item["tested"] else "untested"
    if {"helps", "hurts"} <= found:
        return "mixed"
    is_idle = found == {"equivalent"} and len(effects) == len(results["executors"])
    return next((it for it in _FINDINGS if it in found), "equivalent" if is_idle else "undecided")


def _effects_by_item(results: Results) -> dict[int, dict[str, Effect]]:
    """Each item's effects, by executor."""
    found: dict[int, dict[str, Effect]] = {item["item"]: {} for item in results["items"]}
    for effect in results["effects"]:
        found[effect["item"]][effect["executor"]] = effect
    return found


def _most_telling(effects: list[Effect]) -> list[Effect]:
    """Sorts effects: the confirmed first, then the other findings, and each group by size."""
    ranks = {"helps": 0, "hurts": 0, "unconfirmed": 1, "withheld": 2}
    return sorted(effects, key=lambda it: (ranks.get(_standing(it), 3), -abs(it["estimate"])))


def _fate(results: Results, item: Item) -> str:
    if item["kept"] is None:
        return ""
    return "kept" if item["kept"] else "pruned" if results["pruned"] else "would go"


def _opening(results: Results, item: Item, width: int) -> str:
    """An item's first words. Its bullet or id, and a heading that it carries, say little of it."""
    lines = item["text"].split("\n")
    body = [it for it in lines if results["by"] == "section" or not it.startswith("#")]
    text = _BULLET.sub("", " ".join(printable(" ".join(body).strip() or item["text"]).split()))
    return text if len(text) <= width else text[: width - 1].rstrip() + "…"


def _title(results: Results) -> str:
    count = len(results["items"])
    size = f"{count:,} {results['by']}{'s' * (count != 1)}"
    state = "" if results["complete"] else ", incomplete"
    return printable(f"{results['study']}: {size} of {results['skill']}{state}")


def _keep_rule(results: Results) -> str:
    if results["keep"] == "helpful":
        return "what is confirmed to help on some executor, even if that verdict is withheld"
    return f"what appears to help, or might still add {results['margin']:g}, on some executor"


# The tables


def _tables(results: Results, shown: list[Effect]) -> Iterator[Table]:
    """The tables of effects and of stages have a row for each of `shown`."""
    items, unit = {item["item"]: item for item in results["items"]}, results["by"]
    order = [it["executor"] for it in results["executors"]]
    effects = sorted(shown, key=lambda it: (order.index(it["executor"]), it["item"]))
    who = Column("executor", lambda row: executor_label(results, row["executor"]), numeric=False)
    which = Column(unit, lambda row: str(row["item"]))
    estimate = Column("estimate", lambda row: signed(row["estimate"], row))
    interval = Column("95% interval", interval_text)
    yield Table.of(
        "effects",
        f"Effect of each {unit}",
        f"True less placebo, averaged over the states of the other {unit}s. Unconfirmed: "
        "undecided, after passing the screen. "
        + f"Withheld: undecided, since something other than the {unit} could decide it. "
        * any("withheld" in it for it in effects)
        + "Undecided is no evidence of no effect.",
        effects,
        [
            *(who, which),
            Column("text", lambda row: _opening(results, items[row["item"]], _TEXT_WIDTH), False),
            Column("tokens", lambda row: f"{items[row['item']]['tokens']:,}"),
            *(estimate, interval, Column("verdict", _standing, numeric=False)),
            Column("pruning", lambda row: _fate(results, items[row["item"]]), numeric=False),
        ],
    )
    yield Table.of(
        "stages",
        "Screen and confirmation",
        f"The confirmation holds the false discovery rate to {results['fdr']:g}. It is on "
        "fresh tasks, so the screen's selection does not inflate its estimate.",
        effects,
        [who, which, *_stage("screen"), *_stage("confirmation")],
    )
    yield Table.of(
        "test",
        "The pruned skill against the full one",
        "On held-out tasks. No worse: the interval of pruned less full lies above "
        f"-{results['margin']:g} and shows no loss, however episodes in doubt are scored.",
        results["test"],
        [
            *(
                who,
                Column.number("full", ".3f"),
                Column.number("pruned", ".3f"),
                estimate,
                interval,
            ),
            Column.number("tasks"),
            Column("no worse", _no_worse, numeric=False),
        ],
    )
    yield Table.of(
        "executors",
        "What the study could see",
        "Detectable: the effect that is found with 80% power, if it is alike on all tasks. "
        f"The mean is with about half of the "
        f"{unit}s true.",
        results["executors"],
        [
            *(who, Column.number("detectable", ".3f"), Column.number("episodes")),
            Column("screen tasks", lambda row: f"{row['tasks']['screen']:,}"),
            Column("fresh tasks", lambda row: f"{row['tasks']['confirmation']:,}"),
            Column.number("mean", ".3f"),
            Column("cost", lambda row: dollars(row["cost"]).removeprefix("cost ")),
        ],
    )
    yield Table.of(
        "in_doubt",
        "Episodes in doubt",
        "Something other than the agent may have set their scores. No verdict rests on them.",
        [
            {"executor": it["executor"], "cause": cause, "episodes": episodes}
            for it in results["executors"]
            for cause, episodes in it.get("in_doubt", {}).items()
        ],
        [who, Column.word("cause"), Column.number("episodes")],
    )


def _no_worse(row: AnyRow) -> str:
    if row["no_worse"]:
        return "yes"
    return (
        "no" if row.get("reading") == "lower" else "withheld" if "withheld" in row else "not shown"
    )


def _stage(name: str) -> list[Column]:
    def passed(row: AnyRow) -> str:
        is_at_stake = name == "screen" or row["screen"]["passed"]
        return "yes" if row[name]["passed"] else "no" if is_at_stake else ""

    return [
        Column(name, lambda row: signed(row[name]["estimate"], row[name])),
        Column("95% interval", lambda row: interval_text(row[name])),
        Column("p", lambda row: f"{row[name]['p']:.4f}" if row[name]["p"] >= 1e-4 else "<0.0001"),
        Column("passed", passed, numeric=False),
    ]


def _terminal_tables(results: Results, width: int) -> Iterator[Table]:
    shown = _shown(results)
    effects, _, test, executors, in_doubt = _tables(results, shown)
    if more := len(results["effects"]) - len(shown):
        effects = replace(effects, note=f"The report has the other {more:,}. {effects.note}")
    yield from (_fitted(effects, width), executors, in_doubt, test)


def _shown(results: Results) -> list[Effect]:
    """The terminal's effects: all of a few, or else each executor's findings or its largest."""
    if len(results["effects"]) <= _MOST_ROWS:
        return list(results["effects"])
    shown, most = [], max(3, _MOST_ROWS // len(results["executors"]))
    for it in results["executors"]:
        own = _most_telling(
            [row for row in results["effects"] if row["executor"] == it["executor"]]
        )
        shown += [row for row in own if _standing(row) in _FINDINGS][:most] or own[:3]
    return shown


def _fitted(table: Table, width: int) -> Table:
    """Cuts the text to the room that the numbers leave, and puts it last, as its width varies."""
    if "text" not in table.headings:
        return table
    at = table.headings.index("text")
    rest = table.without("text", *["tokens"] * (width < _ROOMY))
    taken = sum(max(map(len, it)) + 2 for it in [*zip(rest.headings, *rest.rows, strict=True)][1:])
    texts = [Text(row[at]) for row in table.rows]
    for text in texts:
        text.truncate(max(12, width - taken - 2), overflow="ellipsis")
    rows = [[*row, text.plain] for row, text in zip(rest.rows, texts, strict=True)]
    return Table(table.title, table.note, [*rest.headings, "text"], [*rest.numeric, False], rows)


# The figure


def _forest(results: Results, *, with_text: bool = True) -> Drawn:
    """Draws each item's effect. Without text, items go by number, so that it may be shared."""
    from matplotlib.lines import Line2D

    if not results["effects"]:
        return None
    by_item, unit = _effects_by_item(results), results["by"]
    played = dict.fromkeys(effect["executor"] for effect in results["effects"])
    executors, others = first_few(played, _MOST_EXECUTORS)
    telling = _most_telling([it for it in results["effects"] if it["executor"] in executors])
    every = list(dict.fromkeys(effect["item"] for effect in telling))
    numbers = sorted(
        every[:_MOST_ITEMS], key=lambda it: -fmean(row["estimate"] for row in by_item[it].values())
    )
    figure = new_figure(1.3 + 0.17 * len(numbers))
    grid = figure.subplots(1, len(executors), squeeze=False, sharex=True)[0]
    for axes, name in zip(grid, executors, strict=True):
        _panel(axes, [by_item[number].get(name) for number in numbers], results["margin"])
        axes.set_title(_heading(results, name, 44 // len(executors)), weight="bold")
    items = {item["item"]: item for item in results["items"]}
    width = (46 if len(executors) < 3 else 32) * with_text
    labels = [_label(results, items[number], width) for number in numbers]
    grid[0].set_yticks(range(len(numbers)), labels, size=7.5)
    figure.supxlabel("True less placebo in mean score, with 95% interval", size=9, x=0.6)
    drawn = {_standing(it) for it in telling if it["item"] in numbers}
    handles = [
        Line2D([], [], color=colour, marker=marker, markerfacecolor=face, label=name)
        for name, (colour, marker, face) in _STYLES.items()
        if name in drawn
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
    caption = (
        f"Effect of each {unit}, with its tokens in brackets. The band is the equivalence margin, "
        f"±{results['margin']:g}. Hollow marks are undecided."
    )
    if len(every) > len(numbers):
        caption += f" Of {len(every):,} {unit}s, {len(numbers)} are shown: findings, then by size."
    if others:
        caption += f" The first {len(executors)} of {len(played)} executors are shown."
    return figure, caption + " The study is incomplete." * (not results["complete"])


def _panel(axes: Axes, effects: list[Effect | None], margin: float) -> None:
    zero_and_margin(axes, margin)
    for name, (colour, marker, face) in _STYLES.items():
        if rows := {y: it for y, it in enumerate(effects) if it and _standing(it) == name}:
            ends = ((it["low"], it["high"], it["estimate"]) for it in rows.values())
            low, high, at = zip(*ends, strict=True)
            axes.hlines(list(rows), low, high, color=colour, linewidth=1.2)
            axes.plot(at, list(rows), marker, color=colour, markerfacecolor=face, markersize=4.5)
    axes.set(ylim=(len(effects) - 0.4, -0.6), yticks=[])
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labelsize=8)
    axes.spines["left"].set_visible(False)


def _heading(results: Results, executor: str, width: int) -> str:
    """A panel's title. It cuts a long name, but never the mark of a simulated executor."""
    is_simulated = "simulated" in executor_label(results, executor).lower()
    name = textwrap.fill(printable(executor), width, max_lines=3, placeholder="…")
    return name + "\n(simulated)" * (is_simulated and "simulated" not in name.lower())


def _label(results: Results, item: Item, width: int) -> str:
    text = _opening(results, item, width) if width else ""
    if not text or sum(mark not in _DRAWABLE for mark in text) > len(text) / 4:
        return f"{results['by']} {item['item']} ({item['tokens']:,})"
    return f"{item['item']}: {''.join(filter(_DRAWABLE.__contains__, text))} ({item['tokens']:,})"


# The marked-up skill


@dataclass(frozen=True)
class _Scale:
    """Places a value on the axis that all intervals share, whose middle is zero."""

    reach: float

    def __call__(self, value: float) -> str:
        return f"{50 + 47 * value / self.reach:.1f}%"


def _skill_context(results: Results) -> Row:
    by_item = _effects_by_item(results)
    rows: list[Row] = [
        {
            **item,
            "text": _HIDDEN.sub("\N{REPLACEMENT CHARACTER}", item["text"]),
            "effects": by_item[item["item"]],
            "standing": _overall_standing(results, item, by_item[item["item"]]),
            "fate": _fate(results, item),
        }
        for item in results["items"]
    ]
    tokens: Counter[str] = Counter()
    for row in rows:
        tokens[row["standing"]] += row["tokens"]
    ends = [abs(effect[end]) for effect in results["effects"] for end in ("low", "high")]
    return {
        "results": results,
        "rows": rows,
        "counts": Counter(row["standing"] for row in rows),
        "tokens": tokens,
        "used": {*tokens, *map(_standing, results["effects"])},
        "x": _Scale(math.ceil(20 * max([*ends, 1.5 * results["margin"], 0.05])) / 20),
        "standings": _STANDINGS,
        "standing_of": _standing,
        "who": partial(executor_label, results),
        "signed": signed,
        "interval": interval_text,
    }


# W&B


def _wandb_runs(results: Results, folder: StudyFolder) -> list[Upload]:
    """One run, with numbers and none of the skill's words."""
    simulated = any(it["simulated"] for it in results["executors"])
    heading = Naming(folder, folder.require_plan()).analysis(simulated)
    settings = {f"attribute_{key}": results[key] for key in ("by", "fdr", "keep")}
    effects = _shared_effects(results)
    run = Upload(
        heading=heading.model_copy(
            update={"config": {**heading.config, **settings, ATTRIBUTION: True}}
        ),
        data=json.dumps({"format": FORMAT, "effects": effects}),
        failed=not results["complete"],
        summary=_run_summary(results),
        tables={"effects": as_table(effects)} if effects else {},
    )
    return [run]


def _shared_effects(results: AnyRow) -> list[Row]:
    """The effects without each item's text, and without its file, whose name is text too."""
    items = {item["item"]: item for item in results["items"]}
    return [
        {
            "executor": executor_label(results, row["executor"]),
            **{key: items[row["item"]][key] for key in ("item", "line", "tokens", "kept")},
            **{key: row[key] for key in (*_INTERVAL, "verdict")},
            # The message quotes the user's command.
            "withheld": row.get("withheld", {}).get("cause"),
            **{
                f"{stage}_{key}": row[stage][key]
                for stage in _STAGES
                for key in (*_INTERVAL, "p", "passed")
            },
        }
        for row in results["effects"]
    ]


def _run_summary(results: AnyRow) -> Row:
    """Has every key, even without a value, so that no number of an earlier analysis stays."""
    pruned, tests = results["pruned"] or {}, {row["executor"]: row for row in results["test"]}
    summary = {
        "complete": results["complete"],
        "conclusion": results["sentence"],
        **{f"pruned/{key}": pruned.get(key) for key in ("items", "tokens", "full_tokens")},
    }
    for it in results["executors"]:
        name = it["executor"]
        label, test = executor_label(results, name).replace(".", "_"), tests.get(name, {})
        counts = Counter(row["verdict"] for row in results["effects"] if row["executor"] == name)
        summary |= {f"verdicts/{label}/{verdict}": counts[verdict] for verdict in _VERDICTS}
        summary |= {f"executors/{label}/{k}": it[k] for k in ("episodes", "cost", "detectable")}
        summary |= {f"test/{label}/{key}": test.get(key) for key in (*_INTERVAL, "no_worse")}
    return summary
