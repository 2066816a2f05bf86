"""Gives a method's skills to the executor and its questions to the refiner, and counts both."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from skillrc.agent.player import Player, Scripted
from skillrc.base.errors import UnfinishedError
from skillrc.base.hashing import digest
from skillrc.engine.recorder import Recorder
from skillrc.envs.protocol import Task
from skillrc.evolve.drafts import DraftReader
from skillrc.evolve.embeddings import Embeddings
from skillrc.evolve.forms import Complete
from skillrc.evolve.lab import Case, Desk, Method, Rollout
from skillrc.evolve.purchases import DECLINED, Played, Purchases, clipped
from skillrc.executors.protocol import Reply, Request
from skillrc.store.evolution import Draft, Effort, EvolveSettings, split_of
from skillrc.store.plan import Plan
from skillrc.store.records import Call, Episode
from skillrc.study.design import Design
from skillrc.study.planning import episode_key

_CHANGED = "The executor, the grader or a file that they read changed after the launch."
_askings: ContextVar[tuple[int, tuple[int, ...]]] = ContextVar("askings", default=(0, ()))
"""A round, and which asking each repeated question was that led up to here in that round."""


class BudgetSpentError(Exception):
    """A method has used its budget. That round does not count, so all runs stop alike."""


class Account:
    """Counts what a method uses to learn, as if it ran alone, and holds it to the budget."""

    def __init__(self, settings: EvolveSettings) -> None:
        self._settings = settings
        self._seen: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._costs: list[float | None] = []

    @property
    def effort(self) -> Effort:
        cost = None if None in self._costs else round(sum(sorted(filter(None, self._costs))), 9)
        return Effort(**self._counts, cost=cost)

    def reserve(self, key: str) -> bool:
        """Counts a rollout before it is played. Returns False if it was counted already."""
        if key in self._seen:
            return False
        self._seen.add(key)
        self._counts["rollouts"] += 1
        self._confirm_within()
        return True

    def add_episode(self, episode: Episode) -> None:
        self._add("executor_tokens", episode.prompt_tokens, episode.output_tokens)
        self._costs += [episode.cost, episode.judge_cost]

    def add_trial(self, episode: Episode) -> None:
        """Counts the trial of a proposed solution, which may take the judge but no executor."""
        if episode.key not in self._seen:
            self._seen.add(episode.key)
            self._costs.append(episode.judge_cost)

    def add_call(self, call: Call, *, usable: bool) -> None:
        if call.episode not in self._seen:
            self._seen.add(call.episode)
            self._counts.update(refiner_calls=1, unusable_replies=not usable)
            self._costs.append(call.cost)
            self._add("refiner_tokens", call.reply.prompt_tokens, call.reply.output_tokens)

    def _add(self, name: str, read: int | None, written: int | None) -> None:
        self._counts.update({name: (read or 0) + (written or 0), "without_usage": written is None})
        self._confirm_within()

    def _confirm_within(self) -> None:
        tokens = self._counts["executor_tokens"] + self._counts["refiner_tokens"]
        usage = {"max_rollouts": self._counts["rollouts"], "max_total_tokens": tokens}
        for key, used in usage.items():
            if (limit := getattr(self._settings, key)) and used > limit:
                raise BudgetSpentError(f"Another round would pass evolve.{key}={limit}.")


@dataclass
class Prepared:
    skill: Draft
    calls: list[tuple[Call, bool]] = field(default_factory=list)
    """With whether each was usable."""


@dataclass
class Workbench:
    """Plays any of the study's tasks, so only the protocol holds it."""

    name: str
    method: Method
    design: Design
    plan: Plan
    recorder: Recorder
    purchases: Purchases
    drafts: DraftReader
    embed: Embeddings

    def __post_init__(self) -> None:
        self._shared = {slot.key for slot in self.plan.slots()}
        self._prepared: dict[tuple[str, str], Prepared] = {}
        self._openings: dict[Task, str] = {}
        self._prepares = type(self.method).prepare is not Method.prepare

    def is_ours(self, key: str) -> bool:
        """Whether this job may buy an episode. Only planned ones are shared, so none is doubled."""
        return "_" not in key or key.startswith(f"{self.name}_")

    def confirm_unchanged(self) -> None:
        """Stops a job that starts after the grader changed, or a study would mix two graders."""
        for design, cell in zip(self.design.cells, self.plan.cells, strict=True):
            player, identity = self.design.player(design), self.recorder.identity
            for task, sent, key in zip(self.plan.tasks, cell.sent, cell.keys, strict=True):
                skill = self.plan.block(sent)
                if episode_key(identity, player, task, skill, self.plan.judge) != key:
                    raise UnfinishedError(_CHANGED)

    def opening(self, task: Task) -> str:
        if task not in self._openings:
            self._openings[task] = self.design.environment(self.design.cells[0]).opening(task)
        return self._openings[task]

    async def prepare(self, skill: Draft, task: Task) -> Prepared:
        async def work() -> None:
            calls: list[tuple[Call, bool]] = []
            complete = self.asking(lambda request: "prepare", lambda *call: calls.append(call))
            desk = Desk(complete, self.embed, self.drafts.fault)
            own = await self.method.prepare(skill, self.opening(task), desk)
            self._prepared[key] = Prepared(own, calls)

        if not (skill and self._prepares):
            return Prepared(skill)
        if (key := (skill.hash, task.id)) not in self._prepared:
            await self.purchases.protect(digest(key), work)
        return self._prepared[key]

    def key(self, skill: Draft, task: Task, repeat: int) -> str:
        player, items = self.player(skill), self.drafts.items(skill)
        key = (
            f"{episode_key(self.recorder.identity, player, task, items, self.plan.judge)}-{repeat}"
        )
        return key if key in self._shared else f"{self.name}_{key}"

    async def play(self, key: str, skill: Draft, task: Task, repeat: int) -> Played:
        items = self.drafts.items(skill)
        return await self.purchases.episode(key, repeat, self.player(skill), task, items)

    def player(self, skill: Draft) -> Player:
        cell = self.design.cells[0]
        if skill and self.design.installs_skills:
            cell = cell.model_copy(update={"content": "true", "skill": self.drafts.folder(skill)})
        return self.design.player(cell)

    def asking(
        self, occasion: Callable[[Request], object], note: Callable[[Call, bool], None]
    ) -> Complete:
        async def complete(request: Request, is_usable: Callable[[Reply], bool]) -> Reply | None:
            key = f"{self.name}_{digest(occasion(request), request.system, request.user)}"
            call = await self.purchases.reply(key, request)
            declined = call.reply == DECLINED
            note(call, not declined and is_usable(call.reply))
            return None if declined else call.reply

        return complete


