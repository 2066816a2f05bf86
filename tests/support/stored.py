"""Works on a copy of a study that an earlier release has written. See tests/fixtures/write.py."""

import fcntl
import hashlib
import json
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir
from unittest.mock import patch

from typer.testing import CliRunner

from skillrc.cli.app import app
from skillrc.config.project import with_project
from skillrc.evolve.checkpoints import restore_checkpoints
from skillrc.evolve.preparing import Preparation
from tests.support.server import Server, completion, failure
from tests.support.studies import design_of, prepare_launch, run_job

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = FIXTURES / "format-1"
NEWER = 999
# A model's address is part of each episode's key, so it must be the one that was stored.
_PORT = 21714


def enter(name, tmp_path, monkeypatch, stored=STORED):
    """Goes to a copy of the project, and gives its study's folder."""
    monkeypatch.chdir(shutil.copytree(stored / name, tmp_path / name))
    (plans,) = Path("outputs").glob("*/plans")
    return plans.parent


@contextmanager
def openai_stand_in(answer):
    """Yields a list of the requests that it gets, but for probes, and of the texts that it embeds.

    `answer` gives None to refuse.
    """

    def embed(text):
        bought.append(text)
        return list(hashlib.sha256(text.encode()).digest()[:3])

    def intercept(body):
        if "connection check" in str(body["messages"][0]["content"]):
            return completion("ready", model=body["model"])
        bought.append(body)
        if (text := answer(body)) is None:
            return failure(404, "The release sent no such request.")
        return completion(text, model=body["model"])

    bought = []
    with Path(gettempdir(), f"skillrc-tests-{os.getuid()}-{_PORT}").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        with Server(port=_PORT) as server:
            server.intercept, server.embed = intercept, embed
            with patch.dict(os.environ, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="sk-0123456789"):
                yield bought


def fingerprint(body):
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:12]


def as_recorded():
    """Answers only the very requests that were sent when the entered study was written."""
    path = Path("replies.json")
    replies = json.loads(path.read_bytes()) if path.exists() else {}
    return openai_stand_in(lambda body: replies.get(fingerprint(body)))


def skillrc(*arguments):
    """Bad input raises."""
    if arguments[0] == "run":
        return _run(arguments[1:])
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


def _run(arguments):
    """In this process, and without the report."""
    design = design_of(*with_project(arguments))
    preparer = design.preparation and Preparation(design, print)
    with prepare_launch(design, print, preparer) as number:
        for job in range(len(design.folder.launch(number).jobs)):
            run_job(design.folder, number, job)
    if design.evolution:
        restore_checkpoints(design.folder, design)


def records(study, kind):
    paths = sorted((study / kind).glob("*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leave_unfinished(study):
    """As a kill would: each job lacks its last two replies, and the end of one episode more."""
    for kind, lost in (("calls", 2), ("transcripts", 3), ("episodes", 3)):
        # What is bought before the first launch has the number 0000.
        for path in (study / kind).glob("0001-*"):
            path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-lost]))
    for pattern in ("rounds/*/000[12].json", "looks/*/*", "launches/*.ended-*", "*.json", "*.csv"):
        for path in study.glob(pattern):
            path.unlink()
    shutil.rmtree(study / "checkpoints", ignore_errors=True)


def make_newer(path):
    text = path.read_text("utf-8")
    version = r",1$" if path.suffix == ".csv" else r'format"?: ?1\b'
    newer = re.sub(version, lambda it: f"{it[0][:-1]}{NEWER}", text, flags=re.MULTILINE)
    assert newer != text
    path.write_text(newer, "utf-8")
