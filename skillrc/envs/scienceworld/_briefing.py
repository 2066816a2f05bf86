from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import yaml

DEMONSTRATIONS = Path(__file__).with_name("demonstrations.yaml")

_INSTRUCTION = (
    "You are doing a science task in a text game. On each turn, reply with exactly one line: "
    'either a command for the game, or your own reasoning after the word "think:".\n\n'
    "The rooms are the hallway, kitchen, bathroom, bedroom, living room, art studio, workshop, "
    "greenhouse, foundry and outside. In a command, OBJ is a thing that you see or carry."
)
_TELEPORT = "teleport to ROOM: go to any room at once"
_ELECTRICAL = (
    "connect OBJ to OBJ: join two terminals, as in battery anode to red wire terminal 1",
    "disconnect OBJ",
)
_COMMANDS = (
    "go to ROOM: walk through an open door",
    "look around, look at OBJ, look in OBJ, read OBJ, inventory, task",
    "open OBJ, close OBJ: a container, or the door to a room",
    "pick up OBJ, put down OBJ, move OBJ to OBJ",
    "pour OBJ in OBJ, dunk OBJ in OBJ, mix OBJ: for containers and liquids",
    "activate OBJ, deactivate OBJ, use OBJ on OBJ, eat OBJ, flush OBJ",
    "wait: let ten moments pass; wait1: let one pass",
    "focus on OBJ: name a thing that the task asks for. Focusing on any other fails the task",
)
_CLOSING = "If the game lists numbered meanings of a command, reply with the number alone."
_ANNOUNCEMENT = "Your own task comes in the next message."


def write_briefing(simplifications: Collection[str], demonstrations: Sequence[int]) -> str:
    teleports = "teleportAction" in simplifications
    commands = [
        *[_TELEPORT] * teleports,
        *_COMMANDS,
        *(() if "noElectricalAction" in simplifications else _ELECTRICAL),
    ]
    examples = [
        f"Example {place}:\n{_transcripts()[number]['teleporting' if teleports else 'walking']}"
        for place, number in enumerate(demonstrations, start=1)
    ]
    return "\n\n".join([_INSTRUCTION, "\n".join(commands), _CLOSING, *examples, _ANNOUNCEMENT])


@cache
def _transcripts() -> list[dict[str, str]]:
    transcripts: list[dict[str, str]] = yaml.safe_load(DEMONSTRATIONS.read_text(encoding="utf-8"))
    return transcripts
