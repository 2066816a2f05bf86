import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from skillrc.base.errors import InputError
from skillrc.base.secrets import redact_error, redact_logs

UNFINISHED = DIFFERENT = 1
BAD_INPUT = 2
NOT_PASSED = 3


@contextmanager
def reporting_bad_input() -> Iterator[None]:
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
