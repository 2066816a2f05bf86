"""skillrc's version, and that of the files that other programs read."""

import re

__version__ = "0.1.0"

RESULTS_FORMAT = 1
"""The format of results, `outcomes.csv` and `--json`. A study's records have their own."""


def is_later(version: str) -> bool:
    theirs, ours = ([*map(int, re.findall(r"\d+", it)[:3])] for it in (version, __version__))
    return theirs > ours
