"""Plays one sample, in a process that ends with it."""

import itertools
import logging
import os
import queue
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import EvalLog, EvalSample
from inspect_ai.scorer import Score, Scorer, Target, includes, scorer
from inspect_ai.solver import TaskState
from pydantic_core import to_jsonable_python

from skillrc.base.secrets import redact
from skillrc.envs.inspect.wire import (
    GRACE_SECONDS,
    ModelCall,
    ModelReply,
    PlayRequest,
    SampleResult,
)
from skillrc.envs.inspect.worker.load import LoadedTask, seed_random_generators
from skillrc.envs.inspect.worker.provider import (
    EXECUTOR,
    Provider,
    messages_of,
    scoring,
    take_over_models,
)

# Inspect only warns of this, and scores what the solver had done so far.
_SWALLOWED = "Unexpected timeout error"


def warm_up(scratch: Path) -> None:
    """Run a tiny eval, so that the workers inherit all that a first one imports and builds."""
    take_over_models()
    asking, Provider.ask = Provider.ask, lambda question: ModelReply(text="ready")
    _evaluate(inspect_ai.Task([Sample("ready")], scorer=includes(), sandbox="local"), scratch)
    Provider.ask = asking
    # The workers would all write to one trace, for as long as the job lasts.
    logging.disable(logging.INFO)


def play(loaded: LoadedTask, connection: socket.socket, folder: Path) -> None:
    received: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    clock = _PausableClock()

    def ask(question: ModelCall) -> ModelReply:
        with clock.paused():
            connection.sendall(question.line())
            if not (answer := received.get()):
                received.put(b"")
                raise ConnectionError("The study has ended this episode.")
        return ModelReply.model_validate_json(answer)

    Provider.ask = ask
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_listen, args=(connection, received), daemon=True).start()
    name = PlayRequest.model_validate_json(received.get()).sample
    # Inspect's cache cannot see the skill, and would hand one arm another's replies.
    os.environ["INSPECT_CACHE_DIR"] = os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    try:
        with seed_random_generators(name):
            log = _evaluate(_task_for_sample(loaded, name), folder)
        ending = _result_of(log, loaded.scorer[0])
    except (Exception, SystemExit) as error:
        ending = SampleResult(error=redact(f"{type(error).__name__}: {error}"))
    connection.sendall(ending.line())


class _PausableClock:
    """Replaces `time.monotonic`, so that waiting for the study counts against no time limit."""

    def __init__(self) -> None:
        self._real, self._waited = time.monotonic, 0.0
        time.monotonic = lambda: self._real() - self._waited

    @contextmanager
    def paused(self) -> Iterator[None]:
        since = self._real()
        try:
            yield
        finally:
            self._waited += self._real() - since


def _listen(connection: socket.socket, received: "queue.SimpleQueue[bytes]") -> None:
    with suppress(OSError):
        for message in connection.makefile("rb"):
            received.put(message)
    # As after Ctrl-C, Inspect cancels the sample and removes its sandbox.
    os.kill(os.getpid(), signal.SIGINT)
    received.put(b"")
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _task_for_sample(loaded: LoadedTask, sample: str) -> inspect_ai.Task:
    task, (name, chosen) = loaded.task, loaded.scorer

    # Without its metrics, many of which fail on a single sample.
    @scorer(metrics=[], name=name)
    def judged() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score | None:
            # An agent with several attempts calls the scorer too, between its own calls.
            token = scoring.set(True)
            try:
                return await chosen(state, target)
            finally:
                scoring.reset(token)

        return score

    task.dataset = MemoryDataset([loaded.samples[sample]], task.dataset.name, task.dataset.location)
    task.scorer, task.epochs = [judged()], 1
    task.model = task.metrics = task.headline_metric = task.epochs_reducer = None
    task.cost_limit = task.early_stopping = task.checkpoint = None
    return task


def _evaluate(task: inspect_ai.Task, folder: Path) -> EvalLog:
    return inspect_ai.eval(
        task,
        model=EXECUTOR,
        display="none",
        log_dir=str(folder / "logs"),
        # Plain text, in which a key can be found.
        log_format="json",
        log_realtime=False,
        ctl_server=False,
        fail_on_error=False,
        score_on_error=False,
        retry_on_error=0,
    )[0]


def _result_of(log: EvalLog, scorer_name: str) -> SampleResult:
    path = Path(log.location)
    ending = SampleResult(log_name=path.name, log=redact(path.read_text(encoding="utf-8")))
    if not log.samples:
        ending.error = redact(log.error.message if log.error else "Inspect logged no sample.")
        return ending
    [sample] = log.samples
    if problem := _problem(sample):
        ending.error = redact(problem)
    elif score := (sample.scores or {}).get(scorer_name):
        ending.value = to_jsonable_python(score.value)
        ending.explanation = redact(score.explanation or "")
    ending.limit = sample.limit.type if sample.limit else None
    results = itertools.takewhile(lambda it: it.role == "tool", reversed(sample.messages))
    ending.last_results = messages_of([*results][::-1])
    return ending


def _problem(sample: EvalSample) -> str | None:
    if sample.error:
        return sample.error.message
    if any(it.event == "logger" and _SWALLOWED in it.message.message for it in sample.events):
        return "A TimeoutError ended the solver."
    return None
