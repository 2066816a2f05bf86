"""Commands that look into a study folder."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from skillrc.base.console import DIFFERENT
from skillrc.base.errors import InputError
from skillrc.base.version import RESULTS_FORMAT
from skillrc.cli.analyze import AsJson

Study = Annotated[Path, typer.Argument(help="A study folder, such as outputs/quickstart.")]
_SHOWN_DIFFERENCES = 20


def status(
    path: Annotated[
        Path | None,
        typer.Argument(help="A study's folder or name, or a folder of studies. By default all."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show how far a study is and what it has cost, whether or not it is running."""
    from skillrc.config.project import output_dir
    from skillrc.kinds import status_of
    from skillrc.launchers.summaries import print_status, print_studies
    from skillrc.store.folder import StudyFolder

    folder = StudyFolder(located(path) if path else output_dir(Path()))
    inside = [StudyFolder(it.parent) for it in sorted(folder.path.glob("*/plans"))]
    if inside and not folder.plan():
        if as_json:
            print(
                json.dumps(
                    {"format": RESULTS_FORMAT, "studies": [*map(status_of, inside)]}, indent=2
                )
            )
        else:
            print_studies(inside)
    elif as_json:
        print(json.dumps(status_of(folder), indent=2))
    else:
        print_status(status_of(folder))


def cancel(study: Study) -> None:
    """Stop a study's jobs and servers, here or on Slurm, once their calls in flight have ended."""
    from skillrc.store.folder import StudyFolder
    from skillrc.study.status import cancel_study

    folder = StudyFolder(located(study))
    folder.require_plan()
    studies = [folder, *[folder.test] * bool(folder.test.newest_launch())]
    if sum(cancel_study(it, print) for it in studies):
        print("Stopped. The command that launched it resumes it.")
    else:
        print(f"{folder.path} is not running.")


def retry(study: Study) -> None:
    """Have the next launch try again the episodes that were set aside as rejected."""
    from skillrc.engine.recorder import take_back
    from skillrc.store.folder import StudyFolder

    folder = StudyFolder(located(study))
    if count := sum(map(take_back, [folder, *[folder.test] * bool(folder.test.plan())])):
        print(f"{count:,} episode(s) are waiting. The command that launched the study plays them.")
        if folder.require_plan().rounds:
            print("Its rounds then run again, and buy only what comes out differently.")
    else:
        print(f"{folder.path} has set nothing aside.")


def verify(
    study: Study,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Replay only so many episodes, chosen by hash.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="env.data, if the games have moved.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay a study's transcripts on the official engine, and report any difference."""
    from rich.console import Console
    from rich.progress import track

    from skillrc.store.folder import StudyFolder
    from skillrc.study.verify import Verification

    replays = Verification(StudyFolder(located(study)), sample, data)
    quiet = not sys.stderr.isatty()
    shown = track(replays, "Replaying", console=Console(stderr=True), transient=True, disable=quiet)
    differences = list(filter(None, shown))
    if as_json:
        counts = {"format": RESULTS_FORMAT, "finished": replays.finished, "replayed": len(replays)}
        print(json.dumps({**counts, "differences": [*map(asdict, differences)]}, indent=2))
    else:
        for it in differences[:_SHOWN_DIFFERENCES]:
            print(f"{it.episode}, turn {it.turn}, {it.part} ({it.task!r})")
            print(f"  stored:   {it.stored!r}\n  replayed: {it.replayed!r}")
        print(f"Replayed {len(replays):,} of {replays.finished:,} episodes: ", end="")
        print(f"{len(differences):,} differ." if differences else "no difference.")
    if differences:
        raise typer.Exit(DIFFERENT)


def episode(
    study: Study,
    key: Annotated[str, typer.Argument(help="From outcomes.csv, or from a round's file.")],
) -> None:
    """Print an episode as JSON, with the exact messages of every call."""
    from skillrc.store.folder import StudyFolder
    from skillrc.store.records import Transcript

    folder = StudyFolder(located(study))
    folder.require_plan()
    folder = folder.test if key in folder.test.episodes() else folder
    record = folder.episodes().get(key)
    if record is None:
        raise InputError(f"{study} has no episode {key}. Take a key from its outcomes.csv.")
    transcript = next((it for it in folder.reader(Transcript) if it.episode == key), None)
    print(json.dumps(record.with_transcript(transcript), indent=2))


def located(study: Path) -> Path:
    from skillrc.config.project import study_named

    return Path(os.path.expanduser(study_named(str(study))))  # noqa: PTH111
