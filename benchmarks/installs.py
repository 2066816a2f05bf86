"""Installs skillrc as users do, and runs it outside the checkout with no compiler. Linux only.

python -m benchmarks.installs DATA [--source ...] [--installer ...] [--python ...] [--run ...]

`sweep` is the headline sweep against a loopback stand-in, from the base install. `tests` is the
checkout's quick tier, with the libraries of that install. `quickstart` first adds the `local`
extra, by the command that skillrc itself gives.
The wheel is built from the working tree, through the sdist. The git URL names the last commit.
"""

import argparse
import csv
import hashlib
import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import tomllib
from pathlib import Path

from benchmarks.stand_in import StandIn
from bootstrap import ROOT, TORCH

_COMPILER = re.compile(r"(.*-)?(g?cc|[cg]\+\+|c[89]9|clang.*|gfortran|rustc|cargo|as|ld.*)(-.*)?")
# Hydra's ANTLR runtime has no wheel. It is plain Python, as skillrc is.
_WHEELS_ONLY = ("--only-binary", ":all:", "--no-binary", "antlr4-python3-runtime")
_CELLS = 6


class Install:
    """A new virtual environment, and an empty folder to work in."""

    def __init__(self, folder: Path, installer: str, python: str, env: dict[str, str]) -> None:
        self.folder = folder / "work"
        self.folder.mkdir()
        programs = folder / "venv" / "bin"
        self._env = {**env, "PATH": f"{programs}:{env['PATH']}"}
        if installer == "uv":
            self.call("uv", "venv", "--python", python, programs.parent)
            self._install = ["uv", "pip", "install", "--python", str(programs / "python")]
        else:
            self.call(python, "-m", "venv", programs.parent)
            self._install = ["python", "-m", "pip", "install"]

    def call(self, *command: str | Path, **env: str) -> str:
        done = subprocess.run(
            command, cwd=self.folder, env=self._env | env, capture_output=True, text=True
        )
        said = f"{shlex.join(map(str, command))}\n{done.stdout[-6000:]}{done.stderr[-6000:]}"
        assert done.returncode == 0, said
        return done.stdout.strip()

    def add(self, *arguments: str) -> None:
        self.call(*self._install, *_WHEELS_ONLY, *arguments)

    def study(self, name: str, *overrides: str, **env: str) -> str:
        """Sums up the outcomes, which should not depend on how skillrc was installed."""
        self.call("skillrc", "run", *overrides, f"study={name}", "wandb.mode=disabled", **env)
        study = self.folder / "outputs" / name
        assert (study / "report.html").is_file(), "There is no report."
        assert any(study.glob("figures/*.pdf")), "There are no figures."
        with (study / "outcomes.csv").open(newline="", encoding="utf-8") as file:
            columns = ("executor", "content", "task", "demo_pair", "score", "steps", "skill_tokens")
            rows = sorted([row[it] for it in columns] for row in csv.DictReader(file))
        assert len({tuple(row[:2]) for row in rows}) == _CELLS, "A cell is missing."
        assert all(row[columns.index("score")] for row in rows), "An episode has no score."
        digest = hashlib.sha256(repr(rows).encode()).hexdigest()[:8]
        return f"{len(rows):,} episodes, outcomes {digest}"


