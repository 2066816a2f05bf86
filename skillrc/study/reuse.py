"""Takes over the finished episodes of another study that this one would play again."""

import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.text import age
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import Call, Episode, Transcript, attempt_of
from skillrc.study.design import Design
from skillrc.study.resume import covers


def source_of(design: Design) -> StudyFolder | None:
    """The study that `reuse=` names. A follow-up has `earlier_tests` instead."""
    return None if design.test_of else _named_source(design)


def earlier_tests(design: Design, plan: Plan) -> list[StudyFolder]:
    """Earlier follow-ups with replies for this one: set aside, or of a study that was reused."""
    if not design.test_of:
        return []
    whole = design.whole_folder
    names = {it.reused_from for it in whole.episodes().values() if it.reused_from}
    studies = [
        _named_source(design),
        *(StudyFolder(whole.path.parent / it) for it in sorted(names)),
    ]
    tests = whole.tests_set_aside()
    for study in filter(None, studies):
        tests += [study.test, *study.tests_set_aside()]
    distinct = {it.path.resolve(): it for it in tests if it.plan()}
    distinct.pop(design.folder.path.resolve(), None)
    return [it for it in distinct.values() if same_replies(it, plan)]


def find_source(reuse: Path, output_dir: Path) -> StudyFolder | None:
    places = (output_dir.expanduser() / reuse, reuse.expanduser())
    return next((it for it in map(StudyFolder, places) if it.plan()), None)


def _named_source(design: Design) -> StudyFolder | None:
    if design.reuse is None:
        return None
    if (source := find_source(design.reuse, design.output_dir)) is None:
        raise InputError(
            f"reuse={design.reuse} is not a study. Give its name in {design.output_dir}, or a path."
        )
    if source.path.resolve() == design.folder.path.resolve():
        raise InputError(
            f"reuse={design.reuse} is this study itself. Add study=NAME for a new one."
        )
    return source


def reusable(source: StudyFolder, plan: Plan, done: set[str]) -> dict[str, Episode]:
    """The source's finished episodes that the plan still needs."""
    keys, fitting = {slot.key for slot in plan.slots()}, same_replies(source, plan)
    if not fitting:
        raise InputError(
            f"{source.path} has no finished episode that this study would play: its executors, "
            "tasks or prompts differ. Leave reuse out."
        )
    return {key: it for key, it in fitting.items() if key in keys and key not in done}


def same_replies(folder: StudyFolder, plan: Plan) -> dict[str, Episode]:
    """The folder's finished episodes that the plan would play, however it grades them."""
    attempts = {attempt_of(slot.key) for slot in plan.slots()}
    finished = (it for it in folder.episodes().values() if it.finished)
    return {it.key: it for it in finished if attempt_of(it.key) in attempts}


def describe(episodes: dict[str, Episode]) -> str:
    oldest = min(episode.ended for episode in episodes.values())
    return f"{len(episodes):,} episode(s), played up to {age(oldest)} ago"


def copy(
    source: StudyFolder, episodes: dict[str, Episode], folder: StudyFolder, launch: int
) -> None:
    """Copies episodes and their transcripts into `folder`, marked as reused."""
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
    """Copies the replies that these episodes may need: to go on from, or to be graded anew.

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


def find_twin(design: Design, plan: Plan, say: Callable[[str], None]) -> StudyFolder | None:
    """A study to reuse: one that this repeats or extends, if the user chose no name.

    Renaming a folder, or adding an executor, changes the name that a study is given.
    """
    twins = {}
    for path in sorted(design.folder.path.parent.glob("*/plans")):
        other = StudyFolder(path.parent)
        with suppress(InputError, OSError):
            earlier = other.binding_plan() if other != design.folder else None
            if earlier and not earlier.rounds and covers(plan, earlier):
                twins[other] = len({*map(attempt_of, same_replies(other, plan))})
    if not any(twins.values()):
        return None
    twin = max(twins, key=twins.__getitem__)
    found = f"Note: {twins[twin]} of these episodes were already played in {twin.path}."
    if design.named or all(it.identity.get("simulated") for it in plan.executors.values()):
        say(f"{found} To go on from there instead, stop now and use study={twin.path.name}")
        return None
    say(f"{found} They are not bought again. To play them afresh, add study=NAME.")
    return twin


def ways_on(design: Design, plan: Plan) -> str:
    """The end of a refusal: how to start anew, or to keep the episodes that still fit."""
    names = (f"{design.test_of or plan.study}-{number}" for number in range(2, 10_000))
    name = next(it for it in names if not (design.whole_folder.path.parent / it).exists())
    if design.test_of:
        return f"Or add study={name} reuse={design.test_of} to keep what is unaffected."
    kept = {attempt_of(key): it for key, it in same_replies(design.folder, plan).items()}
    anew = f"Or add study={name} to start anew."
    if not kept:
        return anew
    return (
        f"Or add study={name} reuse={plan.study} to keep what is unaffected ({describe(kept)}). "
        f"Or add study={name} alone to play all arms afresh, which rules out drift."
    )
