"""What the distiller is asked, and how its replies become items."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt

from skillrc.agent.player import Ask, answer_of
from skillrc.base.errors import UnfinishedError
from skillrc.base.hashing import digest
from skillrc.engine.caller import Caller
from skillrc.engine.recorder import Conversation, journal_of, stored_reply
from skillrc.engine.settings import ExecutorDesign
from skillrc.engine.standalone import StandaloneCaller, most_cost
from skillrc.evolve.distill.trajectories import Trajectory
from skillrc.executors.protocol import (
    ContextOverflowError,
    ExecutorError,
    Reply,
    Request,
    StoppedError,
)
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Call

SYSTEM = (
    "You study records of an agent that solved tasks, and write advice for an agent that will "
    "meet other tasks of the same kind. In a record, lines that start with > are the agent's, and "
    "the rest are what it was told. Reply with the advice alone."
)
INSIGHTS = (
    "What did these successes have in common that would help on a new task? Write 3 to 6 rules "
    'as a list, each on one line that starts with "- ". Phrase each as an instruction. A rule must '
    "hold beyond these records, so leave out the numbers of objects and where things happened "
    "to be."
)
PROCEDURE = (
    "Turn this success into a procedure for other tasks of its kind, in under 110 words. Leave "
    "out detours and the numbers of objects. Use exactly this form:\n\n"
    "### A short title\nApplies when the task is of such a kind.\n1. First step.\n2. Next step."
)
_FEWEST_RULES, _MOST_RULES = 3, 6
# Models count words badly, so a little over the 110 that were asked for will do.
_MOST_WORDS = 150
_FENCE = re.compile(r"^ *```\w*\r?$", re.MULTILINE)
_APPLIES = re.compile(r"[*_]*applies when[*_:\s]*(.*\w.*)", re.IGNORECASE)
_FORM = ("a short title", "the task is of such a kind.", "first step.", "next step.")

_Kind = Literal["heading", "paragraph", "bullet", "step"]

_ATTEMPTS = 3


@dataclass(frozen=True)
class Question:
    subject: str
    prompt: str
    read: Callable[[str], list[str]]


@dataclass(frozen=True)
class Answer:
    items: list[str]
    calls: list[Call]


class Distiller(StandaloneCaller):
    """Puts questions to a model, and stores each reply so that none is bought twice."""

    def __init__(self, design: ExecutorDesign, study: StudyFolder) -> None:
        # Apart from the study's own calls, which its results count as the cost of its episodes.
        super().__init__("distiller", design, StudyFolder(study.path / "distillation"))

    def unanswered(self, questions: Sequence[Question]) -> list[Question]:
        """The questions that still need a call."""
        journal = journal_of(self.folder.reader(Call))

        async def needs_a_call(question: Question) -> bool:
            numbers = iter(range(_ATTEMPTS))

            async def recall(request: Request) -> Reply:
                if reply := stored_reply(journal, self._key(question), next(numbers), request):
                    return reply
                raise StoppedError

            try:
                await _ask_until_valid(question, recall)
            except StoppedError:
                return True
            return False

        async def sift() -> list[Question]:
            return [question for question in questions if await needs_a_call(question)]

        return asyncio.run(sift())

    def most_cost(self, question: Question) -> float | None:
        return most_cost(self.design, Request(SYSTEM, question.prompt))

    def answer(
        self, questions: Sequence[Question], concurrency: int, dollars: float
    ) -> dict[Question, Answer]:
        """Answers the questions, spending at most `dollars`."""
        journal, answers = journal_of(self.folder.reader(Call)), {}

        async def ask(caller: Caller, question: Question) -> None:
            conversation = Conversation(caller, journal, self._key(question), repeat=0)
            answers[question] = Answer(
                await _ask_until_valid(question, conversation.ask), conversation.calls
            )

        requests = {question: Request(SYSTEM, question.prompt) for question in questions}
        self.work_through(requests, ask, concurrency, dollars)
        return answers

    def _key(self, question: Question) -> str:
        return digest(self.identity, SYSTEM, question.prompt)


async def _ask_until_valid(question: Question, ask: Ask) -> list[str]:
    """Returns the items of a reply. Asks again, a few times, if the reply is malformed."""
    prompt = question.prompt
    for _ in range(_ATTEMPTS):
        try:
            reply = await ask(Request(SYSTEM, prompt))
        except ContextOverflowError:
            raise UnfinishedError(
                f"The request for {question.subject} is too long for the distiller. Lower "
                "--examples, or name one with a larger window, as with distiller=gpt."
            ) from None
        except ExecutorError as error:
            raise UnfinishedError(f"{error} The same command again resumes.") from None
        try:
            if reply.refused:
                raise MalformedError("was a refusal")
            if reply.truncated:
                raise MalformedError("was cut off by the token limit")
            return question.read(answer_of(reply.text))
        except MalformedError as error:
            problem = str(error)
        # At temperature 0, only another prompt gets another reply.
        prompt += f"\n\nAn earlier reply {problem}. Be brief, and keep to the form."
    raise UnfinishedError(
        f"Asked {_ATTEMPTS} times for {question.subject}, the distiller gave nothing usable. Its "
        f'last reply {problem}: "{" ".join(reply.text.split())[:200]}". '
        f"{'Raise distiller.max_tokens, or name' if reply.truncated else 'Name'} a stronger "
        "model, as with distiller=gpt, or leave this representation out."
    )


class MalformedError(Exception):
    """A reply of the wrong form. The message completes "The reply ..."."""


def insights_question(family: str, trajectories: Sequence[Trajectory]) -> Question:
    records = (f"Record {n}:\n{it.text}" for n, it in enumerate(trajectories, start=1))
    return Question(f"insights on {family}", "\n\n".join([*records, INSIGHTS]), read_insights)


def procedure_question(trajectory: Trajectory) -> Question:
    prompt = f"Record:\n{trajectory.text}\n\n{PROCEDURE}"
    return Question(f"a procedure for {trajectory.task.id}", prompt, read_procedure)


def listed_rules(reply: str) -> list[str]:
    listed = (text for kind, text in _blocks(reply) if kind in ("bullet", "step"))
    return list(dict.fromkeys(map(_one_line, listed)))


def read_insights(reply: str) -> list[str]:
    rules = listed_rules(reply)
    if len(rules) < _FEWEST_RULES:
        raise MalformedError(f"listed {len(rules)} different rule(s), not 3 to 6")
    return rules[:_MOST_RULES]


def read_procedure(reply: str) -> list[str]:
    blocks = list(_blocks(reply))
    steps = [_one_line(text) for kind, text in blocks if kind == "step"]
    if len(steps) < 2:
        raise MalformedError("had fewer than two numbered steps")
    lines, condition = [], None
    for kind, text in blocks:
        if kind == "step" or condition:
            break
        own = text.split("\n")
        start = next((n for n, line in enumerate(own) if _APPLIES.match(line)), len(own))
        lines += [(kind, line) for line in own[:start]]
        condition = _APPLIES.match(" ".join(own[start:]))
    if condition is None:
        raise MalformedError('had no line that starts with "Applies when" before its steps')
    # A heading, or else the line just above the condition. One that ends in a colon is chatter.
    titles = [line for kind, line in lines if kind == "heading"] or [it for _, it in lines]
    title = _one_line(titles[-1]).strip("*_ ") if titles else ""
    if not title or title.endswith(":"):
        raise MalformedError("had no title")
    parts = [title, _one_line(condition[1]), *steps]
    if any(part.lower() in _FORM for part in parts):
        raise MalformedError("repeated the form instead of filling it in")
    numbered = (f"{number}. {step}" for number, step in enumerate(steps, start=1))
    text = "\n".join([f"### {title}", f"Applies when {parts[1]}", *numbered])
    if (words := len(text.split())) > _MOST_WORDS:
        raise MalformedError(f"had {words} words, not under 110")
    return [text]


def _blocks(reply: str) -> Iterator[tuple[_Kind, str]]:
    """Headings, paragraphs and list items. What is nested in an item is joined to it."""
    # Some models put their whole answer in a code block.
    markdown = re.sub(r"^•", "- ", _FENCE.sub("", reply).strip(), flags=re.MULTILINE)
    kind: _Kind = "paragraph"
    texts: list[str] = []
    for token in MarkdownIt().parse(markdown):
        if token.type == "list_item_open" and token.level == 1:
            kind = "step" if token.info else "bullet"
        elif token.type in ("heading_open", "paragraph_open") and token.level == 0:
            kind = "heading" if token.type == "heading_open" else "paragraph"
        elif token.type == "inline":
            texts.append(token.content)
        elif token.nesting < 0 and token.level <= (kind in ("step", "bullet")):
            if any(map(str.isalnum, text := "\n".join(texts))):
                yield kind, text
            texts = []


def _one_line(text: str) -> str:
    return " ".join(text.split())
