"""Checks the controls' lengths against what the servers counted."""

from collections.abc import Iterator

import polars as pl

from skillrc.report._labels import Row
from skillrc.report._panel import Part
from skillrc.store._plan import Notice

_TOLERANCE = 0.005


def confirmation(audit: Row, parts: list[Part]) -> Row:
    """A pair's first prompts differ in the skill block alone."""
    tokens, arm = pl.col("first_prompt_tokens"), pl.col("content")
    difference = tokens.filter(arm == audit["content"]).mean() - tokens.filter(arm == "true").mean()
    differences = [
        abs(value)
        for part in parts
        for panel in part.all_panels
        if panel.executor == audit["executor"]
        for value in panel.all_rows.group_by("task", "demo_pair").agg(off=difference)["off"]
        if value is not None
    ]
    return {"reported_off": round(max(differences)) if differences else None}


def token_warnings(audits: list[Row]) -> Iterator[Notice]:
    for row in audits:
        expected = max(row["tokens_off"] or 0, _TOLERANCE * row["tokens"], 1)
        if (row["reported_off"] or 0) > expected:
            yield Notice(
                kind="reported_tokens",
                message=f"{row['executor']}: by the server's count, {row['content']} is up to "
                f"{row['reported_off']} tokens off the skill's length. Its tokenizer may not be "
                "the one that the control was matched with.",
            )
