"""Finds commands that ALFWorld's grammar would refuse, and reads the games that lint checks."""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from skillrc.envs.alfworld.environment import Alfworld
from skillrc.envs.protocol import Suite
from skillrc.lint.leaks import KnownTask
from skillrc.lint.lines import Finding, Line, pattern, quoted

_SLOT = r"(?:[XYZ]\b|[<{\[(][\w -]{1,30}[>}\])]|[a-z]{2,20} \d{1,2}\b)"
_THING = rf"(?:{_SLOT}|[a-z]{{2,20}})"
_PLACING = {"put": "put X in/on Y", "move": "move X to Y"}
_FORMS = {
    "go": "go to Y",
    "take": "take X from Y",
    "slice": "slice X with Y",
    **{verb: f"{verb} X with Y" for verb in ("clean", "heat", "cool")},
    **{verb: f"{verb} X" for verb in ("open", "close", "use", "examine")},
}
_MEANT = {
    **dict.fromkeys(("pick up", "grab"), "take"),
    **dict.fromkeys(("turn on", "switch on", "toggle"), "use"),
    **dict.fromkeys(("walk to", "navigate to", "goto"), "go"),
    **dict.fromkeys(("wash", "rinse"), "clean"),
    **dict.fromkeys(("look at", "inspect"), "examine"),
    **dict.fromkeys(("put", "move", "place", "drop"), "put"),
}
_VERB = re.compile(rf"({'|'.join([*_MEANT, *_FORMS])}) ")
_SET_APART = re.compile(r"`([^`]{3,80})`|\"([^\"]{3,80})\"|(?<!\w)'([^']{3,80})'|^> ?(.{3,80})$")
# Nobody writes these but as commands, so they need no quotes.
_IN_PROSE = pattern(rf"\b[Pp]ut {_THING} in/on {_THING}|\b[Mm]ove {_SLOT} to {_SLOT}", cased=True)
_HAS_SLOT = re.compile(_SLOT)
_WARNING = pattern(
    r"\b(?:not|never|don't|avoid|instead of|rather than|wrong|invalid)\b[^.;,]{0,30}$"
)


class Grammar:
    def __init__(self, placing: Collection[str]) -> None:
        """`placing` has the verbs with which the games set an object down."""
        self._placing = [_PLACING[verb] for verb in sorted(placing)]
        forms = [*_FORMS.values(), *self._placing]
        self._accepted = re.compile("|".join(re.sub("[XY]", lambda _: _THING, it) for it in forms))

    def find(self, line: Line) -> Iterator[Finding]:
        commands = list(self._commands(line))
        accepted = {meant for text, meant in commands if self._accepted.fullmatch(text)}
        # A line that also gives the right form is telling the two apart.
        for text, meant in commands:
            if meant not in accepted:
                yield Finding("refused_command", line.file, line.number, self._why(text, meant))
                return

    def _commands(self, line: Line) -> Iterator[tuple[str, str]]:
        """Yields each command in a line, with the verb that the game would want for it."""
        spans = [(it.start(), it[it.lastindex or 0]) for it in _SET_APART.finditer(line.text)]
        spans += [(0, line.text)] if line.role == "code" and len(line.text) <= 80 else []
        spans = [(start, text) for start, text in spans if _HAS_SLOT.search(text)]
        spans += [(it.start(), it[0]) for it in _IN_PROSE.finditer(line.text)]
        for start, text in spans:
            text = text[0].lower() + text[1:].rstrip(". ")
            verb = _VERB.match(text)
            is_one = not re.search(r"->|→|,| and | then |#", text)
            if verb and is_one and not _WARNING.search(line.text[max(0, start - 50) : start]):
                yield text, _MEANT.get(verb[1], verb[1])

    def _why(self, text: str, meant: str) -> str:
        forms = " or ".join(map(quoted, self._placing if meant == "put" else [_FORMS[meant]]))
        message = f'These games answer {quoted(text)} with "Nothing happens." They take {forms}.'
        if re.match(r"put .+ (?:in/on|in|on) |move .+ to ", text):
            message += " skillrc's own agent rewords this command; another agent may not."
        return message


def read_games(env: Suite) -> tuple[list[KnownTask], Grammar | None]:
    """An environment's tasks, as lint knows them, and its grammar if lint can check that."""
    tasks = env.tasks()
    if not isinstance(env, Alfworld):
        return [KnownTask(f"task {task.id}", (task.id,)) for task in tasks], None
    # A game goes by the folder of its goal, or by that of its trial.
    folders = [PurePosixPath(task.id).parts[-3:-1] for task in tasks]
    placing = {env.command(task, "put x in/on y").split()[0] for task in tasks}
    grammar = Grammar(placing) if placing <= {"put", "move"} else None
    return [KnownTask(f"the game {'/'.join(it)}", it) for it in folders], grammar
