"""Keeps a server's drift from passing for an effect, where old episodes would meet new ones.

A launch holds the old episodes back and plays the first of them again. If every one scores as it
did, the rest are used. If not, they are bought again, each beside its task's other arms.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from skillrc.base.errors import InputError
from skillrc.engine.settings import ExecutorDesign
from skillrc.executors.local import LocalModel
from skillrc.executors.protocol import is_simulated
from skillrc.store.folder import StudyFolder
from skillrc.store.history import Group, History, are_other_models, attempts_of, groups
from skillrc.store.plan import Plan, PlannedExecutor
from skillrc.store.records import attempt_of, now
from skillrc.store.replays import Before, Finding, Replay
from skillrc.study.design import Design

# A false verdict takes about six changed tasks in a study of any size, so the sample is a share
# and not a count. `benchmarks/drift.py` measures it.
SHARE = 0.35
# Families take turns, so the first tasks hold less than that share of a large one.
_SHARE_OF_A_FAMILY, _LARGE_FAMILY = 0.25, 20
# A resume after a shorter pause is like a launch that took so much longer.
_PAUSE = timedelta(hours=1)
_MOST_MISSING, _TRIES = 0.1, 3
_TOO_FEW_FOR_A_VERDICT = 5
_COMMIT = re.compile("[0-9a-f]{40}")


def _has_a_pause(times: Iterable[str]) -> bool:
    """Whether there is one between these times, or since."""
    moments = sorted(map(datetime.fromisoformat, [*times, now()]))
    return any(later - earlier > _PAUSE for earlier, later in pairwise(moments))


def can_drift(model: ExecutorDesign, planned: PlannedExecutor) -> bool:
    """False only where we load the weights ourselves, at a known commit, or there are none."""
    if server := model.server:
        loads_it = "{revision}" in str([server.command, server.args])
        return not (loads_it and _COMMIT.fullmatch(str(planned.identity.get("revision"))))
    executor = model.build()
    return not (is_simulated(executor) or isinstance(executor, LocalModel))


def plan_replays(
    design: Design, whole: Plan, asked: Plan, sources: Mapping[StudyFolder, set[str]]
) -> list[Replay]:
    """The replays that a launch must add, which takes these attempts from these `sources`.

    `asked` is its part of the study's `whole` plan.
    """
    folder, wanted = design.folder, attempts_of(asked)
    replays = folder.replays()
    for replay in replays.open.values():
        if not wanted.isdisjoint(replay.rest):
            _confirm_asked_for(whole, replay.sample.keys() - wanted)
    by_the_judge = design.judge and asked.judge and can_drift(design.judge, asked.judge)
    executors = asked.executors.items()
    always = design.replay or by_the_judge
    names = [name for name, it in executors if always or can_drift(design.called[name], it)]
    if whole.rounds or not names:
        return []
    playable = wanted - {*map(attempt_of, folder.finished_keys() | {*folder.episodes_set_aside()})}
    if not (playable or design.replay):
        return []
    owners: dict[str, History] = {}
    for source, attempts in sources.items():
        history = History(source)
        owners = (
            dict.fromkeys(attempts & history.launches.keys() - replays.attempts, history) | owners
        )
    own = History(folder)
    owners |= dict.fromkeys(own.launches, own)
    planned = []
    for name in names:
        every = [it for it in groups(whole, name) if not wanted.isdisjoint(it[1])]
        if old := _apart(every, owners, playable, design, own):
            held = {attempt: step for step, attempts in old for attempt in attempts}
            _confirm_asked_for(whole, held.keys() - wanted)
            tasks = {step: whole.tasks[step % len(whole.tasks)] for step, _ in old}
            last = last_of_the_sample({step: it.family for step, it in tasks.items()})
            planned.append(
                Replay(
                    executor=name,
                    launch=folder.newest_launch() + 1,
                    sample={it: owners[it].before(it) for it in held if held[it] <= last},
                    rest=tuple(it for it in held if held[it] > last),
                    models=tuple(sorted({m for it in held for m in owners[it].models([it])})),
                )
            )
    return planned


def _confirm_asked_for(whole: Plan, left_out: Collection[str]) -> None:
    if left_out:
        raise InputError(
            f"The study {whole.study} must first replay some of its earlier episodes, in case the "
            "server has drifted, and this command leaves those out. Ask for all of its cells."
        )


def _apart(
    every: Sequence[Group],
    owners: Mapping[str, History],
    playable: set[str],
    design: Design,
    own: History,
) -> list[Group]:
    """The old attempts of each group whose arms would not have been played at one time."""
    apart: list[Group] = []
    interrupted: list[Group] = []
    late: list[Group] = []
    for step, attempts in every:
        old = [it for it in attempts if it in owners]
        new = playable.intersection(attempts).difference(old)
        if len(histories := {owners[it] for it in old}) > 1:
            apart.append((step, old))
        elif old:
            (history,) = histories
            if new and not new <= history.asked_with(old):
                apart.append((step, old))
            elif history.late(old, playable.intersection(attempts)):
                # The study's own late episodes are in doubt, so a resume need buy nothing twice.
                if design.replay or history is not own:
                    late.append((step, old))
            elif new and _has_a_pause(filter(None, [history.last])):
                # A finding speaks only of the time when it was made.
                (interrupted if history.kept.isdisjoint(old) else apart).append((step, old))
    apart += late * (design.replay or len(late) > _TOO_FEW_FOR_A_VERDICT)
    # So many can be in flight when a launch ends.
    return sorted(apart + interrupted * (len(interrupted) > 3 * design.concurrency))


def last_of_the_sample(families: Mapping[int, str]) -> int:
    """The last step to replay, given the family of each old step's task."""
    members = defaultdict(list)
    for task in (tasks := sorted(families)):
        members[families[task]].append(task)
    large = (it for it in members.values() if len(it) >= _LARGE_FAMILY)
    parts = [(tasks, SHARE), *((it, _SHARE_OF_A_FAMILY) for it in large)]
    return max(part[math.ceil(round(share * len(part), 6)) - 1] for part, share in parts)


