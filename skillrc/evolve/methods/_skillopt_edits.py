"""SkillOpt's document, and the edits that a step may make to it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from skillrc.evolve.methods._patching import Text
from skillrc.store._evolution import Draft

GUIDANCE_HEADING = "## Standing guidance"


class StepEdit(BaseModel):
    model_config = ConfigDict(frozen=True)

    op: Literal["append", "insert_after", "replace", "delete"]
    target: Text = Field("", description="Copied exactly from the skill. Empty for append.")
    content: Text = Field("", description="The new Markdown. Empty for delete.")


class MergedEdit(StepEdit):
    support: int = Field(1, description="How many of the analysts proposed it, in any wording.")
    origin: Literal["failure", "success"] = "failure"


@dataclass(frozen=True)
class Document:
    """The guidance is kept apart from the text, so that no step's edit can reach it."""

    text: str
    guidance: str = ""

    @classmethod
    def of(cls, skill: Draft) -> "Document":
        """A run that starts from a checkpoint of another takes over its guidance."""
        text, _, guidance = f"\n{skill.body}".partition(f"\n{GUIDANCE_HEADING}\n")
        return cls(text.strip(), guidance.strip())

    @property
    def draft(self) -> Draft:
        block = f"{GUIDANCE_HEADING}\n\n{self.guidance}" if self.guidance else ""
        return Draft(body=f"{self.text}\n\n{block}")

    def guided(self, guidance: str) -> "Document":
        return replace(self, guidance=_without_heading(guidance))

    def edited(self, edits: Iterable[StepEdit]) -> "Document":
        text = self.text
        for edit in edits:
            target = edit.target.strip()
            if not target or target in text or target not in self.guidance:
                text = _apply(text, edit.op, target, _without_heading(edit.content))
        return replace(self, text=Draft(body=text).body)


def _without_heading(content: str) -> str:
    return content.replace(GUIDANCE_HEADING, "").strip()


def _apply(text: str, op: str, target: str, content: str) -> str:
    before, found, after = text.partition(target) if target else (text, "", "")
    if op in ("replace", "delete"):
        if not found:
            return text
        if op == "replace" and content:
            return before + content + after
        took_whole_lines = before[-1:] in ("", "\n")
        return before + (after.removeprefix("\n") if took_whole_lines else after)
    if not content:
        return text
    if op == "insert_after" and found:
        rest_of_line, newline, below = after.partition("\n")
        return f"{before}{found}{rest_of_line}\n{content}{newline}{below}"
    return f"{text.rstrip()}\n\n{content}"
