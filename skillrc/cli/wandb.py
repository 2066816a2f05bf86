"""The `skillrc wandb` commands."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillrc.base.console import UNFINISHED
from skillrc.base.errors import InputError

if TYPE_CHECKING:
    from skillrc.store.folder import StudyFolder
    from skillrc.tracking.records import Address

wandb_app = typer.Typer(help="Share a study through Weights & Biases.", no_args_is_help=True)

Project = Annotated[str | None, typer.Option(help="By default the study's wandb.project.")]
Entity = Annotated[str | None, typer.Option(help="By default the study's wandb.entity, or yours.")]


@wandb_app.command()
def sync(
    study: Annotated[str, typer.Argument(help="A study's folder or name.")],
    project: Project = None,
    entity: Entity = None,
) -> None:
    """Upload whatever W&B lacks of a study, and print its address."""
    from skillrc.kinds import kind_of
    from skillrc.report.wandb import mirror
    from skillrc.tracking.process import Uploader, require_login

    whole = _folder(study)
    folders = [whole, *[whole.test] * bool(whole.pruning() and whole.test.plan())]
    addresses = {folder: _address(folder, project, entity) for folder in folders}
    require_login("skillrc wandb sync")
    for folder, address in addresses.items():
        with Uploader(folder, online=True) as uploader, _reporting_failure():
            report = kind_of(folder.require_plan()).analyse([folder]).report()
            print(mirror(report, folder, address, uploader))


@wandb_app.command()
def workspace(
    study: Annotated[
        str, typer.Argument(help="A study's folder or name, or wandb://ENTITY/PROJECT/STUDY.")
    ],
    project: Project = None,
    entity: Entity = None,
) -> None:
    """Save a view in W&B that compares a study's cells or methods, and print its URL."""
    from skillrc.tracking.process import ask, require_login
    from skillrc.tracking.records import SCHEME, Address

    if not study.startswith(SCHEME):
        address = _address(_folder(study), project, entity)
    elif project or entity:
        raise InputError(f"{study} names its entity and project. Leave the flags out.")
    else:
        address = Address.parse(study)
    require_login("skillrc wandb workspace")
    with _reporting_failure():
        print(ask("workspace", address))


def _folder(study: str) -> "StudyFolder":
    from skillrc.cli.studies import located
    from skillrc.store.folder import StudyFolder

    return StudyFolder(located(Path(study)))


def _address(folder: "StudyFolder", project: str | None, entity: str | None) -> "Address":
    from skillrc.study.design import WandbDesign
    from skillrc.tracking.cells import Naming
    from skillrc.tracking.records import Address, check_names

    plan, launch = folder.require_plan(), folder.newest_launch()
    asked = WandbDesign.model_validate(folder.launch(launch).design["wandb"] if launch else {})
    entity, project = entity or asked.entity, project or asked.project
    check_names(entity, project)
    study_id = Naming(folder, plan).study_id
    return Address(entity=entity, project=project, study=plan.study, study_id=study_id)


@contextmanager
def _reporting_failure() -> Iterator[None]:
    from skillrc.tracking.records import WandbError

    try:
        yield
    except WandbError as error:
        print(f"Error: W&B failed ({error}). The same command tries again.", file=sys.stderr)
        raise typer.Exit(UNFINISHED) from None
