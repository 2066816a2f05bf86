"""The report on one or more evolution studies. `docs/evolution.md` explains it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

from skillrc.audit.schema import why_withheld
from skillrc.base.text import dollars, listing, printable
from skillrc.base.version import __version__
from skillrc.evolve import figures
from skillrc.evolve.drafts import diff, markdown_of
from skillrc.evolve.labels import (
    SPLIT_NAMES,
    method_label,
    methods_of,
    study_label,
    with_checkpoints,
)
from skillrc.report.files import inert_csv, results_json
from skillrc.report.labels import AnyRow, Row, interval_text, settings_text, signed, spaced
from skillrc.report.model import (
    Block,
    Definitions,
    Figure,
    Html,
    Paragraph,
    Report,
    Section,
    Table,
    Verdict,
)
from skillrc.report.wandb import as_table
from skillrc.store.evolution import SPLITS, Round, unscored
from skillrc.store.folder import StudyFolder
from skillrc.tracking.cells import Naming, history
from skillrc.tracking.records import FORMAT, Upload

if TYPE_CHECKING:
    import polars as pl

    from skillrc.evolve.gains import Gain, Retention
    from skillrc.evolve.results import (
        Checkpoint,
        MethodResults,
        Results,
        RoundResults,
        Study,
        StudySummary,
    )

_SELECTION = (
    "Picking the best method by its held-out score is a selection, which flatters that score: "
    "confirm the winner on fresh tasks."
)
_WORDS = {"method", "verdict", "cause", "withheld", "class", "class at the last round", "folder"}
_SCORES = "At the reported round, which is the best on validation, and at the last."
_GAINS = "With paired 95% intervals. The verdict, on the held-out gain, allows for all the methods."
_IN_DOUBT = "Something other than the agent may have set their scores. No verdict rests on them."
_FLATTERED = "The skill was fitted to the training tasks and chosen on validation."
_RETENTION = (
    "Held-out gain over training gain, with Fieller's 95% interval: full from 1, none up to 0. "
    "It is unbounded where the training gain is not clearly positive."
)
_EFFORT = "In all rounds. Scoring the checkpoints is not counted."
_GATED = " Gated: accepted by the method, and stopped by the extra gate."
# The terminal's tables, each with the columns that only the page has room for.
_SHOWN = {
    "scores": ("last: training",),
    "gains": ("validation",),
    "retention": ("class at the last round",),
    "in_doubt": (),
    "effort": (),
    "checkpoints": (),
}
_TEMPLATE = Path(__file__).with_name("page") / "rounds.html"
# A study may have thousands of proposals, each of which rewrites the whole skill.
_ROUND_CHARACTERS, _PROPOSAL_CHARACTERS = 40_000, 3_000
_LINE_CLASSES = {"+": "added", "-": "removed", "@": "place"}
_CHANGES = [(split, kind) for split in SPLITS for kind in ("repairs", "regressions")]
_OF_STUDY = ("study", "benchmark", "executor", "refiner")
_OF_ROUND = ("round", *SPLITS, "changed", "overfit", "stopped", "skill_tokens", "findings")
_OF_EFFORT = ("rollouts", "refiner_calls", "unusable_replies", "tokens", "cost")
_INTERVAL = ("estimate", "low", "high")


def evolution_report(results: Results, studies: Sequence[Study] = ()) -> Report:
    """From the results alone, the report lacks only the rounds' edits and the provenance."""
    several, compares = len(results["studies"]) > 1, results["below_no_skill"]["of"] > 1
    by_study = [_tables(results, study) for study in results["studies"]]
    methods = Figure("methods", partial(figures.by_benchmark, results))
    overview: list[Block] = [methods]
    if several:
        overview.append(_benchmarks(results))
    elif compares:
        overview.append(Paragraph(_SELECTION, faint=True))
    gains: list[Block] = [Figure("retention", partial(figures.retention, results))]
    curves: list[Block] = []
    effort: list[Block] = []
    for study, tables in zip(results["studies"], by_study, strict=True):
        overview += [tables["scores"].fold(several), tables["in_doubt"].fold(several)]
        gains += [tables["gains"].fold(several), tables["last_gains"].fold()]
        gains.append(tables["retention"].fold(several))
        draw = partial(figures.curves, results, study)
        curves += [Figure(_file_name(results, "curves", study), draw), tables["change"].fold()]
        effort += [tables["effort"].fold(several), tables["checkpoints"].fold(several)]
    return Report(
        kind="Skill evolution",
        title=_title(results),
        verdicts=[Verdict(_conclusion(results))],
        notes=[*_withheld_notes(results), *(it["message"] for it in results["warnings"])],
        main_figure=methods,
        overview=overview,
        sections=[
            Section("gains", "Gains", "Does the gain carry over?", gains),
            Section("curves", "Curves", "Do more rounds help?", curves),
            Section("effort", "Effort", "Effort and skills", effort),
            *(_sections_from_the_folders(results, studies) if studies else ()),
        ],
        terminal_tables=lambda width: _terminal_tables(by_study),
        terminal_lines=[_SELECTION] * compares,
        data_files={
            "evolution.json": partial(results_json, results),
            "rounds.csv": lambda: inert_csv(rounds_table(results)),
        },
        wandb_runs=partial(_wandb_runs, results),
    )


