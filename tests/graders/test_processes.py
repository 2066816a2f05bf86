import asyncio
import os
import signal
import time
from pathlib import Path

import pytest

from skillrc.executors import ExecutorError
from skillrc.executors.programs.output import reply_of
from skillrc.sandbox.processes import ProcessResult, run_process
from tests.support.studies import start

# Leaves one child in its group and one in a session of its own.
LITTER = "sleep 60 & a=$!; setsid sleep 60 & echo $a $! > new; mv new children"


def alive(folder):
    return [it for it in (folder / "children").read_text().split() if Path("/proc", it).exists()]


def until(condition):
    for _ in range(6000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def test_it_gives_the_code_and_the_end_of_each_output():
    command = ["sh", "-c", "cat; echo $WORD >&2; exit 3"]
    env = {"PATH": os.environ["PATH"], "WORD": "é"}
    running = run_process(command, stdin="a" * 300_000 + "end", env=env, max_bytes=5)
    assert asyncio.run(running) == ProcessResult(3, False, "aaend", "é\n")


def test_a_program_that_cannot_start_is_an_os_error():
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        asyncio.run(run_process(["no-such-program"]))
    with pytest.raises(OSError, match="cannot be passed"):
        asyncio.run(run_process(["echo", "\0"]))


def test_signals_that_a_job_blocks_reach_the_program():
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
    try:
        ran = asyncio.run(run_process(["grep", "SigBlk", "/proc/self/status"]))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    assert int(ran.stdout.split()[1], 16) == 0


def test_children_end_with_the_program(tmp_path):
    assert asyncio.run(run_process(["sh", "-c", LITTER], cwd=tmp_path)).exit_code == 0
    assert alive(tmp_path) == []


def test_children_end_on_cancellation(tmp_path):
    async def cancel():
        task = asyncio.create_task(run_process(["sh", "-c", f"{LITTER}; wait"], cwd=tmp_path))
        await asyncio.to_thread(until, (tmp_path / "children").exists)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert alive(tmp_path) == []


@pytest.mark.slow
def test_a_time_limit_ends_a_program_that_ignores_it(tmp_path):
    command = ["sh", "-c", f"trap '' TERM; {LITTER}; echo begun; wait"]
    ran = asyncio.run(run_process(command, cwd=tmp_path, seconds=2))
    assert (ran, alive(tmp_path)) == (ProcessResult(-signal.SIGKILL, True, "begun\n", ""), [])


@pytest.mark.slow
def test_children_end_when_the_job_is_killed(tmp_path):
    code = (
        "import asyncio, sys; from skillrc.sandbox.processes import run_process; "
        "asyncio.run(run_process(['sh', '-c', sys.argv[1]], cwd=sys.argv[2]))"
    )
    with start("-c", code, f"{LITTER}; wait", tmp_path) as job:
        assert until((tmp_path / "children").exists)
        assert len(alive(tmp_path)) == 2
        job.kill()
    assert until(lambda: not alive(tmp_path))


@pytest.mark.parametrize("name", ["TERM", "USR2"])
def test_a_signal_to_the_whole_job_ends_the_program_and_spoils_its_run(name):
    # Its parent is the keeper, which a scheduler signals along with all else.
    script = f"trap 'echo done; exit 0' TERM; sleep 60 & kill -{name} $PPID; wait"
    ran = asyncio.run(run_process(["sh", "-c", script]))
    assert ran == ProcessResult(0, False, "done\n", "", interrupted=True)
    with pytest.raises(ExecutorError, match="was interrupted"):
        reply_of("agent", ran, "", "plain", None, ())
