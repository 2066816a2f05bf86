"""What the report says where the effects are a judge's preferences."""

from collections.abc import Collection
from functools import partial

from skillrc.audit.schema import CONTRASTS, Results
from skillrc.report.labels import row_label, spaced
from skillrc.report.model import Column, Table


def meaning(effects: Collection[str]) -> str:
    """For the note under the effects."""
    pairs = (f"{spaced(k)}: {a} against {b}" for k, (a, b) in CONTRASTS.items() if k in effects)
    return (
        f"Each is the share of its own duels won less the share lost ({'; '.join(pairs)}), so "
        "they do not add up"
    )


def table(results: Results) -> Table:
    columns = [
        Column("executor", partial(row_label, results), numeric=False),
        Column.word("effect"),
        *map(Column.number, ("won", "tied", "lost")),
        *(Column.number(name, ".0%") for name in ("orders_disagree", "longer_won")),
    ]
    note = (
        "Each is judged in both orders. Opposite choices make a tie, and a win in only one order "
        "counts half in the effect. Longer won: of those with a winner and unequal lengths."
    )
    return Table.of("preferences", "Duels", note, results.get("preferences", []), columns)


def methods(results: Results) -> list[str]:
    if not (rows := results.get("preferences")):
        return []
    duels = sum(it["duels"] for it in rows)
    split = sum(it["duels"] * (it["orders_disagree"] or 0) for it in rows) / max(duels, 1)
    return [
        "Episodes had no score of their own. For each effect, a model compared the work of its two "
        "arms on each run of a task, blind and in both orders, giving the better 1 and each of two "
        "equals 0.5. The effect is thus the chance of being preferred less that of the opposite.",
        f"The two orders disagreed in {split:.0%} of {duels:,} duels, and an effect counted as "
        "equivalent only if it would have with those going either way.",
    ]
