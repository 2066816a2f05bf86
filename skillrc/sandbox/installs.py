"""Finds the files that a program needs in order to run: its install, and a script's imports."""

import ast
import os
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from site import getuserbase

from skillrc.sandbox.view import links_to

_CODE = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".R", ".jl")
_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec", "include", "conf", "pyvenv.cfg")
_OF_A_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_FOLDER_VARIABLES = ("LD_LIBRARY_PATH", "NODE_PATH", "JAVA_HOME", "SSL_CERT_DIR")
CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_SYSTEM_PROGRAMS = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_RELATIVE_IMPORT = re.compile(
    r"""(?:\bfrom|\bimport|\brequire|\brequire_relative)[\s(]*["'](\.{1,2}/[^"'\n]+)["']"""
)
_IMPORT = re.compile(r"^\s*(?:from|import) (\w[\w.]*)", re.M)
_IMPORT_EACH = """
import contextlib, sys
for name in sys.argv[1:]:
    with contextlib.suppress(BaseException):
        __import__(name)
"""
_LONGEST_SCRIPT = 2_000_000


def needed_by(programs: Iterable[Path], variables: Mapping[str, str]) -> set[Path]:
    """These programs or scripts, the installed tools, and all that they load."""
    found = _installs(programs, variables)
    return found | _imports(programs, _import_roots(found, variables))


def searched_by(
    programs: Iterable[Path], variables: Mapping[str, str], folder: Path | None = None
) -> set[Path]:
    """The code that lies on a search path and in no install, as an editable package does.

    In a task's `folder`, it takes in the single modules beside a project's packages.
    """
    roots = _import_roots(_installs(programs, variables), variables)
    folders = _folders(variables.get("PATH", os.defpath))
    within = (it for it in roots if folder and it.resolve().is_relative_to(folder))
    return {
        *(it for root in within for it in root.glob("*.py") if not it.name.startswith("test")),
        *(it for root in roots for it in _packages_in(root)),
        *(it for it in folders if not _is_of_an_install(it)),
    }


def modules_of(scripts: Iterable[Path]) -> set[Path]:
    """These scripts, and the user's own code that they import."""
    return _imports(scripts, _folders(os.environ.get("PYTHONPATH", "")))


def _installs(programs: Iterable[Path], variables: Mapping[str, str]) -> set[Path]:
    found = set(_tools(variables.get("PATH", os.defpath)))
    for name in (*_FOLDER_VARIABLES, *CERTIFICATES):
        found.update(_folders(variables.get(name, "")))
    for program in set(programs):
        found.update(_install_of(program))
    return found - {it for it in _folders(variables.get("PATH", "")) if not _is_of_an_install(it)}


def _is_of_an_install(folder: Path) -> bool:
    signs = (folder.parent / it for it in ("pyvenv.cfg", "conda-meta"))
    return "node_modules" in folder.parts or any(map(os.path.exists, signs))


def _import_roots(installs: Iterable[Path], variables: Mapping[str, str]) -> list[Path]:
    libraries = [*(it for it in installs if it.name == "lib"), Path(getuserbase(), "lib")]
    sites = [site for it in libraries for site in it.glob("python*/site-packages")]
    return [*_folders(variables.get("PYTHONPATH", "")), *_editable_installs(sites)]


def compile_libraries(
    programs: Sequence[Path], also: Sequence[str], variables: Mapping[str, str]
) -> None:
    """If the first program is Python's, import once the libraries that the scripts import.

    Some installers write no bytecode, and a sealed program cannot, so each run would compile it.
    """
    python = _interpreter_of(programs[0]) or programs[0]
    if not python.name.startswith("python") or variables.get("PYTHONDONTWRITEBYTECODE"):
        return
    texts = map(_text_of, _imports(programs, ()))
    names = {it for text in texts for it in _IMPORT.findall(text)} | {*also}
    if names := {it for it in names if it.partition(".")[0] not in sys.stdlib_module_names}:
        with suppress(OSError, subprocess.TimeoutExpired):
            command = [str(python), "-I", "-c", _IMPORT_EACH, *sorted(names)]
            subprocess.run(command, input=b"", capture_output=True, env=variables, timeout=600)


def mentioned_in(script: Path, folder: Path) -> list[Path]:
    """The files and folders in `folder` whose names occur in a script's text."""
    if not (words := set(re.findall(r"[\w.-]+", _text_of(script)))):
        return []
    return [it for it in folder.iterdir() if it.name in words and it.name[0] != "."]


def linked_from(folder: Path | None) -> Iterator[Path]:
    """Where the absolute links in a task's folder lead, but for those among an agent's settings."""
    for parent, folders, names in os.walk(folder) if folder else ():
        folders[:] = [it for it in folders if not it.startswith(".")]
        for link in (Path(parent, it) for it in (*folders, *names) if not it.startswith(".")):
            if link.is_symlink() and link.readlink().is_absolute():
                yield link.readlink()


def _folders(listed: str) -> list[Path]:
    return [Path(it) for it in listed.split(os.pathsep) if it.startswith("/")]


