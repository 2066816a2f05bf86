"""The hidden file by which a checkpoint's folder says where it came from, wherever it is copied."""

import json
import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.paths import real_path
from skillrc.base.settings import Count
from skillrc.skills.folder import is_file

FILE = ".skillrc-checkpoint.json"
_FORMAT = 1
_LIMIT_MB = 20


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Recipe(_Frozen):
    """How a method prepares a skill for each task. Untrusted: a stranger may have written it."""

    target: str = Field(pattern=r"^[\w.:]{1,200}$")
    version: int
    settings: dict[str, JsonValue]
    embeddings: dict[str, str] | None
    """The embedder's class and model, and never its address."""
    tokenizer: str
    skill_tokens: Count
    files: tuple[str, ...] = Field(max_length=1000)


class Checkpoint(_Frozen):
    format: int = _FORMAT
    study: str
    method: str = Field(pattern=r"^[a-z0-9-]{1,64}$")
    round: int = Field(ge=0, lt=10_000)
    draft: str
    """The hash of the round's skill."""
    text: str
    """A hash of the skill's items as written, which tells whether they were edited."""
    tasks: dict[str, str]
    """The id of each task that trained or validated the skill, by the hash of the task."""
    recipe: Recipe | None = None

    @property
    def name(self) -> str:
        return f"{self.method}-round-{self.round:02d}"


def folder_of(skill: Path) -> Path:
    """The skill's folder, given that folder or its SKILL.md."""
    path = Path(os.path.expanduser(skill))  # noqa: PTH111 (Path's raises on a name like ~draft.md)
    return real_path(path).parent if path.name.lower() == "skill.md" else path


def read_checkpoint(skill: Path | None) -> Checkpoint | None:
    """Reads the skill's hidden file. Returns None if the skill is not a checkpoint."""
    if skill is None or not is_file(path := folder_of(skill) / FILE):
        return None
    text = read_text(path, "checkpoint's file", limit_mb=_LIMIT_MB)
    try:
        if (version := int(json.loads(text)["format"])) <= _FORMAT:
            return Checkpoint.model_validate_json(text)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise InputError(f"{path} is damaged. Copy the checkpoint from its study again.") from None
    raise InputError(
        f"{path} is in format {version}, and this skillrc reads up to {_FORMAT}. Upgrade it."
    )
