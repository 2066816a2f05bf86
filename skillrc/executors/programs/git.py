"""Runs git on one repository, whatever the user's variables and settings say."""

import os
import subprocess
from pathlib import Path

_SETTINGS = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "core.quotePath=false")


class GitError(OSError):
    pass


def git(git_dir: Path, *arguments: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
    """The command's output. `git_dir` is a `.git` folder, or the file that points to one."""
    variables = {name: it for name, it in os.environ.items() if not name.startswith("GIT_")}
    variables |= {
        "GIT_DIR": str(git_dir),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
        # A partial clone would fetch what it lacks.
        "GIT_ALLOW_PROTOCOL": "",
    }
    if index:
        variables["GIT_INDEX_FILE"] = str(index)
    settings = (word for it in _SETTINGS for word in ("-c", it))
    try:
        ran = subprocess.run(
            ["git", *settings, *arguments],
            input=stdin,
            capture_output=True,
            cwd=git_dir.parent,
            env=variables,
        )
    except FileNotFoundError:
        raise GitError("git is not installed") from None
    if ran.returncode:
        reason = ran.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
        raise GitError(f"git {arguments[0]} failed with: {reason}")
    return ran.stdout
