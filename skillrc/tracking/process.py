"""Runs W&B's client in a worker process, so that it can never block an episode.

There it can be killed when it hangs, and it shares no state with a run that the user has open. The
worker writes to its output whenever it gets on, and ends when its input is closed, as it is when
this process dies.
"""

import configparser
import json
import math
import netrc
import os
import selectors
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel

from skillrc.base.errors import InputError
from skillrc.base.secrets import redact
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import locked_file
from skillrc.store.records import now
from skillrc.tracking.records import Address, Mirroring, Upload, WandbError, client_home, outdated

Mode = Literal["online", "offline", "disabled"]
# The client's default address has moved, and it takes a key that was stored for either.
_HOSTED = {"api.wandb.ai", "api.forge.coreweave.com"}
Action = Literal["upload", "follow", "pull", "workspace"]
PATIENCE = "SKILLRC_WANDB_TIMEOUT"
LAST_WORDS_SECONDS = 2.0
_PATHS = ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CREDENTIALS_FILE", "WANDB_IDENTITY_TOKEN_FILE")
# Any other WANDB_ variable could rename our runs, merge them, or attach something to them.
_ABOUT_THE_CONNECTION = (
    *("API_KEY", "BASE_URL", "APP_URL", "ENTITY", "ORGANIZATION", "USERNAME", "USER_EMAIL"),
    *("INSECURE_DISABLE_SSL", "HTTP_PROXY", "HTTPS_PROXY", "_PROXIES"),
    *("_EXTRA_HTTP_HEADERS", "X_EXTRA_HTTP_HEADERS"),
)
ending = threading.Event()
"""Set when the parent wants no more, or is dead."""
asked = threading.Event()
"""Set when the request is there."""
has_last_words = threading.Event()
_LOCK = "wandb"
_LOCK_SECONDS = 1.0


def default_mode() -> Mode:
    asked = os.environ.get("WANDB_MODE")
    if asked == "disabled":
        return "disabled"
    if asked in ("offline", "dryrun"):
        return "offline"
    return "online" if logged_in() else "offline"


def require_login(what: str) -> None:
    if not logged_in():
        raise InputError(f"{what} needs a login to W&B. Run wandb login, or set WANDB_API_KEY.")


def logged_in() -> bool:
    """Whether someone is logged in to W&B. The client's own check would prompt, or call home."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(os.environ.get("WANDB_BASE_URL") or _saved_url()).netloc
    try:
        known = netrc.netrc(Path(os.environ.get("NETRC") or "~/.netrc").expanduser()).hosts
    except (OSError, UnicodeError, netrc.NetrcParseError):
        return False
    return not (_HOSTED if not host or host in _HOSTED else {host}).isdisjoint(known)


def _saved_url() -> str:
    """What `wandb login --host` wrote down."""
    folder = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    settings = configparser.ConfigParser(interpolation=None)
    try:
        settings.read(folder / "settings")
    except (UnicodeError, configparser.Error):
        return ""
    return settings.get("default", "base_url", fallback="")


def patience() -> float:
    """The seconds for which W&B may make no progress."""
    text = os.environ.get(PATIENCE) or "60"
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"{PATIENCE}={text} is not valid. Give a number of seconds above 0.")


class Worker(ExitStack):
    """One process for one request. It starts at once, and loads the client while it waits.

    What the client writes goes to `home`, or is thrown away. The worker shares the locks of the
    file descriptors in `holding`, so that they last as long as it does.
    """

    def __init__(
        self, action: Action, home: Path | None = None, holding: tuple[int, ...] = ()
    ) -> None:
        super().__init__()
        name = self.enter_context(TemporaryDirectory(prefix="skillrc-", ignore_cleanup_errors=True))
        self._scratch = scratch = Path(name)
        with (scratch / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "skillrc.tracking", action, scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # The client takes settings, config and git details from where it is started.
                cwd=scratch,
                env=_environment(home or scratch, scratch),
                pass_fds=holding,
                start_new_session=True,
            )
        self.enter_context(self._process)

    def ask(self, request: BaseModel, stop: threading.Event | None = None) -> Any:
        """The worker's answer, or None if it was stopped."""
        limit, scratch, worker = patience(), self._scratch, self._process
        assert worker.stdin
        try:
            (scratch / "request").write_text(request.model_dump_json(), encoding="utf-8")
            with suppress(BrokenPipeError):
                os.write(worker.stdin.fileno(), b".")
            ended = _wait(worker, limit, stop)
        finally:
            _end(worker)
        if (answer := scratch / "answer").exists():
            return _unwrap(json.loads(answer.read_bytes()))
        if stop and stop.is_set():
            return None
        if not ended:
            raise WandbError(f"no progress in {limit:g} s; {PATIENCE} allows more")
        said = (scratch / "log").read_text(errors="replace").strip().rpartition("\n")[2]
        raise WandbError(redact(f"its client ended with code {worker.returncode} {said}".strip()))


def ask(action: Action, request: BaseModel) -> Any:
    """The answer of a worker that is started for this request."""
    with Worker(action) as worker:
        return worker.ask(request)


