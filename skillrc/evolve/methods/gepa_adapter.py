"""Adapts the lab to the `gepa` package, which does the search."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from queue import SimpleQueue
from threading import Thread
from typing import Any, Generic, TypeVar

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, ProposalFn
from gepa.core.state import GEPAState
from gepa.proposer.base import CandidateProposal
from gepa.strategies.acceptance import StrictImprovementAcceptance
from gepa.strategies.eval_policy import FullEvaluationPolicy
from pydantic import BaseModel, Field

from skillrc.evolve.lab import Case, Lab, Rollout
from skillrc.evolve.methods.editing import SkillCheck, assembled, under_heading
from skillrc.store.evolution import Draft

_T = TypeVar("_T")
_Item = TypeVar("_Item")

_Candidate = dict[str, str]
_Examples = Mapping[str, Sequence[Mapping[str, Any]]]

_OPENING = "Opening"
_OPENING_PURPOSE = "The text that the skill began with, which stands before the other sections."
_SECTIONS = {
    "Approach": "How to read a task of this kind, and the steps that solve it.",
    "Knowledge": "Facts and rules of this domain that the agent cannot be expected to know.",
    "Checks": "Mistakes to avoid, how to recover from them, and what to check before finishing.",
}

_REFLECT = """
An agent reads a skill before each task of one kind. You are shown the skill, one of its sections,
and a few attempts that the agent made with it, each with a score from 0 to 1 and feedback. First
work out what kind of task this is, why each attempt went as it did, and what the feedback reveals
that the agent could not have known. Then write the whole new text of that one section, so that the
agent would do better on these tasks and on new ones like them. The other sections stay as they are:
do not repeat or contradict them. Keep what is still right in the section, since it was learned from
attempts that you do not see. Say when each rule applies. Leave out names, values and answers that
belong to a single task. Be concrete and brief.
"""


class GepaReflection(BaseModel):
    reflection: str = Field("", description="What the attempts show, in a few sentences.")
    text: str = Field(min_length=1, description="The section's whole new text, with no heading.")


class Adapter:
    """The package's adapter, acceptance criterion and logger. It calls them in its thread."""

    def __init__(self, lab: Lab, minibatch: int) -> None:
        self._lab, self._minibatch = lab, minibatch
        self._thread = _Lockstep[Draft]()
        self.propose_new_texts: ProposalFn | None = self.propose

    def checkpoints(self) -> AsyncGenerator[Draft]:
        return self._thread.run(self._optimize)

    def evaluate(
        self, batch: list[Case], candidate: _Candidate, capture_traces: bool = False
    ) -> EvaluationBatch[Rollout, None]:
        rollouts = self._thread.wait_for(lambda: self._lab.run(_skill_of(candidate), batch))
        scores = [it.score for it in rollouts]
        return EvaluationBatch([None] * len(batch), scores, rollouts if capture_traces else None)

    def make_reflective_dataset(
        self,
        candidate: _Candidate,
        eval_batch: EvaluationBatch[Rollout, None],
        components_to_update: list[str],
    ) -> _Examples:
        # The package pads the last minibatch of a pass by repeating a task.
        attempts = {it.case: {"attempt": str(it)} for it in eval_batch.trajectories or ()}
        return {name: list(attempts.values()) for name in components_to_update}

    def propose(
        self, candidate: _Candidate, reflective_dataset: _Examples, components_to_update: list[str]
    ) -> _Candidate:
        """The changed section, or an empty dict if there is no child to run."""
        (name,) = components_to_update
        attempts = [it["attempt"] for it in reflective_dataset[name]]
        return self._thread.wait_for(lambda: self._reflect(candidate, name, attempts))

    def should_accept(self, proposal: CandidateProposal[Any], state: GEPAState[Any, Any]) -> bool:
        parent, child = state.program_candidates[proposal.parent_program_ids[0]], proposal.candidate
        name = next(name for name in parent if parent[name] != child[name])
        better = StrictImprovementAcceptance().should_accept(proposal, state)
        reason = (
            f"{name}: its minibatch total of {sum(proposal.subsample_scores_after or ()):.4g} "
            f"{'beats' if better else 'does not beat'} "
            f"its parent's {sum(proposal.subsample_scores_before or ()):.4g}."
        )
        cases = [self._lab.train[n] for n in dict.fromkeys(proposal.subsample_indices or ())]
        return self._thread.wait_for(
            lambda: self._lab.decide(_skill_of(parent), _skill_of(child), better, reason, cases)
        )

    def log(self, message: str) -> None:
        """Drops the package's log lines, since the decisions are stored."""

    def _optimize(self) -> None:
        lab = self._lab
        opening = {_OPENING: lab.start.body} if lab.start else {}
        optimize(
            seed_candidate=opening | dict.fromkeys(_SECTIONS, ""),
            trainset=list(lab.train),
            valset=list(lab.validation),
            adapter=self,
            reflection_minibatch_size=self._minibatch,
            acceptance_criterion=self,
            stop_callbacks=self._pause_after_a_pass,
            logger=self,
            track_best_outputs=False,
            seed=lab.random("gepa").getrandbits(32),
        )

    def _pause_after_a_pass(self, gepa_state: GEPAState[Any, Any]) -> bool:
        """The package's stop callback: yields a checkpoint after each pass, and never stops."""
        done = gepa_state.i + 1
        if done and done % ceil(len(self._lab.train) / self._minibatch) == 0:
            best = FullEvaluationPolicy().get_best_program(gepa_state)
            self._thread.give(_skill_of(gepa_state.program_candidates[best]))
        return False

    async def _reflect(self, parent: _Candidate, name: str, attempts: list[str]) -> _Candidate:
        def change(reply: GepaReflection) -> _Candidate:
            return {name: under_heading(name, reply.text)}

        lab, before = self._lab, _skill_of(parent)
        material = {
            "skill": before,
            "section": f"{name}: {_SECTIONS.get(name, _OPENING_PURPOSE)}",
            "text": parent[name],
            "attempt": attempts,
        }
        check = SkillCheck[GepaReflection](lab, lambda it: _skill_of(parent | change(it)))
        if not (reply := await lab.ask(_REFLECT, GepaReflection, material, check)):
            lab.reject(check.failure("reflector"))
        elif check.skill_of(reply) == before:
            lab.reject(f"{name}: the proposal changes nothing.")
        else:
            return change(reply)
        return {}


