"""Imports a user's Python object, named as `file.py:name` or `package.module:name`."""

import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

from skillrc._base.hashing import digest
from skillrc._base.secrets import redact

OBJECT = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<name>\w+)")


def import_file(file: Path) -> ModuleType:
    """By path, since a file called random.py must not meet the module of that name."""
    spec = importlib.util.spec_from_file_location(f"_user_{digest(str(file))}", file)
    assert spec
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    # Cached bytecode would hide an edit that keeps the file's size and second.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def described(error: BaseException) -> str:
    return redact(f"{type(error).__name__}: {error}")[:300]
