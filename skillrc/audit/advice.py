"""Says why a verdict is withheld, and gives the command that settles it."""

import shlex
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any

from skillrc.audit.bounded import Doubted
from skillrc.audit.schema import DOUBTS, Withheld
from skillrc.base.errors import InputError
from skillrc.base.text import listing
from skillrc.graders.command import Command
from skillrc.graders.registry import can_settle
from skillrc.store.folder import StudyFolder
from skillrc.store.history import History, takes_no_reader
from skillrc.store.plan import Launch
from skillrc.store.records import Typed

ONE_CLUSTER: Withheld = {
    "cause": "few_clusters",
    "message": "The tasks of this split are all of one cluster, which cannot speak of others. If "
    "more tasks of that one are your question, add --resample task to skillrc analyze.",
}
_MOST_NAMED = 6
_ARMS = {
    "none": "no-skill episode(s)",
    "true": "skill episode(s)",
    "placebo": "placebo episode(s)",
    "irrelevant": "irrelevant-text episode(s)",
    "forced": "forced episode(s)",
}
_GROWTH = 4
_FOR_ANY_SOURCE = {
    "missing": "Play them, and analyse all the episodes together.",
    "reading": "Have a judge grade the replies.",
    "unsure_grader": "Grade them again.",
    "empty_reply": "Mend the server, and play them again.",
    "drift": "Play all the arms of their tasks again.",
}
_FIRST = {
    "cut_reply": "let the server give longer replies, in a larger context window",
    "overflow": "give the model a larger context window",
    "empty_reply": "mend the server",
    "reading": "mend the grader",
    "unsure_grader": "mend the grader",
}
_Fix = tuple[str, dict[str, object]]
"""What to do, and the overrides that do it."""


