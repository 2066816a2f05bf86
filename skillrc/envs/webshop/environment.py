"""WebShop's tasks, instructions and demonstrations."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, Protocol

import yaml
from pydantic import Field

from skillrc.base.errors import InputError, install_command
from skillrc.base.settings import Count
from skillrc.envs.protocol import Environment, Game, Split, Task
from skillrc.envs.webshop.game import SPLITS, Site, Visit, chosen_sessions, session_of
from skillrc.envs.webshop.products import WHERE_FROM, find_files
from skillrc.envs.webshop.tagger import INSTALL, Tagger

DEMONSTRATIONS = Path(__file__).with_name("demonstrations.yaml")
_INSTRUCTION = """\
You are in an online shop. Buy the product that the instruction asks for, with its options and \
within its price. A purchase ends the visit and is scored by how well it fits. Your steps are \
limited, and a visit without a purchase scores nothing.

Reply with exactly two lines:
Thought: a short reason for your move
Action: search[words] or click[button]

Click only what is listed as valid now. The last observation is the page that you are on."""
_MOST_TASKS = 200_000
# Each session that is opened slows every later purchase on the official server.
_MOST_OF_A_SERVED_SPLIT = 500


class _Shop(Protocol):
    def count(self, limit: int) -> int:
        """How many sessions there are, up to the limit."""

    def task(self, session: int) -> Task: ...

    def site(self, task: Task) -> Site: ...

    def notes(self) -> list[str]: ...


class WebShop(Environment):
    data: Path | None = None
    url: str | None = Field(default=None, repr=False)
    split: Literal["test", "validation", "train"] | None = None
    sessions: Annotated[str, Field(coerce_numbers_to_str=True)] = "all"
    goals: Literal["synthetic", "human"] | None = None
    products: Count | None = None
    price_seed: Annotated[int, Field(strict=True, ge=0)] = 0
    max_steps: Count = 15

    has_demonstrations = True
    thinks_before_acting = True
    best_runs_tag = "webshop_buy"
    fewest_steps = 3
    turn_tokens = 250

    @property
    def blocks(self) -> bool:
        return self.url is not None

    def tasks(self) -> list[Task]:
        return list(self._tasks)

    def check(self, tasks: Sequence[Task]) -> None:
        for task in tasks[:1]:
            game = self.open(task)
            try:
                game.reset()
                # A server with no index still shows its first page.
                game.step("search[shop]")
            except ConnectionError as error:
                raise InputError(f"{error} See its log.") from None

    def open(self, task: Task) -> Game:
        return Visit(self._shop.site(task))

    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        examples = (
            f"Example {place}:\n{_transcripts()[number]}"
            for place, number in enumerate(demonstrations, start=1)
        )
        return "\n\n".join([_INSTRUCTION, *examples, "Your own visit follows."])

    def default_skill(self, representation: str) -> Path:
        if representation != "insights":
            raise InputError(
                f"WebShop's own skill is insights, and it has no {representation}. Make those "
                f"with skillrc skill distill env=webshop representation={representation}, and name "
                "the file with skill=PATH."
            )
        return Path(__file__).with_name("insights.jsonl")

    def notes(self) -> list[str]:
        return self._shop.notes()

    def is_for_training(self, task: Task) -> bool:
        # The SkillRC paper distils from sessions 500-519.
        return session_of(task) not in SPLITS["test"]

    def training_settings(self) -> Mapping[str, str]:
        return {"split": "train", "sessions": "all"} if self._sessions[0] in SPLITS["test"] else {}

    def split_settings(self) -> Mapping[Split, Mapping[str, str]]:
        if self._sessions[-1] not in SPLITS["test"]:
            raise InputError(
                "Only sessions 0-499 are held out in evolution. Leave out env.split, and keep "
                "env.sessions within those."
            )
        return {
            "train": {"split": "train", "sessions": "all"},
            "validation": {"split": "validation", "sessions": "all"},
            "held_out": {},
        }

    def _tagger(self) -> Tagger:
        return Tagger()

    @property
    def _sessions(self) -> range:
        return chosen_sessions(self.split, self.sessions)

    @cached_property
    def _tasks(self) -> list[Task]:
        wanted, whole_split = self._sessions, self.sessions == "all"
        if not whole_split and len(wanted) > _MOST_TASKS:
            raise InputError(f"env.sessions takes at most {_MOST_TASKS:,}. Give a shorter range.")
        # The goals are shuffled, so the first of a huge split stand for it.
        most = _MOST_OF_A_SERVED_SPLIT if whole_split and self.url else _MOST_TASKS
        count = self._shop.count(wanted[:most].stop)
        if count <= (wanted[0] if whole_split else wanted[-1]):
            asked = f"split={self.split}" if whole_split else f"sessions={self.sessions}"
            raise InputError(
                f"This shop has only sessions 0-{count - 1}, too few for env.{asked}. Choose among "
                "those, or use more products or the other env.goals."
            )
        return [self._shop.task(session) for session in range(wanted.start, count)]

    @cached_property
    def _shop(self) -> _Shop:
        if self.url is not None:
            given = [key for key in ("data", "goals", "products", "price_seed") if vars(self)[key]]
            if given:
                raise InputError(
                    f"With env.url, the server has its own data. Set env.{given[0]}="
                    f"{0 if given[0] == 'price_seed' else 'null'}, or leave out env.url."
                )
            from skillrc.envs.webshop.server import ServedShop

            return ServedShop(self.url)
        if self.data is None:
            raise InputError(
                f"env=webshop needs env.data=DIR, or env.url for an official server. {WHERE_FROM}"
            )
        files = find_files(self.data, self.products)
        if not (find_spec("bm25s") and find_spec("Stemmer")):
            raise InputError(
                f"env=webshop needs its extra. Run: {install_command('webshop')} && {INSTALL}"
            )
        from skillrc.envs.webshop.embedded import EmbeddedShop

        return EmbeddedShop(files, self.goals, self.price_seed, self._tagger())


@cache
def _transcripts() -> list[str]:
    return [it["transcript"] for it in yaml.safe_load(DEMONSTRATIONS.read_text(encoding="utf-8"))]
