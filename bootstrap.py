"""Sets up .venv and runs something in it. Needs nothing but Python.

python bootstrap.py quickstart [OVERRIDE...]   a real audit of two small models on CPU
python bootstrap.py test [PYTEST ARGUMENT...]  the tests that need no key, data or model
python bootstrap.py install [EXTRA...]         only install
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")
TORCH = "torch==2.13.0"


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    if command not in ("quickstart", "test", "install"):
        sys.exit(__doc__)
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit("skillrc needs Python 3.11, 3.12 or 3.13. Run this script with one of them.")
    if os.name == "nt":
        sys.exit("skillrc runs on Linux and macOS. On Windows, use WSL.")
    os.chdir(ROOT)
    if command == "install":
        install(arguments)
        print("Installed. Now run: source .venv/bin/activate")
    elif command == "quickstart":
        install(["local"])
        os.execv(PYTHON, [PYTHON, "launch.py", "experiment=quickstart", *arguments])
    else:
        install(["test"])
        # Tests start many processes, and under PYTHONDONTWRITEBYTECODE each would compile anew.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        # One worker more than there are cores fills the time in which a test waits.
        workers = ["-n", str(min((os.cpu_count() or 1) + 1, 4)), "--dist", "worksteal"]
        os.execv(PYTHON, [PYTHON, "-m", "pytest", *workers, *arguments])


def install(extras: "list[str]") -> None:
    target = f".[{','.join(extras)}]" if extras else "."
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + target.encode()).hexdigest()
    stamp = VENV / f"installed-{wanted[:12]}"
    if stamp.exists():
        return
    print(f"Installing skillrc{target[1:]} into .venv. This takes a few minutes.", flush=True)
    if not (VENV / "bin" / "pip").exists():
        subprocess.run([sys.executable, "-m", "venv", str(VENV)], check=True)
    # Little of what `dev` brings is ever imported, and Python compiles that itself if it may.
    compiling = "--no-compile" if "dev" in extras and not sys.dont_write_bytecode else "--compile"
    installer = [PYTHON, "-m", "pip", "install", "-q", compiling]
    if {"local", "dense", "dev"} & set(extras) and sys.platform == "linux":
        install_cpu_torch(installer)
    if "dev" in extras:
        # It has some 240 packages, which uv installs in a fraction of pip's time.
        subprocess.run([*installer, "uv"], check=True)
        installer = [PYTHON, "-m", "uv", "pip", "install", "-q", compiling, "--python", PYTHON]
    subprocess.run([*installer, "-e", target], check=True)
    stamp.touch()


def install_cpu_torch(pip_install: "list[str]") -> None:
    """On Linux, plain `torch` brings several GB of CUDA libraries."""
    for present in ([PYTHON, "-m", "pip", "show", "torch"], [*pip_install, f"{TORCH}+cpu"]):
        if subprocess.run(present, capture_output=True).returncode == 0:
            return
    cpu_builds = ["--index-url", "https://download.pytorch.org/whl/cpu"]
    subprocess.run([*pip_install, TORCH, *cpu_builds], check=True)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError:
        sys.exit("Set-up failed; the cause is above. The same command tries again.")
