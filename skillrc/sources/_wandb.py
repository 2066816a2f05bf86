"""Reads a study back from W&B, and only if its runs fit together."""

import json

from skillrc._base.errors import InputError
from skillrc._wandb.address import Address
from skillrc._wandb.login import require_login
from skillrc._wandb.process import ask
from skillrc._wandb.records import ANALYSIS, Listed, Pulled, WandbError, check_format
from skillrc.sources._shared import Manifest, unpack
from skillrc.sources._studies import Study

_SYNC = "run skillrc wandb sync on its folder."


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
    return unpack(where, manifest, rows)


def _problem(run: Listed | None, expected: str) -> str | None:
    if run is None:
        return "is missing"
    if run.summary.get("data") != expected:
        return "is not the one that was analysed"
    return "has lost its outcomes, or they are damaged" if run.data is None else None
