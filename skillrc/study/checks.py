"""Checks the executors before a launch, and settles what is really sent to each."""

import asyncio
import re
import resource
from collections.abc import Iterable
from contextlib import suppress

from skillrc.agent.player import answer_of
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.engine.retries import Attempts
from skillrc.engine.settings import ExecutorDesign
from skillrc.executors.protocol import Executor, ExecutorError, Findings, Request
from skillrc.skills.tokenizers import FROM_THE_SERVER, CountTokens
from skillrc.store.plan import Plan, PlannedExecutor
from skillrc.store.records import HELPERS, JUDGE, REFINER, Probe, now
from skillrc.study.design import Design

# Someone is waiting at the terminal, and a wrong address is likelier than a passing fault.
_IMPATIENCE = 8
_OWN_KEY = re.compile(r"(?<= )executor\.(?=[a-z])")


class Lineup:
    def __init__(self, design: Design, frozen: Plan | None) -> None:
        self._frozen = dict(frozen.executors) if frozen else {}
        # A study may change its judge, and what the old one refused says nothing of the new.
        if frozen and frozen.judge and design.judge and _is_still(design.judge, frozen.judge):
            self._frozen[JUDGE] = frozen.judge
        if frozen and frozen.evolution and design.evolution:
            self._frozen[REFINER] = frozen.evolution.refiner
        self._settled = {
            name: Findings(adjustments=it.adjustments, notes=it.notes)
            for name, it in self._frozen.items()
        }
        self.designs = {
            name: it.adjusted(self._settled.get(name, Findings()).adjustments)
            for name, it in design.called.items()
        }
        self.newcomers = [name for name in self.designs if name not in self._frozen]
        self.probes: list[Probe] = []
        self._design = design
        self._checked: set[str] = set()
        self._counters: dict[str, CountTokens] = {}
        for executor in self.designs.values():
            executor.build()

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._checked:
                self._checked.add(name)
                try:
                    findings = _check(self.designs[name], self._sends_tools(name))
                except InputError as error:
                    raise InputError(_OWN_KEY.sub(self._prefix(name), str(error))) from None
                self._take_in(name, findings)

    def _sends_tools(self, name: str) -> bool:
        cells = (cell for cell in self._design.cells if cell.levels["executor"] == name)
        return any(self._design.player(cell).sends_tools for cell in cells)

    def _prefix(self, name: str) -> str:
        """Of the keys that change this model alone. `executor.KEY` changes all of a sweep's."""
        if name in HELPERS:
            return f"{name}."
        # gpt(model=a) and gpt(model=b) are one preset, and share its keys.
        presets = {it: it.partition("(")[0] for it in self.designs if it not in HELPERS}
        return f"executors.{presets[name]}." if len({*presets.values()}) > 1 else "executor."

    def settle(self, design: Design) -> Design:
        """With the settings that are really sent."""
        executors = {name: self.designs[name] for name in design.executors}
        evolution = design.evolution and design.evolution.model_copy(
            update={"refiner": self.designs[REFINER]}
        )
        return design.model_copy(
            update={
                "executors": executors,
                "judge": self.designs.get(JUDGE),
                "evolution": evolution,
            }
        )

    def token_counter(self, name: str) -> CountTokens:
        if name not in self._counters:
            self._counters[name] = self._load_counter(name)
        return self._counters[name]

    def _load_counter(self, name: str) -> CountTokens:
        design = self.designs[name]
        try:
            return design.token_counter()
        except InputError as error:
            # A served model's name need not be one that Hugging Face knows.
            if design.self_hosted and design.tokenizer == design.config.get("model"):
                asking = design.model_copy(update={"tokenizer": FROM_THE_SERVER})
                with suppress(InputError):
                    counter, self.designs[name] = asking.token_counter(), asking
                    return counter
            raise error

    def planned(self, name: str) -> PlannedExecutor:
        identity, settled = self.designs[name].identity(), self._settled.get(name, Findings())
        if name not in HELPERS:
            self.token_counter(name)
            identity = self.designs[name].playing_identity(identity)
        return PlannedExecutor(
            identity=identity,
            tokenizer=self.designs[name].tokenizer,
            adjustments=dict(settled.adjustments),
            notes=tuple(settled.notes),
        )

    def _take_in(self, name: str, findings: Findings) -> None:
        design = self.designs[name].adjusted(findings.adjustments)
        if name not in self._frozen:
            self._settled[name] = findings
        elif design != self.designs[name] and design.identity() != self.designs[name].identity():
            raise InputError(
                f"{findings.notes[-1] if findings.notes else f'{name} needs other settings.'} It "
                "did not when the study began. Restore the server, or start anew with study=NAME."
            )
        self.designs[name] = design = design.after_probe(findings)
        if reply := findings.reply:
            charge, window = design.charge(Request("", ""), reply), design.context_window
            self.probes.append(
                Probe(executor=name, at=now(), model=reply.model, context_window=window, **charge)
            )


