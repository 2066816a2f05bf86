"""Mirrors studies to W&B without drawing their figures, and watches the processes that do it."""

import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from skillrc.audit.report import audit_report
from skillrc.audit.results import analyze_study
from skillrc.base.hashing import uniform
from skillrc.report import wandb
from skillrc.sources.studies import read_study
from skillrc.store.records import Episode, now
from skillrc.tracking.process import Uploader
from skillrc.tracking.records import Address

ADDRESS = "wandb://lab/skillrc/test"
SMALL = ("content=none,true", "tasks=3", "demo_pair=01")


def upload(folder, *, online=True):
    study = read_study(folder)
    address = Address(entity=None, project="skillrc", study=study.plan.study)
    analysis = analyze_study(study)
    return mirror(
        without_figures(audit_report(analysis.results, analysis)), folder, address, online
    )


def mirror(report, folder, address, online):
    with Uploader(folder, online=online) as uploader:
        return wandb.mirror(report, folder, address, uploader)


def without_figures(report):
    return replace(report, overview=(), sections=())


def invent_episodes(folder, keys, *, broken=()):
    """Far quicker than playing them."""
    with closing(folder.writer(Episode, folder.newest_launch())) as writer:
        for key in keys:
            won, luck = uniform(key) < 0.6, uniform(key, "cost")
            ending = {"end": "won" if won else "lost", "score": won, "steps": int(30 * luck)}
            if key in broken:
                ending = {"end": "unfinished", "error": "The server went away."}
            usage = {"calls": 3, "prompt_tokens": 900, "output_tokens": 9, "cost": luck / 7}
            writer.append(Episode(key=key, ended=now(), **ending, **usage))


def but_for_the_address(results):
    sources = [{k: v for k, v in it.items() if k != "from"} for it in results["sources"]]
    return {**results, "sources": sources}


def without_advice(results):
    """Only the folder has the command that a withheld verdict's message quotes."""
    if isinstance(results, dict):
        kept = ((k, v) for k, v in results.items() if k != "next_step")
        return {k: v["cause"] if k == "withheld" else without_advice(v) for k, v in kept}
    return [*map(without_advice, results)] if isinstance(results, list) else results


def wait_until(condition):
    for _ in range(2400):
        if found := condition():
            return found
        time.sleep(0.05)
    raise TimeoutError("It never happened.")


def client_processes(folder):
    """From the id of each living worker or W&B service of a study, to its parent's."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"WANDB_DATA_DIR={folder.path}".encode() in (process / "environ").read_bytes():
                parent = (process / "stat").read_text().rpartition(")")[2].split()[1]
                found[int(process.name)] = int(parent)
    return found
