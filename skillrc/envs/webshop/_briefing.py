"""What a shopper is told before its session, and our skill for it."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import yaml

from skillrc._base.errors import InputError

TAG = "webshop_buy"
DEMONSTRATIONS = Path(__file__).with_name("demonstrations.yaml")
_INSTRUCTION = """\
You are in an online shop. Buy the product that the instruction asks for, with its options and \
within its price. A purchase ends the visit and is scored by how well it fits. Your steps are \
limited, and a visit without a purchase scores nothing.

Reply with exactly two lines:
Thought: a short reason for your move
Action: search[words] or click[button]

Click only what is listed as valid now. The last observation is the page that you are on."""


def briefing(demonstrations: Sequence[int]) -> str:
    examples = (
        f"Example {place}:\n{_transcripts()[number]}"
        for place, number in enumerate(demonstrations, start=1)
    )
    return "\n\n".join([_INSTRUCTION, *examples, "Your own visit follows."])


def default_skill(representation: str) -> Path:
    if representation != "insights":
        raise InputError(
            f"WebShop's own skill is insights, and it has no {representation}. Make those with "
            f"skillrc skill distill env=webshop representation={representation}, and name the "
            "file with skill=PATH."
        )
    return Path(__file__).with_name("insights.jsonl")


@cache
def _transcripts() -> list[str]:
    return [it["transcript"] for it in yaml.safe_load(DEMONSTRATIONS.read_text(encoding="utf-8"))]
