"""An attribution as a kind of study: it screens and confirms items, prunes, and tests the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from skillrc.attribution.design import (
    as_an_attribution,
    confirm_unchanged,
    design_of_the_test,
    detectable_effect_lines,
)
from skillrc.attribution.mixing import MixedPlanner
from skillrc.audit.kind import Audit
from skillrc.base.errors import InputError
from skillrc.base.settings import validate
from skillrc.report.model import Report
from skillrc.store.attribution import AttributeSettings
from skillrc.store.evolution import split_of
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import JUDGE
from skillrc.study.checks import ExecutorChecks
from skillrc.study.design import Design
from skillrc.study.forecast import Forecast, forecaster_after
from skillrc.study.kind import Analysed, Asked, Config, StudyKind
from skillrc.study.launch import preview
from skillrc.study.status import is_analysed, status

if TYPE_CHECKING:
    from skillrc.attribution.results import Results

_NOT_FOR_ATTRIBUTION = ("subset", "unseen_only", "irrelevant", "pool_method", "budget", "method")


class _PrunedSkillTest:
    """The follow-up: an audit of the pruned skill against the full one, on held-out tasks."""

    announcement = "Testing the pruned skill against the full one."
    reminder = "Once they end, the same command again tests the pruned skill."

    def design(self, design: Design) -> Design | None:
        return design_of_the_test(design)

    def is_next(self, folder: StudyFolder, remaining: int) -> bool:
        from skillrc.attribution.results import analyze_attribution

        # Prompts that are refused for good always remain, and must not hold up the test.
        if not (remaining and folder.pruning()):
            return not remaining
        tested = folder.test.plan() and status(folder.test)["state"] == "finished"
        return not tested and analyze_attribution(folder).results["pruned"] is not None

    def forecast(self, design: Design, plan: Plan) -> list[Forecast]:
        """Until there is a pruned skill, its episodes are priced like those of the stages."""
        assert design.attribution
        assert design.splits
        if test := design_of_the_test(design):
            # Its notes would repeat those of the stages.
            _, forecasts = preview(Audit(), test, lambda _: None)
        else:
            attribution, held_out = design.attribution, design.splits["held_out"]
            episodes = 2 * len(attribution.test_cells) * attribution.test_repeats * held_out
            accounts = forecaster_after(
                design, plan, ExecutorChecks(design, plan).token_counter
            ).accounts
            each = episodes // len(design.executors)
            forecasts = [
                account.forecast_more(episodes if name == JUDGE else each, held_out)
                for name, account in accounts.items()
            ]
        return [replace(it, executor=f"{it.executor} (test)") for it in forecasts]


class Attribution(StudyKind):
    name = "attribution"
    results_file = "attribution.json"
    sends_skill_whole = True
    planner = MixedPlanner
    follow_up = _PrunedSkillTest()
    analysis_options = ("trust", "resample", "interval")

    def check_sweep(self, config: Config, presentation: str, swept: Mapping[str, str]) -> None:
        for key in swept:
            if key.partition(".")[0] not in ("executor", "demo_pair"):
                raise InputError(
                    f"An attribution sweeps only executors, and not {key}. Give one value, or run "
                    "a study for each."
                )
        others = {
            "presentation": presentation not in ("auto", "as_written"),
            "stop.verdicts": config["stop"]["verdicts"],
            "analysis.rule": config["analysis"]["rule"] != "default",
            "analysis.source": config["analysis"]["source"] != "folder",
        }
        for key in (*filter(config.get, _NOT_FOR_ATTRIBUTION), *filter(others.get, others)):
            raise InputError(f"{key} has no place in an attribution. Leave it out.")

    def name_parts(self, config: Config) -> tuple[str, list[str]]:
        # Only the keys that the study began with, or a new key would rename it.
        settings = _settings(config).model_dump_json(include={*config["attribute"]})
        return "attribute-", [settings, str(config["tasks"])]

    def configure(self, design: Design, asked: Asked) -> Design:
        attribution = as_an_attribution(design, _settings(asked.config))
        # There is nothing to prepare, so this only refuses a refiner.
        asked.preparation()
        return attribution

    def revise(self, frozen: Plan, asked: Plan, ways_on: Callable[[], str]) -> Plan | None:
        confirm_unchanged(frozen, asked, ways_on)
        return super().revise(frozen, asked, ways_on)

    def size(self, plan: Plan) -> str:
        counts = Counter(map(split_of, plan.tasks))
        return f"{counts['train']} tasks to screen on and {counts['validation']} to confirm on"

    def dry_run_notes(self, design: Design, plan: Plan) -> Iterable[str]:
        return detectable_effect_lines(design, plan)

    def status(self, folder: StudyFolder) -> dict[str, Any]:
        stages = status(folder)
        test = status(folder.test) if folder.pruning() and folder.test.plan() else None
        state = _state(folder, stages["state"], test["state"] if test else None)
        return stages | {"state": state, "spent": _spent_with_the_tests(folder), "test": test}

    def analyse(self, folders: Sequence[StudyFolder]) -> Analysed:
        return self.reanalyse(folders, {})

    def reanalyse(self, folders: Sequence[StudyFolder], changes: Mapping[str, Any]) -> Analysed:
        from skillrc.attribution.report import attribution_report
        from skillrc.attribution.results import analyze_attribution

        results, outcomes = analyze_attribution(folders[0], **changes)
        report = partial(attribution_report, results, outcomes)
        return Analysed({**results}, report, not results["complete"], outcomes)

    def report(self, results: dict[str, Any]) -> Report:
        from skillrc.attribution.report import attribution_report

        return attribution_report(cast("Results", results))

    def finish(self, design: Design) -> Report:
        """Also prunes the skill. After the test it is called again, with the test's design."""
        from skillrc.attribution.results import store_pruned

        folder = design.whole_folder
        try:
            if not design.test_of and (source := design.cells[0].skill):
                items = self.analyse([folder]).results["items"]
                store_pruned(folder, source, design.study_files(design.cells[0]), items)
        finally:
            report = self.analyse([folder]).write(folder.path)
        return report


def _settings(config: Config) -> AttributeSettings:
    return validate(AttributeSettings, config["attribute"], "attribute.")


def _state(folder: StudyFolder, stages: str, test: str | None) -> str:
    """The state of the whole, from those of its stages and its test."""
    if test in ("queued", "running"):
        return test
    if stages != "finished":
        return stages
    # One analysis prunes the skill, and the other brings its test into the report.
    if not is_analysed(folder):
        return "stopped"
    if not folder.pruning():
        return "finished"
    return "stopped" if not test or (test == "finished" and not is_analysed(folder.test)) else test


def _spent_with_the_tests(folder: StudyFolder) -> float:
    """As `max_cost` counts it. Each launch's `repriced` is that of all these folders."""
    parts = [it for it in (folder, folder.test, *folder.tests_set_aside()) if it.newest_launch()]
    repriced = max((it.launch(it.newest_launch()).repriced for it in parts), default=0)
    return repriced + sum(charge.dollars for it in parts for charge in it.charges())
