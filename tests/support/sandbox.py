"""Lets the quick tests run where bubblewrap does not. What the seal hides is tested as `slow`."""

import os
import sys

from skillrc.base.errors import InputError
from skillrc.sandbox.seal import confirm_works

_STAND_IN = '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done\nshift\nexec "$@"\n'


def stand_in_if_needed(folder):
    """Put a `bwrap` on the PATH that only starts its command, unless the real one works."""
    try:
        if sys.platform == "linux":
            confirm_works("bubblewrap", "")
    except InputError:
        folder.mkdir(exist_ok=True)
        (folder / "bwrap").write_text(_STAND_IN)
        (folder / "bwrap").chmod(0o755)
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
