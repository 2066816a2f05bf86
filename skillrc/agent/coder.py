"""Plays a spreadsheet task: a script a turn, until one saves the workbook."""

import asyncio
import io
import json
import re
import textwrap
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import JsonValue

from skillrc.agent.player import (
    Calls,
    Player,
    Playthrough,
    answer_of,
    ask_until_answered,
    doubt_of_a_loss,
    first_prompt_error,
    lapse_of,
    system_message,
)
from skillrc.base.files import write_atomically
from skillrc.base.hashing import digest
from skillrc.base.secrets import redact
from skillrc.envs.protocol import Task
from skillrc.envs.spreadsheet import prompts
from skillrc.envs.spreadsheet.dataset import Case
from skillrc.envs.spreadsheet.environment import Spreadsheets
from skillrc.envs.spreadsheet.grading import COMPARISON_VERSION, OVER_A_LIMIT, Answer, recalculate
from skillrc.executors.protocol import ContextOverflowError, Request
from skillrc.sandbox.box import ScriptResult
from skillrc.store.records import DOUBT_OF_AN_END, Doubt, End, Turn

# Part of every episode key. Raise it when the preview, the parser or the loop changes a result.
_VERSION = 2
_FENCED = re.compile(r"^[ \t]*(```+)([^`\n]*)\n(.*?)\1[ \t]*$", re.DOTALL | re.MULTILINE)
_LATE_FENCE = re.compile(r"(?<=[^`\s])[ \t]*(```python[ \t]*\n)")
_PYTHON_FENCE = re.compile(r"```[ \t]*py(?:thon3?)?[ \t]*$", re.IGNORECASE | re.MULTILINE)


