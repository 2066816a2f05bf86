"""Where a study is in W&B: `wandb://entity/project/study`, with `@id` if the name is shared."""

import re

from skillrc._base.errors import InputError
from skillrc.store._records import Frozen

SCHEME = "wandb://"
_ADDRESS = re.compile(r"wandb://([^/@]+)/([^/]+)/([^/@]+)(?:@(\w+))?/?")
_PROJECT = re.compile(r"[^/\\#?%:]{1,128}")
_ENTITY = re.compile(r"[\w.-]+")


class Address(Frozen):
    entity: str | None
    """None stands for the user's default."""
    project: str
    study: str
    study_id: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Address":
        if not (match := _ADDRESS.fullmatch(text)):
            raise InputError(f"{text} is not an address. Write {SCHEME}ENTITY/PROJECT/STUDY.")
        entity, project, study, study_id = match.groups()
        check_names(entity, project)
        return cls(entity=entity, project=project, study=study, study_id=study_id)

    def __str__(self) -> str:
        suffix = f"@{self.study_id}" if self.study_id else ""
        return f"{SCHEME}{self.entity}/{self.project}/{self.study}{suffix}"


def check_names(entity: str | None, project: str) -> None:
    if not _PROJECT.fullmatch(project):
        raise InputError(
            f'W&B takes no project named "{project}". Use 1 to 128 characters, without / \\ # ? % :'
        )
    if entity is not None and not _ENTITY.fullmatch(entity):
        raise InputError(f"W&B has no entity named \"{entity}\". Give a user's or a team's name.")
