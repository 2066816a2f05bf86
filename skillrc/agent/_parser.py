from skillrc.executors._reasoning import without_reasoning


def first_line(reply: str) -> str:
    """The line that counts, without its `>`. Empty if there is none."""
    answer = without_reasoning(reply).rpartition("</think>")[2]
    return answer.strip().partition("\n")[0].removeprefix(">").strip()


def is_thought(line: str) -> bool:
    return line.lower().startswith("think:")
