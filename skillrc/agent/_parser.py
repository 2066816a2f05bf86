import re

# An unclosed block was cut off by the token limit, and holds no answer either.
_REASONING = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)


def first_line(reply: str) -> str:
    """The line that counts, without its `>`. Empty if there is none."""
    answer = _REASONING.sub("", reply).rpartition("</think>")[2]
    return answer.strip().partition("\n")[0].removeprefix(">").strip()


def is_thought(line: str) -> bool:
    return line.lower().startswith("think:")
