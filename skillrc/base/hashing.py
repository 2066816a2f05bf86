"""Stable hashes, for keys and for repeatable random draws."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    """A 96-bit hash of JSON values. Stored keys are made with it, so it must never change."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's content. Stored keys are made with it too."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def uniform(*parts: object) -> float:
    """A number in [0, 1) that depends on the parts alone."""
    return int(digest(*parts)[:13], 16) / 16**13
