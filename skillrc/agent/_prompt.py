"""The two messages of a call. What changes comes last, which suits prefix caches."""

from collections.abc import Sequence

from skillrc.skills._block import render_block


def system_message(briefing: str, skill: Sequence[str]) -> str:
    return f"{briefing}\n\n{render_block(skill)}" if skill else briefing


def history_entry(line: str, observation: str) -> str:
    return f"\n> {line}\n{observation}"


def user_message(history: str, admissible: Sequence[str]) -> str:
    if not admissible:
        return history
    return f"{history}\nAdmissible commands: {'; '.join(admissible)}\n\n>"