class Coder(Player):
    takes_any_replies = True

    def __init__(self, env: Spreadsheets) -> None:
        self._env = env
        self._briefing = prompts.briefing(env.max_steps, env.limits)
        self._faults: dict[str, str | None] = {}

    @property
    def calls(self) -> tuple[int, int]:
        return 1, self._env.max_steps

    def first_prompt(self, task: Task) -> tuple[str, str]:
        return self._briefing, self._env.opening(task)

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        return {
            "player": f"coder/{_VERSION}",
            "briefing": self._briefing,
            "sandboxed": self._env.sandbox != "none",
            "tools": self._env.tools.python,
        }

    def grading(self, task: Task) -> JsonValue:
        cases = self._env.problem(task).cases
        return {
            "comparison": COMPARISON_VERSION,
            "office": self._env.tools.office,
            "cases": [[case.given.sha256, case.golden.sha256] for case in cases],
            "score": self._env.grading if len(cases) > 1 else None,
        }

    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        env, system = self._env, system_message(self._briefing, skill)
        opening = history = env.opening(task)
        turns: list[Turn] = []
        doubts: list[Doubt | None] = []
        end: End = "out_of_steps"
        score, feedback = 0.0, f"No script saved {prompts.OUTPUT}."
        while len(turns) < env.max_steps:
            try:
                reply = await ask_until_answered(calls.ask, Request(system, history))
            except ContextOverflowError as error:
                if not turns:
                    raise first_prompt_error(error, task) from None
                end = "out_of_context"
                break
            answer = answer_of(reply.text)
            code, output = "" if reply.refused else code_of(answer), None
            observation = prompts.CUT_OFF if reply.truncated else prompts.NO_CODE
            if code:
                observation, output = await self._try(task, code, len(turns), calls.files)
                if len(_scripts(answer)) > 1:
                    observation += f"\n{prompts.ONLY_FIRST}"
            turns.append(
                Turn(
                    reply=reply.text,
                    command=code,
                    observation=observation,
                    valid=bool(code),
                    lapse=lapse_of(reply, answer),
                )
            )
            doubts.append("cut_reply" if reply.truncated and not code else _doubt_in(observation))
            if output is not None:
                score, feedback = await self._grade(task, code, output, calls.files)
                end = "won" if score == 1 else "lost"
                break
            history += prompts.exchange(answer, observation, env.max_steps - len(turns))
        doubt = doubt_of_a_loss(score, [*doubts, _doubt_in(feedback), DOUBT_OF_AN_END.get(end)])
        return Playthrough(end, score, opening, turns, feedback, doubt=doubt)

    async def _try(self, task: Task, code: str, turn: int, files: Path) -> tuple[str, bytes | None]:
        # A script may print the time or an address. Were it run again on a resume, the next
        # prompt would differ, and its reply be bought twice.
        kept = files / f"turn-{turn}-{digest(code)}.json"
        with suppress(FileNotFoundError):
            return json.loads(kept.read_bytes())["observation"], None
        ran = await self._run(code, self._env.problem(task).cases[0], files)
        observation = redact(prompts.observation_of(ran, self._env.limits))
        if ran.result is None:
            record = json.dumps({"format": 1, "observation": observation})
            await asyncio.to_thread(write_atomically, kept, record)
        return observation, ran.result

    async def _run(self, code: str, case: Case, files: Path) -> ScriptResult:
        study = files.parents[1]
        box = replace(self._env.box, hidden=(*self._env.box.hidden, study))
        given = {prompts.INPUT: case.given.read()}
        return await box.run(code, given, prompts.OUTPUT, self._env.limits)

    async def _grade(self, task: Task, code: str, first: bytes, files: Path) -> tuple[float, str]:
        problem = self._env.problem(task)
        faults = [await self._fault(problem.cases[0], problem.position, first)]
        for case in problem.cases[1:]:
            ran = await self._run(code, case, files)
            if ran.result is None:
                faults.append(redact(prompts.observation_of(ran, self._env.limits))[-400:])
            else:
                faults.append(await self._fault(case, problem.position, ran.result))
        soft = faults.count(None) / len(faults)
        hard = float(soft == 1)
        if len(faults) == 1:
            return hard, faults[0] or "The values at the answer position are right."
        lines = [f"Test case {n}: {fault or 'right.'}" for n, fault in enumerate(faults, start=1)]
        lines.append(f"Soft score {soft:.2f}, hard score {hard:g}.")
        return soft if self._env.grading == "soft" else hard, "\n".join(lines)

    async def _fault(self, case: Case, position: str, output: bytes) -> str | None:
        """What is wrong with a saved workbook. Cached, as LibreOffice is slow to start."""
        key = digest(case.golden.sha256, position, _members(output))
        if key not in self._faults:
            answer = await asyncio.to_thread(Answer.of, case.golden.read(), position)
            (values,) = await recalculate(self._env.box, [(output, answer.areas)])
            if isinstance(values, str):
                return f"The saved workbook {values}."
            self._faults[key] = (fault := answer.fault(values)) and redact(fault)
        return self._faults[key]


def _doubt_in(report: str) -> Doubt | None:
    """Which of our limits an observation or a grade's feedback tells of."""
    if prompts.lacked_time_or_memory(report):
        return "time_limit"
    return "unsure_grader" if OVER_A_LIMIT in report else None


def code_of(answer: str) -> str:
    """The first Python block, as in the official code, or else the first unmarked block."""
    return next(iter(_scripts(answer)), "")


def _scripts(answer: str) -> list[str]:
    text = _LATE_FENCE.sub(r"\n\1", answer.replace("\r\n", "\n"))
    # Beside a Python block, even one that was cut off, the others hold formulas or output.
    languages = ("python", "python3", "py") if _PYTHON_FENCE.search(text) else ("",)
    return [
        textwrap.dedent(code).strip("\n")
        for _, language, code in _FENCED.findall(text)
        if language.strip().lower() in languages
    ]


def _members(workbook: bytes) -> list[tuple[str, int, int]] | None:
    """The name, checksum and size of each part but the time of saving. None if it is no zip."""
    try:
        with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
            members = [it for it in archive.infolist() if it.filename != "docProps/core.xml"]
    except Exception:
        return None
    return [(it.filename, it.CRC, it.file_size) for it in members]
