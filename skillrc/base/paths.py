"""Where a path really leads."""

import os
from pathlib import Path


def real_path(path: Path) -> Path:
    """Like Path.resolve, but accepts a loop of symlinks and a name that cannot be encoded."""
    try:
        return Path(os.path.realpath(path))
    except ValueError:
        return real_path(path.parent) / path.name