def _sections_from_the_folders(results: Results, studies: Sequence[Study]) -> list[Section]:
    pairs = list(zip(results["studies"], studies, strict=True))
    rounds = Html(_TEMPLATE, partial(_rounds_context, results, pairs))
    version = Paragraph(f"Written by skillrc {__version__}.", faint=True)
    return [
        Section("rounds", "Round by round", "Round by round", [rounds], exploratory=True),
        Section("provenance", "Provenance", "Provenance", [*starmap(_provenance, pairs), version]),
    ]


def _provenance(study: StudySummary, source: Study) -> Definitions:
    plan = {key: study[key] for key in ("hash", "frozen_at", "skillrc", "rounds", "repeats")}
    settings: list[tuple[str, AnyRow]] = [
        ("plan", plan),
        ("tasks", study["tasks"]),
        ("executor", source.plan.executors[study["executor"]].identity),
        ("refiner", source.protocol.refiner.identity),
        ("protocol", study["settings"]),
        ("analysis", study["analysis"]),
        *source.protocol.methods.items(),
    ]
    return Definitions([(name, settings_text(it)) for name, it in settings], study["study"])


def _title(results: Results) -> str:
    studies = results["studies"]
    name = ", ".join(it["study"] for it in studies)
    name = f"{len(studies)} studies" if len(studies) > 1 and len(name) > 60 else name
    simulated = " (simulated)" * any(it["simulated"] for it in studies)
    count = len({it["method"] for it in results["methods"]})
    return f"{name}{simulated}: {count} method{'s' * (count > 1)}" + (
        "" if results["complete"] else ", incomplete"
    )


def _conclusion(results: Results) -> str:
    scored = with_checkpoints(results["methods"])
    if not scored:
        return "No method has finished a round yet."
    remarks = ["simulated"] * any(it["simulated"] for it, _ in scored)
    remarks += ["so far"] * (not results["complete"])
    lead = f"{', '.join(remarks).capitalize()}: on" if remarks else "On"
    finding = _counts(results, scored) if scored[1:] else _only_gain(*scored[0])
    return f"{lead} held-out tasks, {finding}"


def _counts(results: Results, scored: list[tuple[MethodResults, Checkpoint]]) -> str:
    """How many results are shown to differ from No Skill, with harm first."""
    gains = {_name(results, method): it["gains"]["held_out"] for method, it in scored}
    below, above = (
        [name for name, it in gains.items() if it["verdict"] == verdict]
        for verdict in ("hurts", "helps")
    )
    first = len(below or above)
    sentence = f"{first} of {len(gains)} results {'is' if first == 1 else 'are'} clearly "
    if below:
        sentence += f"below No Skill ({listing(below)}), and {len(above)} clearly above it"
    else:
        sentence += "above No Skill, and none clearly below it"
    reasons: dict[str, list[str]] = {}
    for name, gain in gains.items():
        if "withheld" in gain:
            reasons.setdefault(why_withheld(gain["withheld"]["cause"]), []).append(name)
    return (
        "; ".join([sentence, *(f"for {listing(it)}, {why}" for why, it in reasons.items())]) + "."
    )


