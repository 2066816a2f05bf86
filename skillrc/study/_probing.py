"""Checks the executors before a launch, and settles what is really sent to each."""

import asyncio
from collections.abc import Iterable

from skillrc._base.errors import InputError
from skillrc._base.hashing import digest
from skillrc.executors._protocol import ExecutorError, Findings, Request
from skillrc.store._plan import Plan, PlannedExecutor
from skillrc.store._records import Probe, now
from skillrc.study._attempts import Attempts
from skillrc.study._design import Design, ExecutorDesign

# Someone is waiting at the terminal, and a wrong address is likelier than a passing fault.
_IMPATIENCE = 8


class Lineup:
    def __init__(self, design: Design, frozen: Plan | None) -> None:
        self._frozen = frozen.executors if frozen else {}
        self._settled = {
            name: Findings(adjustments=it.adjustments, notes=it.notes)
            for name, it in self._frozen.items()
        }
        self.designs = {
            name: it.adjusted(self._settled.get(name, Findings()).adjustments)
            for name, it in design.executors.items()
        }
        self.newcomers = [name for name in self.designs if name not in self._frozen]
        self.probes: list[Probe] = []
        self._checked: set[str] = set()
        for executor in self.designs.values():
            executor.build()

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._checked:
                self._checked.add(name)
                self._take_in(name, asyncio.run(_check(self.designs[name])))

    def planned(self, name: str) -> PlannedExecutor:
        design, settled = self.designs[name], self._settled.get(name, Findings())
        return PlannedExecutor(
            identity=dict(design.build().identity()),
            tokenizer=design.tokenizer,
            adjustments=dict(settled.adjustments),
            notes=tuple(settled.notes),
        )

    def _take_in(self, name: str, findings: Findings) -> None:
        design = self.designs[name].adjusted(findings.adjustments)
        if name not in self._frozen:
            self._settled[name] = findings
        elif design != self.designs[name]:
            raise InputError(
                f"{findings.notes[-1] if findings.notes else f'{name} needs other settings.'} It "
                "did not when the study began. Restore the server, or start anew with study=NAME."
            )
        window = design.context_window or findings.context_window
        self.designs[name] = design.model_copy(update={"context_window": window})
        if reply := findings.reply:
            charge = design.charge(Request("", ""), reply)
            self.probes.append(
                Probe(executor=name, at=now(), model=reply.model, context_window=window, **charge)
            )


def confirm_distinct(executors: dict[str, PlannedExecutor]) -> None:
    names: dict[str, str] = {}
    for name, executor in executors.items():
        if (twin := names.setdefault(digest(executor.identity), name)) != name:
            raise InputError(
                f"The executors {twin} and {name} are the same model with the same settings. "
                "Drop one; to play every episode twice, use repeats=2."
            )


async def _check(design: ExecutorDesign) -> Findings:
    executor, attempts = design.build(), Attempts(design.retries, design.backoff / _IMPATIENCE)
    try:
        while True:
            try:
                return await executor.check() or Findings()
            except ExecutorError as error:
                if (wait := attempts.wait_after(error)) is None:
                    raise
            await asyncio.sleep(wait)
    except ExecutorError as error:
        raise InputError(str(error)) from None
    finally:
        await executor.close()