class Matrix:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self._options, self._scratch = options, scratch
        self._size = [f"tasks={options.tasks}"] if options.tasks else []
        self._url = StandIn().url
        self._tokenizers = str(options.data.resolve() / "tokenizers")
        (scratch / "bin").mkdir()
        programs = [*Path("/usr/bin").iterdir(), Path(_find("git")), Path(_find("uv"))]
        for name, program in {it.name: it for it in programs}.items():
            if not _COMPILER.fullmatch(name):
                (scratch / "bin" / name).symlink_to(program)
        dropped = ("PYTHON", "VIRTUAL_ENV", "OPENAI_", "VLLM_", "WANDB_", "ALFWORLD_", "SLURM_")
        self._env = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        self._env.update(PATH=str(scratch / "bin"), TIKTOKEN_CACHE_DIR=self._tokenizers)
        self._env.update(OPENAI_BASE_URL=self._url, WANDB_BASE_URL=self._url)
        if "wheel" in options.source:
            subprocess.run([_find("uv"), "build", "-q", "--out-dir", scratch, ROOT], check=True)
        if "sweep" in options.run:
            with tarfile.open(options.data / "alfworld" / "games.tar.xz") as games:
                games.extractall(scratch / "alfworld", _unseen(games), filter="data")

    def corner(self, source: str, installer: str, python: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            install = Install(Path(folder), installer, _find(python), self._env)
            name = f"{source}, {installer}, {install.call('python', '--version')}"
            install.add(*self._requirement(source, installer), *self._pins("dependencies"))
            has_torch = "import importlib.util as it; print(bool(it.find_spec('torch')))"
            assert install.call("python", "-c", has_torch) == "False", "The base install has torch."
            for run in (self.sweep, self.tests, self.quickstart):
                if run.__name__ in self._options.run:
                    started, found = time.monotonic(), run(install)
                    seconds = time.monotonic() - started
                    print(f"{name}: {run.__name__}: {found} ({seconds:.0f} s)", flush=True)

    def sweep(self, install: Install) -> str:
        return install.study(
            "headline",
            *("-m", "executor=gpt,qwen", "content=none,true,placebo", *self._size),
            f"env.data={self._scratch / 'alfworld'}",
            f"executors.qwen.tokenizer={self._tokenizers}",
            OPENAI_API_KEY="unused",
            VLLM_BASE_URL=self._url,
        )

    def tests(self, install: Install) -> str:
        install.add(*_declared("test"), *self._pins("dependencies"), *self._pins("test"))
        pytest = ("python", "-m", "pytest", "-q", "-n2", "--dist=worksteal", "--disable-warnings")
        tests = [ROOT / it for it in self._options.tests]
        return install.call(*pytest, *tests).splitlines()[-1]

    def quickstart(self, install: Install) -> str:
        ask = "from skillrc.base.errors import install_command as it; print(it('local'))"
        cpu_build = (f"{TORCH}+cpu", "--find-links", self._options.torch)
        install.call(*shlex.split(install.call("python", "-c", ask)), *_WHEELS_ONLY, *cpu_build)
        return install.study("quickstart", "experiment=quickstart", *self._size)

    def _requirement(self, source: str, installer: str) -> list[str]:
        if source == "wheel":
            return [str(next(self._scratch.glob("*.whl")))]
        url = f"git+{ROOT.as_uri()}@{_git('rev-parse', 'HEAD')}"
        # uv exempts only a named package from wheels-only, and pip 23 refuses one without a host.
        return [f"skillrc @ {url}" if installer == "uv" else url, "--no-binary", "skillrc"]

    def _pins(self, group: str) -> list[str]:
        """A resolver asked for the lowest versions would pass over a bound that cannot be met."""
        pins = [re.sub(r">=([^,]+).*", r"==\1", it) for it in _declared(group)]
        return pins if self._options.lowest else []


def _declared(group: str) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return list(project.get(group) or project["optional-dependencies"][group])


def _unseen(games: tarfile.TarFile) -> list[tarfile.TarInfo]:
    return [it for it in games if "valid_unseen" in it.name]


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


def _find(program: str) -> str:
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    found = shutil.which(program, path=path) or sys.exit(f"{program} was not found. Install it.")
    return str(Path(found).absolute())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the tests' data folder, for ALFWorld's games and the tokenizers")
    add("--source", nargs="+", choices=["wheel", "git"], default=["wheel", "git"])
    add("--installer", nargs="+", choices=["pip", "uv"], default=["pip", "uv"])
    add("--python", nargs="+", default=["python3.11", "python3.13"], help="names or paths")
    runs = ["sweep", "quickstart"]
    add("--run", nargs="+", choices=[*runs, "tests"], default=runs)
    add("--tasks", type=int, help="of each study; by default all")
    add("--tests", nargs="+", default=["tests"], help="files for --run tests; by default all")
    add("--lowest", action="store_true", help="install each lower bound; needs Python 3.11")
    links = os.environ.get("PIP_FIND_LINKS", "https://download.pytorch.org/whl/cpu/torch/")
    add("--torch", default=links, help=f"a folder or page that has {TORCH}+cpu")
    options = parser.parse_args()
    for python in options.python:
        _find(python)
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        matrix = Matrix(options, Path(scratch))
        for corner in itertools.product(options.source, options.installer, options.python):
            try:
                matrix.corner(*corner)
            except AssertionError as error:
                failed = True
                print(f"{', '.join(corner)}: FAILED: {error}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
