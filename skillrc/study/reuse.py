"""Takes over the finished episodes of another study that this one would play again."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.text import age
from skillrc.executors.protocol import is_simulated
from skillrc.store.duels import Duels
from skillrc.store.folder import StudyFolder
from skillrc.store.history import attempts_of, groups
from skillrc.store.plan import Plan
from skillrc.store.records import BOUT, OUR_LIMITS, Call, Episode, Transcript, attempt_of, is_graded
from skillrc.store.replays import COPIES
from skillrc.study.design import Design

_ALL = Path("all")


class Taken(NamedTuple):
    """What a launch takes over from one study."""

    source: StudyFolder
    episodes: dict[str, Episode]
    attempts: set[str]
    """Those whose replies are taken too: to go on from, or to be graded anew."""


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
    fitting = {it: len({*map(attempt_of, same_replies(it, plan))}) for it in distinct.values()}
    # One that has both skills comes first, since its episodes need no replay.
    return sorted(filter(fitting.get, fitting), key=lambda it: -fitting[it])


def find_source(reuse: Path, output_dir: Path) -> StudyFolder | None:
    places = (output_dir.expanduser() / reuse, reuse.expanduser())
    return next((it for it in map(StudyFolder, places) if it.plan()), None)


def _reuses_all(design: Design) -> bool:
    return design.reuse == _ALL and not find_source(_ALL, design.output_dir)


def _named_source(design: Design) -> StudyFolder | None:
    if design.reuse is None or _reuses_all(design):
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


def reusable(source: StudyFolder, plan: Plan, done: set[str]) -> Taken:
    """All that the source has, and the plan still needs."""
    if not (fitting := same_replies(source, plan)):
        raise InputError(
            f"{source.path} has no finished episode that this study would play: its executors, "
            "tasks or prompts differ. Leave reuse out."
        )
    keys = {slot.key for slot in plan.slots()} - done
    taken = Taken(source, _still_graded_so(fitting, keys), set(map(attempt_of, keys)))
    return _with_bouts(taken, plan, done)


def _with_bouts(taken: Taken, plan: Plan, done: set[str]) -> Taken:
    """Adds what the source has of the plan's duels, judged or begun."""
    duels = Duels(plan, taken.source.reader(Episode))
    keys = {key for it in duels.all for key in duels.bouts(it) or ()} - done
    judged = {key: duels.records[key] for key in sorted(keys) if duels.has(key)}
    # Replies that were of no use are asked for again.
    keys -= {key for key, it in duels.records.items() if it.misjudged}
    return Taken(taken.source, taken.episodes | judged, taken.attempts | keys)


def _still_graded_so(episodes: dict[str, Episode], keys: set[str]) -> dict[str, Episode]:
    """Format 1 read replies by other rules. Its own studies keep those grades, and no other."""
    wanted = (it for key, it in episodes.items() if key in keys)
    return {it.key: it for it in wanted if it.format > 1 or not is_graded(it.key)}


def same_replies(folder: StudyFolder, plan: Plan) -> dict[str, Episode]:
    """The folder's finished episodes that the plan would play, however it grades them."""
    attempts = attempts_of(plan)
    finished = (it for it in folder.episodes().values() if it.finished)
    return {it.key: it for it in finished if attempt_of(it.key) in attempts}


def describe(episodes: dict[str, Episode]) -> str:
    oldest = min(episode.ended for episode in episodes.values())
    played = sum(not key.startswith(BOUT) for key in episodes)
    return f"{played:,} episode(s), played up to {age(oldest)} ago"


def copy(taken: Taken, folder: StudyFolder, launch: int) -> None:
    """Copies episodes, with their replies and transcripts, into `folder`, marked as reused."""
    _copy_replies(taken, folder, launch)
    name, waiting = taken.source.require_plan().study, set(taken.episodes)
    with closing(folder.writer(Transcript, launch, COPIES)) as writer:
        for transcript in taken.source.reader(Transcript):
            if transcript.episode in waiting:
                waiting.remove(transcript.episode)
                writer.append(transcript)
    with closing(folder.writer(Episode, launch, COPIES)) as records:
        for episode in taken.episodes.values():
            records.append(episode.model_copy(update={"reused_from": episode.reused_from or name}))


def _copy_replies(taken: Taken, folder: StudyFolder, launch: int) -> None:
    """Playing a begun episode anew would buy it twice, and draw only the long episodes again."""
    source = taken.source
    wanted = taken.attempts - {
        key for key in taken.episodes if not (is_graded(key) or key.startswith(BOUT))
    }
    held = {(call.episode, call.number, call.prompt_hash) for call in folder.reader(Call)}
    with closing(folder.writer(Call, launch, COPIES)) as writer:
        for call in source.replies():
            place = (call.episode, call.number, call.prompt_hash)
            if attempt_of(call.episode) in wanted and place not in held:
                if (files := source.files_of(call.episode)).is_dir() and not call.number:
                    shutil.copytree(files, folder.files_of(call.episode), dirs_exist_ok=True)
                writer.append(call.model_copy(update={"reused": True}))


