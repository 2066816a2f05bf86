"""The worker that `process.ask` starts, in a scratch folder that holds its request."""

import json
import sys
import threading
from pathlib import Path
from typing import Any

from skillrc._base.atomic import write_atomically
from skillrc._base.errors import InputError
from skillrc._base.secrets import redact
from skillrc._wandb import lifeline
from skillrc._wandb.address import Address
from skillrc._wandb.records import Mirroring, WandbError

_LONGEST_MESSAGE = 300


def _perform(action: str, request: bytes) -> Any:
    if action == "upload":
        from skillrc._wandb.upload import upload

        return upload(Mirroring.model_validate_json(request)).model_dump()
    if action == "follow":
        from skillrc._wandb.follow import follow

        return follow(Mirroring.model_validate_json(request))
    if action == "pull":
        from skillrc._wandb.server import Server

        return Server(Address.model_validate_json(request)).pull().model_dump()
    from skillrc._wandb.workspace import save_workspace

    return save_workspace(Address.model_validate_json(request))


def main() -> None:
    action, scratch = sys.argv[1], Path(sys.argv[2])
    request = (scratch / "request").read_bytes()
    threading.Thread(target=lifeline.end_with_parent, args=[scratch], daemon=True).start()
    # Where it is installed, the client would import it just to see that a value is no data frame.
    sys.modules["pandas"] = None  # type: ignore[assignment]
    try:
        answer = {"result": _perform(action, request)}
    except InputError as error:
        answer = {"refused": str(error)}
    except Exception as error:
        kind = "" if isinstance(error, WandbError) else f"{type(error).__name__}: "
        answer = {"failed": " ".join(redact(f"{kind}{error}").split())[:_LONGEST_MESSAGE]}
    write_atomically(scratch / "answer", json.dumps(answer))
    # The client's exit hooks would mark open runs as finished, and can hang.
    lifeline.leave(scratch)


if __name__ == "__main__":
    main()
