"""Plays a sample of an Inspect task. Inspect owns the loop, and each of its calls comes here."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from pydantic import JsonValue

from skillrc.agent.player import (
    MAX_FEEDBACK,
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
from skillrc.base.errors import InputError
from skillrc.base.files import write_atomically
from skillrc.base.hashing import digest
from skillrc.base.secrets import redact
from skillrc.envs.inspect.environment import InspectTask, read_score
from skillrc.envs.inspect.wire import Json, ModelCall, ModelReply, SampleResult, read_report
from skillrc.envs.protocol import Task
from skillrc.executors.protocol import ContextOverflowError, ExecutorError, Reply, Request
from skillrc.graders.protocol import GraderError
from skillrc.store.records import DOUBT_OF_AN_END, Doubt, End, Turn

# With no system message, many chat templates add their own, and only in the arm without a skill.
_BRIEFING = "Carry out the task that you are given."

# Part of every episode key. Raise it when what is sent for a given conversation changes.
_VERSION = 1
_LONGEST_LINE = 1 << 31
_MAX_DENIALS = 100
_LIMITS: dict[str | None, End] = {
    **dict.fromkeys(("message", "token", "turn", "custom"), "out_of_calls"),
    **dict.fromkeys(("time", "working"), "out_of_time"),
    "context": "out_of_context",
}


class InspectPlayer(Player):
    def __init__(self, env: InspectTask, *, simulated: bool) -> None:
        self._env, self._simulated = env, simulated

    @property
    def calls(self) -> tuple[int, int]:
        env = self._env
        if env.rehearsal.has_no_loop:
            return 1, len(env.rehearsal.chats)
        return 1, min(env.max_calls, env.host.catalogue.message_limit or env.max_calls)

    @property
    def sends_tools(self) -> bool:
        return any("tools" in chat for chat in self._env.rehearsal.chats)

    def first_prompt(self, task: Task) -> tuple[str, str]:
        chat: Json = next(iter(self._env.rehearsal.chats), {"messages": []})
        tools = json.dumps(chat["tools"]) if "tools" in chat else ""
        return request_of(with_skill(chat, ())).system + tools, self._env.opening(task)

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        return {
            "player": f"inspect/{_VERSION}",
            "solver": self._env.host.catalogue.solver,
            "args": digest(self._env.args),
            "max_calls": self._env.max_calls,
        }

    def grading(self, task: Task) -> JsonValue:
        return [self._env.host.catalogue.scorer, self._env.metric, self._env.sample(task).grading]

    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        solution = self._env.sample(task).solution if self._simulated else None
        relay = _Relay(task, skill, calls, self._env.max_calls, solution)
        async with self._env.worker_slots, self._worker(task) as (reader, writer):
            while isinstance(report := await _read(reader, task), ModelCall):
                # An exception ends the worker, so neither Inspect nor a solver can swallow it.
                writer.write((await relay.answer(report)).line())
        if report.log_name:
            write_atomically(calls.files / report.log_name, report.log)
        score = self._score(task, report)
        if not relay.turns:
            raise GraderError(f"Sample {task.id} ended without a call to the model under test.")
        feedback = report.explanation[:MAX_FEEDBACK]
        relay.observe(_since_the_last_reply(report.last_results) or feedback)
        end = _LIMITS.get(report.limit) or relay.end or "lost"
        end = "won" if score >= 1 else end
        opening, doubt = self._env.opening(task), relay.doubt(score, end)
        return Playthrough(end, score, opening, relay.turns, feedback, doubt=doubt)

    async def close(self) -> None:
        await asyncio.to_thread(self._env.host.close)

    def _score(self, task: Task, ending: SampleResult) -> float:
        if ending.error:
            raise GraderError(f"Sample {task.id} failed in Inspect: {ending.error[:MAX_FEEDBACK]}")
        try:
            score = read_score(ending.value, self._env.metric)
        except InputError as error:
            raise ExecutorError(f"Sample {task.id}: {error}", fatal=True) from None
        if score is None:
            why = ending.explanation[:MAX_FEEDBACK]
            raise GraderError(f"The scorer left sample {task.id} unscored. {why}".strip())
        return score

    @asynccontextmanager
    async def _worker(
        self, task: Task
    ) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        try:
            line = self._env.host.open(task.id)
        except OSError as error:
            # To the runner, this would mean that the study cannot be written.
            raise GraderError(f"Inspect could not start sample {task.id}: {error}") from None
        reader, writer = await asyncio.open_connection(sock=line, limit=_LONGEST_LINE)
        try:
            yield reader, writer
        finally:
            # Its place is free only once its sandbox is gone.
            with suppress(OSError):
                writer.write_eof()
                await reader.read()
            writer.close()


async def _read(reader: asyncio.StreamReader, task: Task) -> ModelCall | SampleResult:
    with suppress(OSError, asyncio.IncompleteReadError):
        if isinstance(report := read_report(await reader.readuntil()), ModelCall | SampleResult):
            return report
    raise GraderError(f"Inspect's process died during sample {task.id}.")


@dataclass
class _Relay:
    """Answers one sample's calls through the study, and records its turns."""

    task: Task
    skill: Sequence[str]
    calls: Calls
    max_calls: int
    solution: str | None
    turns: list[Turn] = field(default_factory=list)
    end: End | None = None
    """The limit that the last call met, if any."""
    _asked: int = 0
    _was_cut: bool = False

    async def answer(self, question: ModelCall) -> ModelReply:
        if question.for_judge:
            reply = await ask_until_answered(self.calls.judge, request_of(question.chat))
            # Many scorers take a missing verdict for a wrong answer.
            if reply.truncated:
                raise GraderError(
                    f"The judge's reply on sample {self.task.id} was cut off. Raise "
                    "judge.max_tokens."
                )
            return _model_reply(reply)
        self.observe(_since_the_last_reply(question.chat["messages"]))
        self._asked += 1
        if self._asked > self.max_calls + _MAX_DENIALS:
            raise GraderError(f"The solver of sample {self.task.id} ignores env.max_calls.")
        if self._asked > self.max_calls:
            self.end = "out_of_calls"
            return ModelReply(stop="out_of_calls")
        return await self._ask(question.chat)

    def doubt(self, score: float, end: End) -> Doubt | None:
        """Which of our limits may have set the score. The task's own are part of it."""
        if self._was_cut and (score < 1 or len(self.turns) == 1):
            return "cut_reply"
        ours = end if end == "out_of_context" else self.end
        return doubt_of_a_loss(score, [ours and DOUBT_OF_AN_END[ours]])

    def observe(self, observation: str) -> None:
        if self.turns and not self.turns[-1].observation:
            self.turns[-1] = self.turns[-1].model_copy(update={"observation": observation})

    async def _ask(self, chat: Json) -> ModelReply:
        request = request_of(with_skill(chat, self.skill), self.solution)
        try:
            reply = await ask_until_answered(self.calls.ask, request)
        except ContextOverflowError as error:
            if not self.turns:
                raise first_prompt_error(error, self.task) from None
            # Inspect's agents may shorten the conversation and go on.
            self.end = "out_of_context"
            return ModelReply(stop="model_length")
        self.end, said = None, answer_of(reply.text)
        self._was_cut |= reply.truncated
        command, lapse = _calls_text(reply.tool_calls) or said, lapse_of(reply, said)
        self.turns.append(Turn(reply=reply.text, command=command, observation="", lapse=lapse))
        return _model_reply(reply)


