"""Packs a study for W&B, and reads it back if its runs fit together."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from skillrc.base.errors import InputError
from skillrc.sources.outcomes import SCHEMA, SharedPlan, conform
from skillrc.sources.studies import Study, block_hashes, identity_hashes
from skillrc.store.plan import Notice, PlannedExecutor, Standing
from skillrc.store.records import Frozen
from skillrc.tracking.process import ask, require_login
from skillrc.tracking.records import (
    ANALYSIS,
    FORMAT,
    Address,
    Listed,
    Pulled,
    WandbError,
    check_format,
)

# Named one by one, since an identity may hold a command line or parts of a request.
_IDENTITY_KEYS = ("model", "revision", "temperature", "simulated")
_LONGEST_CAUSE = 200
_SYNC = "run skillrc wandb sync on its folder."


class Manifest(Frozen):
    """All of a study but its rows."""

    format: int = FORMAT
    plan: SharedPlan
    notices: list[Notice]
    standing: Standing | None = None
    cells: dict[str, str]
    """From the id of each of the plan's cells, in order, to the digest of its rows."""


def shareable(study: Study, footprint: Sequence[dict[str, Any]]) -> Study:
    """A copy of a study without the skill's text or a server's error text."""
    plan = study.plan
    executors = {
        name: PlannedExecutor(
            identity={key: it.identity[key] for key in _IDENTITY_KEYS if key in it.identity},
            tokenizer=it.tokenizer,
        )
        for name, it in plan.executors.items()
    }
    # Every other field goes along, because any of them may bear on the numbers.
    bare: dict[str, Any] = {"executors": executors, "items": (), "blocks": ()}
    bare["warnings"] = tuple(map(_without_items, plan.warnings))
    shared = SharedPlan(
        **{**dict(plan), **bare},
        block_hashes=block_hashes(plan),
        identity_hashes=identity_hashes(plan),
        footprint=tuple(footprint),
    )
    # What follows the colon is a server's or an exception's own text, which may quote the prompt.
    cause = pl.col("error").str.replace(r"(?s)(: |\n).*", ".").str.head(_LONGEST_CAUSE)
    return replace(study, plan=shared, table=study.table.with_columns(cause))


def _without_items(notice: Notice) -> Notice:
    if notice.kind != "unscrambled_items":
        return notice
    return Notice(kind=notice.kind, message=notice.message.partition(': "')[0] + ".")


def pack_rows(rows: pl.DataFrame) -> str:
    packed = {"format": FORMAT, "columns": rows.columns, "data": rows.rows()}
    return json.dumps(packed, separators=(",", ":"))


def pull_study(address: Address) -> Study:
    require_login(str(address))
    try:
        return study_of(Pulled.model_validate(ask("pull", address)))
    except WandbError as error:
        raise InputError(
            f"{address} cannot be read from W&B ({error}). Check the network, WANDB_BASE_URL "
            "and your login."
        ) from None


def study_of(pulled: Pulled) -> Study:
    where = str(pulled.address)
    runs = {run.part: run for run in sorted(pulled.runs, key=lambda run: run.launch)}
    analysis = runs.get(ANALYSIS)
    if analysis is None or analysis.data is None:
        raise InputError(
            f"{where} has no analysis in W&B. If the study is running, wait for its end. "
            f"Otherwise {_SYNC}"
        )
    check_format(json.loads(analysis.data)["format"], where)
    manifest = Manifest.model_validate_json(analysis.data)
    if any(run.launch > analysis.launch for run in runs.values()):
        raise InputError(
            f"{where} has gone on since its last analysis in W&B. If the study is running, wait "
            f"for its end. Otherwise {_SYNC}"
        )
    rows, problems = {}, []
    for (part, expected), cell in zip(manifest.cells.items(), manifest.plan.cells, strict=True):
        if problem := _problem(runs.get(part), expected):
            problems.append(f"the run of {' '.join(cell.levels.values())} {problem}")
        else:
            rows[part] = str(runs[part].data)
    if problems:
        raise InputError(
            f"{where} lacks {len(problems)} of its {len(manifest.cells)} cells: {problems[0]}. "
            f"Unless the study is running, {_SYNC}"
        )
    return _unpack(where, manifest, rows)


def _problem(run: Listed | None, expected: str) -> str | None:
    if run is None:
        return "is missing"
    if run.summary.get("data") != expected:
        return "is not the one that was analysed"
    return "has lost its outcomes, or they are damaged" if run.data is None else None


def _unpack(where: str, manifest: Manifest, packed_rows: Mapping[str, str]) -> Study:
    plan = manifest.plan
    kinds = {**SCHEMA, **dict.fromkeys([*plan.cells[0].levels, "setup"], pl.String())}
    tables = []
    for cell in manifest.cells:
        packed = json.loads(packed_rows[cell])
        check_format(packed["format"], where)
        columns = zip(packed["columns"], zip(*packed["data"], strict=True), strict=True)
        series = [pl.Series(name, values, kinds[name]) for name, values in columns if name in kinds]
        tables.append(conform(pl.DataFrame(series)))
    table = pl.concat(tables).sort("position", "repeat", maintain_order=True)
    return Study(where, None, plan, table, manifest.notices, manifest.standing)
