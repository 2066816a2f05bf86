from collections.abc import Sequence


def briefing(demonstrations: Sequence[int]) -> str:
    return "You are shopping on a website. Reply with one action: search[words] or click[button]."
