"""The last step of a launch: writes the report and mirrors it to W&B, unless both are current."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.secrets import redact_error
from skillrc.kinds import kind_of
from skillrc.report import wandb
from skillrc.store.folder import StudyFolder
from skillrc.store.records import AnalysisStamp
from skillrc.study.design import Design
from skillrc.tracking.process import Uploader, default_mode, logged_in, patience
from skillrc.tracking.records import Address, WandbError, check_names

ANALYSIS = "analysis"
"""The role of the job that does this."""
# Every launch changes these, and a finished study's report does not depend on that.
_IGNORED = ("launches", "locks", "__pycache__")


class MirrorError(Exception):
    """The results are on disk, but not in W&B."""

    def explained(self, folder: StudyFolder) -> str:
        return f"Logging to W&B failed ({self}). To try again: skillrc wandb sync {folder.path}"


def wandb_mode(design: Design) -> str:
    return design.wandb.mode or default_mode()


def check_wandb(design: Design) -> None:
    """Refuses W&B settings that would fail only after the episodes are paid for."""
    mode = wandb_mode(design)
    if mode == "online" and not logged_in():
        raise InputError("wandb.mode=online needs a login. Run wandb login, or leave the mode out.")
    if design.analysis_source == "wandb" and mode != "online":
        raise InputError(
            f"analysis.source=wandb needs the runs online, but W&B is {mode}. Run wandb login and "
            "set wandb.mode=online, or leave analysis.source out."
        )
    if mode != "disabled":
        check_names(design.wandb.entity, design.wandb.project)
        patience()


def run_analysis(folder: StudyFolder, launch: int, *, mirror: bool = True) -> None:
    """Writes the report, and that of the study which this one follows up, and mirrors them."""
    design = Design.model_validate(folder.launch(launch).design)
    mode = wandb_mode(design) if mirror else "disabled"
    folders = [*dict.fromkeys([design.folder, design.whole_folder])]
    kinds = {it: kind_of(it.require_plan()) for it in folders}
    with ExitStack() as started:
        uploaders = {
            it: started.enter_context(Uploader(it, online=mode == "online"))
            for it in reversed(folders)
            if mode != "disabled"
        }
        reports = {it: kind.finish(design) for it, kind in kinds.items()}
        with _failing_as_a_mirror():
            if design.analysis_source == "wandb" and mode != "online":
                raise WandbError(f"it is {mode} where the analysis ran")
            for it, uploader in uploaders.items():
                address = wandb.mirror(reports[it], it, wandb_address(design, it), uploader)
                kinds[it].after_mirroring(design, address)
    if mirror and kind_of(design).can_skip_analysis:
        folder.write_note(launch, "analysed", AnalysisStamp(fingerprint=_fingerprint(design)))


@contextmanager
def _failing_as_a_mirror() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, WandbError | InputError) else f"{type(error).__name__}: "
        raise MirrorError(redact_error(f"{kind}{error}")) from None


def wandb_address(design: Design, folder: StudyFolder) -> Address:
    study = design.test_of if design.test_of and folder == design.whole_folder else design.study
    return Address(entity=design.wandb.entity, project=design.wandb.project, study=study)


def is_current(design: Design, launch: int) -> bool:
    """Whether nothing has changed since the launch before this one was analysed.

    If so, this launch counts as analysed too. What W&B's server holds cannot be seen from here.
    """
    last = design.folder.read_note(launch - 1, "analysed", AnalysisStamp)
    can_skip = kind_of(design).can_skip_analysis and wandb_mode(design) != "online"
    if not (can_skip and last and last.fingerprint == _fingerprint(design)):
        return False
    design.folder.write_note(launch, "analysed", last)
    return True


def _fingerprint(design: Design) -> str:
    """A hash of what an analysis reads and writes: the settings, the study's files and our code."""
    settings = design.model_dump(mode="json", include={"cells", "wandb", "analysis_source"})
    folders = (design.folder.path, Path(__file__).parents[1])
    return digest(settings, wandb_mode(design), [sorted(_files_in(it)) for it in folders])


def _files_in(folder: Path) -> Iterator[tuple[str, int, int]]:
    for parent, inner, names in os.walk(folder, followlinks=True):
        # W&B's client goes on writing its own logs after it has answered.
        inner[:] = [it for it in inner if it not in (*_IGNORED, "logs")]
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                state = path.stat()
                yield str(path.relative_to(folder)), state.st_size, state.st_mtime_ns
