"""Which launch played each attempt, and so which arms of a task were played apart."""

import math
from collections import defaultdict
from collections.abc import Collection
from itertools import permutations

from skillrc.base.hashing import digest
from skillrc.executors.reasoning import without_reasoning
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import BOUT, HELPERS, Call, Episode, Fault, attempt_of, is_graded
from skillrc.store.replays import Before, writer_of
from skillrc.store.stops import as_it_stopped

Group = tuple[int, list[str]]
"""A step, and the attempts in it that are compared with each other."""


def groups(plan: Plan, executor: str) -> list[Group]:
    """An executor's arms on each task, for each repeat and pair of demonstrations, in order."""
    found: dict[tuple[int, int, str | None], list[str]] = defaultdict(list)
    for slot in plan.slots(executor):
        pair = plan.cells[slot.cell].levels.get("demo_pair")
        found[slot.step, slot.repeat, pair].append(attempt_of(slot.key))
    return [(step, attempts) for (step, _, _), attempts in found.items()]


def attempts_of(plan: Plan, executor: str | None = None) -> set[str]:
    return {attempt_of(slot.key) for slot in plan.slots(executor)}


def takes_no_reader(folder: StudyFolder) -> bool:
    """Whether it began in format 1 with no judge. Its command may name one that was ignored."""
    plan = folder.binding_plan() if folder.newest_launch() else None
    return bool(plan and not plan.judge and folder.launch(1).format == 1)


def _is_an_answer(call: Call) -> bool:
    """Whether this reply goes to a grader, with no further call."""
    goes_on = call.next_limit or call.reply.tool_calls
    return (
        is_graded(call.episode) and not goes_on and bool(without_reasoning(call.reply.text).strip())
    )


class History:
    """What a study has of each attempt, finished or begun, and which launch played it."""

    def __init__(self, folder: StudyFolder) -> None:
        self._folder = folder
        self.launches: dict[str, int] = {}
        self.episodes: dict[str, list[Episode]] = defaultdict(list)
        self.failures: dict[str, list[int]] = defaultdict(list)
        self._replies: dict[str, dict[int, str]] = defaultdict(dict)
        self._asked: dict[int, set[str]] = {}
        self.last = ""
        """When the latest episode ended or finding was made."""
        rejected: dict[str, bool] = {}
        for episode in (episodes := folder.reader(Episode)):
            if episode.key.startswith(BOUT):
                continue
            attempt, self.last = attempt_of(episode.key), max(self.last, episode.ended)
            if episode.finished:
                self.episodes[attempt].append(episode)
                self.launches.setdefault(attempt, writer_of(episodes.log)[0])
            else:
                self.failures[attempt].append(writer_of(episodes.log)[0])
                rejected[attempt] = episode.rejected
        answers: dict[str, int | None] = {}
        for call in (calls := folder.replies()):
            if call.executor not in HELPERS:
                attempt = attempt_of(call.episode)
                self._replies[attempt][call.number] = digest(call.reply.text)[:8]
                self.launches[attempt] = writer_of(calls.log)[0]
                if attempt in self.failures:
                    answers[attempt] = call.number if _is_an_answer(call) else None
        # A solver may ask again after what looks like an answer.
        for fault in folder.reader(Fault) if answers else ():
            number = answers.get(attempt := attempt_of(fault.episode))
            if fault.executor not in HELPERS and number is not None and fault.number > number:
                answers[attempt] = None
        self._answered = {it for it in answers if answers[it] is not None and not rejected[it]}
        replays = folder.replays()
        self.kept = replays.kept
        self.last = max([self.last, *(it.at for it in replays.findings.values())])
        # What a replay kept stands for the episodes that its launch would have played.
        for replay in replays.all.values():
            for attempt in self.launches.keys() & replay.rest:
                self.launches[attempt] = max(self.launches[attempt], replay.launch)

    def is_played(self, attempt: str) -> bool:
        """Whether it needs no more of its executor, though its grading may have failed."""
        return bool(self.episodes[attempt]) or attempt in self._answered

    def before(self, attempt: str) -> Before:
        return Before(
            # One that only its duels score is compared by its replies.
            scores={it.key: it.score for it in reversed(self.episodes[attempt]) if not it.entry},
            replies=tuple(text for _, text in sorted(self._replies[attempt].items())),
        )

    def models(self, attempts: Collection[str]) -> set[str]:
        return {model for it in attempts for each in self.episodes[it] for model in each.models}

    def asked_with(self, attempts: Collection[str]) -> set[str]:
        """All that was asked of the last launch to play any of these, and that no look spared."""
        if (number := max(self.launches[it] for it in attempts)) not in self._asked:
            is_known = 0 < number <= self._folder.newest_launch()
            plan = self._folder.launch(number).plan if is_known else self._folder.require_plan()
            self._asked[number] = attempts_of(as_it_stopped(self._folder, plan))
        return self._asked[number]

    def late(self, group: Collection[str], to_play: Collection[str] = ()) -> set[str]:
        """Those of a group's attempts that may meet another server than the others did.

        They are played in a later launch, after they had failed or under another reported model.
        """
        launches = dict.fromkeys(to_play, math.inf)
        launches |= {it: self.launches[it] for it in group if self.is_played(it)}
        return {
            it
            for other, it in permutations(launches, 2)
            if launches[other] < launches[it]
            and (
                any(launches[other] <= failed < launches[it] for failed in self.failures[it])
                or are_other_models(self.models([other]), self.models([it]))
            )
        }


def are_other_models(first: Collection[str], second: Collection[str]) -> bool:
    return bool(first and second) and set(first) != set(second)


def late_attempts(folder: StudyFolder, plan: Plan) -> set[str]:
    history = History(folder)
    real = (name for name, it in plan.executors.items() if not it.identity.get("simulated"))
    return {it for name in real for _, group in groups(plan, name) for it in history.late(group)}
