"""The plan and the episodes, joined into one table."""

import polars as pl

from skillrc.store._plan import Plan
from skillrc.store._records import FORMAT, Episode

NOT_RUN = "not_run"
_MEASURES = {
    "score": pl.Float64,
    "steps": pl.Int64,
    "calls": pl.Int64,
    "invalid_actions": pl.Int64,
    "empty_replies": pl.Int64,
    "truncated_replies": pl.Int64,
    "prompt_tokens": pl.Int64,
    "cached_tokens": pl.Int64,
    "output_tokens": pl.Int64,
    "cost": pl.Float64,
}


def outcomes_table(plan: Plan, episodes: dict[str, Episode]) -> pl.DataFrame:
    """A row for every slot, in playing order. One without a finished episode has no score."""
    slots = list(plan.slots())
    found = [episodes.get(slot.key) for slot in slots]
    cells = [plan.cells[slot.cell] for slot in slots]
    tasks = [plan.tasks[slot.task] for slot in slots]
    simulated = [name for name, it in plan.executors.items() if it.identity.get("simulated")]
    table = pl.DataFrame(
        [
            *(pl.Series(name, [cell.levels[name] for cell in cells]) for name in cells[0].levels),
            pl.Series("task", [task.id for task in tasks]),
            pl.Series("family", [task.family for task in tasks]),
            pl.Series("cluster", [task.cluster for task in tasks]),
            pl.Series("repeat", [slot.repeat for slot in slots]),
            pl.Series("end", [episode.end if episode else NOT_RUN for episode in found]),
            *(
                pl.Series(name, [getattr(episode, name, None) for episode in found], dtype)
                for name, dtype in _MEASURES.items()
            ),
            pl.Series("skill_tokens", [plan.cells[s.cell].skill_tokens[s.task] for s in slots]),
            pl.Series("model", [(e and " + ".join(e.models)) or None for e in found], pl.String),
            pl.Series("episode", [slot.key for slot in slots]),
        ]
    )
    # A stand-in server gives itself away by the model that it reports.
    reports_simulated = pl.col("model").str.starts_with("simulated").any().over("executor")
    return table.with_columns(
        tokens=pl.col("prompt_tokens") + pl.col("output_tokens"),
        simulated=pl.col("executor").is_in(simulated) | reports_simulated,
        format=FORMAT,
    )