class MethodsBench:
    """The part of a workbench that a method gets, with all that it uses counted."""

    def __init__(
        self,
        workbench: Workbench,
        account: Account,
        characters: int,
        left_out: Collection[int] = (),
    ) -> None:
        """`left_out` has the places of the tasks that were set aside before the first round."""
        self.round = 0
        plan = workbench.plan
        self._standing: dict[Task, str] = {}
        """For each task, its episode under the newest checkpoint that has one."""
        self._workbench, self._account, self._characters = workbench, account, characters
        self._asked: Counter[str] = Counter()
        self.tasks = {
            Case(task.id, task.family, clipped(workbench.opening(task), characters)): task
            for place, task in enumerate(plan.tasks)
            if split_of(task) != "held_out" and place not in left_out
        }
        self.complete = workbench.asking(self._occasion, self._count)

    def stand_on(self, episodes: Sequence[str], lacking: Collection[int]) -> None:
        places = enumerate(zip(self._workbench.plan.tasks, episodes, strict=True))
        self._standing |= {task: key for place, (task, key) in places if place not in lacking}

    async def roll(self, skill: Draft, case: Case, attempt: int, hint: str) -> Rollout:
        bench, task = self._workbench, self.tasks[case]
        prepared = await bench.prepare(skill, task)
        for call in prepared.calls:
            self._count(*call)
        sent = prepared.skill
        if hint and not bench.drafts.fault(hinted := sent.with_body(f"{sent.body}\n\n{hint}")):
            sent = hinted
        is_new = self._account.reserve(key := bench.key(sent, task, attempt))
        played = await bench.play(key, sent, task, attempt)
        if is_new:
            self._account.add_episode(played.episode)
        doubt = played.episode.doubt
        if played.episode.score is None:
            # A method needs a rollout. This one makes the task neither a repair nor a regression.
            played, doubt = bench.purchases.known(f"{self._standing[task]}-0"), "missing"
        assert played.episode.score is not None
        score = played.episode.score
        return Rollout(case, score, played.trace, played.feedback, prepared.skill, doubt)

    async def try_out(self, case: Case, replies: Sequence[str]) -> Rollout | None:
        bench, task = self._workbench, self.tasks[case]
        if not bench.player(Draft()).takes_any_replies:
            return None
        player = Scripted(bench.player(Draft()), replies)
        key = f"{bench.name}_tried{digest(replies)}{bench.key(Draft(), task, 0)}"
        played = await bench.purchases.episode(key, 0, player, task, ())
        self._account.add_trial(played.episode)
        if not played.episode.finished:
            return None
        return Rollout(case, played.episode.score or 0, played.trace, played.feedback, Draft())

    def _occasion(self, request: Request) -> object:
        """A question that comes up again is asked again, as a refiner that samples needs.

        Two lines of like questions run at once are told apart by how they began. Counted together,
        their later questions would be numbered by the order in which the replies came.
        """
        of_round, earlier = _askings.get()
        earlier = earlier if of_round == self.round else ()
        self._asked[key := digest(self.round, *earlier, request.system, request.user)] += 1
        if (asking := self._asked[key]) > 1:
            _askings.set((self.round, (*earlier, asking)))
        return self.round, *earlier, asking

    def _count(self, call: Call, usable: bool) -> None:
        self._account.add_call(call, usable=usable)
