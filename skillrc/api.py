"""The Python interface: `run`, `open_study`, and the `Study` that they return.

`run` starts `skillrc run` in a child process. So nothing is cached from one call to the next, and
the caller's event loop, signals and Hydra are left alone. Every process of ours imports this
module, so all else is imported on use.
"""

import os
import signal
import sys
from codecs import getincrementaldecoder
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillrc.base.errors import InputError, UnfinishedError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from subprocess import Popen

    import polars as pl

    from skillrc.report.model import Report
    from skillrc.store.folder import StudyFolder
    from skillrc.store.records import Episode, Transcript
    from skillrc.study.design import Design

# Jupyter sets these for its own display. They would reach the programs that a study runs, too.
_NOTEBOOK_VARIABLES = ("FORCE_COLOR", "CLICOLOR_FORCE", "MPLBACKEND")
_POLL_SECONDS = 0.2


def run(*overrides: str | PathLike[str]) -> "Study | None":
    """Runs or resumes a study, given the arguments of `skillrc run`, and returns it finished.

    Returns None if no results were asked for, as with `dry_run=true` or `detach=true`. Raises
    `InputError` for bad input, and `UnfinishedError` if the study stopped short.
    """
    from skillrc.base.console import BAD_INPUT

    if not all(isinstance(it, str | PathLike) for it in overrides):
        raise InputError('Give each override as a string, as in run("executor=gpt", "tasks=20").')
    code, answer = _run_in_a_child([os.fspath(it) for it in overrides])
    if isinstance(answer, InputError):
        raise answer
    if code == BAD_INPUT:
        raise InputError("Hydra cannot read these arguments. Its message is above.")
    if code and answer and (answer / "plans").is_dir():
        raise UnfinishedError(
            "The study stopped short, for the reason printed above. The same call again resumes "
            f"it, and skillrc.open_study({str(answer)!r}) has the results so far."
        )
    if code:
        raise UnfinishedError(f"skillrc run ended with exit code {code}. Its output says why.")
    return open_study(answer) if answer else None


def open_study(path: str | PathLike[str]) -> "Study":
    """Reads a study, given its folder or its name in this project. Calls no model."""
    import json

    from skillrc.config.project import study_named
    from skillrc.kinds import kind_of
    from skillrc.sources.studies import read_study
    from skillrc.store.folder import StudyFolder

    folder = StudyFolder(Path(os.path.expanduser(study_named(os.fspath(path)))).absolute())  # noqa: PTH111
    plan = folder.require_plan()
    found = kind_of(plan).analyse([folder])
    return Study(
        path=folder.path,
        results=json.loads(json.dumps(found.results)),
        outcomes=read_study(folder).table if found.outcomes is None else found.outcomes,
        finished=not found.unfinished,
        transcripts=_Transcripts(folder),
        _report=found.report(),
    )


def analyze(
    table: Any, *, out: str | PathLike[str] | None = None, **options: Any
) -> dict[str, Any]:
    """What `skillrc analyze --json` prints. With `out`, the report is written there too.

    `table` is a path or a `wandb://` address, a list of them, a polars or pandas frame, a list of
    rows or a dict of columns. The options are the command's flags, as `docs/analyze.md` lists them.
    Evolution studies and attributions are named by their folders, and take no options.
    """
    from skillrc.kinds import analyze_any

    analysed = analyze_any(table, options)
    if out is not None:
        analysed.write(Path(out))
    return analysed.results


@dataclass(frozen=True, eq=False)
class Study:
    """A study as it stood when it was opened. In a notebook it shows its verdict and main figure.

    It is analysed from its episodes, so a missing or outdated results file makes no difference.
    """

    path: Path
    results: dict[str, Any]
    """What the study's results file holds."""
    outcomes: "pl.DataFrame"
    """A row for each episode or, of an evolution study, for each method and round."""
    finished: bool
    transcripts: Mapping[str, dict[str, Any]]
    """By episode key, what `skillrc episode` prints."""
    _report: "Report"

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        notes = (f"Note: {it}" for it in self._report.notes)
        return "\n".join([self._report.title, self._report.verdict, *notes])

    def _repr_html_(self) -> str:
        from base64 import b64encode
        from html import escape

        parts = [f"<h4>{escape(self._report.title)}</h4>"]
        parts += [f"<p><b>{escape(it.text)}</b></p>" for it in self._report.verdicts]
        parts += [f"<p>Note: {escape(it)}</p>" for it in self._report.notes]
        if (figure := self._report.main_figure) and (picture := figure.picture):
            source = f"data:image/png;base64,{b64encode(picture.png).decode()}"
            parts.append(f'<img src="{source}" alt="{escape(figure.name)}" width="640">')
            parts.append(f"<p><small>{escape(picture.caption)}</small></p>")
        # Without these classes, Jupyter would typeset the text between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class _Transcripts(Mapping[str, dict[str, Any]]):
    """Reads the logs on first use. An episode's prompts are long, so are built on demand."""

    def __init__(self, folder: "StudyFolder") -> None:
        self._folders = (folder, folder.test)

    def __getitem__(self, key: str) -> dict[str, Any]:
        return self._episodes[key].with_transcript(self._transcripts.get(key))

    def __iter__(self) -> Iterator[str]:
        return iter(self._episodes)

    def __len__(self) -> int:
        return len(self._episodes)

    @cached_property
    def _episodes(self) -> dict[str, "Episode"]:
        return {key: it for folder in self._folders for key, it in folder.episodes().items()}

    @cached_property
    def _transcripts(self) -> dict[str, "Transcript"]:
        from skillrc.store.records import Transcript

        # Reversed, so that the first of a key counts, as it does for `skillrc episode`.
        logs = (reversed([*folder.reader(Transcript)]) for folder in self._folders)
        return {it.episode: it for log in logs for it in log}


