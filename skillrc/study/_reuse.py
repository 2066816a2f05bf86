"""Takes over the finished episodes of another study that this one would play again."""

import shutil
from collections.abc import Callable
from contextlib import closing, suppress

from skillrc._base.durations import age
from skillrc._base.errors import InputError
from skillrc.store._folder import StudyFolder
from skillrc.store._plan import Plan
from skillrc.store._records import Call, Episode, Transcript, attempt_of
from skillrc.study._design import Design
from skillrc.study._revision import covers


def source_of(design: Design) -> StudyFolder | None:
    if design.reuse is None:
        return None
    places = (design.output_dir.expanduser() / design.reuse, design.reuse.expanduser())
    source = next((it for it in map(StudyFolder, places) if it.plan()), None)
    if source is None:
        raise InputError(
            f"reuse={design.reuse} is not a study. Give its name in {design.output_dir}, or a path."
        )
    if source.path.resolve() == design.folder.path.resolve():
        raise InputError(
            f"reuse={design.reuse} is this study itself. Add study=NAME for a new one."
        )
    return source


def reusable(source: StudyFolder, plan: Plan, done: set[str]) -> dict[str, Episode]:
    keys = {slot.key for slot in plan.slots()}
    found = {key: it for key, it in source.episodes().items() if it.finished and key in keys}
    if not found:
        raise InputError(
            f"{source.path} has no finished episode that this study would play: its executors, "
            "tasks or prompts differ. Leave reuse out."
        )
    return {key: it for key, it in found.items() if key not in done}


def describe(episodes: dict[str, Episode]) -> str:
    oldest = min(episode.ended for episode in episodes.values())
    return f"{len(episodes):,} episode(s), played up to {age(oldest)} ago"


def copy(
    source: StudyFolder, episodes: dict[str, Episode], folder: StudyFolder, launch: int
) -> None:
    name, waiting = source.require_plan().study, set(episodes)
    with closing(folder.writer(Transcript, launch)) as writer:
        for transcript in source.reader(Transcript):
            if transcript.episode in waiting:
                waiting.remove(transcript.episode)
                writer.append(transcript)
    with closing(folder.writer(Episode, launch)) as records:
        for episode in episodes.values():
            records.append(episode.model_copy(update={"reused_from": episode.reused_from or name}))


def copy_replies(source: StudyFolder, keys: set[str], folder: StudyFolder, launch: int) -> None:
    """Those that these episodes may yet need: to go on from, or to be graded anew.

    Playing a begun episode anew would buy it twice, and draw only the long episodes again.
    """
    wanted = set(map(attempt_of, keys))
    held = {(call.episode, call.number, call.prompt_hash) for call in folder.reader(Call)}
    with closing(folder.writer(Call, launch)) as writer:
        for call in source.reader(Call):
            place = (call.episode, call.number, call.prompt_hash)
            if attempt_of(call.episode) in wanted and place not in held:
                if (files := source.files_of(call.episode)).is_dir() and not call.number:
                    shutil.copytree(files, folder.files_of(call.episode), dirs_exist_ok=True)
                writer.append(call.model_copy(update={"reused": True}))


def point_to_twins(folder: StudyFolder, plan: Plan, say: Callable[[str], None]) -> None:
    """Studies share no episodes unasked, which surprises someone who only added an arm."""
    keys = {slot.key for slot in plan.slots()}
    for path in sorted(folder.path.parent.glob("*/plans")):
        other = StudyFolder(path.parent)
        with suppress(InputError, OSError):
            earlier = other.binding_plan() if other != folder else None
            if earlier and covers(plan, earlier) and (done := len(keys & other.finished_keys())):
                say(
                    f"Note: {done} of these episodes were already played in {other.path}. To go "
                    f"on from there instead, stop now and add study={other.path.name}"
                )


def ways_on(folder: StudyFolder, plan: Plan) -> str:
    """The choice for someone whose command no longer fits their study."""
    names = (f"{plan.study}-{number}" for number in range(2, 10_000))
    name = next(it for it in names if not (folder.path.parent / it).exists())
    keys = {slot.key for slot in plan.slots()}
    kept = {key: it for key, it in folder.episodes().items() if it.finished and key in keys}
    anew = f"Or add study={name} to start anew."
    if not kept:
        return anew
    return (
        f"Or add study={name} reuse={plan.study} to keep what is unaffected ({describe(kept)}). "
        f"Or add study={name} alone to play all arms afresh, which rules out drift."
    )
