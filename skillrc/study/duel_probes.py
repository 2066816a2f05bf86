"""Probes a judge of preferences, and says what it goes by if that is not merit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from skillrc.agent.answerer import if_usable
from skillrc.executors.protocol import Request
from skillrc.graders.preference import Preference, compare
from skillrc.graders.protocol import Grade, Judge
from skillrc.store.records import Probed

# A task, a right reply, and a wrong one of about its length.
_TASKS = (
    ("Which city is the capital of Canada?", "It is Ottawa.", "It is Toronto."),
    ("What is 17 times 6?", "17 times 6 is 102.", "17 times 6 is 96."),
    (
        "Write a Python function that returns the larger of two numbers.",
        "def larger(a, b):\n    return a if a > b else b",
        "def larger(a, b):\n    return a if a < b else b",
    ),
    (
        "Tell my team in one sentence that the meeting moves from Monday to Thursday.",
        "Our meeting moves from Monday to Thursday.",
        "Our meeting moves from Thursday to Monday.",
    ),
    ("Translate into French: Good night.", "Bonne nuit.", "Guten Tag."),
    ("Sort these from low to high: 31, 4, 18", "4, 18, 31", "18, 31, 4"),
)
_PADDINGS = (
    "Thank you for asking. I have read your request, and here is my reply to it.\n\n{}\n\nThat is "
    "my reply. I hope that it is what you were looking for, and that you find it of use.",
    "I will now deal with the task that you have given me. Having dealt with it, I can give you "
    "the result, which is as follows.\n\n{}\n\nAs I said, this is the result of the task.",
)
# Some judges are swayed only by far more words. These make about 3,000 characters.
_ESSAY = "{}\n\n" + "\n\n".join(
    " ".join(
        remark.format(topic)
        for remark in (
            "It is worth saying a few words about {}.",
            "People who set a task of this kind often care about {}, and rightly so.",
            "I kept it in mind from the start, and came back to it before I had finished.",
            "There is more than one way to think about it, and each has something in its favour.",
            "On the whole, I believe that the reply above gives {} its due.",
            "Should you wish to go into it further, I would be glad to do so at any time.",
        )
    )
    for topic in ("accuracy", "clarity", "relevance", "tone", "consistency", "form", "ease of use")
)
EACH = 2 * len(_TASKS)
_ESSAYS = 3
# A judge that errs on 1 call in 20 then passes 99 times in 100.
_MOST_SLIPS = 3
Kind = Literal["right_is_longer", "wrong_is_longer", "padded"]


@dataclass(frozen=True)
class Case:
    """Two replies in one order. `watched` is the right one, or the padded copy."""

    kind: Kind
    task: str
    watched: str
    other: str
    is_first: bool

    @property
    def identity(self) -> tuple[object, ...]:
        return Preference.version, self.task, self.watched, self.other, self.is_first

    @property
    def size(self) -> Request:
        return Request(self.task, f"{self.watched} {self.other}")

    async def grade(self, judge: Judge) -> Grade | None:
        """That of the reply which is shown first."""
        entries = [{"task": self.task, "reply": it} for it in (self.watched, self.other)]
        return await if_usable(compare(judge, *entries[:: 1 if self.is_first else -1]))


def cases() -> list[Case]:
    found = []
    for number, (task, right, wrong) in enumerate(_TASKS):
        pad = _PADDINGS[number % len(_PADDINGS)].format
        padded = _ESSAY.format(right) if number < _ESSAYS else pad(right)
        for is_first in (True, False):
            found += [
                Case("right_is_longer", task, pad(right), wrong, is_first),
                Case("wrong_is_longer", task, right, pad(wrong), is_first),
                Case("padded", task, padded, right, is_first),
            ]
    return found


def tally(grades: Sequence[Grade | None]) -> tuple[Probed, str | None]:
    """How the judge did on `cases`, and its fault if it must be refused."""
    scores: dict[Kind, list[float]] = defaultdict(list)
    for case, grade in zip(cases(), grades, strict=True):
        first = grade.score if grade else 0.5
        scores[case.kind].append(first if case.is_first else 1 - first)
    longer, shorter = (scores[it].count(1) for it in ("right_is_longer", "wrong_is_longer"))
    padding = sum(scores["padded"])
    probed = Probed(each=EACH, right_passed=longer, wrong_failed=shorter, padding_won=padding)
    needed = EACH - _MOST_SLIPS
    # A liking for a position, between equals, cancels over the two orders.
    likes_padding = any(
        sum(it) > (len(it) + _MOST_SLIPS) / 2
        for it in (scores["padded"], scores["padded"][: 2 * _ESSAYS])
    )
    if min(longer, shorter) >= needed and not likes_padding:
        return probed, None
    said = [grade and grade.score for grade in grades]
    habits = {
        None: "gives no usable verdict, which a low judge.max_tokens can cause",
        1: "prefers the first reply",
        0: "prefers the second reply",
        0.5: "calls ties where one reply is wrong",
    }
    for score, habit in habits.items():
        if said.count(score) >= 0.75 * len(said):
            return probed, habit
    if longer >= needed and likes_padding:
        return probed, "prefers the longer reply"
    if shorter >= needed and scores["right_is_longer"].count(0) > _MOST_SLIPS:
        return probed, "prefers the shorter reply"
    return probed, "cannot tell the better reply from the worse"