class Uploader(ExitStack):
    """Uploads a study's runs. Make it before the analysis, so that its worker loads meanwhile."""

    def __init__(self, folder: StudyFolder, *, online: bool) -> None:
        super().__init__()
        self._folder, self._online = folder, online
        self._worker: Worker | None = None
        # No trouble with W&B may cost the report. `upload` meets the same error again.
        with suppress(InputError, OSError):
            self._start()

    def upload(self, address: Address, runs: list[Upload]) -> Address:
        """Logs the runs that have changed. Returns where they are, with the entity filled in."""
        deadline = time.monotonic() + patience()
        while not (worker := self._worker or self._start()):
            if time.monotonic() > deadline:
                raise WandbError("another process is mirroring this study")
            time.sleep(_LOCK_SECONDS / 5)
        job = Mirroring(
            folder=self._folder.path.absolute(),
            launch=self._folder.newest_launch(),
            address=address,
            online=self._online,
            uploads=runs,
        )
        if not self._online:
            job = job.model_copy(update={"uploads": outdated(job)})
        return Address.model_validate(worker.ask(job)) if job.uploads else address

    def _start(self) -> Worker | None:
        """Starts the worker, unless another process is mirroring the study."""
        with ExitStack() as held:
            if lock := held.enter_context(locked_file(self._folder, _LOCK, wait=False)):
                home = client_home(self._folder.path.absolute(), online=self._online)
                self._worker = held.enter_context(Worker("upload", home, (lock.fileno(),)))
                self.enter_context(held.pop_all())
        return self._worker


def _wait(worker: subprocess.Popen[bytes], limit: float, stop: threading.Event | None) -> bool:
    """Whether the worker ended, and the client's own service with it, which shares its output."""
    assert worker.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(worker.stdout, selectors.EVENT_READ)
        # Counted, not read from a clock, so that time spent suspended is not held against W&B.
        silent, tick = 0.0, 0.1
        while silent < limit and not (stop and stop.is_set()):
            if not selector.select(tick):
                silent += tick
            elif os.read(worker.stdout.fileno(), 4096):
                silent = 0
            else:
                return True
    return False


def _end(worker: subprocess.Popen[bytes]) -> None:
    assert worker.stdin
    worker.stdin.close()
    try:
        worker.wait(LAST_WORDS_SECONDS + 1)
    except subprocess.TimeoutExpired:
        worker.kill()
    _wait(worker, 1, None)


def _unwrap(answer: dict[str, Any]) -> Any:
    if "refused" in answer:
        raise InputError(redact(answer["refused"]))
    if "failed" in answer:
        raise WandbError(redact(answer["failed"]))
    return answer["result"]


def _environment(home: Path, scratch: Path) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("WANDB_") or name.removeprefix("WANDB_") in _ABOUT_THE_CONNECTION
    }
    # With it, the client would ask the cluster about this pod.
    kept.pop("KUBERNETES_SERVICE_HOST", None)
    paths = {name: Path(os.environ[name]) for name in _PATHS if os.environ.get(name)}
    paths |= {"WANDB_DATA_DIR": home / "data", "WANDB_CACHE_DIR": home / "cache"}
    paths |= {"WANDB_DIR": scratch, "TMPDIR": scratch}
    return {
        **kept,
        **{name: str(path.expanduser().absolute()) for name, path in paths.items()},
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_SILENT": "true",
        "WANDB_SAGEMAKER_DISABLE": "true",
        "OPENBLAS_NUM_THREADS": "1",
    }


def report_progress() -> None:
    """In the worker: tells the parent that it is not hanging."""
    with suppress(BrokenPipeError):
        os.write(1, b".")


def end_with_parent(scratch: Path) -> None:
    """In the worker: exits when the parent process ends or wants no more."""
    while os.read(0, 1):
        asked.set()
    ending.set()
    if has_last_words.is_set():
        time.sleep(LAST_WORDS_SECONDS)
    leave(scratch)


def leave(scratch: Path) -> None:
    try:
        os.write(1, b".")
    except BrokenPipeError:
        # The parent was killed, and cannot clear the scratch folder away.
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(0)


@contextmanager
def live_mirror(folder: StudyFolder, launch: int, address: Address) -> Iterator[None]:
    """Mirrors the study while the block runs, in whichever of its jobs holds the lock.

    It never raises on W&B's account, and delays the end of the block by a few seconds at most.
    """
    stop = threading.Event()
    job = Mirroring(folder=folder.path.absolute(), launch=launch, address=address)
    thread = threading.Thread(target=_keep_mirroring, args=(folder, job, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(LAST_WORDS_SECONDS + 2)


def _keep_mirroring(folder: StudyFolder, job: Mirroring, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            with locked_file(folder, _LOCK, wait=False) as lock:
                if lock:
                    try:
                        with Worker("follow", job.home, (lock.fileno(),)) as worker:
                            worker.ask(job, stop)
                    except Exception as error:
                        _note(job, error)
                        # With the lock held, so that many jobs do not all try in turn.
                        stop.wait(patience() / 2)
        except Exception as error:
            _note(job, error)
            return
        stop.wait(_LOCK_SECONDS)


def _note(job: Mirroring, error: Exception) -> None:
    path = job.folder / "wandb" / "live.log"
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        with path.open("a", encoding="utf-8") as log:
            log.write(f"{now()} {redact(str(error))}\n")
