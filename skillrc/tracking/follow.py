"""Sends running means and rounds as they reach the study folder. Runs in the worker."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import wandb

from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import REFINER, Call, Episode
from skillrc.tracking import process
from skillrc.tracking.cells import CONCLUSIONS, STEP, Naming, Running, history, metrics_of
from skillrc.tracking.records import Listed, Mirroring
from skillrc.tracking.runs import AT_ONCE, Opener, Server, log_point, refuse_older_copy

_LOOK_SECONDS = 1.0


class _RoundFollower:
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
        process.report_progress()
        rounds_left = self._folder.rounds_left(self._plan)
        # Open runs first: opening another can take seconds.
        for method in sorted(rounds_left, key=lambda it: it not in self._open):
            run = self._known.get(self._naming.method_id(method))
            sent = self._sent.get(method, run.summary.get(STEP, 0) if run else 0)
            is_news = self._protocol.rounds - rounds_left[method] > sent
            if is_news and (method in self._open or not process.ending.is_set()):
                self._send(method)

    def _send(self, method: str) -> None:
        if method not in self._open:
            run = self._opener.open(self._naming.method(method, self._is_simulated()))
            self._open[method] = run
            # What the last analysis uploaded no longer describes this method.
            outdated = [key for key in list(run.summary.keys()) if key.startswith(CONCLUSIONS)]
            run.summary.update(dict.fromkeys(["data", "version", "complete", *outdated]))
            process.has_last_words.set()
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


def follow(job: Mirroring) -> None:
    """Mirrors a running study. An incomplete cell's run stays open for the next mirror."""
    folder = StudyFolder(job.folder)
    plan = folder.require_plan()
    naming = Naming(folder, plan)
    server = Server(job.address.model_copy(update={"study_id": naming.study_id}))
    job = job.model_copy(update={"address": server.address})
    known = server.own_runs()
    refuse_older_copy(job, known)
    follower = (_RoundFollower if plan.rounds else _Follower)(job, plan, naming, known)
    while not process.ending.is_set():
        follower.update()
        process.ending.wait(_LOOK_SECONDS)
    follower.update()
    follower.finishing.shutdown()


class _Follower:
    def __init__(
        self, job: Mirroring, plan: Plan, naming: Naming, known: dict[str, Listed]
    ) -> None:
        self._plan, self._naming, self._known = plan, naming, known
        self._opener = Opener(job, self._known, at_once=len(plan.cells))
        self._episodes = StudyFolder(job.folder).reader(Episode)
        self._waiting: dict[str, list[int]] = defaultdict(list)
        for index, cell in enumerate(plan.cells):
            for key in cell.keys:
                for repeat in range(plan.repeats):
                    self._waiting[f"{key}-{repeat}"].append(index)
        self._planned = len(plan.tasks) * plan.repeats
        self._running = [Running() for _ in plan.cells]
        self._simulated = {k for k, v in plan.executors.items() if v.identity.get("simulated")}
        self._open: dict[int, wandb.Run] = {}
        self.finishing = ThreadPoolExecutor(AT_ONCE)

    def update(self) -> None:
        process.report_progress()
        changed = set()
        for episode in self._episodes:
            for index in self._waiting.pop(episode.key, ()) if episode.finished else ():
                self._running[index].add(metrics_of(episode))
                changed.add(index)
                if any(model.startswith("simulated") for model in episode.models):
                    self._simulated.add(self._plan.cells[index].levels["executor"])
        # Open runs first: opening another can take seconds.
        for index in sorted(changed, key=lambda index: (index not in self._open, index)):
            if index in self._open or (self._has_news(index) and not process.ending.is_set()):
                self._send(index)

    def _has_news(self, index: int) -> bool:
        run, count = self._known.get(self._naming.cell_ids[index]), self._running[index].episodes
        if run is None or count > run.summary.get("episodes", 0):
            return True
        return count == self._planned and run.state != "finished"

    def _send(self, index: int) -> None:
        if index not in self._open:
            simulated = self._plan.cells[index].levels["executor"] in self._simulated
            run = self._open[index] = self._opener.open(self._naming.cell(index, simulated))
            # What the last analysis uploaded no longer describes this cell.
            run.summary.update({"data": None, "version": None, "planned": self._planned})
            process.has_last_words.set()
        log_point(self._open[index], self._running[index].point())
        if self._running[index].episodes == self._planned:
            self.finishing.submit(self._open.pop(index).finish)
