"""Runs the simulator in JVMs. Its state is global, so each JVM holds one world at a time.

The package's own wrapper is not used: it takes no JVM options, has no time limit, lets any local
user into the JVM, and lists thousands of valid actions after every step.
"""

import asyncio
import atexit
import importlib.util
import logging
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from skillrc.base.errors import InputError, install_command

SECONDS_TO_ANSWER = 180.0
_OPTIONS = (
    # The simulator walks through sets of objects in the order of their identity hashes, which
    # depends on all that the JVM did before. This makes every such hash 1.
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:hashCode=2",
    # Numbers in observations are formatted by locale.
    "-Duser.language=en",
    "-Duser.country=US",
    "-Djava.net.preferIPv4Stack=true",
    # Many small JVMs share the machine.
    "-Xms32m",
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
)
_GET_JAVA = (
    "Install a HotSpot Java runtime, as with `apt install default-jre-headless` or "
    "`conda install -c conda-forge openjdk`, and put it on PATH or set JAVA_HOME."
)


class EngineError(RuntimeError):
    pass


def find_jar() -> Path:
    package = importlib.util.find_spec("scienceworld")
    if not (package and package.origin and importlib.util.find_spec("py4j")):
        raise InputError(
            "env=scienceworld needs the scienceworld package, and Java. Run: "
            + install_command("scienceworld")
        )
    return Path(package.origin).with_name("scienceworld.jar")


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    if java := (home and shutil.which(Path(home, "bin", "java"))) or shutil.which("java"):
        return str(Path(java).absolute())
    raise InputError(f"env=scienceworld needs Java, and none was found. {_GET_JAVA}")


class Jvm:
    def __init__(self) -> None:
        jar, java = find_jar(), find_java()
        from py4j.java_gateway import find_jar_path

        logging.getLogger("py4j").setLevel(logging.CRITICAL)
        classes = os.pathsep.join([find_jar_path(), str(jar)])
        # It listens on 127.0.0.1, and exits when its input closes: even if we are killed outright.
        server = ("py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", "0")
        self._gateway: Any = None
        # The simulator reads and rewrites a table of object types in its working folder.
        self._folder = Path(tempfile.mkdtemp(prefix="skillrc-jvm-"))
        with tempfile.TemporaryFile() as errors:
            try:
                self.process = subprocess.Popen(
                    [java, *_OPTIONS, "-cp", classes, *server],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    cwd=self._folder,
                    # Ctrl-C is for us: calls in flight still end, and their moves are played.
                    start_new_session=True,
                )
            except OSError as error:
                self._folder.rmdir()
                raise EngineError(f"{java} cannot be run ({error.strerror}). {_GET_JAVA}") from None
            try:
                with self._watched():
                    self._connect()
            except EngineError as error:
                errors.seek(0)
                said = " ".join(errors.read(400).decode(errors="replace").split())
                raise EngineError(f"{java} did not start. {said or error} {_GET_JAVA}") from None

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    @contextmanager
    def simulator(self) -> Iterator[Any]:
        """Its `PythonInterface`. If the block fails or takes too long, the JVM is stopped."""
        with self._watched():
            yield self._simulator

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)
        for pipe in (self.process.stdin, self.process.stdout):
            assert pipe
            pipe.close()
        if self._gateway:
            with suppress(Exception):
                self._gateway.close()

    def _connect(self) -> None:
        from py4j.java_gateway import GatewayParameters, JavaGateway

        assert self.process.stdout
        lines = (line.decode(errors="replace").strip() for line in self.process.stdout)
        # A JVM's warnings come first.
        if not (port := next(filter(str.isdecimal, lines), None)):
            raise EngineError("It named no port.")
        self._gateway = JavaGateway(
            gateway_parameters=GatewayParameters(
                port=int(port), auth_token=next(lines), enable_memory_management=False
            )
        )
        java = self._gateway.jvm.java
        if java.lang.Object().hashCode() != 1:
            raise EngineError("It ignores -XX:hashCode, so its worlds would not be repeatable.")
        # The simulator prints pages on every step, which nobody reads.
        nowhere = java.io.BufferedOutputStream(java.io.FileOutputStream(os.devnull))
        java.lang.System.setOut(java.io.PrintStream(nowhere))
        self._simulator = self._gateway.jvm.scienceworld.runtime.pythonapi.PythonInterface()

    @contextmanager
    def _watched(self) -> Iterator[None]:
        watchdog = threading.Timer(SECONDS_TO_ANSWER, self.process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        except BaseException as error:
            try:
                if isinstance(error, EngineError) or not isinstance(error, Exception):
                    raise
                # Before it is stopped, since the text of a Java exception is in the JVM.
                cause = " ".join(str(error).split())[:300]
                if watchdog.finished.is_set() or self.process.poll() is not None:
                    cause = f"it died, or gave no answer in {SECONDS_TO_ANSWER:g} s"
                raise EngineError(f"ScienceWorld's JVM failed: {cause}") from None
            finally:
                self.stop()
        finally:
            watchdog.cancel()


@dataclass(eq=False)
class Claim:
    """Marks the JVM that holds a game's world, for as long as the game is `active`."""

    active: bool = True


class Pool:
    """A JVM is lent for one move, and kept for its game for as long as no other game lacks one.

    So a thread only ever waits for a move that is being computed, and nothing can deadlock.
    """

    def __init__(self, size: int, start: Callable[[], Jvm] = Jvm) -> None:
        self._size, self._start = size, start
        self._idle: dict[Jvm, Claim] = {}
        self._lent = 0
        self._changed = threading.Condition()
        self._seats: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()

    def seats(self) -> asyncio.Semaphore:
        """A semaphore on which episodes wait, so that they need not take each other's JVMs."""
        return self._seats.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(self._size))

    @contextmanager
    def lend(self, claim: Claim) -> Iterator[tuple[Jvm, bool]]:
        """A JVM, and whether this claim was the last to use it."""
        with self._changed:
            self._changed.wait_for(lambda: self._lent < self._size)
            jvm = self._choose(claim)
            is_own = jvm is not None and self._idle.pop(jvm) is claim
            self._lent += 1
        try:
            jvm = jvm or self._start()
            yield jvm, is_own
        except BaseException:
            if jvm:
                jvm.stop()
                jvm = None
            raise
        finally:
            with self._changed:
                self._lent -= 1
                if jvm:
                    self._idle[jvm] = claim
                self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.popitem()[0].stop()

    def _choose(self, claim: Claim) -> Jvm | None:
        """An idle JVM, the claim's own if possible, or None if a new one should be started."""
        for jvm, holder in [*self._idle.items()]:
            if holder is claim:
                return jvm
            if not (holder.active or jvm.alive):
                del self._idle[jvm]
                jvm.stop()
        free = [jvm for jvm, holder in self._idle.items() if not holder.active]
        if free or len(self._idle) + self._lent < self._size:
            return next(iter(free), None)
        return next(iter(self._idle))


_pools: dict[int, Pool] = {}


def shared_pool(size: int) -> Pool:
    """The pool of this process, which all copies of the environment share."""
    return _pools.setdefault(size, Pool(size))


@atexit.register
def stop_pools() -> None:
    for pool in [*_pools.values()]:
        pool.stop()
