"""Words and numbers as the terminal and the figures show them."""

from skillrc.report._decompose import Row


def executor_label(results: Row, name: str) -> str:
    simulated = any(it["executor"] == name and it["simulated"] for it in results["executors"])
    return f"{name} (simulated)" if simulated and "simulated" not in name else name


def row_label(results: Row, row: Row) -> str:
    label = executor_label(results, row["executor"])
    if "reference" in row:
        label += f" - {executor_label(results, row['reference'])}"
    return ", ".join([label, *(f"{key}={level}" for key, level in row.get("where", {}).items())])


def interval_text(row: Row) -> str:
    return f"[{row['low']:+.3f}, {row['high']:+.3f}]"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"