# The caller's side of the child process


def _run_in_a_child(arguments: list[str]) -> tuple[int, Path | InputError | None]:
    """Returns the exit code, and the folder of the study that was played or else the bad input."""
    import subprocess
    from multiprocessing.connection import Pipe

    ours, theirs = Pipe()
    # With this very copy of skillrc, wherever the caller found it.
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r}); import skillrc; "
    code += (
        f"del sys.path[0]; from {__name__} import _serve; _serve({theirs.fileno()}, {os.getpid()})"
    )
    with theirs:
        child = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", code],
            env=_child_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            # Ctrl-C and Jupyter signal a whole group. The child must be interrupted only once.
            start_new_session=True,
        )
    with child, ours:
        relay = _Relay(child, ours)
        try:
            # Not on the command line, where every user of the machine could read a key.
            ours.send(arguments)
            relay.follow()
        except KeyboardInterrupt:
            with suppress(OSError):
                ours.send("stop")
            relay.follow()
            raise
    return child.returncode, relay.answer


def _child_environment() -> dict[str, str]:
    """The caller's environment, with what it has added to `sys.path`, for the jobs too.

    Not as `PYTHONPATH`, through which an agent program could import the user's own code.
    """
    import site

    # Python's own folders would break any other Python that a study starts.
    own = (str(Path(os.__file__).parent), *site.getsitepackages(), site.getusersitepackages())
    paths = (Path(it).absolute() for it in sys.path)
    added = [str(it) for it in paths if it.exists() and not any(it.is_relative_to(o) for o in own)]
    kept = {name: it for name, it in os.environ.items() if name not in _NOTEBOOK_VARIABLES}
    return kept | {"SKILLRC_SYS_PATH": os.pathsep.join(dict.fromkeys(added))}


class _Relay:
    """Prints the child's output as it comes, since a notebook shows only its own `sys.stdout`."""

    def __init__(self, child: "Popen[bytes]", channel: "Connection") -> None:
        self.answer: Path | InputError | None = None
        self._child, self._channel = child, channel
        self._streams = {child.stdout: sys.stdout, child.stderr: sys.stderr}
        self._decoders = {it: getincrementaldecoder("utf-8")("replace") for it in self._streams}
        self._open: list[Any] = [*self._streams, channel]

    def follow(self) -> None:
        """Returns once the child has ended, even if a process that it left holds a pipe open."""
        from multiprocessing.connection import wait

        while self._open and (self._child.poll() is None or wait(self._open, 0)):
            for source in wait(self._open, _POLL_SECONDS):
                try:
                    self._read(source)
                except (EOFError, ConnectionResetError):
                    self._open.remove(source)

    def _read(self, source: Any) -> None:
        if source is self._channel:
            self.answer = source.recv()
        elif chunk := os.read(source.fileno(), 1 << 16):
            text = self._decoders[source].decode(chunk)
            print(text, end="", file=self._streams[source], flush=True)
        else:
            raise EOFError


# The child's side


def _serve(descriptor: int, caller: int) -> None:
    """Runs the command that the caller sends, and sends back its study's folder or its error."""
    import threading
    from multiprocessing.connection import Connection

    # The jobs must find this copy of skillrc too, even if it is not installed.
    if (ours := str(Path(__file__).parents[1])) not in sys.path:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [ours, os.getenv("PYTHONPATH")]))
    os.set_inheritable(descriptor, False)
    channel = Connection(descriptor)
    sys.argv = ["skillrc", *channel.recv()]
    sys.orig_argv = list(sys.argv)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    # The caller may ignore or block these, as an idle notebook does, and a child inherits that.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def announce(design: "Design") -> None:
        if not (design.dry_run or design.detach):
            channel.send(design.folder.path.absolute())

    with suppress(KeyboardInterrupt):
        threading.Thread(target=_watch, args=(channel, caller), daemon=True).start()
        from skillrc.base.console import reporting_bad_input
        from skillrc.base.secrets import redact_error
        from skillrc.launchers.entry import run_arguments, study_listeners

        study_listeners.append(announce)
        with reporting_bad_input():
            try:
                run_arguments()
            except InputError as error:
                channel.send(InputError(redact_error(str(error))))
        return
    sys.exit(1)


def _watch(channel: "Connection", caller: int) -> None:
    """Stops the command once: as Ctrl-C would if asked to, or as a logout if the caller is gone."""
    import threading

    def stop(number: int) -> None:
        signal.pthread_kill(threading.main_thread().ident or 0, number)

    was_asked = False
    with suppress(EOFError, OSError):
        # A process that the caller has forked may keep the channel open after its death.
        while os.getppid() == caller:
            if channel.poll(_POLL_SECONDS) and channel.recv():
                was_asked = True
                stop(signal.SIGINT)
    # Nobody reads the output now, and a failed print must not cut the stop short.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if not was_asked:
        stop(signal.SIGHUP)