def _is_still(design: ExecutorDesign, planned: PlannedExecutor) -> bool:
    with suppress(InputError):
        return design.adjusted(planned.adjustments).identity() == planned.identity
    return False


def confirm_distinct(executors: dict[str, PlannedExecutor]) -> None:
    names: dict[str, str] = {}
    for name, executor in executors.items():
        if (
            name not in HELPERS
            and (twin := names.setdefault(digest(executor.identity), name)) != name
        ):
            raise InputError(
                f"The executors {twin} and {name} are the same model with the same settings. "
                "Drop one; to play every episode twice, use repeats=2."
            )


def probe(executor: Executor, design: ExecutorDesign, tools: bool = False) -> Findings:
    """`tools` is whether the study will send any."""
    findings = asyncio.run(_probe(executor, design, tools))
    reply = findings.reply
    if (
        reply
        and reply.truncated
        and not (design.more_room or reply.tool_calls or answer_of(reply.text))
    ):
        raise InputError(
            f"{design.config.get('model')} spent all {design.max_tokens} tokens on reasoning, with "
            "no answer. Raise executor.max_tokens or leave it out, or turn its thinking off."
        )
    return findings


def _check(design: ExecutorDesign, tools: bool) -> Findings:
    if design.server is None:
        return probe(design.build(), design, tools)
    if tools:
        design.server.confirm_takes_tools()
    # It is probed once it has started, which on a cluster may be hours from now.
    revision = design.server.fetched_revision()
    return Findings(adjustments={"revision": revision} if revision else {})


async def _probe(executor: Executor, design: ExecutorDesign, tools: bool) -> Findings:
    check = getattr(executor, "check_with_tools", executor.check) if tools else executor.check
    attempts = Attempts(design.retries, design.backoff / _IMPATIENCE)
    try:
        while True:
            try:
                return await check() or Findings()
            except ExecutorError as error:
                if (wait := attempts.wait_after(error)) is None:
                    raise
            await asyncio.sleep(wait)
    except ExecutorError as error:
        raise InputError(str(error)) from None
    finally:
        await executor.close()


# Fits the calls in flight and the limit on open files to each other.

# For the logs, the locks, Python's imports and the environment's own processes.
_RESERVED = 64
# An episode may hold a socket, and near the end of a job there are three for each call in flight.
_FOR_EPISODES = 3
_FOR_A_SERVICE, _FOR_A_PROGRAM = 1, 6


def calls_that_fit(design: Design, executor: str, wanted: int) -> int:
    """Raises the limit for `wanted` calls in flight. Fewer fit where the system forbids that."""
    return _fit(wanted, _files_a_call(design, executor))


def questions_that_fit(wanted: int) -> int:
    """The same for calls to a model that belong to no episode."""
    return _fit(wanted, _FOR_A_SERVICE)


def files_needed(design: Design, executor: str, calls: int) -> int:
    return _RESERVED + calls * _files_a_call(design, executor)


def _fit(wanted: int, files_each: int) -> int:
    limit = _raise_limit(2 * (_RESERVED + wanted * files_each))
    return max(1, min(wanted, (limit - _RESERVED) // files_each))


def _files_a_call(design: Design, executor: str) -> int:
    called = (design.executors[executor], *design.helpers.values())
    own = (_FOR_A_SERVICE if it.is_a_service else _FOR_A_PROGRAM for it in called)
    return _FOR_EPISODES + sum(own)


def _raise_limit(wanted: int) -> int:
    """Returns the limit that then holds."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return wanted
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    while wanted > soft:
        # macOS has a ceiling of its own, below the hard limit that it reports.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
        wanted = wanted * 3 // 4
    return soft
