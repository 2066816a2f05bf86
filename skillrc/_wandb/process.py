"""Runs W&B's client in a process of its own.

There it can be killed when it hangs, and it shares no state with a run that the user has open.
The worker writes to its output whenever it gets on, and ends when its input is closed, as it is
when this process dies.
"""

import json
import math
import os
import selectors
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import BaseModel

from skillrc._base.errors import InputError
from skillrc._base.secrets import redact
from skillrc._wandb.records import WandbError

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


def patience() -> float:
    """The seconds for which W&B may make no progress."""
    text = os.environ.get(PATIENCE) or "60"
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"{PATIENCE}={text} is not valid. Give a number of seconds above 0.")


def ask(
    action: Action,
    request: BaseModel,
    home: Path | None = None,
    *,
    stop: threading.Event | None = None,
    holding: tuple[int, ...] = (),
) -> Any:
    """The worker's answer, or None if it was stopped.

    What the client writes goes to `home`, or is thrown away. The worker shares the locks of the
    file descriptors in `holding`, so that they last as long as it does.
    """
    limit = patience()
    with TemporaryDirectory(prefix="skillrc-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        (scratch / "request").write_text(request.model_dump_json(), encoding="utf-8")
        with (scratch / "log").open("wb") as log:
            worker = subprocess.Popen(
                [sys.executable, "-m", "skillrc._wandb", action, scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # The client takes settings, config and git details from where it is started.
                cwd=scratch,
                env=_environment(home or scratch, scratch),
                pass_fds=holding,
                start_new_session=True,
            )
        with worker:
            try:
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
