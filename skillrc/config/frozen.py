"""A study's frozen settings. They replace today's defaults, and what the user sets goes on top."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from skillrc.base.settings import merged
from skillrc.config.combinations import STUDY_KEYS, Combination
from skillrc.config.defaults import CHOOSING, CHOOSING_TASKS, Config, differences, leaves, overlaid
from skillrc.config.format_1 import is_of_the_level
from skillrc.engine.settings import ExecutorDesign
from skillrc.kinds import kind_of
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan, PlannedExecutor
from skillrc.store.records import JUDGE, REFINER
from skillrc.study.design import CellDesign, Design

# These say where and how fast one launch runs. Every other key is frozen, new ones included.
_OF_A_LAUNCH = re.compile(
    r"output_dir|concurrency|jobs|max_cost|dry_run|detach|reuse|replay|wandb"
    r"|stop\.early|analysis\.source"
    r"|env\.(data|root|download_\w+|jvms|workers|sandbox|image|has_judge|private)"
    r"|(executor|judge|refiner|embeddings)\."
    r"((base_url|api_key)(_env)?|needs_key|retries|backoff|job_concurrency|user_files|probe_tokens)"
    r"|server\.(host|unguarded|start_minutes|slurm|env\.CUDA_VISIBLE_DEVICES)"
)
# A study that reuses another's episodes takes over how they were played, and no more.
_OF_THE_ANALYSIS = ("analysis", "stop", "subset", "pool_method")
# Where the user gives the first another value, the others follow it.
_FOLLOWING = {
    "stop.verdicts": ("stop.looks",),
    "env.grader": ("env.grading",),
    "server.context_window": ("server.command", "server.env"),
}
# With another of these, it is another level.
_DEFINING = ("_target_", "model")
# Unset in the YAML files, and worked out for each study.
_WORKED_OUT = ("tokenizer", "price", "context_window", "revision", "model", "more_room", "budget")


class _Stored(NamedTuple):
    level: str | None
    settings: Config


class FrozenSettings:
    """Gives each combination the settings that the study began with. With no study, today's."""

    def __init__(self, folder: StudyFolder | None = None, *, reused: bool = False) -> None:
        self._launches = list(_launches(folder)) if folder else []
        self._designs = [design for design, _ in self._launches]
        self._reused = reused
        self.kept: list[str] = []
        """The values so far that differ from today's defaults."""

    def hidden_skills(self) -> list[list[str]]:
        """Those that the study has hidden so far, of which this launch may play only some."""
        designs = () if self._reused else self._designs
        stored = (cell.env.get("private", {}) for design in designs for cell in design.cells)
        return [skill for it in stored for skill in it.get("skills", ())]

    def hidden_logs(self) -> list[str]:
        """The files that the study's launches, or those of the reused one, have printed to."""
        stored = (cell.env.get("private", {}) for design in self._designs for cell in design.cells)
        return [log for it in stored for log in it.get("logs", ())]

    def config(self, it: Combination) -> Config:
        """The combination's config with the frozen values, except those of the models."""
        if not self._designs:
            return it.config
        config = it.config | self._of_the_study(it)
        cells = [cell for design in self._designs for cell in design.cells]
        config["env"] = self._env(it, cells)
        config["embeddings"] = self._embeddings(it)
        own, given = self._designs[0].added_kind, config.get(it.kind.name, {})
        if own and own.name == it.kind.name and isinstance(given, dict):
            config[own.name] = own.settings | given
        if it.method:
            config["method"] = self._method(it)
        elif not it.kind.sends_skill_whole:
            config |= self._presentation(it, cells, config["embeddings"])
        return config

    def executor(self, it: Combination, config: Config) -> Config:
        """`config`, with all of this executor's settings under `executor`."""
        name, level = it.levels["executor"], it.choices["executor"]
        own = config["executors"].get(level, {})
        stored: dict[str, Config] = {}
        for design, plan in reversed(self._launches):
            for other, executor in design.executors.items():
                if other.partition("(")[0] == level:
                    stored[other] = _flat(executor, plan.executors.get(other))
        if not stored or not isinstance(own, dict):
            return config
        given = _within(it.given, "executor") | _within(it.given, f"executors.{level}")
        given |= {"model"} if f"pinned.{level}" in it.given else set()
        today = merged(config["executor"], own)
        envs = [cell.env for cell in self._designs[0].cells]
        if config["env"].get("max_tokens") not in [env.get("max_tokens") for env in envs]:
            given |= {"max_tokens", "more_room"}
        twins = [stored[name]] if name in stored else [*stored.values()]
        return self._model(it, config, "executor", today, twins, given, served=True)

    def helper(
        self, it: Combination, config: Config, role: str, today: Config, served: bool = False
    ) -> Config:
        """`config`, with the settings of the judge or the refiner under its name."""
        stored = []
        for design, plan in self._launches:
            planned = plan.judge if role == JUDGE else plan.refiner
            if (
                helper := design.judge
                if role == JUDGE
                else design.learning and design.learning.refiner
            ):
                stored.append(_Stored(_level(design, role), _flat(helper, planned)))
        given, level = _within(it.given, role), it.chosen[role]
        if role == REFINER and level is None:
            given |= _within(it.given, "executor") - {"max_tokens", "timeout", "stop"}
        twins = _of_the_level(level, today, stored[:1])
        own = self._model(it, config, role, today, twins, given, served)
        return config | {role: today} if own is config else own

    def _of_the_study(self, it: Combination) -> Config:
        design = self._designs[0]
        keys = [key for key in STUDY_KEYS if key not in CHOOSING]
        if it.kind.name != design.kind:
            keys = [key for key in keys if key not in (*_OF_THE_ANALYSIS, "irrelevant")]
        elif self._reused:
            keys = [key for key in keys if key not in _OF_THE_ANALYSIS]
        stored = design.model_dump(mode="json", include={*keys})
        if "stop" in stored:
            stored["stop"]["verdicts"] = ",".join(design.stop.verdicts) or None
        return self._keep("", {key: it.config[key] for key in keys}, [stored], it.given)

    def _env(self, it: Combination, cells: Sequence[CellDesign]) -> Config:
        today, newest = it.config["env"], self._designs[0]
        stored = [_Stored(_level(newest, "env"), cell.env) for cell in newest.cells]
        twins = [cell.env for cell in _twins(cells, it, lambda key: key.startswith("env."))]
        if not _of_the_level(it.chosen["env"], today, stored):
            return dict(today)
        given = _within(it.given, "env") | {*CHOOSING_TASKS}
        return self._keep("env", today, twins[:1] or [env for _, env in stored], given)

    def _embeddings(self, it: Combination) -> Config:
        stored = [
            _Stored(_level(design, "embeddings"), embeddings)
            for design in self._designs
            for embeddings in (
                design.learning and design.learning.embeddings,
                *(cell.presentation.get("embeddings") for cell in design.cells),
            )
            if isinstance(embeddings, dict)
        ]
        today = it.config["embeddings"]
        twins = _of_the_level(it.chosen["embeddings"], today, stored)
        return self._keep("embeddings", today, twins[:1], _within(it.given, "embeddings"))

    def _method(self, it: Combination) -> Config:
        today, stored = it.config["method"], dict[str, Config]()
        for design in reversed(self._designs):
            stored |= design.methods
        alike = [own for own in stored.values() if own["_target_"] == today.get("_target_")]
        twins = [stored[it.method]] if it.method in stored else alike
        return self._keep("method", today, twins, _within(it.given, "method"))

    def _presentation(
        self, it: Combination, cells: Sequence[CellDesign], embeddings: Config
    ) -> Config:
        today, given = it.config["presentation"], _within(it.given, "presentation")
        cells = [cell for cell in cells if cell.levels["presentation"] == it.levels["presentation"]]
        if today.get("embeddings") == it.config["embeddings"]:
            today, given = today | {"embeddings": embeddings}, given | {"embeddings"}
        twins = _twins(cells, it, lambda key: key.startswith("presentation."))[:1] or cells
        kept = self._keep("presentation", today, [cell.presentation for cell in twins], given)
        # The usual budget depends on the skill, and evolution and attribution have none.
        twins = _twins(cells, it, lambda key: key in ("representation", "budget"))[:1]
        if kind_of(self._designs[0]).sends_skill_whole:
            twins = []
        budgets = [{"budget": cell.budget} for cell in twins]
        budget = self._keep("", {"budget": it.config["budget"]}, budgets, it.given)
        return {"presentation": kept, **budget}

    def _model(
        self,
        it: Combination,
        config: Config,
        role: str,
        today: Config,
        twins: list[Config],
        given: set[str],
        served: bool,
    ) -> Config:
        if not (twins := _alike(today, twins, given)):
            return config
        # Typed out, it asks for the default.
        if today.get("max_tokens") == "auto" and "more_room" not in given:
            given = given - {"max_tokens"}
        prices = _within(it.given, "prices") | _within(given, "price")
        windows = _within(it.given, "context_windows")
        following = {
            "more_room": "max_tokens" in given,
            "timeout": today.get("timeout") == "auto",
            "price": prices or not twins[0].get("price"),
            # A server that was restarted is asked anew.
            "context_window": windows or twins[0].get("self_hosted"),
            "server": True,
        }
        following |= dict.fromkeys(twins[0].get("adjustments", ()), True)
        free = given | {"adjustments", *filter(following.get, following)}
        usual = ExecutorDesign.model_fields
        today = {key: usual[key].default for key in ("self_hosted", "reports_cost")} | today
        kept = self._keep(role, today, twins, free)
        limits = {"env.max_tokens", "extra_body.max_tokens", "extra_body.max_completion_tokens"}
        would_grow = today.get("max_tokens") == "auto" and not limits & (given | it.given)
        if would_grow and kept.get("more_room") is False:
            self.kept.append(f"{role}.max_tokens={kept.get('max_tokens')}")
        config = config | {role: kept, "executors": {}}
        own = today.get("server") or {}
        if not (twins[0].get("server") and isinstance(own, dict)):
            return config
        server = merged(config["server"] if served else {}, own)
        stored = _Stored(_level(self._designs[0], "server"), twins[0]["server"])
        if not (server and _of_the_level(it.chosen["server"], server, [stored])):
            return config
        free = _within(it.given, "server") | _within(given, "server")
        free |= {"revision"} if _within(it.given, "revisions") else set()
        kept["server"] = self._keep(
            "server", server, [twin["server"] or {} for twin in twins], free
        )
        return config | {"server": {}}

    def _keep(self, group: str, today: Config, twins: list[Config], given: set[str]) -> Config:
        """Today's settings, with the values that all the stored `twins` agree on.

        A twin is the stored config of the same level. A key in which twins differ was swept.
        """
        if not (twins := _alike(today, twins, given)):
            return today
        at = f"{group}." if group else ""
        now, (then, *others) = dict(leaves(today, at)), [dict(leaves(it, at)) for it in twins]
        free = {f"{at}{key}" for key in given}
        free |= {key for it in others for key in it | then if it.get(key) != then.get(key)}
        for source, following in _FOLLOWING.items():
            if source in free and now.get(source) != then.get(source):
                free.update(following)
        kept = overlaid(
            today, twins[0], lambda it: it in free or bool(_OF_A_LAUNCH.fullmatch(it)), at
        )
        self.kept += differences(*_comparable(group, today, kept), at)
        return kept


