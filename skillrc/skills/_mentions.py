"""The files that a document points at. Every pattern here takes linear time."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import unquote

MARKDOWN = (".md", ".markdown", ".mdc", ".mdx")

_CODE = re.compile(r"``[^\n]{1,300}?``|`[^`]+`")
_BARE = r"(?:[^\s()<>\[\]]|\([^\s()]{0,50}\)){1,300}+"
# Markdown allows a space only between angle brackets, but people write it anyway.
_TARGET = rf"(?:<([^<>]{{1,300}})>|([\w ./-]{{1,100}}\.md(?=[)#])|{_BARE}))"
_LINK = re.compile(rf"(!\[[^\[\]]*)?\]\( ?{_TARGET}")
_DEFINITION = re.compile(rf"^() {{0,3}}\[[^\[\]^]+\]: *{_TARGET}")
_IMPORT = re.compile(r"(?<![^\s(*])@((?:[\w./~-]|\\ ){1,300})")
_NAME = re.compile(r"(?<![\w./~\\-])[\w./~\\-]{1,200}\.(?:md|markdown|mdc|mdx)(?![a-z\d])", re.I)
_WEB = re.compile(r"://[^\s)>`]+")
_SCHEME = re.compile(r"[a-z][a-z\d+.-]+:|//|www\.", re.I)
_OWN_FOLDER = re.compile(r"\$?\{(?:baseDir|CLAUDE_SKILL_DIR|SKILL_DIR)\}/")


class Mention(NamedTuple):
    target: str
    how: Literal["import", "link", "image", "name"]
    line: int


def mentions(text: str, fenced: frozenset[int]) -> Iterator[Mention]:
    """In reading order. Code can name a file, but a link or an import there is only an example."""
    for index, line in enumerate(text.split("\n")):
        line = _OWN_FOLDER.sub("", line)
        prose = "" if index in fenced else _CODE.sub(_blank, line)
        found: list[tuple[int, Mention]] = []
        for link in (*_LINK.finditer(prose), *_DEFINITION.finditer(prose)):
            target = (link[2] or link[3]).removeprefix("file://")
            if not _SCHEME.match(target) and (path := unquote(re.split("[#?]", target)[0])):
                found.append((link.start(), Mention(path, "image" if link[1] else "link", index)))
        for imported in _IMPORT.finditer(prose):
            path = imported[1].rstrip(".").replace("\\ ", " ")
            found.append((imported.start(), Mention(path, "import", index)))
        for name in _NAME.finditer(_WEB.sub(_blank, _LINK.sub(_blank, line))):
            found.append((name.start(), Mention(name[0], "name", index)))
        yield from (mention for _, mention in sorted(found))


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])
