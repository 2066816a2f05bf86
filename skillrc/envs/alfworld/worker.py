"""Hosts games of the official engine, which is not safe in threads. Speaks JSON lines."""

import json
import os
import signal
import sys
from typing import Any


def _serve() -> None:
    # The parent decides when to stop, by closing our input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The planner prints to standard output, so answers go through a copy of it.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    host = _Host()
    for line in sys.stdin:
        action, game, argument = json.loads(line)
        try:
            answer = getattr(host, action)(game, argument)
        except (Exception, SystemExit) as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


class _Host:
    def __init__(self) -> None:
        self._playing: dict[int, Any] = {}
        # Each new engine loads its own 34 MB copy of the planner and never frees it.
        self._spare: list[Any] = []

    def load(self, game: int, fields: dict[str, str]) -> dict[str, Any]:
        import textworld
        from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
        from textworld.envs import PddlEnv

        if self._spare:
            engine = self._spare.pop()
        else:
            wanted = textworld.EnvInfos(won=True, admissible_commands=True)
            engine = AlfredDemangler(PddlEnv(wanted), shuffle=False)
        engine.load(fields)
        self._playing[game] = engine
        return {}

    def reset(self, game: int, _: None) -> dict[str, Any]:
        return _report(self._playing[game].reset())

    def step(self, game: int, command: str) -> dict[str, Any]:
        return _report(self._playing[game].step(command)[0])

    def close(self, game: int, _: None) -> dict[str, Any]:
        self._spare.append(self._playing.pop(game))
        return {}


def _report(state: Any) -> dict[str, Any]:
    return {
        "observation": state["feedback"],
        "admissible": state["admissible_commands"],
        "won": bool(state["won"]),
    }


if __name__ == "__main__":
    _serve()
