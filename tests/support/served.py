"""Watches the server of `tests.support.serve`."""

import sys
import time
from pathlib import Path


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def until(condition, launcher=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert launcher is None or launcher.poll() is None, launcher.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


class StandIn:
    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder

    def arguments(self, delay=0):
        command = f"{sys.executable} -m tests.support.serve {{port}} {self.folder} {delay}"
        return [
            *("executor=qwen", "executor.tokenizer=words", "executor.backoff=0.01"),
            *("server=vllm", "server.fetch=false", "server.env.STAND_IN_API_KEY='{key}'"),
            f"server.command={command}",
        ]

    def read(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else ""

    @property
    def calls(self):
        return len(self.read("calls"))

    @property
    def starts(self):
        return len(self.read("processes").splitlines())

    @property
    def is_gone(self):
        return not any(map(is_alive, self.read("processes").split()))