class Advice:
    """Advice for one study's folder. Without one, it can name no command of the user's."""

    def __init__(self, folder: StudyFolder | None = None) -> None:
        self._folder = folder

    def withheld(self, doubts: Mapping[Doubted, int], low: float, high: float) -> Withheld:
        """For an effect that these episodes could take anywhere from `low` to `high`."""
        reach = f"could put this effect anywhere from {low:+.3f} to {high:+.3f}"
        return self.explained(doubts, reach)

    def explained(self, doubts: Mapping[Doubted, int], reach: str) -> Withheld:
        """`reach` says what these episodes could do, in words that follow "episodes in doubt"."""
        by_cause: Counter[str] = Counter()
        for who, episodes in doubts.items():
            by_cause[who.cause] += episodes
        cause = max(sorted(by_cause), key=by_cause.__getitem__)
        ranked = sorted(doubts, key=lambda who: (who.cause != cause, -doubts[who], who))
        several = len({who.executor for who in doubts}) > 1
        parts = [
            f"{doubts[who]:,} {_ARMS.get(who.arm, f'of {who.arm}')}"
            + f"{f' on {who.executor}' * several} "
            + DOUBTS.get(who.cause, f"marked {who.cause[:60]}")
            for who in ranked[:_MOST_NAMED]
        ]
        parts += ["others"] * (len(ranked) > _MOST_NAMED)
        settle = self.to_settle(cause, ranked[0].executor)
        message = f"Episodes in doubt {reach}: {listing(parts)}. {settle}"
        return {"cause": cause, "message": message}

    def to_settle(self, cause: str, executor: str) -> str:
        """Sentences that end in a command."""
        flag = f"--trust {cause}" if cause in DOUBTS else None
        if self._launch is None:
            fix = _FOR_ANY_SOURCE.get(cause, "Play them again with a higher limit.")
            if cause == "missing":
                return f"{fix} If they were left out by design, add {flag} to skillrc analyze."
            if flag is None:
                return "Play or grade them again, or empty their doubt column if their scores hold."
            return f"{fix} If that is part of the task, add {flag} to skillrc analyze."
        if cause == "missing":
            return self._to_finish()
        if cause == "drift":
            return (
                f"If the server has not changed, add {flag} to skillrc analyze. Otherwise replay "
                f"a sample of those tasks: {self._command({'replay': 'true'})}"
            )
        if regrading := self._regrading(cause):
            how, changes = regrading
        else:
            how, changes = self._playing_again(cause, executor)
            changes |= {"reuse": None, "study": self._new_name()}
        return (
            f"If that is part of the task, add {flag} to skillrc analyze. Otherwise {how}: "
            f"{self._command(changes)}"
        )

    def to_add_arm(self, arm: str) -> str:
        """The end of a sentence. A new study keeps this one from being marked as enlarged."""
        if self._launch is None:
            return f": content=none,true,{arm} in a study, or rows of content {arm} in a table."
        assert self._folder
        plan = self._launch_of_the_whole.plan
        arms = dict.fromkeys([*(cell.levels["content"] for cell in plan.cells), "none", arm])
        if self._design.get("test_of"):
            return f": audit the pruned skill with content=none,true,{arm}"
        changes = {
            "content": ",".join(arms),
            "study": self._new_name(),
            "reuse": self._folder.path.name,
        }
        command = self._command(changes)
        return f". This reuses the episodes so far, but for a replayed sample: {command}"

    def _to_finish(self) -> str:
        assert self._folder
        # Whatever mends an executor may change the other arms too.
        changes: dict[str, object] = {"replay": "true"} if self._has_failures else {}
        if self._folder.episodes_set_aside():
            retry = shlex.join(["skillrc", "retry", self._launch_of_the_whole.plan.study])
            command = self._command(changes)
            return f"Mend what the server rejects, and then run: {retry} && {command}"
        cap = self._design.get("max_cost")
        if cap and self._folder.capped_at(self._folder.newest_launch()) is not None:
            changes["max_cost"] = f"{2 * cap:g}"
            return f"To play them, raise the cap: {self._command(changes)}"
        return f"To play them: {self._command(changes)}"

    @cached_property
    def _has_failures(self) -> bool:
        """Whether an executor's own call failed. A failed grading needs only the stored reply."""
        assert self._folder
        if self._design.get("evolution"):
            return False
        history = History(self._folder)
        return not all(map(history.is_played, history.failures))

    def _regrading(self, cause: str) -> _Fix | None:
        """How to settle it from the stored replies, if that can be done."""
        env = self._design["cells"][0]["env"]
        if "grader" not in env:
            return None
        if cause == "time_limit" and env["grader"] == "command" and not self._has_programs:
            grading = env.get("grading") or {}
            seconds = _GROWTH * grading.get("timeout", Command.model_fields["timeout"].default)
            return "grade the stored replies with more time", {
                "env.grading.timeout": f"{seconds:g}"
            }
        if cause == "unsure_grader":
            return "mend the grader, and grade the stored replies anew", {}
        if cause != "reading":
            return None
        if not self._design.get("judge") and can_settle(env["grader"]):
            return "have a model read the stored replies", self._with_a_reader()
        judge = {} if self._design.get("judge") else {"judge": "gpt"}
        return "have this or another judge grade the stored replies", {
            "env.grader": "judge",
            **judge,
        }

    def _with_a_reader(self) -> dict[str, object]:
        assert self._folder
        whole = (
            StudyFolder(self._folder.path.parent) if self._design.get("test_of") else self._folder
        )
        if not takes_no_reader(whole):
            return {"judge": "gpt"}
        is_named = any(it.startswith("judge=") for it in self._typed or ())
        judge = {} if is_named else {"judge": "gpt"}
        return {"study": self._new_name(), "reuse": whole.path.name, **judge}

    def _playing_again(self, cause: str, executor: str) -> _Fix:
        executors, env = self._design["executors"], self._design["cells"][0]["env"]
        name = executor if executor in executors else next(iter(executors))
        own, key = executors[name], f"executors.{name}" if len(executors) > 1 else "executor"
        config, again = own["config"], "play the study again with a higher limit"
        if cause == "reading" and self._design.get("actions") == "as_written":
            return "play the study again, and read actions leniently", {"actions": "lenient"}
        if cause == "cut_reply" and config.get("max_tokens") and not own.get("more_room"):
            if config["max_tokens"] == env.get("max_tokens"):
                more = _GROWTH * env["max_tokens"]
                return again, {f"{key}.max_tokens": "auto", "env.max_tokens": more}
            return again, {f"{key}.max_tokens": "auto"}
        if cause == "call_cap" and env.get("max_calls"):
            return again, {"env.max_calls": _GROWTH * env["max_calls"]}
        if cause == "time_limit" and env.get("seconds"):
            return again, {"env.seconds": f"{_GROWTH * env['seconds']:g}"}
        if cause == "time_limit" and config.get("timeout"):
            return again, {f"{key}.timeout": f"{_GROWTH * config['timeout']:g}"}
        if cause in ("cut_reply", "overflow") and own.get("server") and own.get("context_window"):
            return again, {"server.context_window": _GROWTH * own["context_window"]}
        return f"{_FIRST.get(cause, 'raise that limit')}, and play the study again", {}

    def _new_name(self) -> str:
        assert self._folder
        study = self._design.get("test_of") or self._launch_of_the_whole.plan.study
        whole = self._folder.path.parent if self._design.get("test_of") else self._folder.path
        names = (f"{study}-{number}" for number in count(2))
        return next(name for name in names if not (whole.parent / name).exists())

    def _command(self, changes: Mapping[str, object]) -> str:
        """The launching command with these overrides. One of None is only taken out."""
        kept = [it for it in self._typed or () if it.lstrip("+").partition("=")[0] not in changes]
        added = [f"{key}={value}" for key, value in changes.items() if value is not None]
        if self._typed is None:
            return "the launching command" + f", with {shlex.join(added)}" * bool(added)
        return shlex.join(["skillrc", "run", *kept, *added])

    @cached_property
    def _typed(self) -> tuple[str, ...] | None:
        assert self._folder
        assert self._launch
        typed = self._folder.read_note(self._launch[0], "typed", Typed)
        return typed.arguments if typed else None

    @property
    def _has_programs(self) -> bool:
        """Whether an executor is an agent program, whose own time-out is the likelier one."""
        return any("install" in it["config"] for it in self._design["executors"].values())

    @property
    def _launch_of_the_whole(self) -> Launch:
        assert self._launch
        return self._launch[1]

    @property
    def _design(self) -> dict[str, Any]:
        return self._launch_of_the_whole.design

    @cached_property
    def _launch(self) -> tuple[int, Launch] | None:
        """The newest launch that asked for all the study's cells, and its number."""
        if self._folder:
            with suppress(InputError, OSError):
                cells = len(self._folder.require_plan().cells)
                for number in range(self._folder.newest_launch(), 0, -1):
                    if len((launch := self._folder.launch(number)).plan.cells) == cells:
                        return number, launch
        return None
