"""A study's status and a dry run's forecast, as the terminal shows them."""

from collections import Counter
from collections.abc import Callable, Sequence

from rich.console import Console
from rich.text import Text

from skillrc.base.errors import InputError
from skillrc.base.text import age, dollars, duration, listing, printable
from skillrc.engine.recorder import set_aside_lines
from skillrc.kinds import kind_of, status_of
from skillrc.launchers.display import about, plus_unknown
from skillrc.report.labels import Row, executor_label
from skillrc.report.model import Table
from skillrc.report.terminal import table_lines
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import SetAside
from skillrc.study.checks import ExecutorChecks
from skillrc.study.design import Design
from skillrc.study.forecast import Estimate, Forecast, MethodForecast, forecaster_after
from skillrc.study.launch import spent_so_far

_NEXT = {
    "stopped": " The command that launched it resumes it.",
    "capped": " To go on, launch it with a higher max_cost.",
}


def print_status(found: Row, nested: bool = False) -> None:
    rows = found["executors"]
    arms = list(dict.fromkeys(arm for row in rows for arm in row["arms"]))
    _say(
        f"{found['path']}: {found['state']}, {_done(found).replace('/', ' of ')}"
        f"{' episodes' * (not found['methods'])} played.{_NEXT.get(found['state'], '')}",
        "bold",
    )
    _table(
        ["executor", *arms, "calls", "cached", "cost", "last episode"],
        [
            [
                executor_label(found, row["executor"]),
                *("{finished}/{planned}".format(**row["arms"][arm]) for arm in arms),
                f"{row['calls']:,}",
                "unknown" if row["cached_share"] is None else f"{row['cached_share']:.0%}",
                "unknown" if row["cost"] is None else dollars(row["cost"]),
                f"{age(row['last_episode'])} ago" if row["last_episode"] else "",
            ]
            for row in rows
        ],
    )
    if found["methods"]:
        rounds = [[it["method"], "{finished}/{planned}".format(**it)] for it in found["methods"]]
        _table(["method", "rounds"], rounds)
        if not found["max_cost"]:
            _say(f"With the refiner, {dollars(found['spent'])} is known to be spent.")
    if found["jobs"]:
        states = Counter(
            job["state"].lower() + f" ({job['reason']})" * (job["state"] == "PENDING")
            for job in found["jobs"]
        )
        _say(f"Slurm jobs: {', '.join(f'{count} {state}' for state, count in states.items())}.")
    if found["requeues"]:
        _say(f"Its jobs were requeued {found['requeues']} time(s), as after a preemption.")
    for line in "\n".join(found["problems"]).splitlines():
        _say(line)
    if found["max_cost"]:
        _say(f"{dollars(found['spent'])} of max_cost={found['max_cost']:g} is spent.")
    if stop := found["early_stop"]:
        why = "in" if stop["reason"] == "decided" else "in or out of reach"
        _say(f"It stopped early, after {stop['tasks']:,} tasks: the verdicts were {why}.")
    for line in set_aside_lines([SetAside(**it) for it in found["set_aside"]], found["path"]):
        _say(line)
    if found["reason"]:
        _say(f"Why it stopped: {found['reason']}")
    for row in rows:
        name = row["executor"]
        if row["unfinished"]:
            _say(f"{name}: {row['unfinished']:,} unfinished. Chief cause: {row['chief_error']}")
        if row["faults"]:
            listing = ", ".join(f"{kind} {count:,}" for kind, count in row["faults"].items())
            _say(f"{name}: attempts that failed: {listing}.")
        if row["estimated_cost"]:
            _say(f"{name}: {dollars(row['estimated_cost'])} of the cost is an estimate.")
        if len(row["models"]) > 1:
            _say(f"{name}: the server reported several models: {', '.join(row['models'])}.")
    if found["test"]:
        print_status(found["test"] | {"max_cost": None, "report": None, "command": None}, True)
    if found["report"]:
        _say(f"The report{' so far' * (found['state'] != 'finished')} is {found['report']}")
    elif found["state"] == "finished" and not nested:
        _say(f"Its last launch wrote no report. For one: skillrc analyze {found['path']} --out DIR")
    if found["command"] and found["state"] in _NEXT:
        _say("It was launched with:")
        _say(f"  {found['command']}")


def print_studies(folders: Sequence[StudyFolder]) -> None:
    rows, problems = [], []
    for folder in folders:
        try:
            found = status_of(folder)
        except InputError as error:
            problems.append(str(error))
            continue
        priced = all(row["cost"] is not None for row in found["executors"])
        rows.append(
            [
                folder.path.name
                + " (simulated)" * any(it["simulated"] for it in found["executors"]),
                found["state"],
                _done(found),
                dollars(found["spent"]) + ("" if priced else " + unknown"),
            ]
        )
    _table(["study", "state", "episodes", "cost"], rows)
    for problem in problems:
        _say(problem)


