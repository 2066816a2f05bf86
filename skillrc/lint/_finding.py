from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from skillrc._base.secrets import redact

Kind = Literal["hard_coded", "unconditioned", "global_rule", "leak", "refused_command"]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    file: Path
    line: int
    message: str
    model_judged: bool = False


def printable(text: str, most: int) -> str:
    """A user's or a model's words on one line, with no control code and no key."""
    plain = " ".join("".join(c if c.isprintable() else " " for c in redact(text)).split())
    return plain if len(plain) <= most else f"{plain[: most - 3]}..."


def quoted(text: str) -> str:
    return '"' + printable(text.strip("`'\"“”‘’* "), 60) + '"'  # noqa: RUF001
