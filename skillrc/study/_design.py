"""What a command asks for, as typed settings."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat

from skillrc._base.hashing import digest
from skillrc._base.settings import Count, Settings, build
from skillrc.agent._player import Player
from skillrc.agent._react import ReAct
from skillrc.envs._protocol import Environment
from skillrc.executors._protocol import Executor, Reply
from skillrc.store._folder import StudyFolder
from skillrc.store._plan import AnalysisPlan

NO_DEMONSTRATIONS = "none"


class Price(Settings):
    """Dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None

    def of(self, reply: Reply) -> float | None:
        if not (self.input or self.output or self.cached):
            return 0.0
        if reply.prompt_tokens is None or reply.output_tokens is None:
            return None
        cached = reply.cached_tokens or 0
        return (
            (reply.prompt_tokens - cached) * self.input
            + cached * (self.input if self.cached is None else self.cached)
            + reply.output_tokens * self.output
        ) / 1e6


class ExecutorDesign(Settings):
    tokenizer: str
    price: Price | None = None
    job_concurrency: Count | None = None
    config: dict[str, Any]

    def build(self) -> Executor:
        executor: Executor = build("executor", self.config)
        return executor


class CellDesign(Settings):
    levels: dict[str, str]
    content: Literal["none", "true", "placebo"]
    representation: str
    skill: Path | None
    presentation: dict[str, Any]
    budget: Count
    demo_pair: str = Field(pattern=rf"^(\d+|{NO_DEMONSTRATIONS})$")
    env: dict[str, Any]


class WandbDesign(Settings):
    mode: Literal["online", "offline", "disabled"] | None = None
    project: str = "skillrc"
    entity: str | None = None


class Design(Settings):
    study: str
    output_dir: Path
    tasks: Count | None
    repeats: Count = Field(le=1000)
    seed: int = Field(ge=0)
    concurrency: Count = Field(le=1000)
    jobs: Count | None
    analysis: AnalysisPlan
    wandb: WandbDesign
    executors: dict[str, ExecutorDesign]
    cells: tuple[CellDesign, ...]

    @property
    def folder(self) -> StudyFolder:
        return StudyFolder(self.output_dir.expanduser() / self.study)

    def environment(self, cell: CellDesign) -> Environment:
        key = digest(cell.env)
        if key not in self._environments:
            self._environments[key] = build("env", cell.env)
        return self._environments[key]

    def player(self, cell: CellDesign) -> Player:
        numbers = "" if cell.demo_pair == NO_DEMONSTRATIONS else cell.demo_pair
        return ReAct(self.environment(cell), tuple(map(int, numbers)))

    @cached_property
    def _environments(self) -> dict[str, Environment]:
        return {}
