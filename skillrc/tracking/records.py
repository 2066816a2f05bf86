"""A study's address in W&B, and the records that pass between skillrc and its W&B worker."""

import re
import shutil
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.store.records import Frozen

SCHEME = "wandb://"
_ADDRESS = re.compile(r"wandb://([^/@]+)/([^/]+)/([^/@]+)(?:@(\w+))?/?")
_PROJECT = re.compile(r"[^/\\#?%:]{1,128}")
_ENTITY = re.compile(r"[\w.-]+")
FORMAT = 1
"""Of the config keys and the files in W&B."""
ANALYSIS = "analysis"
"""The analysis run's job type, and its `part`."""
EVOLUTION = "evolution"
"""The config key that marks the runs of an evolution study. Its value tells gradings apart."""
ATTRIBUTION = "attribution"
"""The config key that marks the run of an attribution."""


class Address(Frozen):
    """Where a study is in W&B: `wandb://entity/project/study`, with `@id` if the name is shared."""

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


class WandbError(Exception):
    """W&B failed, or did not answer."""


class Table(Frozen):
    columns: dict[str, Literal["text", "number", "flag"]]
    rows: list[Any]


class Heading(Frozen):
    """What a run is opened with."""

    part: str
    """The cell's or the method's id, or `ANALYSIS`."""
    name: str
    config: dict[str, Any]

    @property
    def job_type(self) -> str:
        if self.part == ANALYSIS:
            return ANALYSIS
        return "method" if self.config.get(EVOLUTION) else "cell"


class Upload(Frozen):
    """The whole of one run."""

    heading: Heading
    data: str
    """The text that a pull reads back."""
    failed: bool
    summary: dict[str, Any]
    history: list[dict[str, Any]] = Field(default_factory=list)
    tables: dict[str, Table] = Field(default_factory=dict)
    figures: dict[str, str] = Field(default_factory=dict)
    """PNG files, in Base64."""
    files: dict[str, str] = Field(default_factory=dict)
    """For the artifact, beside `data`."""

    def version(self) -> str:
        """A hash that changes when the run has to be logged again."""
        return digest(self.heading.model_dump(), self.data, self.failed, self.summary)


class Mirroring(Frozen):
    """A request to the worker: which study to mirror, and where."""

    folder: Path
    launch: int
    address: Address
    online: bool = True
    uploads: list[Upload] = Field(default_factory=list)
    """The cells or methods, then the analysis. A live mirror reads the folder instead."""

    @property
    def home(self) -> Path:
        return client_home(self.folder, online=self.online)


class Listed(Frozen):
    """One of our runs, as the server has it."""

    id: str
    state: str
    config: dict[str, Any]
    summary: dict[str, Any]
    data: str | None = None
    """None unless it was asked for, and arrived as the summary describes it."""

    @property
    def part(self) -> str:
        return str(self.config["part"])

    @property
    def launch(self) -> int:
        return int(self.config["launch"])


class Pulled(Frozen):
    address: Address
    runs: list[Listed]


def client_home(study: Path, *, online: bool) -> Path:
    """The folder for the client's staging files, cache and logs."""
    return study / "wandb" / ("online" if online else "")


def data_file(data_digest: str) -> str:
    """The name of a run's data file. It hashes the content, so no upload alters a download."""
    return f"skillrc-{data_digest}.json"


def check_format(version: object, what: object) -> None:
    if not isinstance(version, int) or version > FORMAT:
        raise InputError(
            f"{what} is in format {version}, and this skillrc reads up to {FORMAT}. Upgrade it."
        )


def outdated(job: Mirroring) -> list[Upload]:
    """The uploads whose offline runs are missing or old. Such a run is replaced, not resumed."""
    *cells, analysis = job.uploads
    logged = {path.name for path in job.home.glob("offline-run-*/skillrc-*")}
    changed = [cell for cell in cells if _mark(job, cell) not in logged]
    return [*changed, analysis] if changed or _mark(job, analysis) not in logged else []


def mark_logged(job: Mirroring, upload: Upload, folder: Path) -> None:
    (log,) = folder.glob("*.wandb")
    # W&B's own sync would send the old run and the new in any order.
    for twin in folder.parent.glob(f"offline-run-*/{log.name}"):
        if twin != log:
            shutil.rmtree(twin.parent, ignore_errors=True)
    (folder / _mark(job, upload)).touch()


def _mark(job: Mirroring, upload: Upload) -> str:
    return f"skillrc-{digest(job.address.model_dump(), upload.version())}"
