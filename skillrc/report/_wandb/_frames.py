"""Data frames as W&B's tables."""

from typing import Literal

import polars as pl

from skillrc._wandb.records import Table


def as_table(frame: pl.DataFrame) -> Table:
    columns = {name: _kind(kind) for name, kind in frame.schema.items()}
    return Table(columns=columns, rows=frame.fill_nan(None).rows())


def _kind(kind: pl.DataType) -> Literal["text", "number", "flag"]:
    return "number" if kind.is_numeric() else "flag" if kind == pl.Boolean else "text"
