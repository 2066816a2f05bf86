"""Decides which tasks of an incomplete study can be analysed without bias."""

import polars as pl

from skillrc.store._outcomes import NOT_RUN


def usable_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows, of one executor and in playing order, whose task finished in every arm."""
    # An arm that never worked must not take the others with it.
    rows = rows.filter(pl.col("score").is_not_null().any().over("content"))
    whole = pl.col("score").is_not_null().all().over("task")
    if (rows["end"] == NOT_RUN).any():
        # Where a study was cut off, the tasks that did finish are the short, winning ones.
        return rows.filter((~whole).cum_sum() == 0)
    return rows.filter(whole)
