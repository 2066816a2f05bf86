"""A script that answers lines of JSON with math-verify's verdicts, until its input closes.

It limits CPU time, so that a busy machine cannot change a score, and it does so by dying, since
Python cannot interrupt the arithmetic of a huge power.
"""

import json
import logging
import resource
import signal
import sys
from contextlib import suppress
from decimal import Decimal
from typing import Any

_MAX_BYTES = 4 << 30


def _serve() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    logging.disable()
    from math_verify import parse, verify
    from sympy import Float  # type: ignore[import-untyped]

    def read(text: str) -> list[Any]:
        return list(parse(text, parsing_timeout=None))

    def places(formulas: list[Any]) -> int:
        """Six, or enough to keep four digits of the smallest decimal."""
        decimals = [it for one in formulas if not isinstance(one, str) for it in one.atoms(Float)]
        return max([6, *(3 - Decimal(str(it)).adjusted() for it in decimals if it)])

    read(r"\boxed{\frac{x}{2}}")
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_BYTES, _MAX_BYTES))
    for line in sys.stdin:
        reference, answer, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        wanted, given = read(reference), read(answer)
        same = verify(wanted, given, float_rounding=places(wanted + given), timeout_seconds=None)
        signal.setitimer(signal.ITIMER_PROF, 0)
        shown = next((it for it in given if isinstance(it, str)), None)
        print(json.dumps([bool(same), shown]), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
