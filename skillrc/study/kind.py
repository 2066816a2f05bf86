"""`StudyKind`: all that differs between an audit, an attribution and an evolution.

A kind follows a study from its config to its report. The defaults play every cell on every task,
so a new kind needs little more than its analysis. `skillrc/kinds.py` lists the kinds.

Every launch and every job imports its kind, so import the analysis inside the methods that use it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, final

from skillrc.base.errors import InputError
from skillrc.base.settings import Settings, validate
from skillrc.engine.settings import ExecutorDesign
from skillrc.report.model import Report
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import job_lock, lock
from skillrc.store.plan import AddedKind, Job, Plan
from skillrc.study.design import Design, PreparationDesign, StopDesign
from skillrc.study.forecast import Forecast, Forecaster, MethodForecast
from skillrc.study.planning import Planner
from skillrc.study.resume import revise
from skillrc.study.runner import play_share
from skillrc.study.status import status
from skillrc.tracking.records import Address

if TYPE_CHECKING:
    import polars as pl

Config = dict[str, Any]


@dataclass(frozen=True)
class Asked:
    """What a command asks for, beyond the `Design` that all kinds share."""

    config: Config
    benchmark: str
    methods: dict[str, Config]
    refiner: Callable[[], ExecutorDesign]
    preparation: Callable[[], PreparationDesign | None]
    """How checkpoints among the skills make a skill for each task, if any does."""


class FollowUp(Protocol):
    """An audit that is launched once a study is analysed, and lies in the study's folder."""

    announcement: str
    reminder: str
    """For a user who detaches before it is launched."""

    def design(self, design: Design) -> Design | None:
        """None until the study's results call for it."""

    def is_next(self, folder: StudyFolder, remaining: int) -> bool:
        """Whether the study itself has nothing left that holds it up."""

    def forecast(self, design: Design, plan: Plan) -> list[Forecast]: ...


class Analysed(NamedTuple):
    results: dict[str, Any]
    report: Callable[[], Report]
    """Builds the whole report. If it has no `data_files`, the results go to `results.json`."""
    unfinished: bool
    outcomes: "pl.DataFrame | None" = None
    """What Python's `Study` offers, if not a row for each episode of the plan."""

    def write(self, out: Path) -> Report:
        from skillrc.report.files import results_json, write_report

        report, usual = self.report(), {StudyKind.results_file: lambda: results_json(self.results)}
        write_report(replace(report, data_files=report.data_files or usual), out)
        return report


