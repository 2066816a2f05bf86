"""What a command asks for, as typed settings."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from skillrc.agent.player import Arm, Player
from skillrc.agent.players import player_for
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.settings import Count, Settings, build, sorted_names, validate
from skillrc.base.skill_files import Listed
from skillrc.engine.settings import ExecutorDesign
from skillrc.envs.protocol import Split, Suite
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.programs.program import Program
from skillrc.serving.settings import Server
from skillrc.skills.contents import StudyFiles
from skillrc.skills.folder import is_file
from skillrc.store.attribution import AttributeSettings
from skillrc.store.evolution import EvolveSettings
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import MOST_LOOKS, AddedKind, AnalysisPlan, Defaults, kind_name
from skillrc.store.records import JUDGE, REFINER
from skillrc.study.splits import SplitPlayer, Splits

NO_DEMONSTRATIONS = "none"


class CellDesign(Settings):
    """One cell's level of each factor, and the settings behind them."""

    levels: dict[str, str]
    content: Literal["none", "true", "placebo", "irrelevant", "mixed", "forced"]
    representation: str
    skill: Path | None
    presentation: dict[str, Any]
    budget: Count
    demo_pair: str = Field(pattern=rf"^(\d+|{NO_DEMONSTRATIONS})$")
    env: dict[str, Any]
    leave_out: str | None = Field(None, exclude_if=lambda it: it is None)
    """The skill of a library that the cell goes without."""

    @property
    def task_file(self) -> Path | None:
        return Path(path).expanduser() if (path := self.env.get("path")) else None

    @property
    def check_files(self) -> tuple[Path, ...]:
        """The user's files that the grader's command or function names."""
        settings = (self.env.get("grader"), (self.env.get("grading") or {}).get("command"))
        text = " ".join(map(str, filter(None, settings))).replace("{home}/", "")
        quoted = map("".join, re.findall(r"'([^']+)'|\"([^\"]+)\"", text))
        return tuple(filter(is_file, self._paths([*quoted, *re.findall(r"[\w./~-]+", text)])))

    @property
    def hidden_tests(self) -> tuple[Path, ...]:
        """Where `env.grading.hidden` may point. A path with a placeholder stands for its folder."""
        setting = str((self.env.get("grading") or {}).get("hidden") or "").replace("{home}/", "")
        name = setting.partition("{")[0].rpartition("/")[0] if "{" in setting else setting
        return self._paths([name] if name else [])

    def _paths(self, names: list[str]) -> tuple[Path, ...]:
        folders = (Path(), self.task_file.parent) if self.task_file else (Path(),)
        # Path's own expanduser raises on a name like ~draft.
        return tuple(it / os.path.expanduser(name) for name in names for it in folders)  # noqa: PTH111


class WandbDesign(Settings):
    mode: Literal["online", "offline", "disabled"] | None = None
    project: str = "skillrc"
    entity: str | None = None


class StopDesign(Settings):
    verdicts: tuple[str, ...] = ()
    looks: int | None = Field(None, strict=True, ge=2, le=MOST_LOOKS)
    early: bool = True

    @field_validator("verdicts", mode="before")
    @classmethod
    def _in_one_order(cls, given: object) -> list[str]:
        return sorted_names(given)


class EvolutionDesign(Settings):
    benchmark: str
    methods: dict[str, dict[str, Any]]
    rounds: Count = Field(le=1000)
    settings: EvolveSettings
    refiner: ExecutorDesign
    embeddings: dict[str, Any]


class AttributionDesign(Settings):
    settings: AttributeSettings
    test_cells: tuple[CellDesign, ...]
    """Those that each of the test's two skills gets."""
    test_repeats: Count


class PreparationDesign(Settings):
    """For an audit of checkpoints whose method prepares a skill for each task."""

    refiner: ExecutorDesign | None
    embeddings: dict[str, Any]
    methods: tuple[str, ...]
    """The classes that a checkpoint may name: ours, and those in the user's own config."""


