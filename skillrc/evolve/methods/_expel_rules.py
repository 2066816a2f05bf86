"""ExpeL's rules, and the votes by which critiques keep or drop them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, Field, field_validator, model_validator

MOST_OPERATIONS = 4
_FIRST_VOTES = 2
_OVERFLOW = 5
"""So many rules past the wanted number, a removal takes three votes."""
_ORDER = ("remove", "agree", "edit", "add")


class Rule(NamedTuple):
    text: str
    votes: int


class Operation(BaseModel):
    op: Literal["add", "agree", "edit", "remove"]
    rule: int | None = Field(None, description="The rule's number. Not for add.")
    text: str | None = Field(None, max_length=1000, description="The whole rule, for add and edit.")

    @field_validator("op", mode="before")
    @classmethod
    def _in_lower_case(cls, op: object) -> object:
        return op.lower() if isinstance(op, str) else op

    @model_validator(mode="after")
    def _has_its_parts(self) -> Self:
        self.text = " ".join((self.text or "").split()) if self.op in ("add", "edit") else None
        if self.text == "":
            raise ValueError(f"{self.op} needs a text")
        if self.op != "add" and self.rule is None:
            raise ValueError(f"{self.op} needs a rule's number")
        return self


class ExpelCritique(BaseModel):
    operations: list[Operation] = Field(description=f"At most {MOST_OPERATIONS}. May be empty.")


def voted(rules: Sequence[Rule], operations: Sequence[Operation], wanted: int) -> list[Rule]:
    """The rules after one critique, by their votes. Numbers are of `rules`, counted from 1."""
    texts, votes = [it.text for it in rules], [it.votes for it in rules]
    removal = 3 if len(rules) >= wanted + _OVERFLOW else 1
    for it in sorted(operations[:MOST_OPERATIONS], key=lambda it: _ORDER.index(it.op)):
        at, text = (it.rule or 0) - 1, it.text or ""
        twin = next((n for n, old in enumerate(texts) if _gist(old) == _gist(text)), None)
        if it.op == "add":
            if twin is None:
                texts.append(text)
                votes.append(_FIRST_VOTES)
        elif it.op == "edit" and twin is not None:
            votes[twin] += 1
        elif 0 <= at < len(rules):
            votes[at] += -removal if it.op == "remove" else 1
            texts[at] = text or texts[at]
    kept = [Rule(*it) for it in zip(texts, votes, strict=True) if it[1] > 0]
    return sorted(kept, key=lambda rule: -rule.votes)


def _gist(text: str) -> str:
    return text.casefold().removesuffix(".") or text
