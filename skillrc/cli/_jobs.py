"""What the jobs of a launch do."""

from skillrc._base.errors import InputError
from skillrc._base.secrets import redact
from skillrc.store._folder import StudyFolder
from skillrc.study._design import Design


def check_wandb(design: Design) -> None:
    """Before anything is spent."""
    from skillrc.report._wandb import logged_in

    if design.wandb.mode == "online" and not logged_in():
        raise InputError("wandb.mode=online needs a login. Run wandb login, or leave the mode out.")


class MirrorError(Exception):
    """The results are on disk, but not in W&B."""


def run_episodes(folder: StudyFolder, launch: int, job: int) -> None:
    from skillrc.study._runner import run_job

    run_job(folder, launch, job)


def run_analysis(folder: StudyFolder, launch: int) -> None:
    from skillrc.report._files import write_report
    from skillrc.report._results import analyze_source
    from skillrc.report._wandb import default_mode, mirror

    analysis = analyze_source(folder.path)
    write_report(analysis, folder.path)
    wandb = Design.model_validate(folder.launch(launch).design).wandb
    try:
        mirror(folder, analysis, wandb.mode or default_mode(), wandb.project, wandb.entity)
    except Exception as error:
        raise MirrorError(redact(f"{type(error).__name__}: {error}")) from None
