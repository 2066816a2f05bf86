"""Rewords commands and transcripts between the `put` and `move` grammars."""

import re

from skillrc.envs.alfworld._game_file import Verb

_COMMAND = re.compile(r"(?:put (.+?) (?:in/on|in|on)|move (.+?) to) (.+)")
_ANSWER = re.compile(r"^You (?:put|move) (the .+?) (?:in/on|in|on|to) (the .+)")
_PREPOSITION = {"put": "in/on", "move": "to"}


def reword_command(command: str, verb: Verb) -> str:
    match = _COMMAND.fullmatch(command)
    if match is None:
        return command
    return f"{verb} {match[1] or match[2]} {_PREPOSITION[verb]} {match[3]}"


def reword_item(item: str, verb: Verb) -> str:
    """Rewords turns of a transcript, and commands between backticks."""
    quoted = re.sub(r"`([^`\n]+)`", lambda match: f"`{reword_command(match[1], verb)}`", item)
    return reword_transcript(quoted, verb)


def reword_transcript(transcript: str, verb: Verb) -> str:
    lines, command = [], ""
    for line in transcript.split("\n"):
        if line.startswith(">"):
            command = reword_command(line[1:].strip(), verb)
            lines.append(f"> {command}")
            continue
        answer = _ANSWER.sub(rf"You {verb} \1 {_PREPOSITION[verb]} \2", line)
        arrival = re.match(r"You arrive at loc \d+", answer)
        if verb == "move" and arrival:
            answer = f"You arrive at {command.removeprefix('go to ')}{answer[arrival.end() :]}"
        lines.append(answer)
    return "\n".join(lines)
