"""What the distiller is asked, and how its replies become items."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt

from skillrc.evolve.distill._trajectories import Trajectory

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


class MalformedError(Exception):
    """The message completes "The reply ...", for the user and for the distiller."""


@dataclass(frozen=True)
class Question:
    subject: str
    prompt: str
    read: Callable[[str], list[str]]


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
