import re

# An unclosed block was cut off by the token limit, and holds no answer either.
_REASONING = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)


def without_reasoning(reply: str) -> str:
    return _REASONING.sub("", reply)
