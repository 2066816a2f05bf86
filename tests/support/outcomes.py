def rows(executor="a", **arms):
    """Each arm is a list of scores, one a task. A task with `...` has no row."""
    return [
        {"executor": executor, "content": content, "task": f"t{task:03d}", "score": score}
        for content, scores in arms.items()
        for task, score in enumerate(scores)
        if score is not ...
    ]


def tagged(table, **columns):
    return [{**row, **columns} for row in table]


def find(table, **wanted):
    (row,) = (row for row in table if all(row.get(key) == value for key, value in wanted.items()))
    return row


def warning(results, kind):
    return " ".join(it["message"] for it in results["warnings"] if it["kind"] == kind)


def numbers(results):
    return {
        key: value
        for key, value in results.items()
        if key not in ("sources", "warnings", "next_step")
    }
