"""Saves a view that compares one study's cells, or its methods. Runs in the worker."""

from typing import Any, Literal

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from skillrc.store.evolution import SPLITS
from skillrc.tracking.cells import STEP
from skillrc.tracking.process import report_progress
from skillrc.tracking.records import ATTRIBUTION, EVOLUTION, Address
from skillrc.tracking.runs import Server

_ROOM_TO_GROW = 500


def save_workspace(address: Address) -> str:
    """Saves the view, and returns its URL."""
    server = Server(address)
    runs = server.find()
    label = " (simulated)" if any(run.config.get("simulated") for run in runs) else ""
    kinds = {EVOLUTION: _curves, ATTRIBUTION: _items}
    own = (it for kind, it in kinds.items() if any(run.config.get(kind) for run in runs))
    sections = next(own, _sections)
    workspace = workspaces.Workspace(
        entity=str(server.address.entity),
        project=address.project,
        name=f"{address.study}{label}",
        sections=[
            workspaces.Section(name=name, panels=shown, is_open=True)
            for name, shown in sections(len(runs) + _ROOM_TO_GROW).items()
        ],
        runset_settings=workspaces.RunsetSettings(
            filters=[
                workspaces.Metric("Group") == address.study,
                workspaces.Config("study_id") == server.address.study_id,
            ]
        ),
    )
    workspace.save()
    report_progress()
    return str(workspace.url)


def _items(runs: int) -> dict[str, list[Any]]:
    return {
        "Effects": [
            panels.WeavePanelSummaryTable(table_name="effects"),
            panels.MediaBrowser(media_keys=["figures/forest"]),
        ]
    }


def _curves(runs: int) -> dict[str, list[Any]]:
    def lines(*metrics: str) -> list[Any]:
        return [panels.LinePlot(title=it, x=STEP, y=[it], max_runs_to_show=runs) for it in metrics]

    return {
        "Scores": lines(*SPLITS),
        "Gain over No Skill": lines(*(f"gain/{split}" for split in SPLITS)),
        "Reported checkpoints": [
            panels.WeavePanelSummaryTable(table_name="methods"),
            panels.MediaBrowser(media_keys=["figures/methods", "figures/retention"]),
        ],
        "Effort": lines("skill_tokens", "rollouts", "cost"),
    }


def _sections(runs: int) -> dict[str, list[Any]]:
    def bars(
        title: str, metric: str, by: str, how: Literal["mean", "sum"] = "mean"
    ) -> panels.BarPlot:
        # By default W&B draws from the first few runs only, which would change the means.
        return panels.BarPlot(
            title=title,
            metrics=[metric],
            groupby=panels.Config(by),
            groupby_aggfunc=how,
            groupby_rangefunc="none",
            max_runs_to_show=runs,
            max_bars_to_show=runs,
        )

    def table(name: str) -> panels.WeavePanelSummaryTable:
        return panels.WeavePanelSummaryTable(table_name=name)

    def figures(*names: str) -> panels.MediaBrowser:
        return panels.MediaBrowser(media_keys=[f"figures/{name}" for name in names])

    so_far = panels.LinePlot(
        title="Success so far in each cell (quick episodes end first)",
        y=["running/score"],
        title_x="Episodes finished",
        max_runs_to_show=runs,
    )
    return {
        "Success": [
            bars("Success by executor and content", "mean_score", "arm"),
            figures("scores"),
            table("means"),
            so_far,
        ],
        "Effects": [figures("forest"), table("effects"), table("gaps"), table("warnings")],
        "Cost": [
            bars("Dollars by executor", "cost", "executor", "sum"),
            bars("Dollars an episode", "mean_cost", "arm"),
            bars("Tokens an episode", "mean_tokens", "arm"),
        ],
        "Tasks": [table("tasks"), figures("changes")],
    }
