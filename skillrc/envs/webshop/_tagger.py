"""The nouns of a title, by the spaCy model that the official reward uses."""

import json
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from skillrc._base.errors import InputError

_MODEL = "en_core_web_sm"
_INSTALL = f"python -m spacy download {_MODEL}"


class Tagger:
    def __init__(self) -> None:
        found = find_spec(_MODEL)
        if not (found and found.origin and find_spec("spacy")):
            raise InputError(
                f"WebShop's reward needs spaCy's tagger {_MODEL}. In the checkout, run: "
                f'pip install ".[webshop]" && {_INSTALL}'
            )
        package = Path(found.origin).parent
        self.name = f"{_MODEL}-{json.loads((package / 'meta.json').read_bytes())['version']}"
        self._folder = package / self.name

    def load(self) -> None:
        _pipeline(self._folder)

    def nouns(self, title: str) -> tuple[str, ...]:
        return _nouns(self._folder, title)


@cache
def _pipeline(folder: Path) -> Any:
    try:
        import spacy

        # These come after the tagger, and the attribute ruler needs none of them to find nouns.
        return spacy.load(folder, exclude=["parser", "senter", "ner", "lemmatizer"])
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"spaCy cannot load {folder} ({error}). Run: {_INSTALL}") from None


@lru_cache(maxsize=4096)
def _nouns(folder: Path, title: str) -> tuple[str, ...]:
    return tuple(it.text.lower() for it in _pipeline(folder)(title) if it.pos_ in ("NOUN", "PROPN"))
