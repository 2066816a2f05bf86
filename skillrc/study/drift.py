"""Keeps a server's drift from passing for an effect, where old episodes would meet new ones.

A launch holds the old episodes back and plays the first of them again. If every one scores as it
did, the rest are used. If not, they are bought again, each beside its task's other arms.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.engine.settings import ExecutorDesign
from skillrc.executors.local import LocalModel
from skillrc.executors.protocol import is_simulated
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan, PlannedExecutor
from skillrc.store.records import HELPERS, Episode, attempt_of, now
from skillrc.store.replays import Before, Finding, Replay, writer_of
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
Group = tuple[int, list[str]]
"""A task's position, and the attempts on it that are compared with each other."""


def groups(plan: Plan, executor: str) -> list[Group]:
    """An executor's arms on each task, for each repeat and pair of demonstrations, in order."""
    found: dict[tuple[int, int, str | None], list[str]] = defaultdict(list)
    for slot in plan.slots(executor):
        pair = plan.cells[slot.cell].levels.get("demo_pair")
        found[slot.task, slot.repeat, pair].append(attempt_of(slot.key))
    return [(task, attempts) for (task, _, _), attempts in found.items()]


def attempts_of(plan: Plan, executor: str | None = None) -> set[str]:
    return {attempt_of(slot.key) for slot in plan.slots(executor)}


class History:
    """What a study has of each attempt, finished or begun, and which launch played it."""

    def __init__(self, folder: StudyFolder) -> None:
        self._folder = folder
        self.launches: dict[str, int] = {}
        self.episodes: dict[str, list[Episode]] = defaultdict(list)
        self.failures: Counter[str] = Counter()
        self._replies: dict[str, dict[int, str]] = defaultdict(dict)
        self._asked: dict[int, set[str]] = {}
        self._last = ""
        for episode in (episodes := folder.reader(Episode)):
            attempt, self._last = attempt_of(episode.key), max(self._last, episode.ended)
            if episode.finished:
                self.episodes[attempt].append(episode)
                self.launches.setdefault(attempt, writer_of(episodes.log)[0])
            else:
                self.failures[attempt] += 1
        for call in (calls := folder.replies()):
            if call.executor not in HELPERS:
                attempt = attempt_of(call.episode)
                self._replies[attempt][call.number] = digest(call.reply.text)[:8]
                self.launches[attempt] = writer_of(calls.log)[0]
        replays = folder.replays()
        self.kept = replays.kept
        self._last = max([self._last, *(it.at for it in replays.findings.values())])
        # What a replay kept stands for the episodes that its launch would have played.
        for replay in replays.all.values():
            for attempt in self.launches.keys() & replay.rest:
                self.launches[attempt] = max(self.launches[attempt], replay.launch)

    def before(self, attempt: str) -> Before:
        return Before(
            scores={it.key: it.score for it in reversed(self.episodes[attempt])},
            replies=tuple(text for _, text in sorted(self._replies[attempt].items())),
        )

    def models(self, attempts: Collection[str]) -> set[str]:
        return {model for it in attempts for each in self.episodes[it] for model in each.models}

    def asked_with(self, attempts: Collection[str]) -> set[str]:
        """All that was asked of the last launch to play any of these."""
        if (number := max(self.launches[it] for it in attempts)) not in self._asked:
            is_known = 0 < number <= self._folder.newest_launch()
            plan = self._folder.launch(number).plan if is_known else self._folder.require_plan()
            self._asked[number] = attempts_of(plan)
        return self._asked[number]

    @cached_property
    def has_paused(self) -> bool:
        return _has_a_pause(filter(None, [self._last]))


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
    names = [name for name, it in executors if by_the_judge or can_drift(design.called[name], it)]
    if whole.rounds or not names:
        return []
    playable = wanted - {*map(attempt_of, folder.finished_keys() | {*folder.episodes_set_aside()})}
    if not playable:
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
        if old := _apart(groups(whole, name), owners, playable, design.concurrency):
            held = {attempt: task for task, attempts in old for attempt in attempts}
            _confirm_asked_for(whole, held.keys() - wanted)
            last = last_of_the_sample({task: whole.tasks[task].family for task, _ in old})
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
    every: Sequence[Group], owners: Mapping[str, History], playable: set[str], concurrency: int
) -> list[Group]:
    """The old attempts of each group whose arms would not have been played at one time."""
    apart: list[Group] = []
    interrupted: list[Group] = []
    failed: set[int] = set()
    for task, attempts in every:
        old = [it for it in attempts if it in owners]
        new = playable.intersection(attempts).difference(old)
        if len(histories := {owners[it] for it in old}) > 1:
            apart.append((task, old))
        elif old and new:
            (history,) = histories
            if not new <= history.asked_with(old):
                apart.append((task, old))
            elif history.has_paused:
                # A finding speaks only of the time when it was made.
                (interrupted if history.kept.isdisjoint(old) else apart).append((task, old))
                if any(history.failures[it] for it in new):
                    failed.add(task)
    # So many can be in flight when a launch ends. Failures may all be of one arm.
    matters = len(interrupted) > 3 * concurrency or len(failed) > _TOO_FEW_FOR_A_VERDICT
    return sorted(apart + interrupted * matters)


def last_of_the_sample(families: Mapping[int, str]) -> int:
    """The position of the last task to replay, given the old tasks' families by position."""
    members = defaultdict(list)
    for task in (tasks := sorted(families)):
        members[families[task]].append(task)
    large = (it for it in members.values() if len(it) >= _LARGE_FAMILY)
    parts = [(tasks, SHARE), *((it, _SHARE_OF_A_FAMILY) for it in large)]
    return max(part[math.ceil(round(share * len(part), 6)) - 1] for part, share in parts)


def due(folder: StudyFolder, plan: Plan, executor: str) -> list[tuple[int, int]]:
    """The open replays that this plan can settle: the tasks that each takes, and its number."""
    if not (replays := folder.replays().open):
        return []
    places = {attempt_of(slot.key): slot.task for slot in plan.slots(executor)}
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
    other_model = bool(models and replay.models) and models != set(replay.models)
    if len(missing) > _MOST_MISSING * len(replay.sample) and not (changed or other_model):
        aside = set(map(attempt_of, folder.episodes_set_aside()))
        if any(history.failures[it] < _TRIES for it in missing - aside):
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