def _skill_of(candidate: _Candidate) -> Draft:
    return assembled({name: candidate[name] for name in _SECTIONS}, candidate.get(_OPENING, ""))


class _Closed(BaseException):
    """Ends the thread. It is no `Exception`, since the library would swallow one."""


@dataclass(frozen=True)
class _Work:
    start: Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class _Yield(Generic[_Item]):
    item: _Item


@dataclass(frozen=True)
class _End:
    error: BaseException | None


class _Lockstep(Generic[_Item]):
    """Runs a library's blocking loop in a thread, as if it were an async generator.

    The thread and the event loop take turns, so nothing depends on timing. What the work raises
    comes straight out of `run`, and the library never sees it.
    """

    def __init__(self) -> None:
        self._requests: SimpleQueue[_Work | _Yield[_Item] | _End] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()

    def wait_for(self, work: Callable[[], Awaitable[_T]]) -> _T:
        """Called in the thread, in place of `await`."""
        result: _T = self._hand_over(_Work(work))
        return result

    def give(self, item: _Item) -> None:
        """Called in the thread, in place of `yield`."""
        self._hand_over(_Yield(item))

    async def run(self, blocking: Callable[[], object]) -> AsyncGenerator[_Item]:
        thread = Thread(target=self._run_to_the_end, args=(blocking,), name="lockstep", daemon=True)
        thread.start()
        try:
            # The thread only keeps books between two requests, so this wait is short.
            while not isinstance(request := self._requests.get(), _End):
                if isinstance(request, _Work):
                    self._answers.put(await request.start())
                else:
                    yield request.item
                    self._answers.put(None)
            if request.error:
                raise request.error
        finally:
            self._answers.put(_Closed)
            thread.join()

    def _hand_over(self, request: _Work | _Yield[_Item]) -> Any:
        self._requests.put(request)
        if (answer := self._answers.get()) is _Closed:
            # For any request that the library makes on its way out.
            self._answers.put(_Closed)
            raise _Closed
        return answer

    def _run_to_the_end(self, blocking: Callable[[], object]) -> None:
        try:
            blocking()
        except BaseException as error:
            self._requests.put(_End(error))
        else:
            self._requests.put(_End(None))