def _only_gain(method: MethodResults, checkpoint: Checkpoint) -> str:
    gain, name = checkpoint["gains"]["held_out"], method["method"]
    findings = {
        "hurts": f"{name} is clearly below No Skill",
        "helps": f"{name} is clearly above No Skill",
        "equivalent": f"{name} is within the margin of No Skill",
        "undecided": f"whether {name} beats No Skill is undecided",
    }
    reason = f"; {why_withheld(gain['withheld']['cause'])}" if "withheld" in gain else ""
    kept = _class_text(checkpoint)
    return f"{findings[gain['verdict']]}, at {_gain_text(gain)}{reason}. Retention: {kept}."


def _name(results: Results, method: MethodResults) -> str:
    return method["method"] + f" in {method['study']}" * (len(results["studies"]) > 1)


def _withheld_notes(results: Results) -> Iterator[str]:
    """For each study and cause, the message of the first verdict that it withheld."""
    for study in results["studies"]:
        methods = methods_of(results, study)
        skills: list[tuple[str, AnyRow | None]] = [
            *((f"{_name(results, it)} at the reported round", it["checkpoint"]) for it in methods),
            *((f"{_name(results, it)} at the last round", it["last"]) for it in methods),
            (f"the starting skill of {study['study']}", study["start"]),
        ]
        rows = [(f"held-out gain of {who}", it["gains"]["held_out"]) for who, it in skills if it]
        rows += [(f"retention of {who}", it["retention"]) for who, it in skills if it]
        notes: dict[str, str] = {}
        for what, row in rows:
            if row and (withheld := row.get("withheld")):
                note = f"The verdict on the {what} is withheld. {withheld['message']}"
                notes.setdefault(withheld["cause"], note)
        yield from notes.values()


def _file_name(results: Results, name: str, study: StudySummary) -> str:
    """The name of a table or figure, with the study's number if there are several."""
    return f"{name}_{results['studies'].index(study) + 1}" if results["studies"][1:] else name


def _gain_text(gain: Gain) -> str:
    interval = "" if gain["low"] is None else f" {interval_text(gain)}"
    return signed(gain["estimate"], gain) + interval


def _retention_text(retention: Retention | None) -> str:
    if retention is None:
        return "undefined"
    low, high = retention["low"], retention["high"]
    interval = "unbounded" if low is None else f"{low:.2f}, {high:.2f}"
    return f"{retention['estimate']:.2f} [{interval}]"


def _class_text(standing: AnyRow) -> str:
    retention: Retention | None = standing["retention"]
    if retention is None:
        could_gain = max(standing["gains"]["train"].get("bounds", [0])) > 0
        return "undecided" if could_gain else "no training gain"
    if "withheld" in retention:
        return retention["class"]
    return retention["class"] + ", uncertain" * retention["uncertain"]


# The tables


def _tables(results: Results, study: StudySummary) -> dict[str, Table]:
    """One study's tables, by their names without the study's number."""
    label = study_label(results, study)
    return {
        it.name: replace(it, name=_file_name(results, it.name, study), title=f"{it.title}: {label}")
        for it in _study_tables(study, methods_of(results, study))
    }


def _terminal_tables(by_study: list[dict[str, Table]]) -> Iterator[Table]:
    for tables in by_study:
        for name, left_out in _SHOWN.items():
            table = tables[name].without(*left_out)
            yield table if tables is by_study[-1] else replace(table, note="")


def _table(name: str, title: str, note: str, headings: list[str], rows: list[list[str]]) -> Table:
    numeric = [it not in _WORDS for it in headings]
    return Table(title, note, headings, numeric, rows, name).without_empty_columns()


