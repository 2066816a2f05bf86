"""Our own text on subjects far from any task, in English and Chinese."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

LANGUAGES = ("en", "zh")


@cache
def read_corpus(language: str) -> Any:
    return json.loads(files(__name__).joinpath(f"{language}.json").read_bytes())


def corpus_text(language: str) -> str:
    subjects = read_corpus(language)["subjects"]
    return "\n".join(text for it in subjects for text in (*it["sentences"], *it["phrases"]))
