"""Finds the skills of a plugin, or of a plain folder of skills."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.paths import real_path
from skillrc.base.skill_files import MAIN_NAMES
from skillrc.skills.folder import is_file, name_list

LEAVE_OUT = "leave_out"
"""The factor whose levels are the skills that a library goes without."""
NOTHING = "(nothing)"
"""Its level for the whole library. No skill can have this name."""
INSTALLED_APART = "Each skill is installed under its own name"
"""How a plan's note on a library starts. The report knows a library by it."""

_MANIFESTS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json")
_MARKETPLACE = ".claude-plugin/marketplace.json"
_NO_SKILLS = ("node_modules", "outputs", "evals")
_DEEPEST = 4
_OTHER_PARTS = {
    "commands": "commands",
    "agents": "agents",
    "hooks": "hooks",
    ".mcp.json": "mcpServers",
    "bin": "bin",
}


def skills_in(path: Path) -> list[Path]:
    """The SKILL.md of each skill in a plugin or a library. Empty if the path is neither."""
    try:
        if not path.is_dir() or _main_file(path):
            return []
        if (manifest := _manifest(path)) is not None:
            places = [path / "skills", *_listed(path, manifest)]
            return list(dict.fromkeys(it for place in places for it in _below(place)))
        # In a marketplace, CLAUDE.md is for those who contribute to it.
        is_market = is_file(path / _MARKETPLACE)
        if not is_market and any(it.name.lower() in MAIN_NAMES for it in path.iterdir()):
            return []
        # Beside skills/, a repository may keep a template or an example.
        found = [*_below(path / "skills")] or [*_below(path)]
    except OSError:
        # Reading it as one skill names the fault.
        return []
    return found if len(found) > 1 or is_market else []


def plugin_of(folder: Path) -> Path | None:
    """The plugin that a skill's folder lies in, or is."""
    real = real_path(folder)
    above = (real, *real.parents[:2])
    return next((it for it in above if any(is_file(it / name) for name in _MANIFESTS)), None)


def passed_over(path: Path) -> Iterator[str]:
    """A note on the skills of a folder that was read as its own instructions."""
    with suppress(OSError):
        if path.is_dir() and not _main_file(path) and (found := [*_below(path / "skills")]):
            yield (
                f"Not audited are the skills {name_list(it.parent.name for it in found)}. "
                "For them, name the folder skills/."
            )


def notes_on(library: Path) -> Iterator[str]:
    manifest = _manifest(library)
    parts = [
        name
        for name, key in _OTHER_PARTS.items()
        if manifest is not None and (key in manifest or (library / name).exists())
    ]
    if parts:
        yield f"Only the plugin's skills are audited. No arm gets its {name_list(parts)}."


def _manifest(folder: Path) -> dict[str, object] | None:
    for file in filter(is_file, (folder / name for name in _MANIFESTS)):
        try:
            return dict(json.loads(read_text(file, "plugin's manifest", limit_mb=1)))
        except (ValueError, TypeError, RecursionError):
            raise InputError(
                f"{file} is no JSON object. Mend it, or name {folder / 'skills'} as the skill."
            ) from None
    return None


def _listed(plugin: Path, manifest: dict[str, object]) -> Iterator[Path]:
    """The further folders of skills that a manifest names."""
    named = manifest.get("skills") or []
    for name in map(str, named if isinstance(named, list) else [named]):
        place = plugin / name.replace("\\", "/")
        place = place.parent if place.name.lower() == "skill.md" else place
        if not (os.path.isdir(place) and real_path(place).is_relative_to(real_path(plugin))):  # noqa: PTH112
            raise InputError(
                f"The manifest of {plugin} has skills in {name_list([name])}, which is no folder "
                "of the plugin. Mend that path."
            )
        yield place


def _main_file(folder: Path) -> Path | None:
    return min((it for it in folder.iterdir() if it.name.lower() == "skill.md"), default=None)


def _below(folder: Path, depth: int = 0) -> Iterator[Path]:
    if not folder.is_dir():
        return
    if main := _main_file(folder):
        yield main
    # Skills are often linked into a skills folder, but no other link is followed.
    elif depth < _DEEPEST and not (depth and folder.is_symlink()):
        for inner in sorted(folder.iterdir()):
            # skill-creator keeps earlier versions in NAME-workspace.
            is_apart = inner.name in _NO_SKILLS or inner.name.endswith("-workspace")
            if inner.name[0] not in "._" and not (is_apart and not is_file(inner / "SKILL.md")):
                yield from _below(inner, depth + 1)