def _study_tables(study: StudySummary, methods: list[MethodResults]) -> Iterator[Table]:
    scored: dict[str, AnyRow] = {
        it["method"] if it["complete"] else method_label(it, study): it
        for it in methods
        if it["checkpoint"]
    }
    ran = {name: f"{it['rounds_run']}/{study['rounds']}" for name, it in scored.items()}
    start: dict[str, AnyRow] = {"starting skill": study["start"]} if study["start"] else {}
    reported = start | {name: it["checkpoint"] for name, it in scored.items()}
    last = {name: it["last"] for name, it in scored.items()}
    baseline: dict[str, AnyRow] = {"No Skill": study["no_skill"]} if study["no_skill"] else {}
    splits = list(SPLIT_NAMES.values())
    yield _table(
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
        yield _table(
            name,
            f"Gain over No Skill at the {when} round",
            f"{_GAINS} {_FLATTERED}",
            ["method", *splits, "verdict", "withheld"],
            [
                [who, *map(_gain_text, it["gains"].values()), *_verdict(it["gains"]["held_out"])]
                for who, it in standings.items()
            ],
        )
    yield _table(
        "in_doubt",
        "Episodes in doubt",
        f"At the reported round. {_IN_DOUBT}",
        ["method", "cause", *splits],
        [
            [name, spaced(cause), *(f"{counts.get(split, 0):,}" for split in SPLIT_NAMES)]
            for name, it in (baseline | reported).items()
            for cause, counts in it.get("in_doubt", {}).items()
        ],
    )
    yield _table(
        "retention",
        "Retention",
        _RETENTION,
        ["method", "retention", "class", "at the last round", "class at the last round"],
        [
            [name, *_retention(it["checkpoint"]), *_retention(it["last"])]
            for name, it in scored.items()
        ],
    )
    yield _table(
        "change",
        "Change from round 1 to the last",
        "With paired 95% intervals.",
        ["method", *splits],
        [
            [name, *map(_gain_text, it["change"].values())]
            for name, it in scored.items()
            if it["change"]
        ],
    )
    yield _table(
        "effort",
        "Effort",
        _EFFORT + _GATED * study["settings"]["gate"],
        ["method", "rollouts", "refiner calls", "unusable", "tokens", "cost", "accepted", "gated"],
        [[name, *_effort(it, study["settings"]["gate"])] for name, it in scored.items()],
    )
    yield _table(
        "checkpoints",
        "Reported skills",
        "Folders are inside the study's. To audit one, launch with skill=FOLDER.",
        ["method", "tokens", "lint findings", "folder"],
        [[name, *_skill(it["rounds"][it["checkpoint"]["round"]])] for name, it in scored.items()],
    )


def _verdict(gain: AnyRow) -> list[str]:
    cause = gain.get("withheld", {}).get("cause", "")
    return [gain["verdict"] + ", small" * gain.get("small", False), spaced(cause)]


def _retention(standing: AnyRow) -> list[str]:
    return [_retention_text(standing["retention"]), _class_text(standing)]


def _effort(method: AnyRow, gated: bool) -> list[str]:
    effort = method["effort"]
    decisions = [decision for it in method["rounds"] for decision in it["decisions"]]
    return [
        *(f"{effort[it]:,}" for it in ("rollouts", "refiner_calls", "unusable_replies", "tokens")),
        "unknown" if effort["cost"] is None else dollars(effort["cost"]),
        f"{sum(it['accepted'] for it in decisions)}/{len(decisions)}",
        str(sum(it["gate"] == "stopped" for it in decisions)) if gated else "",
    ]


def _skill(row: RoundResults) -> list[str]:
    return [f"{row['skill_tokens']:,}", str(row["findings"]), row["path"] or "(an empty skill)"]


def _benchmarks(results: Results) -> Table:
    studies = results["studies"]
    columns: list[dict[str, str]] = []
    for study in studies:
        column = {"No Skill": f"{study['no_skill']['held_out']:.3f}"} if study["no_skill"] else {}
        for it in methods_of(results, study):
            if checkpoint := it["checkpoint"]:
                gain = checkpoint["gains"]["held_out"]["estimate"]
                remark = method_label(it, study).removeprefix(it["method"])
                remark += ", withheld" * ("withheld" in checkpoint["gains"]["held_out"])
                column[it["method"]] = f"{checkpoint['held_out']:.3f} ({gain:+.3f}){remark}"
        columns.append(column)
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(column.get(name, "") for column in columns)] for name in names]
    if rows:
        counts = ("{count} of {of}".format(**it["below_no_skill"]) for it in studies)
        rows.append(["below No Skill", *counts])
    headings = ["method", *(study_label(results, it) for it in studies)]
    note = f"At the reported round, with the gain over No Skill. {_SELECTION}"
    return _table("benchmarks", "Held-out scores by benchmark", note, headings, rows)


