"""An attribution on the command line: its part of the config, and of a dry run."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skillrc.attribution.design import design_of_the_test
from skillrc.attribution.results import analyze_attribution
from skillrc.base.errors import InputError
from skillrc.config.executors import Config
from skillrc.envs.protocol import Suite
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.skills.retrievers import names_an_object
from skillrc.stats.attribution import detectable_item_effect
from skillrc.store.evolution import SPLITS
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import JUDGE
from skillrc.study.checks import Lineup
from skillrc.study.design import Design
from skillrc.study.forecast import Forecast, forecaster_after
from skillrc.study.launch import preview
from skillrc.study.status import status

_NOT_FOR_ATTRIBUTION = ("subset", "unseen_only", "irrelevant", "pool_method", "budget", "method")


def confirm_attributable(config: Config, presentation: str, swept: dict[str, str]) -> None:
    for key in swept:
        if key.partition(".")[0] not in ("executor", "demo_pair"):
            raise InputError(
                f"An attribution sweeps only executors, and not {key}. Give one value, or run a "
                "study for each."
            )
    others = {
        "presentation": presentation not in ("auto", "as_written"),
        "stop.verdicts": config["stop"]["verdicts"],
        "analysis.rule": config["analysis"]["rule"] != "default",
        "analysis.source": config["analysis"]["source"] != "folder",
    }
    for key in (*filter(config.get, _NOT_FOR_ATTRIBUTION), *filter(others.get, others)):
        raise InputError(f"{key} has no place in an attribution. Leave it out.")


def attributed_skill(config: Config, env: Suite) -> str:
    """Its path, even for a default skill, since the pruned one is made from its files."""
    named = config["skill"] or config["representation"].get("path")
    path = Path(str(named)) if named else env.default_skill(config["representation"]["name"])
    checkpoint = None if names_an_object(path) else read_checkpoint(path)
    if names_an_object(path) or (checkpoint and checkpoint.recipe):
        raise InputError(
            f"skill={named} gives each task a text of its own, and an attribution needs one text. "
            "Name a file or a folder that is sent as it stands."
        )
    return str(path)


def outlook(design: Design, plan: Plan) -> Iterator[str]:
    assert design.attribution
    assert design.splits
    assert plan.attribution
    settings, pairs = plan.attribution.settings, len(plan.attribution.halves[0])
    train, validation, held_out = (design.splits[it] for it in SPLITS)
    tested = sum(passage.tested for passage in plan.attribution.passages)

    def error(tasks: int, pseudo: float) -> float:
        """Where each episode is the toss of a coin."""
        return math.sqrt(0.5 / (tasks * pairs) + 2 * (pseudo / tasks) ** 2)

    errors = error(train, 1 / pairs), error(validation, 1 / pairs), error(train + validation, 1)
    yield (
        f"{tested} {settings.by}s are screened on {train:,} tasks and confirmed on {validation:,}. "
        f"One that adds {detectable_item_effect(errors, tested, settings.fdr):.2f} to every task "
        "is found with 80% power or more."
    )
    yield f"If the skill is pruned, its test plays {held_out:,} held-out tasks."


def forecast_the_test(design: Design, plan: Plan) -> list[Forecast]:
    """Until there is a pruned skill, its episodes are priced like those of the stages."""
    if not (design.attribution and design.splits):
        return []
    if test := design_of_the_test(design):
        # Its notes would repeat those of the stages.
        _, forecasts = preview(test, lambda _: None)
    else:
        attribution, held_out = design.attribution, design.splits["held_out"]
        episodes = 2 * len(attribution.test_cells) * attribution.test_repeats * held_out
        accounts = forecaster_after(design, plan, Lineup(design, plan).token_counter).accounts
        each = episodes // len(design.executors)
        forecasts = [
            account.forecast_more(episodes if name == JUDGE else each, held_out)
            for name, account in accounts.items()
        ]
    return [replace(it, executor=f"{it.executor} (test)") for it in forecasts]


def awaits_its_test(folder: StudyFolder, remaining: int) -> bool:
    """Prompts that are refused for good always remain, and must not hold up the test."""
    if not (remaining and folder.pruning()):
        return not remaining
    tested = folder.test.plan() and status(folder.test)["state"] == "finished"
    return not tested and analyze_attribution(folder).results["pruned"] is not None
