"""Checks each control, as it was really sent, against the true skill."""

from collections.abc import Iterator
from functools import cache

from skillrc.report._labels import Row
from skillrc.skills._placebo import describe_control
from skillrc.skills._scramble import Item
from skillrc.sources._outcomes import SharedPlan
from skillrc.store._plan import Plan


def footprint(plan: Plan) -> Iterator[Row]:
    """A row for each executor and control. Counts are the worst over the tasks."""
    if isinstance(plan, SharedPlan):
        yield from plan.footprint
        return

    @cache
    def item_counts(true: int, control: int) -> tuple[int, int, int]:
        item, text = Item.parse(plan.items[true]), plan.items[control]
        described = describe_control([plan.items[true]], [text])
        pairs = item.surviving(text[len(item.tag) :].split()) if item.can_scramble else []
        return len(pairs), described.filler_words, len(described.kept)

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
        counts = [
            map(sum, zip(*map(item_counts, plan.blocks[true], plan.blocks[control]), strict=True))
            for true, control, _ in distinct
        ]
        pairs, filler, kept = map(max, zip(*counts, strict=True))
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
            "surviving_pairs": pairs,
            "filler_words": filler,
            "unscrambled_items": kept,
        }