def reuses_unasked(design: Design) -> bool:
    """Whether it finds its own sources: with `reuse=all`, or with no name and real episodes."""
    if _reuses_all(design):
        return True
    if design.named or design.reuse or design.evolution:
        return False
    return not all(is_simulated(it.build()) for it in design.executors.values())


def relatives(design: Design, plan: Plan) -> list[tuple[StudyFolder, Plan]]:
    """The other studies with the same rule and some of the same work: the closest, then newest.

    Controls and ids are not compared, since the plan can take those over.
    """
    found, own = [], set[object]()
    for path in sorted(design.folder.path.parent.glob("*/plans")):
        other = StudyFolder(path.parent)
        with suppress(InputError, OSError):
            earlier = other.binding_plan() if other != design.folder else None
            if earlier and _rule(design, earlier) == _rule(design, plan):
                own = own or set(_work(plan))
                if shared := len(own.intersection(_work(earlier))):
                    found.append(((shared, earlier.created), (other, earlier)))
    return [it for _, it in sorted(found, key=lambda it: it[0])][::-1]


def _rule(design: Design, plan: Plan) -> object:
    return plan.kind if _reuses_all(design) else (plan.kind, plan.seed, plan.analysis)


def _work(plan: Plan) -> Iterator[object]:
    blocks = [digest(plan.block(index)) for index in range(len(plan.blocks))]
    for cell in plan.cells:
        executor = digest(plan.executors[cell.levels["executor"]].identity)
        for setup, block in zip(cell.setups, cell.selected, strict=True):
            yield executor, cell.levels["content"], setup.partition(".")[0], blocks[block]


def twins(design: Design, plan: Plan, done: set[str], say: Callable[[str], None]) -> list[Taken]:
    """The tasks that other studies have played with all their arms, if the user chose no name.

    Renaming a file, removing a row or adding an executor changes the name that a study is given.
    """
    unasked, keys = reuses_unasked(design), {slot.key for slot in plan.slots()} - done
    if plan.rounds or not keys or not (unasked or design.folder.binding_plan() is None):
        return []
    if _reuses_all(design):
        return [_with_bouts(it, plan, done) for it in _from_all(design, plan, keys)]
    untouched = attempts_of(plan) - set(map(attempt_of, done))
    left = [set(it) for name in plan.executors for _, it in groups(plan, name)]
    taken = []
    for other, _ in relatives(design, plan):
        with suppress(InputError, OSError):
            fitting = same_replies(other, plan)
            there = untouched.intersection(map(attempt_of, fitting))
            if not (attempts := {attempt for it in left if it <= there for attempt in it}):
                continue
            found = (
                f"Note: {len(attempts):,} of these episodes were already played in {other.path}."
            )
            if not unasked:
                # A study is played again under a new name to be rid of just these.
                if not any(it.doubt in OUR_LIMITS for it in fitting.values()):
                    say(f"{found} To use them, stop now and add reuse={other.path.name}")
                break
            say(f"{found} They are not bought again. To play them afresh, add study=NAME.")
            untouched -= attempts
            own = {key for key in keys if attempt_of(key) in attempts}
            taken.append(Taken(other, _still_graded_so(fitting, own), attempts))
    return [_with_bouts(it, plan, done) for it in taken]


def _from_all(design: Design, plan: Plan, keys: set[str]) -> list[Taken]:
    """All that other studies have of these keys, finished or begun.

    A task's arms come from the study that has most of them, since arms from several are replayed.
    """
    offers = []
    own = {attempt_of(it.episode) for it in design.folder.replies()}
    for other, _ in relatives(design, plan):
        with suppress(InputError, OSError):
            fitting = same_replies(other, plan)
            begun = {attempt_of(it.episode) for it in other.replies()} - own
            graded = _still_graded_so(fitting, keys)
            offers.append(Taken(other, graded, begun.union(map(attempt_of, fitting))))
    # Of two with as many replies, the better has them graded as this plan asks.
    worth = [(it.attempts, set(map(attempt_of, it.episodes))) for it in offers]
    wanted, chosen = set(map(attempt_of, keys)), defaultdict[int, set[str]](set)
    for _, group in (it for name in plan.executors for it in groups(plan, name)):
        totals = [[len(it.intersection(group)) for it in each] for each in worth]
        for n in sorted(range(len(offers)), key=totals.__getitem__, reverse=True):
            chosen[n] |= (found := wanted.intersection(group) & offers[n].attempts)
            wanted -= found
    return [
        Taken(source, {k: it for k, it in episodes.items() if attempt_of(k) in taken}, taken)
        for n, (source, episodes, _) in enumerate(offers)
        if (taken := chosen[n])
    ]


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
        f"Or add study={name} alone to play all arms afresh."
    )