class Design(Settings):
    """All the settings of one launch. Its JSON is stored, so fields are only ever added."""

    study: str
    named: bool = True
    """Whether the user chose that name."""
    output_dir: Path
    tasks: Count | None
    repeats: Count = Field(le=1000)
    seed: int = Field(ge=0)
    placebo_seeds: Count = 1
    actions: Literal["lenient", "as_written"] = "as_written"
    irrelevant: Path | None = None
    pool_method: str | None = None
    unseen_only: bool = False
    subset: Count | Path | None = None
    concurrency: Count = Field(le=1000)
    jobs: Count | None
    max_cost: Annotated[float, Field(strict=True, gt=0)] | None = None
    dry_run: bool = False
    detach: bool = False
    reuse: Path | None = None
    replay: bool = Field(False, exclude_if=lambda it: not it)
    analysis: AnalysisPlan
    stop: StopDesign = StopDesign()
    analysis_source: Literal["folder", "wandb"] = "folder"
    wandb: WandbDesign
    executors: dict[str, ExecutorDesign]
    judge: ExecutorDesign | None = None
    evolution: EvolutionDesign | None = None
    preparation: PreparationDesign | None = None
    attribution: AttributionDesign | None = None
    added_kind: AddedKind | None = Field(None, exclude_if=lambda it: it is None)
    test_of: str | None = None
    """The study that this one follows up, and in whose folder it lies."""
    splits: dict[Split, Count] | None = None
    """The most tasks of each, where a study draws from several."""
    cells: tuple[CellDesign, ...]
    chosen: dict[str, str | None] | None = None
    """The levels that no cell names, such as the judge's."""
    defaults: Defaults | None = Field(None, exclude=True)
    """As they were when the study began. None stands for those of format 1."""
    kept: tuple[str, ...] = Field((), exclude=True)
    """The frozen values that differ from today's defaults."""
    reader_is_off: bool = Field(False, exclude=True)
    """The command names a judge, which this study does not take as a reader."""

    @property
    def kind(self) -> str:
        return kind_name(self.evolution, self.attribution, self.added_kind)

    @property
    def folder(self) -> StudyFolder:
        return self.whole_folder.test if self.test_of else self.whole_folder

    @property
    def whole_folder(self) -> StudyFolder:
        return StudyFolder(self.output_dir.expanduser() / (self.test_of or self.study))

    @property
    def servers(self) -> list[Server]:
        return [executor.server for executor in self.executors.values() if executor.server]

    @property
    def called(self) -> dict[str, ExecutorDesign]:
        """Every model that the study calls, by the name in its records."""
        return self.executors | self.helpers

    @property
    def helpers(self) -> dict[str, ExecutorDesign]:
        helpers = {JUDGE: self.judge, REFINER: self.evolution and self.evolution.refiner}
        return {name: it for name, it in helpers.items() if it}

    @property
    def methods(self) -> dict[str, dict[str, Any]]:
        return self.evolution.methods if self.evolution else {}

    @property
    def learning(self) -> EvolutionDesign | PreparationDesign | None:
        """The part that holds the refiner and its embeddings, if there is one."""
        return self.evolution or self.preparation

    def called_by(self, executor: str) -> dict[str, ExecutorDesign]:
        """The models that a job of this executor calls."""
        return {executor: self.executors[executor], **self.helpers}

    def changed(self, **changes: object) -> "Design":
        """A new design. A copy would keep the players that were built for the old splits."""
        return validate(Design, {key: getattr(self, key) for key in Design.model_fields} | changes)

    def with_executors(self, called: Mapping[str, ExecutorDesign]) -> "Design":
        """A copy with these settings for each model that it calls."""
        evolution = self.evolution and self.evolution.model_copy(
            update={"refiner": called[REFINER]}
        )
        executors = {name: called[name] for name in self.executors}
        return self.model_copy(
            update={"executors": executors, "judge": called.get(JUDGE), "evolution": evolution}
        )

    @cached_property
    def installs_skills(self) -> bool:
        return any(isinstance(it.build(), Program) for it in self.executors.values())

    @cached_property
    def own_tasks(self) -> list[OwnTasks]:
        """The cells' tables of tasks, each whole, whatever splits are drawn from it."""
        built = (build("env", it) for it in {digest(it.env): it.env for it in self.cells}.values())
        return [it for it in built if isinstance(it, OwnTasks)]

    @cached_property
    def private(self) -> tuple[Path, ...]:
        """What is private in any cell, and so in all of them."""
        skills = (cell.skill.expanduser().absolute() for cell in self.cells if cell.skill)
        paths = (it for env in self.own_tasks for it in env.privacy.from_all)
        return tuple(dict.fromkeys((*skills, *paths)))

    def study_files(self, cell: CellDesign) -> StudyFiles:
        """What is no part of the cell's skill, even if it lies in the skill's folder."""
        subset = self.subset if isinstance(self.subset, Path) else None
        logs = map(Path, cell.env.get("private", {}).get("logs", ()))
        own = (self.output_dir, self.whole_folder.path, self.irrelevant, subset, *logs)
        private = (*cell.hidden_tests, *(it.expanduser() for it in own if it))
        executor = self.executors[cell.levels["executor"]].build() if self.installs_skills else None
        whole = not isinstance(executor, Program) or executor.whole_skill
        return StudyFiles(cell.task_file, cell.check_files, private, whole, self._listed(cell))

    def _listed(self, cell: CellDesign) -> Listed:
        # Tasks that cannot be read are refused where they are played.
        with suppress(InputError):
            env = self.environment(cell) if cell.task_file else None
            env = env.whole if isinstance(env, Splits) else env
            if isinstance(env, OwnTasks):
                return env.listed
        return Listed()

    def relative_price(self, executor: str) -> float:
        """A number to compare executors' costs by. Zero if its episodes are free."""
        parties = filter(None, (self.executors[executor], self.judge))
        return sum(it.price.weight if it.price else it.reports_cost for it in parties)

    def environment(self, cell: CellDesign) -> Suite:
        # A copy of the design shares these, and may have other splits.
        key = digest(cell.env, self.splits, self.seed)
        if key not in self._environments:
            self._environments[key] = (
                Splits(env=cell.env, sizes=self.splits, seed=self.seed)
                if self.splits
                else build("env", cell.env)
            )
        return self._environments[key]

    def player(self, cell: CellDesign) -> Player:
        name, skill = cell.levels["executor"], None if cell.content == "none" else cell.skill
        arm = Arm()
        if self.installs_skills:
            arm = Arm(cell.content, skill, self.private, self.study_files(cell), cell.leave_out)
        if (
            key := digest(cell.env, name, cell.demo_pair, str(replace(arm, private=())))
        ) not in self._players:
            numbers = "" if cell.demo_pair == NO_DEMONSTRATIONS else cell.demo_pair
            player_of = partial(
                player_for,
                executor=self.executors[name].build(),
                demonstrations=(*map(int, numbers),),
                arm=arm,
                lenient=self.actions == "lenient",
                has_judge=self.judge is not None,
            )
            env = self.environment(cell)
            self._players[key] = (
                SplitPlayer(env, player_of) if isinstance(env, Splits) else player_of(env)
            )
        return self._players[key]

    @cached_property
    def _environments(self) -> dict[str, Suite]:
        return {}

    @cached_property
    def _players(self) -> dict[str, Player]:
        return {}
