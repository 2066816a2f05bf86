"""The report's tables, as plain text in rows."""

from collections.abc import Iterator

from skillrc.evolve.report._labels import (
    SELECTION,
    SPLIT_NAMES,
    class_text,
    file_name,
    gain_text,
    method_label,
    methods_of,
    retention_text,
    study_label,
)
from skillrc.report._labels import Row, dollars
from skillrc.report._tables import Table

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
