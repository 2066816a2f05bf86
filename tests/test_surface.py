import ast

import pytest

from tests.support.surface import LISTING, REGENERATE, ROOT, breaches, packages, read, written


@pytest.fixture(scope="module")
def found():
    return read(written())


def test_nothing_that_was_promised_is_removed_or_changed(found):
    if broken := breaches(read(LISTING.read_text()), found):
        pytest.fail(
            "Users' programs, commands and stored studies rely on these, and would break:\n\n"
            + "\n".join(broken)
            + "\n\nKeep the old form working beside the new. Only if every old use still works, as "
            f"with a new optional argument, run `{REGENERATE}`. See CONTRIBUTING.md.",
            pytrace=False,
        )


def test_nothing_is_promised_by_accident(found):
    listed = read(LISTING.read_text())
    if added := [entry for entry in found if entry not in listed]:
        pytest.fail(
            "These are public, and once released must be kept for good:\n\n"
            + "\n".join(added)
            + f"\n\nMake them private, or list them with `{REGENERATE}`.",
            pytrace=False,
        )


def test_a_breach_is_a_removal_or_a_change():
    listed = read("# Title\nkept  (a)\ngone\nskillrc run --flag  default 1\n")
    now = read("kept  (a)\nnew\nskillrc run --flag  default 2\n")
    assert breaches(listed, now) == [
        "removed: gone",
        "changed: skillrc run --flag\n  was: default 1\n  is:  default 2",
    ]


def test_only_a_package_offers_names():
    offering = [it for it in (ROOT / "skillrc").rglob("*.py") if "\n__all__" in it.read_text()]
    assert {it.name for it in offering} == {"__init__.py"}


def test_the_analysis_scripts_and_the_example_use_only_public_names(found):
    public = {*found, *(package.__name__ for package in packages() if package.__all__)}
    scripts = [*ROOT.glob("analysis/*.py"), *ROOT.glob("docs/examples/**/*.py")]
    used = {(name, it.name) for it in scripts for name in _names(ast.parse(it.read_text()))}
    ours = {(name, script) for name, script in used if name.partition(".")[0] == "skillrc"}
    assert ("skillrc.analyze", "skillrc_paper.py") in ours
    assert not {(name, script) for name, script in ours if name not in public}


def _names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{it.name}" for it in node.names)
        elif isinstance(node, ast.Import):
            yield from (it.name for it in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)
