"""Mirrors a study to Weights & Biases, one run a cell. The study folder stays the truth."""

import netrc
import os
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import polars as pl

from skillrc._base.hashing import digest
from skillrc.report._results import Analysis
from skillrc.store._folder import StudyFolder
from skillrc.store._locks import lock
from skillrc.store._plan import Plan

Mode = Literal["online", "offline", "disabled"]
_METRICS = ("score", "steps", "calls", "invalid_actions", "tokens", "cost")


def default_mode() -> Mode:
    """Online only for someone who is logged in. W&B's own check would prompt, or call home."""
    asked = os.environ.get("WANDB_MODE")
    if asked == "disabled":
        return "disabled"
    if asked in ("offline", "dryrun"):
        return "offline"
    return "online" if logged_in() else "offline"


def logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    try:
        return host in netrc.netrc(os.environ.get("NETRC")).hosts
    except (OSError, netrc.NetrcParseError):
        return False


def mirror(
    folder: StudyFolder, analysis: Analysis, mode: Mode, project: str, entity: str | None
) -> None:
    if mode == "disabled":
        return
    home = folder.path.absolute() / "wandb"
    ((_, plan),) = analysis.outcomes.studies
    with lock(folder, "wandb"):
        for cell in plan.cells:
            rows = analysis.outcomes.table.filter(pl.col(k) == v for k, v in cell.levels.items())
            run_id = digest(plan.study, cell.levels, cell.keys[0])
            # An offline run cannot be resumed, so a cell is logged again only if it has changed.
            state = digest(mode, project, entity, rows["end"].to_list())
            marker = home / "mirrored" / f"{run_id}-{state}"
            if not marker.exists():
                where = {"mode": mode, "project": project, "entity": entity, "id": run_id}
                _log_cell(plan, cell.levels, rows, home, where)
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()


def _log_cell(
    plan: Plan,
    levels: dict[str, str],
    rows: pl.DataFrame,
    home: Path,
    where: dict[str, Any],
) -> None:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    simulated = rows["simulated"][0]
    scored = rows.filter(pl.col("score").is_not_null())
    run = wandb.init(
        **where,
        dir=home.parent,
        group=plan.study,
        job_type="cell",
        name=" ".join(levels.values()),
        tags=["simulated"] if simulated else None,
        config={
            **levels,
            "study": plan.study,
            "model": plan.executors[levels["executor"]].identity.get("model"),
            "simulated": simulated,
            "seed": plan.seed,
        },
        resume="allow" if where["mode"] == "online" else None,
        reinit="create_new",
        # The command line, the console and the git remote can all hold keys.
        settings=wandb.Settings(
            silent=True,
            console="off",
            disable_git=True,
            save_code=False,
            x_disable_meta=True,
            x_disable_stats=True,
            x_save_requirements=False,
            init_timeout=30,
            symlink=False,
        ),
    )
    try:
        for step, episode in enumerate(rows.select(_METRICS).iter_rows(named=True)):
            if episode["score"] is not None:
                known = {f"episode/{k}": v for k, v in episode.items() if v is not None}
                run.log(known, step=step)
        run.summary.update({"episodes": len(scored), "planned": len(rows)})
        for name in _METRICS:
            if len(scored) and not scored[name].null_count():
                run.summary[f"mean_{name}"] = scored[name].mean()
    finally:
        run.finish(exit_code=int(len(scored) < len(rows)))
