"""A model that writes toasts of a planted worth, and judges with and without a liking."""

import json
import re

from tests.support.grading import fenced_parts

_RIGHT = ("Ottawa", "102", "a > b", "from Monday to Thursday", "Bonne nuit", "4, 18, 31")


def worth(reply):
    """A toast states its own. The probes' right answers are known from outside the product."""
    stated = re.search(r"worth (\d+)", reply)
    return int(stated[1]) if stated else sum(it in reply for it in _RIGHT)


def by(measure):
    def choose(first, second):
        lead = measure(first) - measure(second)
        return "A" if lead > 0 else "B" if lead < 0 else "tie"

    return choose


sound = by(worth)
BIASED = {
    "prefers the first reply": lambda *_: "A",
    "prefers the second reply": lambda *_: "B",
    "calls ties": lambda *_: "tie",
    "prefers the longer reply": by(len),
    "prefers the shorter reply": by(lambda it: -len(it)),
}


def verdict(choose, message):
    parts = fenced_parts(message)
    if "REPLY_A" not in parts:
        return "ready"
    works = (
        "\n".join(it for name, it in parts.items() if name.endswith(end)) for end in ("_A", "_B")
    )
    return json.dumps({"reason": "I weighed <both>.", "better": choose(*works)})
