"""Sends each method's rounds as they reach the folder. Runs in the worker."""

from concurrent.futures import ThreadPoolExecutor

import wandb

from skillrc._wandb import lifeline
from skillrc._wandb.cells import Naming
from skillrc._wandb.records import Listed, Mirroring
from skillrc._wandb.rounds import CONCLUSIONS, STEP, history
from skillrc._wandb.runs import Opener, log_point
from skillrc._wandb.server import AT_ONCE
from skillrc.store._folder import StudyFolder
from skillrc.store._plan import Plan
from skillrc.store._records import REFINER, Call


class RoundFollower:
    def __init__(
        self, job: Mirroring, plan: Plan, naming: Naming, known: dict[str, Listed]
    ) -> None:
        assert plan.evolution
        self._folder, self._plan, self._protocol = StudyFolder(job.folder), plan, plan.evolution
        self._naming, self._known = naming, known
        self._opener = Opener(job, known, at_once=len(self._protocol.methods))
        self._sent: dict[str, int] = {}
        """The last round, by method."""
        self._open: dict[str, wandb.Run] = {}
        self.finishing = ThreadPoolExecutor(AT_ONCE)

    def update(self) -> None:
        lifeline.report_progress()
        rounds_left = self._folder.rounds_left(self._plan)
        # Open runs first: opening another can take seconds.
        for method in sorted(rounds_left, key=lambda it: it not in self._open):
            run = self._known.get(self._naming.method_id(method))
            sent = self._sent.get(method, run.summary.get(STEP, 0) if run else 0)
            is_news = self._protocol.rounds - rounds_left[method] > sent
            if is_news and (method in self._open or not lifeline.ending.is_set()):
                self._send(method)

    def _send(self, method: str) -> None:
        if method not in self._open:
            run = self._opener.open(self._naming.method(method, self._is_simulated()))
            self._open[method] = run
            # What the last analysis uploaded no longer describes this method.
            outdated = [key for key in list(run.summary.keys()) if key.startswith(CONCLUSIONS)]
            run.summary.update(dict.fromkeys(["data", "version", "complete", *outdated]))
            lifeline.has_last_words.set()
        rows = history(self._plan, self._folder.rounds(self._plan, method))
        for row in rows[self._sent.get(method, -1) + 1 :]:
            log_point(self._open[method], row)
        self._sent[method] = len(rows) - 1
        if self._sent[method] >= self._protocol.rounds:
            self.finishing.submit(self._open.pop(method).finish)

    def _is_simulated(self) -> bool:
        """A stand-in server tells by its model's name."""
        planned = (*self._plan.executors.values(), self._protocol.refiner)
        models: dict[bool, str] = {}
        for call in self._folder.reader(Call):
            if call.reply.model:
                models.setdefault(call.executor == REFINER, call.reply.model)
            if len(models) == len(planned):
                break
        by_name = any(model.startswith("simulated") for model in models.values())
        return by_name or any(it.identity.get("simulated") for it in planned)
