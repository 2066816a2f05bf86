import re

_WORD = re.compile(r"\w+|[^\w\s]")


def count_words(text: str) -> int:
    """Words and punctuation marks."""
    return len(_WORD.findall(text))