def due(folder: StudyFolder, plan: Plan, executor: str) -> list[tuple[int, int]]:
    """The open replays that this plan can settle: the steps that each takes, and its number."""
    if not (replays := folder.replays().open):
        return []
    places = {attempt_of(slot.key): slot.step for slot in plan.slots(executor)}
    return sorted(
        (1 + max(places[it] for it in replay.sample), number)
        for number, replay in replays.items()
        if replay.sample.keys() <= places.keys()
    )


def decide(folder: StudyFolder, number: int) -> bool:
    """Stores what a replay found. False if too much of its sample is still to be tried."""
    replays, history = folder.replays(), History(folder)
    if (replay := replays.open.get(number)) is None:
        return True
    played = [it for it in replay.sample if history.episodes[it]]
    changed = sum(_differs(replay.sample[it], history.before(it)) for it in played)
    missing, models = replay.sample.keys() - played, history.models(played)
    other_model = are_other_models(models, replay.models)
    if len(missing) > _MOST_MISSING * len(replay.sample) and not (changed or other_model):
        aside = set(map(attempt_of, folder.episodes_set_aside()))
        if any(len(history.failures[it]) < _TRIES for it in missing - aside):
            return False
        # They could be played before.
        changed, played = len(missing), [*replay.sample]
    finding = Finding(
        at=now(),
        replayed=len(played),
        changed=changed,
        other_model=other_model,
        paused=_has_a_pause(each.ended for it in played for each in history.episodes[it]),
    )
    replays.decide(number, finding)
    return True


def _differs(then: Before, again: Before) -> bool:
    if keys := then.scores.keys() & again.scores.keys():
        return any(then.scores[key] != again.scores[key] for key in keys)
    # It had another grader, or had not ended, so only its replies can be compared.
    return not then.replies or then.replies != again.replies[: len(then.replies)]


def announcements(replays: Sequence[Replay]) -> Iterator[str]:
    for it in replays:
        text = (
            f"{it.executor} replays {len(it.sample):,} earlier episode(s), in case its server has "
            "drifted."
        )
        rest = (
            f" If they score as before, {len(it.rest):,} more are kept, which are counted and "
            "priced here as still to play."
        )
        yield text + rest * bool(it.rest)