def _launches(folder: StudyFolder) -> Iterator[tuple[Design, Plan]]:
    """The newest launches, back until they cover the whole study. Each may ask for only a part."""
    missing = _parts(folder.require_plan())
    for number in range(folder.newest_launch(), 0, -1):
        launch = folder.launch(number)
        yield Design.model_validate(launch.design), launch.plan
        if not (missing := missing - _parts(launch.plan)):
            return


def _parts(plan: Plan) -> set[str]:
    return {*plan.methods, *(str(sorted(cell.levels.items())) for cell in plan.cells)}


def _flat(executor: ExecutorDesign, planned: PlannedExecutor | None) -> Config:
    """An executor's settings as a YAML file has them, and the keys that the server forced."""
    shared = executor.model_dump(mode="json", exclude={"config"})
    return shared | executor.config | {"adjustments": [*planned.adjustments] if planned else []}


def _within(keys: set[str], group: str) -> set[str]:
    return {key.removeprefix(f"{group}.") for key in keys if key.startswith(f"{group}.")}


def _level(design: Design, group: str) -> str | None:
    """A group's stored level: None if it was not recorded, and empty if there was none."""
    return None if design.chosen is None else design.chosen.get(group) or ""


def _of_the_level(level: str | None, today: Config, stored: Sequence[_Stored]) -> list[Config]:
    return [
        settings
        for was, settings in stored
        if (is_of_the_level(level, today, settings) if was is None else was == (level or ""))
    ]


def _alike(today: Config, twins: list[Config], given: set[str]) -> list[Config]:
    keys = given.intersection(_DEFINING)
    return [twin for twin in twins if all(twin.get(key) == today.get(key) for key in keys)]


def _twins(
    cells: Sequence[CellDesign], it: Combination, matters: Callable[[str], bool]
) -> list[CellDesign]:
    def levels(of: dict[str, str]) -> dict[str, str]:
        return {key: level for key, level in of.items() if matters(key)}

    return [cell for cell in cells if levels(cell.levels) == levels(it.levels)]


def _comparable(group: str, today: Config, kept: Config) -> tuple[Config, Config]:
    """Both configs without the keys that only look different, since YAML leaves them open."""
    hidden = {key for key in _WORKED_OUT if today.get(key) is None}
    if group == "server":
        hidden |= kept.keys() - today.keys()
        hidden |= {"context_window"} if kept.get("auto_window") else set()
        today, kept = (
            it | {key: _words(it.get(key)) for key in ("command", "args")} for it in (today, kept)
        )
    now, then = ({key: it[key] for key in it.keys() - hidden} for it in (today, kept))
    return dict(sorted(now.items())), dict(sorted(then.items()))


def _words(command: Any) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else [*map(str, command or ())]
