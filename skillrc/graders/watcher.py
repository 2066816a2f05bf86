"""The `sitecustomize` of a sealed check's Python: logs what the check's own code looks for.

It runs in whatever Python the user has, so it needs only the standard library of 3.8.
"""

# ruff: noqa: PTH100, PTH118, PTH120, PTH123, PTH208
from __future__ import annotations

import os
import sys

_HERE = os.path.dirname(__file__)
_LIBRARY = os.path.dirname(os.__file__)
_OF_A_LOOKUP = ("os.py", "_collections_abc.py", "<frozen os>", "<frozen _collections_abc>")
_stat, _getitem = os.stat, type(os.environ).__getitem__
_own: set[str] = set()
_logged: set[tuple[str, str]] = set()


def _is_the_checks(*, of_a_variable: bool = False) -> bool:
    """Whether the check itself is asking, and not an import, a package or the agent's code."""
    frame = sys._getframe(2).f_back
    while frame:
        file = frame.f_code.co_filename
        is_standard = file.startswith((_LIBRARY, "<frozen")) and "-packages" not in file
        asks_for_another = file.endswith(_OF_A_LOOKUP) if of_a_variable else is_standard
        if "importlib" in file or not asks_for_another:
            return file in _own
        frame = frame.f_back
    return False


def _log(kind: str, name: str, *entries: str) -> None:
    if (kind, name) not in _logged:
        _logged.add((kind, name))
        with open(os.path.join(_HERE, "log"), "ab") as log:
            log.write(os.fsencode("\0".join((kind, name, *entries)) + "\0\0"))


def _look_at(path: object, *, lists: bool = False) -> None:
    try:
        if not (isinstance(path, (str, bytes, os.PathLike)) and _is_the_checks()):
            return
        name = os.path.abspath(os.fsdecode(path))
        try:
            # The sandbox covers a file with /dev/null.
            is_there = _stat(name).st_rdev == 0
        except OSError:
            is_there = False
        if not is_there:
            _log("missing", name)
        elif lists:
            _log("listed", name, *os.listdir(name))
    except (OSError, ValueError):
        pass


def _making(path: object) -> None:
    if isinstance(path, (str, bytes, os.PathLike)) and _is_the_checks():
        name = os.path.abspath(os.fsdecode(path))
        if ("missing", name) in _logged and os.access(os.path.dirname(name), os.W_OK):
            _log("made", name)


def _audit(event: str, arguments: tuple[object, ...]) -> None:
    if event == "open" and not (isinstance(arguments[2], int) and arguments[2] & os.O_CREAT):
        # os.open, which has no mode, does not tell what folder a name is relative to.
        if arguments[1] is not None or str(arguments[0]).startswith("/"):
            _look_at(arguments[0])
    elif event == "os.mkdir" and arguments[2] == -1:
        _making(arguments[0])
    elif event in ("os.listdir", "os.scandir"):
        _look_at(arguments[0] or ".", lists=True)


class _WatchedStat:
    """`os.stat` raises no audit event. Unlike a function, this does not bind in a class."""

    def __call__(self, path: str, **options: bool) -> os.stat_result:
        if options.get("dir_fd") is None:
            _look_at(path)
        return _stat(path, **options)


def _missed(name: str) -> None:
    if _is_the_checks(of_a_variable=True):
        _log("variable", name)


def _watched_getitem(environ: os._Environ[str], name: str) -> str:
    try:
        return _getitem(environ, name)
    except KeyError:
        _missed(os.fsdecode(name))
        raise


def _start() -> None:
    with open(os.path.join(_HERE, "own"), "rb") as own:
        _own.update(os.fsdecode(own.read()).split("\0"))
    sys.addaudithook(_audit)
    os.stat = _WatchedStat()  # type: ignore[assignment]
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able.add(os.stat)
    type(os.environ).__getitem__ = _watched_getitem  # type: ignore[method-assign]
    # The user's Python may have one of its own.
    sys.path.remove(_HERE)
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _start()
