"""How a command talks to its user: messages on standard error, and exit codes."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from skillrc.base.errors import InputError
from skillrc.base.secrets import redact_error, redact_logs
from skillrc.base.text import printable

UNFINISHED = DIFFERENT = 1
BAD_INPUT = 2
NOT_PASSED = 3

Say = Callable[[str], None]


def say(text: str) -> None:
    """Prints a message to standard error, without keys or control codes."""
    print("\n".join(map(printable, redact_error(text).split("\n"))), file=sys.stderr, flush=True)


@contextmanager
def reporting_bad_input() -> Iterator[None]:
    """Turns an `InputError` into its message and exit code 2, and keeps keys out of tracebacks."""
    redact_logs()
    try:
        yield
    except InputError as error:
        print(f"Error: {redact_error(str(error))}", file=sys.stderr)
        raise SystemExit(BAD_INPUT) from None
    except Exception:
        # Python would print it with any key that it holds.
        print(redact_error(traceback.format_exc()), end="", file=sys.stderr)
        raise SystemExit(UNFINISHED) from None
