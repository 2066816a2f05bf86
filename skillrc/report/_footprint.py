"""Checks each control, as it was really sent, against the true skill."""

from collections.abc import Iterator
from functools import cache

from skillrc.report._labels import Row
from skillrc.skills._audit import Audit, audit
from skillrc.sources._outcomes import SharedPlan
from skillrc.store._plan import Plan


def footprint(plan: Plan) -> Iterator[Row]:
    """A row for each executor and control. Counts are the worst over the tasks."""
    if isinstance(plan, SharedPlan):
        yield from plan.footprint
        return
    audited = cache(lambda true, control: audit(plan.block(true), plan.block(control)))
    true_tokens = {
        (cell.levels["executor"], block): tokens
        for cell in plan.cells
        if cell.levels["content"] == "true"
        for block, tokens in zip(cell.selected, cell.skill_tokens, strict=True)
    }
    sent: dict[tuple[str, str], set[tuple[int, int, int]]] = {}
    for cell in plan.cells:
        if cell.levels["content"] not in ("none", "true"):
            blocks = zip(cell.selected, cell.sent, cell.skill_tokens, strict=True)
            sent.setdefault((cell.levels["executor"], cell.levels["content"]), set()).update(blocks)
    for (executor, content), distinct in sent.items():
        audits = [audited(true, control) for true, control, _ in distinct]
        misses = [
            abs(tokens - true_tokens[executor, true])
            for true, _, tokens in distinct
            if (executor, true) in true_tokens
        ]
        yield {
            "executor": executor,
            "content": content,
            "tokenizer": plan.executors[executor].tokenizer,
            "tokens": max(tokens for _, _, tokens in distinct),
            "tokens_off": max(misses, default=None),
            **dict(zip(Audit._fields, map(max, zip(*audits, strict=True)), strict=True)),
        }
