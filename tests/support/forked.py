"""Runs `skillrc` commands in processes that have its libraries imported already.

Each command still gets a process of its own, and enters by the console script's function. It
draws no figures, which would take as long as all the rest.
"""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from skillrc.cli.app import main
from tests.support.composing import remember_configs

_LONGEST_WAIT = 600


def run_forked(arguments, folder, configs):
    """`configs` is the folder of `remember_configs`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.preloaded"])
    with TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("out", "err")]
        given = (arguments, folder, dict(os.environ), configs, streams)
        (process := context.Process(target=_main, args=given)).start()
        try:
            process.join(_LONGEST_WAIT)
        finally:
            process.kill()
            process.join()
        printed = (it.read_text() for it in streams)
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def _main(arguments, folder, environment, configs, streams):
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    remember_configs(monkeypatch := pytest.MonkeyPatch(), configs)
    monkeypatch.setattr("skillrc.report.model.render", lambda draw: None)
    sys.argv = ["skillrc", *arguments]
    sys.orig_argv = [sys.executable, *sys.argv]
    main()