@lru_cache(maxsize=8)
def _tools(path: str) -> frozenset[Path]:
    found: set[Path] = set()
    for folder in _folders(path):
        if str(folder) in _SYSTEM_PROGRAMS:
            continue
        found.update([folder, *_prefix_of(folder)])
        with suppress(OSError):
            # As pipx, uv and npm leave them.
            for link in filter(Path.is_symlink, folder.iterdir()):
                found.update(_install_of(link) if link.is_file() else ())
    return frozenset(found)


def _install_of(program: Path) -> Iterator[Path]:
    yield from (program, *_node_modules(program))
    steps = (program, *(Path(link) for link, _ in links_to(str(program))), program.resolve())
    for folder in {it.parent for it in steps}:
        yield from _prefix_of(folder)
    if (interpreter := _interpreter_of(program)) and not _text_of(interpreter, 500):
        yield from _install_of(interpreter)


def _interpreter_of(program: Path) -> Path | None:
    # pip writes the second form where the first would be too long.
    found = re.match(r"#!(?:/bin/sh\n'''exec' [\"']?)? ?(/[^\s\"']+)", _text_of(program, 500))
    return Path(found[1]) if found else None


def _node_modules(program: Path) -> list[Path]:
    return [it for it in program.resolve().parents if it.name == "node_modules"][-1:]


def _prefix_of(folder: Path) -> Iterator[Path]:
    """The parts of the install that a folder of programs belongs to."""
    prefix = folder.parent
    is_venv = os.path.exists(prefix / "pyvenv.cfg")  # noqa: PTH110
    if folder.name == "shims" or any(os.path.isdir(prefix / it) for it in ("conda-meta", "Cellar")):  # noqa: PTH112
        yield prefix
    elif folder.name == "bin" and (is_venv or prefix not in (Path.home(), Path.cwd())):
        # Never the whole prefix, as a virtual environment may be made in a project's own folder.
        yield from (prefix / it for it in _OF_A_PREFIX)
        yield from [prefix / "share"] * (prefix.name != ".local")
    if is_venv and folder.name == "bin" and (python := shutil.which("python", path=folder)):
        steps = (Path(python).resolve(), *(Path(link) for link, _ in links_to(python)))
        for base in {it.parent for it in steps if it.name.startswith("python")}:
            if not (base.parent / "pyvenv.cfg").exists():
                yield from (Path(python), *_prefix_of(base))
        if home := re.search(r"^home = (/.+)", _text_of(prefix / "pyvenv.cfg"), re.M):
            yield from _prefix_of(Path(home[1])) if Path(home[1]) != folder else ()


def _editable_installs(sites: Iterable[Path]) -> Iterator[Path]:
    for site in sites:
        for file in site.glob("*.pth"):
            yield from (Path(it) for it in _text_of(file).splitlines() if it.startswith("/"))
        for file in site.glob("__editable__*finder.py"):
            for it in re.findall(r": '(/[^']+)'", _text_of(file)):
                yield from (Path(it), Path(f"{it}.py"))


def _packages_in(root: Path) -> list[Path]:
    """What Python may import from a folder. Of a project's own folder, only its packages."""
    if root != Path.cwd() and not any(os.path.exists(root / it) for it in _OF_A_PROJECT):  # noqa: PTH110
        return [root]
    return [it.parent for it in root.glob("*/__init__.py") if not it.parent.name.startswith("test")]


def _imports(scripts: Iterable[Path], roots: Sequence[Path]) -> set[Path]:
    """The user's own code that these scripts import or start, and so on."""
    found: set[Path] = set()
    for script in (it.resolve() for it in scripts if not _node_modules(it)):
        waiting = [script]
        while waiting:
            if (file := waiting.pop()) in found or not os.path.isfile(file):  # noqa: PTH113
                continue
            text = _text_of(file)
            found.add(file)
            if file.suffix == ".py" or re.match("#!.*python", text):
                waiting += _python_modules(file, text, [script.parent, Path.cwd(), *roots])
                # A package comes whole, with its data.
                found.update([file.parent] * (file.name == "__init__.py"))
            elif file.suffix in _CODE or text.startswith("#!"):
                for name in _RELATIVE_IMPORT.findall(text):
                    forms = (name + end for end in ("", *_CODE, ".json", "/index.js", "/index.ts"))
                    waiting += (Path(os.path.normpath(file.parent / it)) for it in forms)
                waiting += (it for it in mentioned_in(file, file.parent) if it.suffix in _CODE)
                found.update(
                    it / name for it in file.parents for name in ("node_modules", "package.json")
                )
    return found


def _python_modules(file: Path, text: str, roots: Sequence[Path]) -> Iterator[Path]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            names, places = [it.name for it in node.names], [*roots, file.parent]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{it.name}" for it in node.names]
            above = file.parents[node.level - 1 : node.level]
            places = [*above] if node.level else [*roots, file.parent]
        else:
            continue
        yield from (it for name in names for place in places for it in module_files(name, place))


def module_files(name: str, root: Path) -> Iterator[Path]:
    """The files below `root` that are run when a dotted name is imported."""
    for part in filter(None, name.split(".")):
        yield from filter(os.path.isfile, (root / f"{part}.py", root / part / "__init__.py"))
        root /= part


def _text_of(file: Path, most: int = _LONGEST_SCRIPT) -> str:
    """The start of a text file. Empty for anything else."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                start = opened.read(most)
            return "" if b"\0" in start else start.decode("utf-8-sig", "replace")
    return ""
