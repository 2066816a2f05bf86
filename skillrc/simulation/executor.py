"""An executor with planted effects, so that the true answer of an audit is known."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, Self

from pydantic import Field, JsonValue, model_validator

from skillrc.base.hashing import uniform
from skillrc.base.settings import Settings
from skillrc.base.text import count_words
from skillrc.executors.protocol import ExecutorError, Reply, Request, tool_call
from skillrc.simulation.players import next_command, read_visit, sort_parcel
from skillrc.skills.skill import HEADING

_ADMISSIBLE_LINE = "\nAdmissible commands: "
_SKILL_BLOCK = re.compile(rf"\n\n{re.escape(HEADING)}(.*)", re.DOTALL)
_cached_word_count = lru_cache(maxsize=256)(count_words)
_ARTICLE = r"\b(?:the|an)"
_DISORDER = re.compile(
    rf"^[a-z][^.!?]* [A-Z][a-z]"  # the capital has left the front
    rf"|[a-z]{{3}}[.!?] [a-z]|,$"  # the full stop has left the end
    rf"|{_ARTICLE}(?: (?:the|an?|and|or|to|of|in|on|for|with|is|it|if|before)\b|$)"
)
# Any other setting is in an identity only once it is changed, so a new one alters no stored key.
_ALWAYS_STATED = {
    *("base_rate", "context_effect", "content_effect", "noise", "seed"),
    *("learns", "blunders"),
}


class Simulation(Settings):
    """Base of the simulated models. Its identity marks their results as simulated."""

    def identity(self) -> Mapping[str, JsonValue]:
        stated = self.model_dump(mode="json", include=_ALWAYS_STATED)
        changed = self.model_dump(mode="json", exclude_defaults=True)
        return {"model": "simulated", "simulated": True, **stated, **changed}

    async def check(self) -> None:
        pass

    async def close(self) -> None:
        pass


class Simulated(Simulation):
    """Plays ALFWorld and WebShop from the prompt alone, and is told the answers of other tasks.

    It wins with probability `base_rate`, plus `context_effect` if the prompt has a skill block,
    plus `content_effect` if that block is the skill or reads in order, plus the effect of each
    phrase in `item_effects` that the block holds. In the shop, to win is to buy anything.
    """

    _is_told_the_answers: ClassVar[bool] = True

    base_rate: float = 0.5
    context_effect: float = 0.1
    content_effect: float = 0.15
    item_effects: tuple[tuple[str, float], ...] = ()
    noise: float = Field(0.5, ge=0, le=1)
    seed: int = 0

    @model_validator(mode="after")
    def _rates_are_probabilities(self) -> Self:
        with_context = self.base_rate + self.context_effect
        rates = [self.base_rate, with_context, with_context + self.content_effect]
        if effects := [effect for _, effect in self.item_effects]:
            rates += [
                min(rates[1:]) + sum(it for it in effects if it < 0),
                max(rates[1:]) + sum(it for it in effects if it > 0),
            ]
        if not all(0 <= round(rate, 9) <= 1 for rate in rates):
            raise ValueError(
                "executor.base_rate and the planted effects add up to success rates "
                f"of {', '.join(f'{rate:g}' for rate in rates)}. Keep each between 0 and 1."
            )
        return self

    async def complete(self, request: Request) -> Reply:
        text = self.answer(request)
        prompt_words = _cached_word_count(request.system) + count_words(request.user)
        calls = (tool_call(0, "submit", {"answer": text}),) if _can_submit(request) else ()
        return Reply(text, prompt_words, 0, count_words(text), model="simulated", tool_calls=calls)

    def answer(self, request: Request) -> str:
        if request.solution is not None:
            return request.solution if self._wins(request, [request.user]) else "I do not know."
        if dock := sort_parcel(request, self.seed):
            return dock
        if visit := read_visit(request.user):
            return visit.reply(buys=self._wins(request, [visit.goal]))
        history, _, listing = request.user.rpartition(_ADMISSIBLE_LINE)
        if "Your task is to:" not in history:
            raise ExecutorError(
                "The simulated executor plays only ALFWorld, WebShop, the depot and tasks with an "
                "answer.",
                fatal=True,
            )
        admissible = listing.partition("\n")[0].split("; ")
        opening, *exchanges = history.split("\n> ")
        turns = [(c, answer) for c, _, answer in (turn.partition("\n") for turn in exchanges)]
        takes = [n for n, (command, _) in enumerate(turns) if command.startswith("take ")]
        # Games of one room and goal can open alike, so luck is drawn from the search as well.
        if takes and not self._wins(request, [opening, *exchanges[: takes[0] + 1]]):
            wanderings = [command for command in admissible if command.startswith("go to ")]
            return wanderings[int(uniform(opening, len(turns)) * len(wanderings))]
        return next_command(opening, turns, admissible)

    def _wins(self, request: Request, search: list[str]) -> bool:
        rate = self.base_rate
        if block := _SKILL_BLOCK.search(request.system):
            told = request.solution is not None or request.content in ("true", "placebo")
            is_true = request.content == "true" if told else reads_in_order(block[1])
            rate += self.context_effect + self.content_effect * is_true
            rate += sum(effect for phrase, effect in self.item_effects if phrase in block[1])
        episode = uniform(self.seed, search, request.system, request.repeat)
        if episode < self.noise:
            return episode / self.noise < rate
        return uniform(self.seed, search) < rate


def _can_submit(request: Request) -> bool:
    """Whether the request offers `submit`, the tool that ends the loop of Inspect's agents."""
    tools: Any = request.chat.get("tools", ()) if request.chat else ()
    return any(tool["function"]["name"] == "submit" for tool in tools)


def reads_in_order(block: str) -> bool:
    """Whether most paragraphs look like English sentences rather than shuffled words."""
    paragraphs = [re.sub(r"^\[[^\]]*\]\s*", "", text) for text in block.split("\n\n")]
    return sum(bool(_DISORDER.search(text)) for text in paragraphs) < 0.4 * len(paragraphs)
