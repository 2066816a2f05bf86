"""What an executor that is sent only a skill's text never gets."""

from contextlib import suppress

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, file_hash
from skillrc.executors.programs.workspace import is_executable
from skillrc.skills.contents import Contents, StudyFiles
from skillrc.skills.skill import Skill


def unsent_parts(skill: Skill, study: StudyFiles) -> dict[str, str]:
    """By name, a hash of each front matter, and of each file that holds no item with its mode."""
    parts: dict[str, str] = {}
    for member, one in (skill.members or {"": skill}).items():
        prefix, heads = f"{member}/" * bool(member), [it.strip() for it in one.heads.values()]
        if any(heads):
            parts[f"{prefix}front matter"] = digest([*filter(None, heads)])
        if one.has_description or any(it.name.lower() == "skill.md" for it in one.heads):
            # A folder that cannot be installed may still be audited as text.
            with suppress(InputError, OSError):
                for name, file in Contents(one, study, skill.library).files.items():
                    if file not in one.heads:
                        parts[prefix + name] = digest(file_hash(file), is_executable(file))
    return parts