def _model_reply(reply: Reply) -> ModelReply:
    return ModelReply(
        text=answer_of(reply.text),
        tool_calls=list(reply.tool_calls),
        prompt_tokens=reply.prompt_tokens,
        output_tokens=reply.output_tokens,
        stop="max_tokens" if reply.truncated else "stop",
    )


def with_skill(chat: Json, skill: Sequence[str]) -> Json:
    """The chat with the skill block at the end of its opening system messages."""
    messages = list(chat["messages"])
    leading = _count_system_messages(messages)
    if not leading:
        messages, leading = [{"role": "system", "content": _BRIEFING}, *messages], 1
    briefing = messages[leading - 1]["content"]
    messages[leading - 1] = {"role": "system", "content": system_message(briefing, skill)}
    return {**chat, "messages": messages}


def request_of(chat: Json, solution: str | None = None) -> Request:
    messages = chat["messages"]
    leading = _count_system_messages(messages)
    system = "\n\n".join(message["content"] for message in messages[:leading])
    rest = (f"[{message['role']}]\n{_text_of(message)}" for message in messages[leading:])
    # A tool may print its environment, and the record is stored.
    return Request(redact(system), redact("\n\n".join(rest)), chat=chat, solution=solution)


def _since_the_last_reply(messages: Sequence[Json]) -> str:
    replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    return redact("\n\n".join(map(_text_of, messages[max(replies, default=-1) + 1 :])))


def _text_of(message: Json) -> str:
    content = message["content"]
    if not isinstance(content, str):
        content = "\n".join(part.get("text", "[image]") for part in content)
    return "\n".join(filter(None, [content, _calls_text(message.get("tool_calls", ()))]))


def _calls_text(tool_calls: Iterable[Json]) -> str:
    functions = (call["function"] for call in tool_calls)
    return "\n".join(f"{it['name']}({it['arguments']})" for it in functions)


def _count_system_messages(messages: Sequence[Json]) -> int:
    return next((n for n, it in enumerate(messages) if it["role"] != "system"), len(messages))
