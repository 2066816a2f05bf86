"""Evolution on the depot, where the truth is known. Executor and refiner are simulated.

python -m benchmarks.evolution retention [METHOD...]   is overfitting told from learning?
python -m benchmarks.evolution gate [METHOD...]        what the extra gate stops, and what it costs
python -m benchmarks.evolution speed [METHOD...]       CPU for 20 rounds
"""

import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any
from unittest.mock import patch

from skillrc.config.arguments import rewrite
from skillrc.config.compose import compose_design
from skillrc.config.conf import CONF
from skillrc.envs.depot import Depot
from skillrc.evolve import Draft, Lab
from skillrc.evolve.gate import PlaceboGate
from skillrc.evolve.results import analyze_evolution
from skillrc.kinds import kind_of
from skillrc.study.launch import prepare_launch

SEEDS = 20
ROUNDS = 3
_DEPOT = ("experiment=evolve", "env=depot", "executor=simulated")
_RULE = re.compile(r"(?:Parcels of (\w+) go|All parcels go) to the (\w+) dock\.")


def main() -> None:
    measure, *methods = sys.argv[1:] or [""]
    if measure not in _MEASURES:
        sys.exit(__doc__)
    for method in methods or sorted(path.stem for path in (CONF / "method").glob("*.yaml")):
        print(f"{method}: {_MEASURES[measure](method)}", flush=True)


def evolve(*arguments: str) -> dict[str, Any]:
    """The method's entry in evolution.json."""
    with tempfile.TemporaryDirectory() as scratch:
        given = map(rewrite, [*_DEPOT, f"output_dir={scratch}", *arguments])
        design = compose_design([*given])
        with prepare_launch(kind_of(design), design, print) as number:
            kind_of(design).run_job(design.folder, number, 0)
        entry: dict[str, Any] = {**analyze_evolution([design.folder]).results["methods"][0]}
        return entry


def _by_seed(method: str, *arguments: str) -> Iterator[dict[str, Any]]:
    for seed in range(SEEDS):
        seeds = (f"{key}seed={seed}" for key in ("", "executor.", "refiner."))
        yield evolve(f"method={method}", f"rounds={ROUNDS}", *seeds, *arguments)


def _retention(method: str) -> str:
    found = []
    for learns in ("cases", "rules"):
        sides = Counter(map(_side, _by_seed(method, f"refiner.learns={learns}")))
        found.append(f"learning {learns}: {dict(sides.most_common())}")
    return "; ".join(found)


def _side(entry: dict[str, Any]) -> str:
    retention = entry["checkpoint"]["retention"]
    if not retention or retention["low"] is None:
        return "no clear training gain"
    if retention["high"] < 0.5:
        return "below one half"
    return "above one half" if retention["low"] > 0.5 else "spans one half"


def _gate(method: str) -> str:
    edits: Counter[tuple[str, bool]] = Counter()
    judge = PlaceboGate.__call__

    async def watched(gate: PlaceboGate, lab: Lab, before: Draft, after: Draft) -> str | None:
        stop, change = await judge(gate, lab, before, after), _worth(after) - _worth(before)
        kind = "good" if change > 1e-9 else "harmful" if change < -1e-9 else "idle"
        edits[kind, bool(stop)] += 1
        return stop

    def held_out(gate: str) -> str:
        entries = list(_by_seed(method, "refiner.blunders=0.15", f"evolve.gate={gate}"))
        chosen, last = (
            fmean(it[at]["held_out"] for it in entries) for at in ("checkpoint", "last")
        )
        return f"{chosen:.2f} (last round {last:.2f})"

    with patch.object(PlaceboGate, "__call__", watched):
        scores = f"held out {held_out('false')} without the gate, {held_out('true')} with it"
    stopped = (
        f"{kind} {edits[kind, True]} of {edits[kind, True] + edits[kind, False]}"
        for kind in ("harmful", "idle", "good")
    )
    return f"stopped {', '.join(stopped)}; {scores}"


def _worth(skill: Draft) -> float:
    """The share of new parcels that go right, read from the text and not from any episode."""
    depot, rules = Depot(), _RULE.findall(str(skill))
    shares = []
    for task in {task.family: task for task in depot.tasks()[: depot.goods]}.values():
        docks = [dock for goods, dock in rules if goods in ("", task.family)]
        shares.append(depot.open(task).step(docks[-1]).score if docks else 0.25)
    return fmean(shares)


def _speed(method: str) -> str:
    seconds = []
    for learns in ("rules", "cases"):
        started = time.process_time()
        evolve(f"method={method}", "rounds=20", f"refiner.learns={learns}")
        seconds.append(f"{time.process_time() - started:.1f} s learning {learns}")
    return ", ".join(seconds)


_MEASURES = {"retention": _retention, "gate": _gate, "speed": _speed}

if __name__ == "__main__":
    main()