def _done(found: Row) -> str:
    parts = found["methods"] or [found]
    finished, planned = (sum(it[key] for it in parts) for key in ("finished", "planned"))
    return f"{finished:,}/{planned:,}{' rounds' * bool(found['methods'])}"


def print_forecast(design: Design, plan: Plan, forecasts: list[Forecast]) -> None:
    playing = [it for it in forecasts if it.executor in plan.executors]
    planned, done = sum(it.planned for it in playing), sum(it.done for it in playing)
    _say(
        f"{design.folder.path}: {len(plan.cells)} cells, {len(plan.tasks):,} tasks and "
        f"{plan.repeats} repeat(s) make {planned:,} episodes, of which {done:,} are done.",
        "bold",
    )
    for factor in plan.cells[0].levels:
        _say(f"  {factor}: {', '.join(dict.fromkeys(cell.levels[factor] for cell in plan.cells))}")
    _say("")
    _table(
        ["executor", "to play", "calls", "tokens", "cost", "range", "time"],
        [
            [
                it.executor,
                f"{it.planned - it.done:,}",
                _rounded(it.calls.likely),
                _rounded(it.tokens.likely),
                *_cost_and_range(it.dollars),
                _between(it.seconds, duration),
            ]
            for it in forecasts
        ],
    )
    _say("")
    costs = {it.executor: it.dollars for it in forecasts if it.done < it.planned}
    if plan.rounds:
        costs |= {it.method: it.dollars for it in _print_methods(design, plan) if it.rounds}
    if (cost := Estimate.sum(filter(None, costs.values()))).likely:
        unpriced = plus_unknown([name for name, it in costs.items() if not it])
        _say(f"{'The rest' if done else 'It'} is likely to cost {about(cost)}{unpriced}.", "bold")
    if costs:
        known = [f"{it.from_episodes:,} of {it.executor}" for it in forecasts if it.from_episodes]
        basis = f"the episodes so far ({listing(known)})" if known else "typical episodes"
        _say(f"The figures rest on {basis}, and narrow as more finish. Only max_cost sets a limit.")
    if design.max_cost:
        _say(f"{dollars(spent_so_far(design)[0])} of max_cost={design.max_cost:g} is spent.")
    for line in kind_of(design).dry_run_notes(design, plan):
        _say(line)
    if plan.stopping and plan.stopping.early and done < planned:
        sizes = ", ".join(f"{steps:,}" for steps in plan.stopping.looks[:-1])
        unit = "episodes an arm" if plan.stopping.pairs else "tasks"
        _say(f"It may stop early, after {sizes} {unit}. These figures are for playing them all.")
    for notice in plan.warnings:
        _say(f"Note: {notice.message}")
    _say("This was a dry run: no call was made, so keys and servers are unchecked.")


def _print_methods(design: Design, plan: Plan) -> list[MethodForecast]:
    _say("That is before evolving. The methods then add:")
    forecaster = forecaster_after(design, plan, ExecutorChecks(design, plan).token_counter)
    methods = kind_of(design).forecast_rounds(design, plan, forecaster)
    _table(
        ["method", "rounds", "episodes", "refiner calls", "cost", "range"],
        [
            [
                it.method,
                str(it.rounds),
                _rounded(it.episodes.likely),
                _rounded(it.refiner_calls.likely),
                *_cost_and_range(it.dollars),
            ]
            for it in methods
        ],
    )
    _say("")
    return methods


def _cost_and_range(cost: Estimate | None) -> tuple[str, str]:
    return (dollars(cost.likely), _between(cost, dollars)) if cost else ("unknown", "")


def _between(estimate: Estimate, show: Callable[[float], str]) -> str:
    low, high = show(estimate.low), show(estimate.high)
    number, _, unit = low.partition(" ")
    return low if low == high else f"{number if high.endswith(f' {unit}') else low} to {high}"


def _rounded(count: float) -> str:
    return f"{count / 1e6:,.1f}M" if count >= 1e6 else f"{float(f'{count:.2g}'):,.0f}"


def _table(headings: list[str], rows: list[list[str]]) -> None:
    console = Console()
    numeric = [False, *[True] * (len(headings) - 1)]
    for line in table_lines(Table("", "", headings, numeric, rows), console.width):
        console.print(line, soft_wrap=True)


def _say(text: str, style: str = "") -> None:
    Console().print(Text(printable(text), style), soft_wrap=True)
