"""Made-up results of an attribution, for its report."""

import random

MARGIN = 0.05


def effect(item, executor, estimate, half, verdict, screened=False):
    interval = {"estimate": estimate, "low": estimate - half, "high": estimate + half}
    confirmed = verdict in ("helps", "hurts")
    return {
        **{"item": item, "executor": executor, **interval, "verdict": verdict},
        "screen": {**interval, "p": 0.00003, "passed": screened or confirmed},
        "confirmation": {**interval, "p": 0.04, "passed": confirmed},
    }


def made_up(texts, executors=("gpt",), *, by="item", finished=True):
    """Item 1 helps, 2 hurts, 3 is equivalent, 4 fails its confirmation and 5 is undecided.

    The last has no placebo, and an executor named sim is simulated.
    """
    rng, effects = random.Random(0), []
    kinds = [(0.12, 0.04, "helps"), (-0.1, 0.04, "hurts"), (0.0, 0.03, "equivalent")]
    kinds += [(0.05, 0.06, "undecided", True), (0.02, 0.06, "undecided")]
    for name in executors if finished else ():
        for number in range(1, len(texts)):
            estimate = round(rng.gauss(0, 0.02), 3)
            rest = (estimate, 0.035, "equivalent" if abs(estimate) < 0.015 else "undecided")
            effects.append(effect(number, name, *(kinds[number - 1] if number <= 5 else rest)))
    wanted = {it["item"] for it in effects if it["high"] >= MARGIN} | {len(texts)}
    items = [
        {"item": n, "text": text, "file": "secret-plan.md", "line": n, "tokens": len(text) // 4}
        | {"tested": n < len(texts), "kept": n in wanted if finished else None}
        for n, text in enumerate(texts, 1)
    ]
    tokens = [sum(it["tokens"] for it in items if it["kept"]), sum(it["tokens"] for it in items)]
    pruned = {"path": "pruned/secret-plan.md", "items": len(wanted), "tokens": tokens[0]}
    test = {"full": 0.62, "pruned": 0.71, "estimate": 0.09, "low": 0.02, "high": 0.16, "tasks": 134}
    return {
        **{"format": 1, "study": "test", "skill": "playbook", "complete": finished},
        **{"sentence": "One helps.", "by": by, "fdr": 0.1, "keep": "promising", "margin": MARGIN},
        "executors": [
            {"executor": name, "simulated": name == "sim", "episodes": 2200, "cost": None}
            | {"mean": 0.61, "tasks": {"screen": 165, "confirmation": 110}}
            | {"detectable": 0.09 if finished else None}
            for name in executors
        ],
        "trust": [],
        "items": items,
        "effects": effects,
        "pruned": {**pruned, "full_tokens": tokens[1]} if finished else None,
        "test": [
            {"executor": name, **test, "no_worse": True, "reading": "higher"}
            for name in executors
            if finished
        ],
        "warnings": [] if finished else [{"kind": "unfinished", "message": "Some are left."}],
    }
