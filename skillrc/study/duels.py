"""Plays episodes that a preference will score, and has each duel judged once both have ended."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from skillrc.agent.blinding import skill_names, without_signs
from skillrc.agent.player import MAX_FEEDBACK, Player, Playthrough
from skillrc.base.errors import InputError
from skillrc.engine.budget import CostCap
from skillrc.engine.recorder import Conversation, Recorder, journal_of
from skillrc.envs.protocol import Task
from skillrc.graders.preference import compare, entry_hash
from skillrc.graders.protocol import GraderError
from skillrc.store.duels import Duel, Duels, pairs_among
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import AUDIT, Plan
from skillrc.store.records import BOUT, Episode, Transcript
from skillrc.study.design import Design

_INSTEAD = "Give the tasks answers or expectations, or name another env.grader."


def check_preferences(design: Design) -> None:
    """Refuses all that needs an episode to have a score of its own."""
    if "preference" not in (graders := {it.grader_name for it in design.own_tasks}):
        return
    arms, what = {cell.content for cell in design.cells}, None
    unjudged = {"coherence"}
    if ("placebo", "none") not in pairs_among(arms):
        unjudged |= {"context", "coherent_context"}
    if design.kind != AUDIT:
        what = design.kind
    elif graders != {"preference"}:
        what = "a sweep over graders"
    elif design.analysis.rule != "default":
        what = f"analysis.rule={design.analysis.rule}"
    elif any(cell.leave_out for cell in design.cells):
        what = "leaving skills out"
    elif awaited := unjudged.intersection(design.stop.verdicts):
        raise InputError(
            f"With env.grader=preference these arms have no duel for {min(awaited)}. Leave it out "
            "of stop.verdicts."
        )
    elif not pairs_among(arms):
        what = "a study without the skill and another arm, such as content=none,true"
    if what:
        raise InputError(
            "env.grader=preference only says which of two arms did better, and gives no episode a "
            f"score, so it cannot serve {what}. {_INSTEAD}"
        )


class Referee:
    """Takes the place of a job's recorder. To it, an episode is played once its duels are."""

    def __init__(
        self, folder: StudyFolder, design: Design, plan: Plan, recorder: Recorder, cap: CostCap
    ) -> None:
        self._recorder, self._cap = recorder, cap
        self._names = skill_names(it.skill for it in design.cells if it.skill)
        self._duels = duels = Duels(plan, folder.reader(Episode))
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        waiting = (it for it in duels.all if not duels.is_judged(it))
        needed = {key for it in waiting for key in (it.own, it.rival) if duels.has(key)}
        self._entries: dict[str | None, Mapping[str, str]] = {
            entry_hash(it.entry): it.entry
            for it in (folder.reader(Transcript) if needed else ())
            if it.entry and it.episode in needed
        }
        bouts = [it for it in duels.records.values() if it.key.startswith(BOUT)]
        begun = (it for it in folder.replies() if it.episode.startswith(BOUT))
        recorder.journal |= journal_of((it for it in begun if not duels.has(it.episode)), bouts)

    @classmethod
    def of(
        cls, folder: StudyFolder, design: Design, plan: Plan, recorder: Recorder, cap: CostCap
    ) -> Self | None:
        return cls(folder, design, plan, recorder, cap) if plan.judge_role == "preference" else None

    async def play(
        self, conversation: Conversation, player: Player, task: Task, skill: Sequence[str]
    ) -> Exception | None:
        """Plays the episode unless it is stored, then judges. Returns what stopped it, if any."""
        paid = [conversation]

        async def blinded() -> Playthrough:
            played = await self._recorder.using(player).play(task, skill, conversation)
            return replace(played, entry=played.entry and without_signs(played.entry, self._names))

        error = None
        if not self._duels.has(conversation.episode):
            error = self._take_in(await self._recorder.record(conversation, blinded()))
        for duel in self._duels.of.get(conversation.episode, ()):
            for order, key in enumerate(self._duels.bouts(duel) or ()):
                error = error or await self._judge(duel, order, key, paid)
        # The cap then holds back enough for a task's duels too.
        dollars = sum(call.dollars for it in paid for call in it.all_calls)
        self._cap.end_episode(None if error else dollars)
        return error

    async def _judge(
        self, duel: Duel, order: int, key: str, paid: list[Conversation]
    ) -> Exception | None:
        # Repeats and arms with the same work share their bouts.
        async with self._turns[key]:
            if self._duels.has(key):
                return None
            paid.append(conversation := self._recorder.conversation(key, 0))
            keys = (duel.rival, duel.own) if order else (duel.own, duel.rival)
            bout = self._bout(conversation, keys)
            ended = await self._recorder.record(conversation, bout)
            if isinstance(ended, Exception):
                # Another duel may need this bout, and must not buy its replies again.
                self._recorder.journal |= journal_of(conversation.all_calls)
            return self._take_in(ended)

    async def _bout(self, conversation: Conversation, keys: tuple[str, str]) -> Playthrough:
        first, second = (self._entries.get(self._duels.records[it].entry) for it in keys)
        if first is None or second is None:
            raise GraderError("The transcript of an episode is lost. Restore it from a copy.")
        grade = await compare(conversation.judge, first, second)
        reason = grade.feedback.encode(errors="replace").decode()[:MAX_FEEDBACK]
        return Playthrough("answered", grade.score, "", (), reason, doubt=grade.doubt)

    def _take_in(self, ended: tuple[Episode, Transcript] | Exception) -> Exception | None:
        if isinstance(ended, Exception):
            return ended
        episode, transcript = ended
        self._duels.add(episode)
        if transcript.entry:
            self._entries[episode.entry] = transcript.entry
        return None
