"""The nouns of a title, by the spaCy model that the official reward uses."""

import json
import shlex
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillrc.base.errors import InputError, install_command
from skillrc.base.files import write_atomically

if TYPE_CHECKING:
    from skillrc.envs.webshop.catalogue import Catalogue

_MOST_TAGGED_AHEAD = 2000
_MODEL = "en_core_web_sm"
OFFICIAL = f"{_MODEL}-3.3.0"
# Its own requirement would bring back an old spaCy, which it does not need.
INSTALL = f"{shlex.quote(sys.executable)} -m spacy download {OFFICIAL} --direct --no-deps"


class Tagger:
    def __init__(self) -> None:
        found = find_spec(_MODEL)
        if not (found and found.origin and find_spec("spacy")):
            raise InputError(
                f"WebShop's reward needs spaCy's tagger {_MODEL}. Run: "
                f"{install_command('webshop')} && {INSTALL}"
            )
        package = Path(found.origin).parent
        self.name = f"{_MODEL}-{json.loads((package / 'meta.json').read_bytes())['version']}"
        self._folder = package / self.name

    def nouns(self, titles: Sequence[str]) -> list[list[str]]:
        return [
            [word.text.lower() for word in title if word.pos_ in ("NOUN", "PROPN")]
            for title in _pipeline(self._folder).pipe(titles)
        ]


class Titles:
    """Each title's nouns. spaCy loads slowly, so a small shop's are cached beside its index."""

    def __init__(self, tagger: Tagger, catalogue: "Catalogue") -> None:
        self._tagger = tagger
        self._known: dict[str, list[str]] = {}
        if len(catalogue.asins) > _MOST_TAGGED_AHEAD:
            return
        file = catalogue.folder / f"nouns-{tagger.name}.json"
        try:
            self._known = json.loads(file.read_bytes())
        except (OSError, ValueError):
            titles = [catalogue.product(asin).title for asin in catalogue.asins]
            self._known = dict(zip(titles, tagger.nouns(titles), strict=True))
            with suppress(OSError):
                write_atomically(file, json.dumps(self._known))

    def nouns(self, title: str) -> list[str]:
        if title not in self._known:
            self._known[title] = self._tagger.nouns([title])[0]
        return self._known[title]


@cache
def _pipeline(folder: Path) -> Any:
    try:
        import spacy

        with warnings.catch_warnings():
            # Of a model made for an older spaCy, as the official one is.
            warnings.filterwarnings("ignore", message=r"\[W095\]")
            # None of these changes which words are nouns.
            return spacy.load(folder, exclude=["parser", "senter", "ner", "lemmatizer"])
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"spaCy cannot load {folder} ({error}). Run: {INSTALL}") from None
