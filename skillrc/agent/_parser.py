from skillrc.executors._protocol import Reply
from skillrc.executors._reasoning import without_reasoning
from skillrc.store._records import Lapse

SILENCES: tuple[Lapse, ...] = ("empty", "no_answer")
HOPELESS = 3
"""So many silences in a row are the server's or the set-up's failure, and not the agent's."""


def first_line(reply: str) -> str:
    """The line that counts, without its `>`. Empty if there is none."""
    answer = without_reasoning(reply).rpartition("</think>")[2]
    return answer.strip().partition("\n")[0].removeprefix(">").strip()


def lapse_of(reply: Reply, line: str) -> Lapse | None:
    """Why a reply holds no move, if it holds none."""
    if reply.refused:
        return "refusal"
    if line:
        return None
    return "no_answer" if reply.truncated or "think>" in reply.text else "empty"


def is_thought(line: str) -> bool:
    return line.lower().startswith("think:")
