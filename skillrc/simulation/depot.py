"""How the simulated executor sorts a parcel: by its skill, which is all that it knows."""

import re
from functools import lru_cache

from skillrc.base.hashing import uniform
from skillrc.executors.protocol import Request

PARCEL = re.compile(r"Parcel (P\d+) holds (\w+)\.")
ADVICE = re.compile(
    r"(?:Parcel (P\d+) goes|Parcels of (\w+) go|All parcels go) to the (\w+) dock\."
)
DOCKS = ("amber", "blue", "green", "red")
_SLIPS = 0.1


def sort_parcel(request: Request, seed: int) -> str | None:
    """None unless it is asked about one. Of advice that fits, it follows the last."""
    if not (asked := PARCEL.match(request.user)):
        return None
    number, goods = asked.groups()
    advice = _advice(request.system)
    fitting = [advice[subject] for subject in (number, goods, "") if subject in advice]
    if (luck := uniform(seed, number, _hash(request.system), request.repeat)) < _SLIPS:
        return DOCKS[int(luck / _SLIPS * len(DOCKS))]
    guess = DOCKS[int(uniform(seed, "guess", number) * len(DOCKS))]
    return max(fitting)[1] if fitting else guess


_hash = lru_cache(maxsize=256)(uniform)


@lru_cache(maxsize=256)
def _advice(system: str) -> dict[str, tuple[int, str]]:
    return {it[1] or it[2] or "": (it.start(), it[3]) for it in ADVICE.finditer(system)}
