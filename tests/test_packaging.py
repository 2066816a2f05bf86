"""What we declare, what we ship, and how a user is told to add an extra."""

import ast
import re
import shlex
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from skillrc.base import errors
from tests.support.studies import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
OF_USERS = sorted(set(EXTRAS) - {"test", "benchmarks", "dev"})
PACKAGED = ("conf", "hydra_plugins", "skillrc")
DISTRIBUTIONS = {
    "backports": "backports-zstd",
    "fontTools": "fonttools",
    "hydra": "hydra-core",
    "hydra_plugins": "hydra-submitit-launcher",
    "markdown_it": "markdown-it-py",
    "pydantic_ai": "pydantic-ai-slim",
    "Stemmer": "pystemmer",
    "yaml": "pyyaml",
}


def tracked(*paths):
    command = ["git", "ls-files", *paths]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0]


def pretend_installed(site, monkeypatch, wheel_files, installer):
    for name, content in wheel_files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(content)
    (next(site.glob("*.dist-info")) / "INSTALLER").write_text(f"{installer}\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(errors, "_PACKAGE", site / "skillrc")


def test_every_requirement_has_a_lower_bound():
    listed = [it for group in (PROJECT["dependencies"], *EXTRAS.values()) for it in group]
    assert [it for it in listed if ">=" not in it and name_of(it) != "skillrc"] == []


def test_the_description_is_the_first_sentence_of_the_readme():
    opening = " ".join((ROOT / "README.md").read_text().split("\n\n")[1].split())
    assert opening.startswith(PROJECT["description"])


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installed_copy_names_the_requirements_of_the_extra(installer, tmp_path, monkeypatch):
    metadata = b"""Name: skillrc
Requires-Dist: numpy>=1
Requires-Dist: one[part]<2,>=1; extra == 'math'
Requires-Dist: other>=1; extra == 'mathematics'
Requires-Dist: two>=3; extra == "math"
"""
    files = {"skillrc-1.dist-info/METADATA": metadata, "skillrc/conf/config.yaml": b""}
    pretend_installed(tmp_path, monkeypatch, files, installer)
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    start = {
        "pip": "'/my tools/python' -m pip install",
        "uv": "uv pip install --python '/my tools/python'",
    }
    assert errors.install_command("math") == f"{start[installer]} 'one[part]<2,>=1' 'two>=3'"


def test_a_checkout_stays_editable(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "_PACKAGE", tmp_path / "my clone" / "skillrc")
    assert errors.install_command("math").endswith(f" -e '{tmp_path}/my clone[math]'")


@pytest.mark.slow
def test_nothing_tells_users_to_fetch_our_name_from_an_index():
    fetching = re.compile(r"(install|pipx run|uvx|uv add) ['\"]?skillrc(?![\w/.{-])")
    texts = [it for it in tracked(*PACKAGED, "docs", "*.md") if not it.endswith(".png")]
    assert [it for it in texts if fetching.search((ROOT / it).read_text())] == []


@pytest.mark.slow
def test_we_declare_what_we_import_and_no_more():
    modules = set()
    for name in tracked("skillrc/*.py", "hydra_plugins/*.py"):
        for node in ast.walk(ast.parse((ROOT / name).read_text())):
            if isinstance(node, ast.Import):
                modules.update(it.name.partition(".")[0] for it in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    modules -= {"skillrc", *sys.stdlib_module_names}
    imported = {DISTRIBUTIONS.get(it, it.replace("_", "-")) for it in modules}
    # We start a program of each, or hand it to the model's code.
    otherwise_used = {"pandas", "scienceworld", "vllm"}
    # It pins the parser that we import, and its version is in the keys of stored grades.
    otherwise_used.add("math-verify")
    declared = [*PROJECT["dependencies"], *(it for extra in OF_USERS for it in EXTRAS[extra])]
    assert set(map(name_of, declared)) == imported | otherwise_used


@pytest.mark.slow
def test_the_archives_hold_the_product_and_nothing_else(tmp_path, monkeypatch):
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "build", "-q", "--out-dir", tmp_path, ROOT], check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        held = {it.partition("/")[2] for it in sdist.getnames()}
    beside = ("docs", ".gitignore", "LICENSE", "README.md", "pyproject.toml")
    assert held == tracked(*PACKAGED, *beside) | {"PKG-INFO"}

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        files = {it: wheel.read(it) for it in wheel.namelist()}
    wanted = tracked("skillrc", "hydra_plugins") | {f"skillrc/{it}" for it in tracked("conf")}
    assert {it for it in files if ".dist-info/" not in it} == wanted
    assert "skillrc/py.typed" in wanted
    assert any(it.endswith(".dist-info/licenses/LICENSE") for it in files)

    pretend_installed(tmp_path / "site", monkeypatch, files, "pip")
    for extra in OF_USERS:
        named = shlex.split(errors.install_command(extra))[4:]
        assert sorted(map(name_of, named)) == sorted(map(name_of, EXTRAS[extra]))
