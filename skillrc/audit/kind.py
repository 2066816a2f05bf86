"""An audit as a kind of study: it plays each arm on each task, and may stop early."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from skillrc.audit.stopping import Looks, check_stop, plan_stopping, played_on, plays_on, refusal
from skillrc.audit.top_ups import earlier_sizes, may_top_up, played_whole
from skillrc.base.errors import InputError
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.report.model import Report
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import AUDIT, Look, Notice, Plan, PlannedExecutor
from skillrc.store.stops import with_earlier_stops
from skillrc.study.design import Design
from skillrc.study.kind import Analysed, Asked, Config, StudyKind
from skillrc.study.planning import Planner
from skillrc.study.resume import revise
from skillrc.study.runner import play_share
from skillrc.study.splits import proportional_order
from skillrc.tracking.records import Address, WandbError

if TYPE_CHECKING:
    from skillrc.audit.results import Analysis
    from skillrc.audit.schema import Results

_OF_THE_FOLDER = ("sources", "warnings", "message")


class _Planner(Planner):
    def _choose_tasks(self) -> list[Task]:
        design, frozen, tasks = self._design, self._frozen, super()._choose_tasks()
        begun = frozen.tasks if frozen and frozen.stopping and frozen.seed == design.seed else ()
        if design.stop.verdicts and not (begun and tasks[: len(begun)] == [*begun[: len(tasks)]]):
            tasks = proportional_order(tasks, design.seed)
        # A new study may begin from another's plan, whose looks and top-ups are not its own.
        self._own = own = frozen and design.folder.binding_plan()
        self._top_ups = earlier_sizes(own, len(tasks), design.repeats)
        stopping = plan_stopping(design, tasks, own)
        self._stopping = played_whole(stopping) if self._top_ups else stopping
        return tasks

    def plan(self, called: dict[str, PlannedExecutor]) -> Plan:
        plan = super().plan(called)
        return with_earlier_stops(self._design.folder, self._own, plan) if self._own else plan

    def _own_fields(self, called: dict[str, PlannedExecutor]) -> dict[str, Any]:
        env = self._design.environment(self._design.cells[0])
        marked = (
            it.id for it in self._tasks if isinstance(env, OwnTasks) and not env.should_trigger(it)
        )
        return {
            "stopping": self._stopping,
            "top_ups": self._top_ups,
            "should_not_trigger": tuple(marked),
        }


class Audit(StudyKind):
    name = AUDIT
    can_skip_analysis = mirrors_live = True
    planner = _Planner

    def name_parts(self, config: Config) -> tuple[str, list[str]]:
        return "", []

    def configure(self, design: Design, asked: Asked) -> Design:
        check_stop(design)
        return design.changed(preparation=asked.preparation())

    def revise(self, frozen: Plan, asked: Plan, ways_on: Callable[[], str]) -> Plan | None:
        if why := refusal(frozen, asked):
            raise InputError(f"The study {frozen.study} {why} {ways_on()}")
        amended = played_on(frozen, asked) if plays_on(frozen, asked) else frozen
        amended = _with_triggers_of(asked, amended)
        revised = revise(amended, asked, ways_on, may_top_up=may_top_up(frozen.analysis))
        return revised or (None if amended is frozen else amended)

    def dry_run_notes(self, design: Design, plan: Plan) -> Iterable[str]:
        from skillrc.audit.dry_run import power_lines

        return power_lines(design, plan)

    def play(self, folder: StudyFolder, launch: int, job: int) -> None:
        stopping = folder.launch(launch).plan.stopping
        if not (stopping and stopping.early):
            super().play(folder, launch, job)
        elif folder.is_wanted(launch):
            Looks(folder, launch, job, partial(play_share, folder, launch), _take_look).run()

    def analyse(self, folders: Sequence[StudyFolder]) -> Analysed:
        from skillrc.audit.results import analyze_study
        from skillrc.sources.studies import read_study

        return _analysed(analyze_study(read_study(folders[0])))

    def analyse_source(self, source: Any, options: Mapping[str, Any]) -> Analysed:
        """The same for any source of outcomes: studies, tables, logs or a data frame."""
        from skillrc.audit.results import analyze_source

        return _analysed(analyze_source(source, **options))

    def report(self, results: dict[str, Any]) -> Report:
        from skillrc.audit.report import audit_report

        return audit_report(cast("Results", results))

    def after_mirroring(self, design: Design, address: Address) -> None:
        """With `analysis.source=wandb`, writes the report again from W&B's numbers."""
        from skillrc.audit.results import analyze_source, analyze_study
        from skillrc.sources.studies import read_study

        if design.analysis_source != "wandb":
            return
        local, pulled = analyze_study(read_study(design.folder)), analyze_source(str(address))
        if _numbers(pulled.results) != _numbers(local.results):
            raise WandbError(f"{address} gives other results than the folder, whose report stands")
        results: Results = {**local.results, "sources": pulled.results["sources"]}
        _analysed(replace(local, results=results)).write(design.folder.path)


def _with_triggers_of(asked: Plan, frozen: Plan) -> Plan:
    """The frozen plan, amended if other tasks should now trigger the skill. That buys nothing."""
    # A row that has been renumbered is known by the id that it had.
    ids = {it.id: asked.former_ids.get(it.id, it.id) for it in asked.tasks}
    now = {former: task in asked.should_not_trigger for task, former in ids.items()}
    marked = tuple(
        it.id
        for it in frozen.tasks
        if now.get(frozen.former_ids.get(it.id, it.id), it.id in frozen.should_not_trigger)
    )
    if not (changed := {*marked} ^ {*frozen.should_not_trigger}):
        return frozen
    message = (
        f"On {asked.created[:10]}, after results were in, should_trigger changed for "
        f"{len(changed)} task(s). Loading rates and the forced arm's effects follow the new marks."
    )
    warnings = (*frozen.warnings, Notice(kind="triggers_changed", message=message))
    return frozen.model_copy(update={"should_not_trigger": marked, "warnings": warnings})


def _numbers(results: object) -> object:
    """The results without their sources and messages, whose whole text only the folder has."""
    if isinstance(results, dict):
        return {k: _numbers(v) for k, v in results.items() if k not in _OF_THE_FOLDER}
    return [*map(_numbers, results)] if isinstance(results, list) else results


def _analysed(analysis: "Analysis") -> Analysed:
    from skillrc.audit.report import audit_report

    results, outcomes = analysis.results, analysis.outcomes
    lacks_episodes = any(warning["kind"] == "unfinished" for warning in results["warnings"])
    report = partial(audit_report, results, analysis)
    return Analysed({**results}, report, bool(outcomes.studies) and lacks_episodes, outcomes.table)


def _take_look(folder: StudyFolder, plan: Plan, number: int) -> Look:
    from skillrc.audit.looks import take_look

    return take_look(folder, plan, number)
