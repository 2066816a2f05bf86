"""The worker that `process.Worker` starts, in a scratch folder where its request will be."""

import gc
import json
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skillrc.base.errors import InputError
from skillrc.base.files import write_atomically
from skillrc.base.secrets import redact
from skillrc.tracking import process
from skillrc.tracking.records import Address, Mirroring, WandbError

_LONGEST_MESSAGE = 300


def _load(action: str) -> Callable[[bytes], Any]:
    """Imports what the action needs, and returns a function from its request to its answer."""
    if action == "upload":
        from skillrc.tracking.upload import upload

        return lambda request: upload(Mirroring.model_validate_json(request)).model_dump()
    if action == "follow":
        from skillrc.tracking.follow import follow

        return lambda request: follow(Mirroring.model_validate_json(request))
    if action == "pull":
        from skillrc.tracking.runs import Server

        return lambda request: Server(Address.model_validate_json(request)).pull().model_dump()
    from skillrc.tracking.workspace import save_workspace

    return lambda request: save_workspace(Address.model_validate_json(request))


def main() -> None:
    action, scratch = sys.argv[1], Path(sys.argv[2])
    gc.set_threshold(50_000)
    threading.Thread(target=process.end_with_parent, args=[scratch], daemon=True).start()
    # Where it is installed, the client would import it just to see that a value is no data frame.
    sys.modules["pandas"] = None  # type: ignore[assignment]
    try:
        perform = _load(action)
        process.asked.wait()
        answer = {"result": perform((scratch / "request").read_bytes())}
    except InputError as error:
        answer = {"refused": str(error)}
    except Exception as error:
        kind = "" if isinstance(error, WandbError) else f"{type(error).__name__}: "
        answer = {"failed": " ".join(redact(f"{kind}{error}").split())[:_LONGEST_MESSAGE]}
    write_atomically(scratch / "answer", json.dumps(answer))
    # The client's exit hooks would mark open runs as finished, and can hang.
    process.leave(scratch)


if __name__ == "__main__":
    main()
