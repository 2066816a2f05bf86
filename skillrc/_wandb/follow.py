"""Sends each cell's running means as its episodes reach the folder. Runs in the worker."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import wandb

from skillrc._wandb import lifeline
from skillrc._wandb.cells import Naming, Running, metrics_of
from skillrc._wandb.follow_rounds import RoundFollower
from skillrc._wandb.records import Listed, Mirroring
from skillrc._wandb.runs import Opener, log_point, refuse_older_copy
from skillrc._wandb.server import AT_ONCE, Server
from skillrc.store._folder import StudyFolder
from skillrc.store._plan import Plan
from skillrc.store._records import Episode

_LOOK_SECONDS = 1.0


def follow(job: Mirroring) -> None:
    """A cell that is not complete at the end stays running, for the next mirror to resume."""
    folder = StudyFolder(job.folder)
    plan = folder.require_plan()
    naming = Naming(folder, plan)
    server = Server(job.address.model_copy(update={"study_id": naming.study_id}))
    job = job.model_copy(update={"address": server.address})
    known = server.own_runs()
    refuse_older_copy(job, known)
    follower = (RoundFollower if plan.evolution else _Follower)(job, plan, naming, known)
    while not lifeline.ending.is_set():
        follower.update()
        lifeline.ending.wait(_LOOK_SECONDS)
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
        lifeline.report_progress()
        changed = set()
        for episode in self._episodes:
            for index in self._waiting.pop(episode.key, ()) if episode.finished else ():
                self._running[index].add(metrics_of(episode))
                changed.add(index)
                if any(model.startswith("simulated") for model in episode.models):
                    self._simulated.add(self._plan.cells[index].levels["executor"])
        # Open runs first: opening another can take seconds.
        for index in sorted(changed, key=lambda index: (index not in self._open, index)):
            if index in self._open or (self._has_news(index) and not lifeline.ending.is_set()):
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
            lifeline.has_last_words.set()
        log_point(self._open[index], self._running[index].point())
        if self._running[index].episodes == self._planned:
            self.finishing.submit(self._open.pop(index).finish)
