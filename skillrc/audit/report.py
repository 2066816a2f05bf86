"""An audit's report: its tables, and where each table and figure stands."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, cast

from skillrc.audit import duel_report, figures
from skillrc.audit.few_tasks import has_few_tasks, on_these_tasks, these, was_not_waited_for
from skillrc.audit.loading_report import loading_table, percent, seldom_line
from skillrc.audit.schema import CONTRASTS, Effect, ExecutorTotals, Results, without_baselines
from skillrc.base.text import dollars
from skillrc.base.version import __version__
from skillrc.report.canvas import Drawn
from skillrc.report.files import outcomes_csv, results_json
from skillrc.report.labels import (
    AnyRow,
    Row,
    by_label,
    executor_label,
    interval_label,
    interval_text,
    judgement,
    level_label,
    levels_label,
    row_label,
    settings_text,
    signed,
    spaced,
    where_label,
)
from skillrc.report.model import (
    Block,
    Column,
    Definitions,
    Figure,
    Html,
    Paragraph,
    Report,
    Section,
    Table,
    Verdict,
)
from skillrc.stats import MOST_TASKS, POWER

if TYPE_CHECKING:
    from skillrc.audit.results import Analysis

_EXPLORATORY = "Exploratory: not fixed in advance, so read it as a lead, not a finding."
_BOUNDS = "Bounds: the estimate over all tasks, had the episodes in doubt gone worst and best."
_SMALL = "Small: the whole interval lies within the margin."
_WITHHELD = "Withheld: something other than the skill could decide the verdict."
_THESE, _LIKE_THESE = "on these tasks", "on tasks like these"
_BESIDE = "The verdict is for tasks like these. The one beside it holds for these tasks alone."
_MOST_WITHHELD = 6
_FORCED = {effect for effect, arms in CONTRASTS.items() if "forced" in arms}
_NO_FOOTPRINT = "There is no footprint audit: it needs a study folder in which a control was run."
_OVERVIEW = (
    *(
        "effects",
        "preferences",
        "loading",
        "gaps",
        "success",
        "support",
        "feasibility",
        "subset",
        "comparisons",
    ),
    *("pools", "in_doubt", "fresh_study"),
)
_ON_THE_TERMINAL = (
    *(
        "means",
        "effects",
        "preferences",
        "loading",
        "gaps",
        "success_rates",
        "success",
        "changes",
        "support",
    ),
    *("feasibility", "subset", "comparisons", "pools", "measures", "in_doubt", "fresh_study"),
)
_WITH_THEIR_NOTES = ("effects", "preferences", "changes", "support", "feasibility", "fresh_study")
_EXPLORER = Path(__file__).with_name("page") / "explorer.html"


def audit_report(results: Results, analysis: "Analysis | None" = None) -> Report:
    """The report. Without the analysis, it lacks what needs the episodes, and can be printed."""
    tables, drawn = {it.name: it for it in _tables(results)}, _figures(results, analysis)
    footprint = (
        tables["footprint"] if results["footprint"] else Paragraph(_NO_FOOTPRINT, faint=True)
    )
    report = Report(
        kind="Skill audit",
        title=_title(results),
        verdicts=_verdicts(results),
        answers={it["question"]: it["answer"].split("; ") for it in results.get("questions", [])},
        notes=[*_withheld_notes(results), *(it["message"] for it in results["warnings"])],
        next_step=results["next_step"]["message"] if "next_step" in results else "",
        main_figure=drawn["forest"],
        overview=[tables[name] for name in _OVERVIEW],
        sections=[
            Section(
                "effects",
                "Effects",
                "Does it help, does it transfer, and is it the content?",
                [
                    *(drawn["scores"], tables["means"].fold(), tables["success_rates"]),
                    *(drawn["forest"], drawn["pairs"], tables["by_demo_pair"].fold()),
                    *(drawn["comparisons"], drawn["size"]),
                ],
            ),
            Section(
                "tasks",
                "Which tasks",
                "On which tasks?",
                [
                    *(drawn["transport"], tables["transport"].fold(), tables["difficulty"].fold()),
                    *(drawn["families"], tables["by_family"].fold()),
                    *(drawn["changes"], tables["changes"].fold(not results["success"])),
                    *(tables["noise"], drawn["steps"]),
                ],
                exploratory=True,
            ),
            Section(
                "costs",
                "Costs",
                "Footprint and costs",
                [footprint, tables["costs"], tables["ends"], tables["measures"].fold()],
            ),
        ],
        terminal_tables=lambda width: _terminal_tables(results, tables),
        terminal_lines=[_totals_line(results, it) for it in results["executors"]],
    )
    return _with_episodes(report, analysis) if analysis else report


def _with_episodes(report: Report, analysis: "Analysis") -> Report:
    from skillrc.audit.explorer import explorer_context
    from skillrc.audit.methods import methods_paragraph
    from skillrc.audit.wandb import audit_runs

    methods = methods_paragraph(analysis)
    provenance: list[Block] = [Paragraph(methods), Definitions(list(_provenance(analysis)))]
    explorer = Html(_EXPLORER, partial(explorer_context, analysis))
    return replace(
        report,
        sections=[
            *report.sections,
            Section("provenance", "Provenance", "Provenance", provenance),
            Section("explorer", "Task explorer", "Task explorer", [explorer]),
        ],
        methods=methods,
        data_files={
            "results.json": partial(results_json, analysis.results),
            "outcomes.csv": partial(outcomes_csv, analysis.outcomes.table),
        },
        inputs=[it["name"] for it in analysis.outcomes.sources],
        wandb_runs=partial(audit_runs, analysis),
    )


def _title(results: Results) -> str:
    names = list(dict.fromkeys(PurePath(source["name"]).name for source in results["sources"]))
    name = ", ".join(names)
    if len(names) > 1 and len(name) > 60:
        name = f"{len(results['sources'])} sources"
    stopped = ", stopped early" * bool((results["stopping"] or {}).get("reason"))
    return (
        f"{name}: {results['tasks']:,} tasks{stopped}{', incomplete' * (not results['complete'])}"
    )


def _verdicts(results: Results) -> list[Verdict]:
    """Each distinct sentence, with the levels that it holds for. Those that tell of harm lead."""
    gains = [it for it in results["effects"] if it["effect"] == "gain"]
    if has_few_tasks(results):
        gains += [*map(on_these_tasks, gains)]
    harmful = [it.get("where") for it in gains if it["verdict"] == "hurts"]
    groups: dict[str, list[str]] = {}
    for it in sorted(results["conclusions"], key=lambda it: it.get("where") not in harmful):
        groups.setdefault(it["sentence"], []).append(levels_label(it))
    return [Verdict(sentence, "; ".join(levels)) for sentence, levels in groups.items()]


def _withheld_notes(results: Results) -> list[str]:
    """For each executor and cause, the message of the first effect that it withheld."""
    notes: dict[tuple[str, str], str] = {}
    general = [(it, "") for it in (*results["effects"], *results["comparisons"], *results["gaps"])]
    own = [(on_these_tasks(it), ", on these tasks,") for it in _with_two_answers(results)]
    for row, scope in (*own, *general) if has_few_tasks(results) else (*general, *own):
        if withheld := row.get("withheld"):
            what = "the comparison of " * ("versus" in row) + spaced(row["effect"])
            note = f"{row_label(results, row)}: the verdict on {what}{scope} is withheld. "
            notes.setdefault((row["executor"], withheld["cause"]), note + withheld["message"])
    return list(notes.values())[:_MOST_WITHHELD]


def _with_two_answers(results: Results) -> list[Effect]:
    return [it for it in results["effects"] if "these_tasks" in it]


def _figures(results: Results, analysis: "Analysis | None") -> dict[str, Figure]:
    # A panel for each baseline would make every figure taller than a page.
    def of_the_audited(draw: Callable[[Results], Drawn]) -> Drawn:
        audited, remark = without_baselines(results)
        drawn = draw(audited)
        return drawn and (drawn[0], drawn[1] + remark)

    by_skill: dict[str, Callable[[Results], Drawn]] = {
        "scores": figures.scores,
        "forest": figures.forest,
        "pairs": figures.by_pair,
        "families": figures.by_family,
        "transport": figures.transport,
        "changes": figures.changes,
        "steps": lambda _: figures.steps(analysis) if analysis else None,
    }
    across = {"comparisons": figures.comparisons, "size": figures.by_size}
    return {
        **{name: Figure(name, partial(of_the_audited, it)) for name, it in by_skill.items()},
        **{name: Figure(name, partial(it, results)) for name, it in across.items()},
    }


def _provenance(analysis: "Analysis") -> Iterator[tuple[str, str]]:
    for source in analysis.results["sources"]:
        rest = (f"{key}: {it}" for key, it in source.items() if key not in ("kind", "name"))
        yield source["kind"], "; ".join([source["name"], *rest])
    for _, plan in analysis.outcomes.studies:
        for name, executor in plan.executors.items():
            yield name, settings_text(executor.identity)
        if plan.judge:
            yield _judge_word(plan.judge_role), settings_text(plan.judge.identity)
    yield "analysis", settings_text({**analysis.results["analysis"], "skillrc": __version__})


def _judge_word(role: str | None) -> str:
    return "reader" if role == "reader" else "judge"


def _terminal_tables(results: Results, tables: dict[str, Table]) -> Iterator[Table]:
    # The page has every measure; here only the skill's effect on them fits.
    gains = [it for it in results["measures"] if it["effect"] == "gain" and "reference" not in it]
    measures = _measures(results, gains).without("effect")
    tables = tables | {"measures": replace(measures, title="With the skill, against none")}
    # A mean of graded scores hides how many tasks moved. The paper's rule has the same counts.
    shows_changes = results["success"] and not tables["support"].rows
    for name in _ON_THE_TERMINAL:
        if name == "effects" and has_few_tasks(results):
            yield from _effects_apart(results)
        elif name == "fresh_study" and has_few_tasks(results):
            continue
        elif name != "changes" or shows_changes:
            yield tables[name] if name in _WITH_THEIR_NOTES else replace(tables[name], note="")


def _totals_line(results: Results, totals: ExecutorTotals) -> str:
    name, share = executor_label(results, totals["executor"]), totals["cached_share"]
    calls = "" if totals["calls"] is None else f", {totals['calls']:,} calls"
    cached = "" if share is None else f", {share:.0%} of prompt tokens cached"
    return f"{name}: {totals['episodes']:,} episodes{calls}, {dollars(totals['cost'])}{cached}"


# The tables


def _tables(results: Results) -> Iterator[Table]:
    yield from _mean_tables(results)
    yield duel_report.table(results)
    yield _in_doubt(results)
    yield loading_table(results)
    yield from _effect_tables(results)
    yield _measures(results, results["measures"])
    yield _fresh_study(results)
    yield from _webshop_tables(results)
    yield from _task_tables(results)
    yield from _cost_tables(results)


def _mean_tables(results: Results) -> Iterator[Table]:
    arms = [Column.number(arm, ".3f") for arm in figures.ARM_STYLES]
    means: Sequence[AnyRow] = results["means"]
    for name, title, key in (
        ("means", "Mean score", "mean"),
        ("success_rates", "Exact success: the share of episodes that score 1", "success"),
    ):
        rows = [
            {**cells[0], **{cell["content"]: cell[key] for cell in cells}}
            for cells in by_label(results, [it for it in means if key in it]).values()
        ]
        yield Table.of(name, title, "", rows, [_who(results), *arms, Column.number("tasks")])


def _in_doubt(results: Results) -> Table:
    rows: dict[tuple[str, str], Row] = {}
    for mean in results["means"]:
        for cause, episodes in mean.get("in_doubt", {}).items():
            row = rows.setdefault((row_label(results, mean), cause), {**mean, "cause": cause})
            row[mean["content"]] = episodes
    columns = [_who(results), Column.word("cause"), *map(Column.number, figures.ARM_STYLES)]
    note = "Something other than the agent may have set their scores. No verdict rests on them."
    return Table.of("in_doubt", "Episodes in doubt", note, [*rows.values()], columns)


def _effects(results: Results) -> Table:
    """Both answers in one table, since it is also a file, which is quoted by itself."""
    rows, names = results["effects"], [_who(results), Column.word("effect")]
    estimate, interval, verdict, *rest = _estimates(results, "verdict")
    if has_few_tasks(results):
        own = [_for_these_tasks(it) for it in (interval, replace(verdict, heading=_THESE))]
        columns = [estimate, *own, interval, replace(verdict, heading=_LIKE_THESE)]
        cause = Column("cause", _either_cause, numeric=False)
        columns, scope = [*columns, cause, rest[-1]], _only_these(results)
    else:
        own = [_for_these_tasks(replace(verdict, heading=_THESE))]
        columns = [estimate, interval, verdict, *own, *rest]
        scope = _BESIDE * bool(_with_two_answers(results))
    if len({row.get("look") for row in rows}) > 1:
        columns.append(Column.number("look"))
        scope += " Look: the last one that both arms reached, which sets the interval's level."
    both = [*rows, *map(on_these_tasks, _with_two_answers(results))]
    notes = [seldom_line(results), scope.strip(), *_effect_meanings(results)]
    return Table.of(
        "effects", "Effects", _note(both, *filter(None, notes)), rows, [*names, *columns]
    )


def _effects_apart(results: Results) -> Iterator[Table]:
    """A table for each answer. Side by side, they are too wide for a terminal."""
    rows, columns = results["effects"], [_who(results), Column.word("effect")]
    columns += _estimates(results, "verdict")
    own = [*map(on_these_tasks, rows)]
    note = _note([*own, *rows], *_effect_meanings(results))
    yield Table.of("these_tasks", f"Effects on {these(results['tasks'])}", note, own, columns)
    yield Table.of("effects", "Effects on tasks like these", "", rows, columns)


def _for_these_tasks(column: Column) -> Column:
    def text(row: AnyRow) -> str:
        return column.text(on_these_tasks(cast(Effect, row))) if "these_tasks" in row else ""

    return replace(column, text=text)


def _either_cause(row: AnyRow) -> str:
    causes = (it["withheld"]["cause"] for it in (row["these_tasks"], row) if "withheld" in it)
    return ", ".join(dict.fromkeys(map(spaced, causes)))


def _only_these(results: Results) -> str:
    return (
        f"The first interval and verdict hold for {these(results['tasks'])}, and show nothing of "
        "others. The second are for more tasks of the same kind."
    )


def _effect_meanings(results: Results) -> list[str]:
    shown = {row["effect"] for row in results["effects"]}
    meaning = "; ".join(f"{spaced(k)} = {a} - {b}" for k, (a, b) in CONTRASTS.items() if k in shown)
    meaning = duel_report.meaning(shown) if "preferences" in results else meaning
    margin = f"Equivalent: within ±{results['analysis']['margin']:g}, with no direction shown."
    notes = [f"{meaning}.", margin]
    if shown & _FORCED:
        notes.append("The forced arm's effects are on the tasks that should trigger the skill.")
    return notes


def _effect_tables(results: Results) -> Iterator[Table]:
    who, effect, tasks = _who(results), Column.word("effect"), Column.number("tasks")
    yield _effects(results)

    rows = results["gaps"]
    note = _note(rows, "An executor's effect minus the reference's, task by task.")
    columns = [who, effect, *_estimates(results, "reading")]
    yield Table.of("gaps", "Gaps between executors", note, rows, columns)

    rows = results["success"]
    note = _note(rows, "Secondary: the same episodes, with any score under 1 counted as 0.")
    columns = [who, effect, *_estimates(results, "verdict")]
    yield Table.of("success", "Effects on exact success", note, rows, columns)

    rows = results["subset"]
    note = _note(rows, "The same effects and gaps, on the tasks that the plan named as its subset.")
    columns = [who, effect, *_estimates(results, "verdict"), tasks]
    yield Table.of("subset", "On the subset", note, rows, columns)

    rows = results["comparisons"]
    note = _note(rows, "The first minus the second, task by task.")
    columns = [
        _executor(results),
        Column("of", lambda row: _differing(row["where"], row["versus"]), numeric=False),
        Column("against", lambda row: _differing(row["versus"], row["where"]), numeric=False),
        effect,
        *_estimates(results, "reading"),
    ]
    yield Table.of("comparisons", "One against another", note, rows, columns)

    note = (
        "The mean over a method's pools, with an interval that allows for both tasks and pools. "
        "Spread is the pools' standard deviation, as seen and less task-level noise."
    )
    columns = [
        Column("method", lambda row: row["method"], numeric=False),
        who,
        effect,
        *_estimates(results, "verdict"),
        Column("pools", lambda row: str(len(row["pools"]))),
        Column.number("spread", ".3f"),
        Column.number("spread_beyond_noise", ".3f"),
    ]
    yield Table.of("pools", "Methods, over their pools", note, results["pools"], columns)

    for by, title in (("demo_pair", "By demonstration pair"), ("family", "By family")):
        rows = [row for row in results["breakdowns"] if row["by"] == by]
        level = Column(spaced(by), lambda row: row["level"], numeric=False)
        columns = [level, who, effect, *_estimates(results, "reading"), tasks]
        note = _note(rows, _EXPLORATORY)
        yield Table.of(f"by_{by}", title, note, rows, columns)


def _measures(results: Results, effects: list[Effect]) -> Table:
    rows = [row for group in by_label(results, effects).values() for row in group]
    note = _note(rows, "Paired differences for an episode; cost in dollars.")
    columns = [_who(results), *map(Column.word, ("measure", "effect"))]
    title = "Steps, tokens, cost and invalid actions"
    return Table.of("measures", title, note, rows, [*columns, *_estimates(results, "reading")])


def _fresh_study(results: Results) -> Table:
    def size(heading: str, way: str, key: str) -> Column:
        def text(row: AnyRow) -> str:
            if way not in row:
                return ""
            return f"{row[way][key]:,}" if row[way][key] else f"over {MOST_TASKS:,}"

        return Column(heading, text)

    stopping = results["stopping"]
    rows = [row for row in results["effects"] if "fresh_study" in row]
    note = (
        f"For a verdict with {POWER:.0%} power{' and one look' * bool(stopping)}, at this study's "
        "spread and repeats: whatever the effect, and if it is as estimated, which is often too "
        "hopeful."
    )
    ways = {"fresh_study": "fresh, any effect"}
    if any(was_not_waited_for(results, it) for it in rows):
        note += " For an effect that was not waited for, stop.early=false plays the rest first."
    is_a_study = [it["kind"] for it in results["sources"]] == ["study"]
    if is_a_study and any("top_up_size" in it for it in rows):
        ways["top_up_size"] = "top-up, any effect"
        note += " A top-up's size includes this study's tasks, and allows for its stricter level."
    columns = [_who(results), Column.word("effect")]
    for way, heading in ways.items():
        columns += [size(heading, way, "tasks"), size("as estimated", way, "tasks_at_estimate")]
    title = "Undecided: the tasks that a verdict on tasks like these would need"
    return Table.of("fresh_study", title, note, rows, columns).fold(has_few_tasks(results))


def _webshop_tables(results: Results) -> Iterator[Table]:
    who = _who(results)

    def gate(row: AnyRow) -> str:
        if row["failed"]:
            return f"fails on {', '.join(map(spaced, row['failed']))}"
        return "passes" if row["passed"] else "needs transcripts"

    note = (
        "Supported, as the paper meant it: the interval excludes 0, or 20 or more sessions change, "
        "at least 5 each way. Harm meets that rule, and so can noise. The paper applied it only to "
        "the gain."
    )
    columns = [
        who,
        Column.word("effect"),
        *map(Column.number, ("up", "down", "tied")),
        Column("paper's rule", lambda row: "not " * (not row["supported"]) + "supported", False),
        Column("verdict", judgement, numeric=False),
    ]
    rows = results.get("support", [])
    yield Table.of("support", "The paper's rule, beside our verdict", note, rows, columns)
    note = (
        "Without a skill. The paper's bars for 20 sessions, as shares: all complete, no errors, "
        "95% valid syntax, 75% with a search, 25% with a try to buy, and 10% success or a mean "
        "reward of 0.20."
    )
    columns = [
        who,
        Column.number("complete", ".0%"),
        Column.number("errors"),
        Column.number("valid_syntax", ".1%"),
        *(Column.number(name, ".0%") for name in ("searched", "tried_to_buy", "success")),
        Column.number("reward", ".3f"),
        Column("gate", gate, numeric=False),
    ]
    rows = results.get("feasibility", [])
    yield Table.of("feasibility", "The paper's feasibility gate", note, rows, columns)


def _task_tables(results: Results) -> Iterator[Table]:
    who = _who(results)
    counts = [Column.number(name) for name in ("repaired", "broken", "tied")]
    note = f"{_EXPLORATORY} Tasks whose mean score is higher, lower or the same with the skill."
    if not results["noise"]:
        note += " Run-to-run noise moves tasks too; repeats=2 would show by how much."
    yield Table.of("changes", "Repairs and regressions", note, results["changes"], [who, *counts])
    note = (
        f"{_EXPLORATORY} Half of the no-skill repeats against the other half, and the skill "
        "against as many. Disagreement is the share of paired episodes with different scores."
    )
    columns = [
        who,
        Column.word("comparison"),
        *counts,
        Column.number("disagreement", ".1%"),
        Column.number("episodes"),
    ]
    yield Table.of("noise", "Noise floor", note, results["noise"], columns)

    def sign(key: str, name: str) -> Callable[[AnyRow], str]:
        return lambda row: f"{executor_label(results, row[name])}: {row[key]}"

    columns = [
        Column("reference", sign("reference_sign", "reference"), numeric=False),
        Column("executor", lambda row: sign("sign", "executor")(row) + where_label(row), False),
        Column.number("tasks"),
        *(Column.number(name, "+.3f") for name in ("reference_gain", "gain")),
        *(Column.number(name, ".3f") for name in ("reference_baseline", "baseline")),
        Column.number("high_baseline"),
    ]
    note = (
        f"{_EXPLORATORY} High baseline counts tasks on which the executor scores 2/3 or more "
        "without the skill. Sorting tasks by their own gain regresses to the mean."
    )
    yield Table.of("transport", "Transport map", note, results["transport"], columns)
    note = f"{_EXPLORATORY} Hard: the task's other no-skill runs all scored 0. Easy: all 1."
    columns = [
        who,
        Column.word("difficulty"),
        Column.number("episodes"),
        Column.number("baseline", ".3f"),
        Column.number("gain", "+.3f"),
    ]
    yield Table.of("difficulty", "Gain by difficulty", note, results["difficulty"], columns)


def _cost_tables(results: Results) -> Iterator[Table]:
    name = _executor(results)
    pairs = ("surviving_pairs", "reversed_pairs")
    counts = ("tokens", "tokens_off", "reported_off", *pairs, "filler_words", "unscrambled_items")
    overlap = Column("vocabulary overlap", lambda row: percent(row["vocabulary_overlap"]))
    note = "Each control as sent, against the true skill. Counts are the worst over the tasks."
    tokenizer = Column("tokenizer", lambda row: row["tokenizer"].rstrip("/").split("/")[-1], False)
    columns = [name, Column.word("content"), tokenizer, *map(Column.number, counts), overlap]
    yield Table.of("footprint", "Footprint audit", note, results["footprint"], columns)
    totals = ("episodes", "calls", "prompt_tokens", "cached_tokens", "output_tokens", "tokens")
    cost = Column("cost", lambda row: "unknown" if row["cost"] is None else f"${row['cost']:,.4f}")
    cached = Column("cached share", lambda row: percent(row["cached_share"]))
    note = "An episode that several cells share counts once. Empty means unknown."
    columns = [name, *map(Column.number, totals), cached, cost]
    judges = [
        dict.fromkeys((*totals, "cached_share"))
        | {"executor": f"{it['model']} ({label})", "calls": part["calls"], "cost": part["cost"]}
        for it in results.get("judges", ())
        for label, part in ((_judge_word(it["role"]), it), ("probes", it["probes"]))
        if part
    ]
    yield Table.of("costs", "Costs", note, [*results["executors"], *judges], columns)
    rows = [row for row in results["executors"] if row["ends"]]
    ends = sorted({end for row in rows for end in row["ends"]})[:12]
    columns = [name, *(Column(spaced(end), partial(_count_of, end)) for end in ends)]
    yield Table.of("ends", "How episodes ended", "", rows, columns)


def _who(results: Results) -> Column:
    return Column("executor", partial(row_label, results), numeric=False)


def _executor(results: Results) -> Column:
    return Column("executor", lambda row: executor_label(results, row["executor"]), numeric=False)


def _estimates(results: Results, judged: str) -> list[Column]:
    """The columns of an estimate. `judged` is the heading of its verdict or reading."""
    return [
        Column("estimate", lambda row: signed(row["estimate"], row)),
        Column(interval_label(results), interval_text),
        Column(judged, judgement, numeric=False),
        Column("cause", lambda row: spaced(row.get("withheld", {}).get("cause", "")), False),
        Column(
            "bounds",
            lambda r: "[{:+.3f}, {:+.3f}]".format(*r["bounds"]) if "bounds" in r else "",
        ),
    ]


def _note(rows: Sequence[Effect], *first: str) -> str:
    """A table's note, followed by the meaning of the optional columns that it has."""
    meanings = {"small": _SMALL, "withheld": _WITHHELD, "bounds": _BOUNDS}
    return " ".join([*first, *(it for key, it in meanings.items() if any(key in r for r in rows))])


def _differing(levels: AnyRow, others: AnyRow) -> str:
    return ", ".join(level_label(key, it) for key, it in levels.items() if it != others[key])


def _count_of(end: str, row: AnyRow) -> str:
    return f"{row['ends'].get(end, 0):,}"