# The rounds, on the page and as CSV


def _rounds_context(results: Results, studies: list[tuple[StudySummary, Study]]) -> Row:
    return {
        "results": results,
        "studies": studies,
        "split_names": SPLIT_NAMES.values(),
        "study_label": study_label,
        "method_label": method_label,
        "methods_of": methods_of,
        "edit": _edit,
        "proposal": partial(_diff_lines, most=_PROPOSAL_CHARACTERS),
    }


def _edit(study: Study, record: Round) -> Row:
    """What a round changed in the skill."""
    old, new = study.before(record)[0], record.skill
    unread = (old.files | new.files).keys() - markdown_of(old).keys() - markdown_of(new).keys()
    text = diff(old, new)
    return {
        "text": text,
        "lines": list(_diff_lines(text, _ROUND_CHARACTERS)),
        "other_files": sorted(it for it in unread if old.files.get(it) != new.files.get(it)),
    }


def _diff_lines(text: str, most: int) -> Iterator[tuple[str, str]]:
    """The lines of a diff's first `most` characters, each after its CSS class."""
    for line in text[:most].splitlines():
        kind = "place" if line.startswith(("--- ", "+++ ")) and line.endswith(".md") else ""
        yield kind or _LINE_CLASSES.get(line[:1], ""), printable(line.expandtabs(4))
    if len(text) > most:
        yield "place", f"[{len(text) - most:,} more characters are left out]"


def rounds_table(results: AnyRow) -> pl.DataFrame:
    """A row for each method and round."""
    import polars as pl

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
    return pl.DataFrame(rows, schema=headings, orient="row", infer_schema_length=None)


# W&B


def _wandb_runs(results: Results, folder: StudyFolder) -> list[Upload]:
    """A run for each method, and then the analysis, with none of a model's words."""
    plan = folder.require_plan()
    naming, runs = Naming(folder, plan), []
    simulated, rows = any(it["simulated"] for it in results["methods"]), []
    stored = (it for method in results["methods"] for it in folder.rounds(plan, method["method"]))
    left_out = unscored(it.scores for it in stored)
    for method in results["methods"]:
        name, summary = method["method"], _method_summary(method)
        points = history(plan, folder.rounds(plan, name)[: len(method["rounds"])], left_out)
        rows.append({"method": name + " (simulated)" * simulated, **summary})
        run = Upload(
            heading=naming.method(name, simulated),
            data=json.dumps({"format": FORMAT, "rounds": points}),
            failed=not method["complete"],
            # The client drops the rows that a run has, so they would not set its summary again.
            summary={**(points[-1] if points else {}), **summary},
            history=points,
        )
        runs.append(run)
    below = {f"below_no_skill/{key}": it for key, it in results["below_no_skill"].items()}
    analysis = Upload(
        heading=naming.analysis(simulated),
        data=json.dumps({"format": FORMAT, "methods": rows, "rounds": _reached(results)}),
        failed=not results["complete"],
        summary={"complete": results["complete"], **below},
        tables={"methods": as_table(rows)},
    )
    return [*runs, analysis]


def _reached(results: Results) -> dict[str, int]:
    """Each method's last round, so that the run is logged again when its figures change."""
    return {method["method"]: len(method["rounds"]) - 1 for method in results["methods"]}


def _method_summary(method: AnyRow) -> Row:
    """Has every key, even without a value, so that no number of an earlier analysis stays."""
    reported = method["checkpoint"] or {}
    gains, retention = reported.get("gains", {}), reported.get("retention") or {}
    return {
        "complete": method["complete"],
        **{f"reported/{key}": reported.get(key) for key in ("round", *SPLITS)},
        **{
            f"reported/gain/{split}/{key}": gains.get(split, {}).get(key)
            for split in SPLITS
            for key in _INTERVAL
        },
        # Of a withheld verdict only the cause is sent, since its message quotes the user's command.
        "reported/verdict": gains.get("held_out", {}).get("verdict"),
        "reported/withheld": gains.get("held_out", {}).get("withheld", {}).get("cause"),
        **{f"retention/{key}": retention.get(key) for key in (*_INTERVAL, "class", "uncertain")},
    }