class StudyKind(ABC):
    name: str
    """As `kinds.py` lists it. Its settings are the config key of that name."""
    settings: type[Settings] = Settings
    """The model that checks those settings. The plan keeps them as `added_kind.settings`."""
    can_skip_analysis = False
    """Whether its report depends on nothing but the study folder and skillrc's own code."""
    results_file = "results.json"
    sends_skill_whole = False
    """If so, `presentation` and `budget` do not apply."""
    mirrors_live = False
    """Whether W&B gets a run for each cell while the jobs play."""
    planner: type[Planner] = Planner
    follow_up: FollowUp | None = None
    analysis_options: tuple[str, ...] = ()
    """The keys of the analysis plan that `skillrc analyze` may change. See `reanalyse`."""

    # Settings

    def check_sweep(self, config: Config, presentation: str, swept: Mapping[str, str]) -> None:
        """Raises `InputError` for a setting, or a swept key, that does not suit this kind."""
        return

    def arms(self, has_skill: bool) -> tuple[str, ...] | None:
        """The arms that it always plays. None leaves them to `content=`."""
        return None

    def name_parts(self, config: Config) -> tuple[str, list[str]]:
        """The prefix of a study's default name, and the settings that are hashed into it."""
        return f"{self.name}-", []

    def configure(self, design: Design, asked: Asked) -> Design:
        """The design with this kind's own settings."""
        if design.stop != StopDesign():
            raise InputError("stop is for audits. Leave it out.")
        if not isinstance(given := asked.config.get(self.name, {}), dict):
            raise InputError(f"{self.name} takes keys, as in +{self.name}.KEY=VALUE.")
        settings = validate(self.settings, given, f"{self.name}.").model_dump(mode="json")
        own = AddedKind(name=self.name, settings=settings)
        return design.changed(added_kind=own, preparation=asked.preparation())

    # Planning

    def revise(self, frozen: Plan, asked: Plan, ways_on: Callable[[], str]) -> Plan | None:
        """The plan to add when a command changes a study with results, or None if it does not.

        Raises `InputError` for a change that is not allowed. `ways_on` ends that message.
        """
        if frozen.added_kind and asked.added_kind:
            # A setting that the kind has gained since counts as having had its default.
            before = validate(self.settings, frozen.added_kind.settings).model_dump(mode="json")
            for key, value in before.items():
                if value != asked.added_kind.settings[key]:
                    raise InputError(
                        f"The study {frozen.study} was frozen with {self.name}.{key}={value}. "
                        f"Change it back to resume. {ways_on()}"
                    )
        return revise(frozen, asked, ways_on)

    def jobs(self, design: Design, plan: Plan, done: set[str]) -> Iterator[Job]:
        """Divides the episodes that are not `done`: a job is an executor and a shard of tasks."""
        waiting = {
            name: {slot.task for slot in plan.slots(name) if slot.key not in done}
            for name in plan.executors
        }
        busy = {name: tasks for name, tasks in waiting.items() if tasks}
        for name, tasks in busy.items():
            shards = max(1, min((design.jobs or 0) // len(busy), design.concurrency, len(tasks)))
            used = sorted({task % shards for task in tasks})
            for place, shard in enumerate(used):
                share = len(range(place, design.concurrency, len(used)))
                share = min(share, design.executors[name].job_concurrency or share)
                yield Job(executor=name, shard=shard, shards=shards, concurrency=share)

    def size(self, plan: Plan) -> str:
        """For the line that a launch starts with."""
        return f"{len(plan.cells)} cell(s), {len(plan.tasks)} task(s)"

    def forecast_rounds(
        self, design: Design, plan: Plan, forecaster: Forecaster
    ) -> list[MethodForecast]:
        """The work that comes after the plan's own episodes."""
        return []

    def dry_run_notes(self, design: Design, plan: Plan) -> Iterable[str]:
        """What a study of this size can show."""
        return ()

    # Playing

    @final
    def run_job(self, folder: StudyFolder, launch: int, job: int) -> None:
        """Calls `play`, and keeps a later launch waiting until it returns."""
        with lock(folder, "jobs", shared=True):
            self.play(folder, launch, job)

    def play(self, folder: StudyFolder, launch: int, job: int) -> None:
        """Does one job's work."""
        with lock(folder, job_lock(job)):
            if folder.is_wanted(launch):
                play_share(folder, launch, job)

    def status(self, folder: StudyFolder) -> dict[str, Any]:
        """What `skillrc status --json` prints."""
        return status(folder)

    # Results

    @abstractmethod
    def analyse(self, folders: Sequence[StudyFolder]) -> Analysed:
        """The results of a study, whole or not. Only evolution studies come several at once."""

    def reanalyse(self, folders: Sequence[StudyFolder], changes: Mapping[str, Any]) -> Analysed:
        """The same, with new values for some of the `analysis_options`."""
        return self.analyse(folders)

    @abstractmethod
    def report(self, results: dict[str, Any]) -> Report:
        """The report from stored results alone, which is all that the terminal needs."""

    def finish(self, design: Design) -> Report:
        """Ends a launch: writes the results and the report into the study's folder."""
        return self.analyse([design.folder]).write(design.folder.path)

    def after_mirroring(self, design: Design, address: Address) -> None:
        """Called once W&B has the study's runs."""
        return
