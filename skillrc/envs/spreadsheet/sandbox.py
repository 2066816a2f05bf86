"""Sets up a sandbox with LibreOffice, and tests it before anything is paid for."""

import asyncio
import importlib.util
import json
import shutil
import sys
import tempfile
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from skillrc.base.errors import InputError, install_command
from skillrc.envs.spreadsheet.grading import confirm_office_works
from skillrc.sandbox.box import Kind, Limits, Sandbox, SandboxError

_T = TypeVar("_T")

_OFFICE_FOLDERS = ("/etc/fonts", "/etc/libreoffice", "/var/lib/libreoffice")
_ALTERNATIVES = (
    "Or use a container, with env.sandbox=docker or podman and env.image=NAME. To run a model's "
    "code with all your rights instead, set env.sandbox=none."
)
_SURVEY = """
import json, os, platform, subprocess
from importlib.metadata import version

office = subprocess.check_output([os.environ["SOFFICE"], "--version"], text=True)
with open("found.json", "w") as file:
    json.dump({
        "python": platform.python_version_tuple()[:2],
        "libraries": [version("openpyxl"), version("pandas")],
        "office": " ".join(office.split()[:2]),
        "seen": [it for it in json.load(open("outside.json")) if os.path.exists(it)],
    }, file)
"""


@dataclass(frozen=True)
class Tools:
    python: str
    """The versions of Python, openpyxl and pandas."""
    office: str


def office_sandbox(kind: Kind, image: str | None = None, hidden: tuple[Path, ...] = ()) -> Sandbox:
    """A sandbox in which $SOFFICE starts LibreOffice, on one thread."""
    readable = [*map(Path, _OFFICE_FOLDERS)]
    if office := _find_office():
        readable.append(office.parents[1] if office.parent.name == "program" else office)
    variables = (("MAX_CONCURRENCY", "1"), ("SOFFICE", "soffice" if image else str(office)))
    return Sandbox(kind, image, hidden, tuple(readable), variables)


@cache
def find_tools(sandbox: Sandbox, private: Path) -> Tools:
    """The versions of the tools in the sandbox. Raises if it shows the file `private`."""
    _require_installed(sandbox)
    with tempfile.NamedTemporaryFile() as canary:
        files = {"outside.json": json.dumps([canary.name, str(private)]).encode()}
        try:
            ran = run_blocking(sandbox.run(_SURVEY, files, "found.json", Limits(60, 2000)))
        except SandboxError as error:
            raise InputError(f"{error}\n{_remedy(sandbox)}") from None
    if ran.exit_code or not ran.result:
        raise InputError(_lacking(sandbox, ran.printed))
    found = json.loads(ran.result)
    if found["seen"] and sandbox.kind != "none":
        raise InputError(
            f"The sandbox does not hide {found['seen'][0]}. Keep it out of the folders of programs "
            "and libraries, and out of the image."
        )
    python = "Python {}.{}, openpyxl {}, pandas {}".format(*found["python"], *found["libraries"])
    return Tools(python, found["office"])


@cache
def confirm_tools_work(sandbox: Sandbox, limits: Limits) -> None:
    """Raise unless the libraries load within the limits and LibreOffice calculates."""

    async def attempt() -> None:
        ran = await sandbox.run("import openpyxl, pandas", {}, "nothing", limits)
        if ran.stopped:
            raise InputError(
                f"Merely importing pandas passes the limit on {ran.stopped}. "
                "Raise env.seconds or env.memory_mb."
            )
        if ran.exit_code:
            raise InputError(_lacking(sandbox, ran.printed))
        await confirm_office_works(sandbox)

    if not sandbox.is_container:
        # Some installers write no bytecode, and the sandbox would compile it for every script.
        with suppress(ImportError):
            importlib.import_module("pandas")
    try:
        run_blocking(attempt())
    except SandboxError as error:
        raise InputError(_lacking(sandbox, str(error))) from None


def run_blocking(work: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine to its end, whether or not this thread has a running event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass  # Here, Ctrl-C cancels the work.
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)


def _find_office() -> Path | None:
    found = shutil.which("soffice") or shutil.which("libreoffice")
    found = found or shutil.which("/Applications/LibreOffice.app/Contents/MacOS/soffice")
    return Path(found).resolve() if found else None


def _require_installed(sandbox: Sandbox) -> None:
    """Raise one `InputError` that names all that is missing."""
    missing = []
    libraries = ["openpyxl"] if sandbox.is_container else ["openpyxl", "pandas"]
    if not all(map(importlib.util.find_spec, libraries)):
        missing.append(f"its extra (run: {install_command('spreadsheet')})")
    if sandbox.is_container:
        if not shutil.which(sandbox.kind):
            missing.append(f"{sandbox.kind} on the PATH")
    elif not _find_office():
        missing.append("LibreOffice (on Debian or Ubuntu: apt install libreoffice-calc-nogui)")
    lacks_bubblewrap = sandbox.kind == "bubblewrap" and not shutil.which("bwrap")
    if lacks_bubblewrap:
        missing.append("a sandbox (on Linux: apt install bubblewrap)")
    if missing:
        message = f"env=spreadsheet needs {', and '.join(missing)}."
        raise InputError(f"{message} {_ALTERNATIVES}" if lacks_bubblewrap else message)


def _remedy(sandbox: Sandbox) -> str:
    if sandbox.is_container:
        return f"Start {sandbox.kind}, and build or pull {sandbox.image}. See docs/spreadsheet.md."
    if sandbox.kind == "none" or sys.platform != "linux":
        return "See docs/spreadsheet.md."
    return f"It needs bubblewrap 0.7 or later, and unprivileged user namespaces. {_ALTERNATIVES}"


def _lacking(sandbox: Sandbox, said: str) -> str:
    where = f"the image {sandbox.image}" if sandbox.is_container else "the sandbox"
    last = said.strip().rpartition("\n")[2]
    return (
        f"openpyxl, pandas or LibreOffice Calc does not work in {where} ({last}). "
        "Install them as docs/spreadsheet.md shows."
    )
