"""Checks the executors before a launch, and settles what is really sent to each."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.engine.settings import ExecutorDesign
from skillrc.engine.standalone import probe
from skillrc.executors.protocol import Findings, Request
from skillrc.skills.tokenizers import FROM_THE_SERVER, CountTokens
from skillrc.store.plan import Plan, PlannedExecutor
from skillrc.store.records import HELPERS, JUDGE, REFINER, Probe, now
from skillrc.study.design import Design

_OWN_KEY = re.compile(r"(?<= )executor\.(?=[a-z])")


class ExecutorChecks:
    """Probes each model once, and keeps the settings that its server forced."""

    def __init__(self, design: Design, frozen: Plan | None) -> None:
        self._frozen = dict(frozen.executors) if frozen else {}
        # A study may change its judge, and what the old one refused says nothing of the new.
        if frozen and frozen.judge and design.judge and _is_still(design.judge, frozen.judge):
            self._frozen[JUDGE] = frozen.judge
        if frozen and frozen.refiner and REFINER in design.helpers:
            self._frozen[REFINER] = frozen.refiner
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
        self._tried_checks: set[str] = set()
        self._counters: dict[str, CountTokens] = {}
        for executor in self.designs.values():
            executor.build()

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._checked:
                self._checked.add(name)
                self._try_checks(name)
                try:
                    findings = _check(self.designs[name], self._sends_tools(name))
                except InputError as error:
                    raise InputError(_OWN_KEY.sub(self._prefix(name), str(error))) from None
                self._take_in(name, findings)

    def _try_checks(self, name: str) -> None:
        """Tries the user's own checks in their sandbox, once for each environment."""
        for cell in (it for it in self._design.cells if it.levels["executor"] == name):
            if (env := digest(cell.env)) not in self._tried_checks:
                self._tried_checks.add(env)
                # Only the players of a user's own tasks have it, and they are imported late.
                if confirm := getattr(self._design.player(cell), "confirm_check", None):
                    asyncio.run(confirm())

    def _sends_tools(self, name: str) -> bool:
        cells = (cell for cell in self._design.cells if cell.levels["executor"] == name)
        return any(self._design.player(cell).sends_tools for cell in cells)

    def _prefix(self, name: str) -> str:
        """The prefix of the keys that change this model alone, and not all of a sweep's."""
        if name in HELPERS:
            return f"{name}."
        # gpt(model=a) and gpt(model=b) are one preset, and share its keys.
        presets = {it: it.partition("(")[0] for it in self.designs if it not in HELPERS}
        return f"executors.{presets[name]}." if len({*presets.values()}) > 1 else "executor."

    def settle(self, design: Design) -> Design:
        """The design with the settings that are really sent."""
        return design.with_executors(self.designs)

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
    """Refuses two executors that are the same model with the same settings."""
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


def _check(design: ExecutorDesign, tools: bool) -> Findings:
    if design.server is None:
        return probe(design.build(), design, tools)
    if tools:
        design.server.confirm_takes_tools()
    # It is probed once it has started, which on a cluster may be hours from now.
    revision = design.server.fetched_revision()
    return Findings(adjustments={"revision": revision} if revision else {})
