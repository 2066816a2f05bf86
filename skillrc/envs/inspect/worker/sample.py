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
from contextlib import suppress
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import EvalLog, EvalSample
from inspect_ai.scorer import Score, Scorer, Target, includes, scorer
from inspect_ai.solver import TaskState
from pydantic_core import to_jsonable_python

from skillrc.base.secrets import redact
from skillrc.envs.inspect.wire import GRACE_SECONDS, Answer, Ending, Question, Start
from skillrc.envs.inspect.worker.load import Clock, Loaded, seeded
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
    """An eval imports and builds much on its first run, which every worker would do again."""
    take_over_models()
    asking, Provider.ask = Provider.ask, lambda question: Answer(text="ready")
    _evaluate(inspect_ai.Task([Sample("ready")], scorer=includes(), sandbox="local"), scratch)
    Provider.ask = asking
    # The workers would all write to one trace, for as long as the job lasts.
    logging.disable(logging.INFO)


def play(loaded: Loaded, line: socket.socket, folder: Path) -> None:
    received: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    clock = Clock()

    def ask(question: Question) -> Answer:
        with clock.stopped():
            line.sendall(question.line())
            if not (answer := received.get()):
                received.put(b"")
                raise ConnectionError("The study has ended this episode.")
        return Answer.model_validate_json(answer)

    Provider.ask = ask
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_listen, args=(line, received), daemon=True).start()
    name = Start.model_validate_json(received.get()).sample
    # Inspect's cache cannot see the skill, and would hand one arm another's replies.
    os.environ["INSPECT_CACHE_DIR"] = os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    try:
        with seeded(name):
            log = _evaluate(_narrowed(loaded, name), folder)
        ending = _ending(log, loaded.scorer[0])
    except (Exception, SystemExit) as error:
        ending = Ending(error=redact(f"{type(error).__name__}: {error}"))
    line.sendall(ending.line())


def _listen(line: socket.socket, received: "queue.SimpleQueue[bytes]") -> None:
    with suppress(OSError):
        for message in line.makefile("rb"):
            received.put(message)
    # As after Ctrl-C, Inspect cancels the sample and removes its sandbox.
    os.kill(os.getpid(), signal.SIGINT)
    received.put(b"")
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _narrowed(loaded: Loaded, sample: str) -> inspect_ai.Task:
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


def _ending(log: EvalLog, scorer_name: str) -> Ending:
    path = Path(log.location)
    ending = Ending(log_name=path.name, log=redact(path.read_text(encoding="utf-8")))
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
