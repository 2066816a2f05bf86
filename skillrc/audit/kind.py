"""An audit as a kind of study: it plays each arm on each task, and may stop early."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rich.console import Console

from skillrc.audit.stopping import Looks, check_stop, plan_stopping, played_on, plays_on, refusal
from skillrc.base.errors import InputError
from skillrc.envs.protocol import Task
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import AUDIT, Look, Plan, PlannedExecutor
from skillrc.study.design import Design
from skillrc.study.kind import Analysed, Asked, Config, StudyKind
from skillrc.study.planning import Planner, sample_of
from skillrc.study.runner import play_share
from skillrc.study.splits import proportional_order
from skillrc.tracking.records import Address, WandbError

if TYPE_CHECKING:
    from skillrc.audit.results import Analysis
    from skillrc.audit.schema import Results


class _Planner(Planner):
    def _choose_tasks(self) -> list[Task]:
        design, frozen, tasks = self._design, self._frozen, super()._choose_tasks()
        begun = frozen.tasks if frozen and frozen.stopping and frozen.seed == design.seed else ()
        if design.stop.verdicts and tasks != [*begun[: len(tasks)]]:
            tasks = proportional_order(tasks, design.seed)
        self._stopping = plan_stopping(design.stop, tasks, partial(sample_of, design.analysis))
        return tasks

    def _own_fields(self, called: dict[str, PlannedExecutor]) -> dict[str, Any]:
        return {"stopping": self._stopping}


class Audit(StudyKind):
    name = AUDIT
    planner = _Planner

    def name_parts(self, config: Config) -> tuple[str, list[str]]:
        return "", []

    def configure(self, design: Design, asked: Asked) -> Design:
        check_stop(design)
        return design.changed(preparation=asked.preparation())

    def revise(self, frozen: Plan, asked: Plan, ways_on: Callable[[], str]) -> Plan | None:
        if why := refusal(frozen, asked):
            raise InputError(f"The study {frozen.study} {why} {ways_on()}")
        if not plays_on(frozen, asked):
            return super().revise(frozen, asked, ways_on)
        marked = played_on(frozen, asked)
        return super().revise(marked, asked, ways_on) or marked

    def dry_run_notes(self, design: Design, plan: Plan) -> Iterable[str]:
        from skillrc.audit.dry_run import power_lines

        return power_lines(design, plan)

    def play(self, folder: StudyFolder, launch: int, job: int) -> None:
        stopping = folder.launch(launch).plan.stopping
        if not (stopping and stopping.early):
            super().play(folder, launch, job)
        elif folder.is_wanted(launch):
            Looks(folder, launch, job, partial(play_share, folder, launch), _take_look).run()

    def analyse(self, folders: Sequence[StudyFolder], out: Path | None) -> Analysed:
        return self.analyse_source([it.path for it in folders], {}, out)

    def analyse_source(self, source: Any, options: dict[str, Any], out: Path | None) -> Analysed:
        """The same for any source of outcomes: studies, tables, logs or a data frame."""
        from skillrc.audit.report import audit_report
        from skillrc.audit.results import analyze_source
        from skillrc.report.files import write_report

        analysis = analyze_source(source, **options)
        report = partial(audit_report, analysis.results, analysis)
        if out:
            write_report(report(), out)
        kinds = {warning["kind"] for warning in analysis.results["warnings"]}
        unfinished = bool(analysis.outcomes.studies) and "unfinished" in kinds
        return Analysed({**analysis.results}, unfinished, analysis.outcomes.table, report)

    def finish(self, design: Design) -> Callable[[Address, bool], object]:
        from skillrc.audit.report import audit_report
        from skillrc.audit.results import analyze_study
        from skillrc.report.files import write_report
        from skillrc.report.wandb import mirror
        from skillrc.sources.studies import read_study

        analysis = analyze_study(read_study(design.folder))
        write_report(report := audit_report(analysis.results, analysis), design.folder.path)

        def send(address: Address, online: bool) -> None:
            address = mirror(report, design.folder, address, online)
            if design.analysis_source == "wandb":
                pulled = _analyze_from_wandb(address, analysis)
                write_report(audit_report(pulled.results, pulled), design.folder.path)

        return send

    def sync(self, folder: StudyFolder, address: Address) -> Address:
        from skillrc.audit.report import audit_report
        from skillrc.audit.results import analyze_study
        from skillrc.report.wandb import mirror
        from skillrc.sources.studies import read_study

        analysis = analyze_study(read_study(folder))
        return mirror(audit_report(analysis.results, analysis), folder, address, online=True)

    def show(self, results: dict[str, Any], console: Console) -> None:
        from skillrc.audit.report import audit_report
        from skillrc.report.terminal import print_report

        print_report(audit_report(cast("Results", results)), console)


def _take_look(folder: StudyFolder, plan: Plan, number: int) -> Look:
    from skillrc.audit.results import take_look

    return take_look(folder, plan, number)


def _analyze_from_wandb(address: Address, local: "Analysis") -> "Analysis":
    """W&B's numbers, with what only the folder has: transcripts, and the whole text of errors."""
    from skillrc.audit.results import analyze_source

    results = analyze_source(str(address)).results
    results["warnings"] = local.results["warnings"]
    if {**results, "sources": None} != {**local.results, "sources": None}:
        raise WandbError(f"{address} gives other results than the folder, whose report stands")
    return replace(local, results=results)
