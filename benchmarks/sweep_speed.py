"""Whole sweeps against one loopback server, each beside what it is compared with. Linux only.

python -m benchmarks.sweep_speed DATA [pace] [cpu] [peers] [scale] [wide] [help]

The sweep's CPU is that of all its processes, start-up, analysis and offline W&B included.
"""

import argparse
import ctypes
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.stand_in import StandIn
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Episode

_IN_FLIGHT = 32
_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER, so that no process's CPU goes uncounted


@dataclass(frozen=True)
class Run:
    folder: Path
    seconds: float
    cpu: float
    calls: int
    episodes: int
    job_megabytes: float
    all_megabytes: float


class Bench:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.server = StandIn()
        self._data, self._scratch = data, scratch
        ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1)
        os.environ.update(
            OPENAI_BASE_URL=self.server.url,
            VLLM_BASE_URL=self.server.url,
            OPENAI_API_KEY="unused",
            WANDB_BASE_URL=self.server.url,
        )

    def sweep(self, study: str, *overrides: str, wandb: str = "offline") -> Run:
        command = [sys.executable, "launch.py", "content=none,true,placebo", *overrides]
        command += [f"env.data={self._data}", f"output_dir={self._scratch}", f"study={study}"]
        command += [f"concurrency={_IN_FLIGHT}", "executor.tokenizer=o200k_base"]
        command += [f"wandb.mode={wandb}"]
        folder, peak, together = self._scratch / study, 0.0, 0.0
        calls, cpu, started = self.server.calls, _children_cpu(), time.perf_counter()
        with tempfile.TemporaryFile("w+") as said:
            process = subprocess.Popen(command, stdout=said, stderr=said)
            while process.poll() is None:
                peak = max(peak, _peak_of_jobs(folder))
                together = max(together, _resident_megabytes())
                time.sleep(0.25)
            seconds = time.perf_counter() - started
            said.seek(0)
            assert process.returncode == 0, said.read()
        with suppress(ChildProcessError):
            while True:
                os.wait()
        episodes = len(StudyFolder(folder).finished_keys())
        return Run(
            folder,
            seconds,
            _children_cpu() - cpu,
            self.server.calls - calls,
            episodes,
            peak,
            together,
        )

    def peer(self, name: str, run: Run) -> float:
        calls = self.server.calls
        command = [sys.executable, "-m", "benchmarks.peer_loops", name, str(run.folder)]
        printed = subprocess.check_output([*command, self.server.url, str(_IN_FLIGHT)])
        assert self.server.calls - calls == run.calls
        return float(printed.split()[-1])


def pace(bench: Bench) -> None:
    bench.server.latency = 0.5
    run = bench.sweep("pace", "executor=gpt,qwen")
    ideal = run.calls * bench.server.latency / (2 * _IN_FLIGHT)
    print(
        f"{run.episodes:,} episodes, {run.calls:,} calls: {run.seconds:.0f} s, ideal {ideal:.0f} s"
    )
    print(f"share of the ideal rate: {ideal / run.seconds:.1%}")


def cpu(bench: Bench) -> None:
    bench.server.latency = 0.05
    ours = bench.sweep("cpu")
    bare = bench.peer("bare", ours)
    print(
        f"CPU a call: {1000 * ours.cpu / ours.calls:.2f} ms, bare {1000 * bare / ours.calls:.2f} ms"
    )
    print(f"times the bare client's: {ours.cpu / bare:.2f}")
    # The bare loop's start-up is not counted, so this is the figure that compares like with like.
    least = bench.sweep("least", "tasks=1")
    further = (ours.cpu - least.cpu) / (ours.calls - least.calls)
    print(f"without the {least.cpu:.0f} CPU-s of a one-task sweep: {1000 * further:.2f} ms a call")
    print(f"times the bare client's: {further * ours.calls / bare:.2f}")


def peers(bench: Bench) -> None:
    bench.server.latency = 0.05
    ours = bench.sweep("peers")
    inspect = bench.peer("inspect", ours)
    print(f"Inspect AI: {1000 * inspect / ours.calls:.2f} ms a call")
    print(f"episodes a CPU-second, times Inspect AI's: {inspect / ours.cpu:.1f}")
    slow = ("env.engine=official", "tasks=6", "demo_pair=01")
    official = bench.sweep("official", *slow)
    # A resume has nothing to play, so it measures what the small study must not be charged for.
    each = (official.cpu - bench.sweep("official", *slow).cpu) / official.episodes
    print(
        f"CPU an episode: {1000 * ours.cpu / ours.episodes:.0f} ms, official {1000 * each:.0f} ms"
    )
    print(
        f"episodes a CPU-second, times the official engine's: {each * ours.episodes / ours.cpu:.0f}"
    )


def scale(bench: Bench) -> None:
    bench.server.latency = 0.05
    one, ten = (bench.sweep(f"x{n}", "demo_pair=01", f"repeats={n}") for n in (1, 10))
    for run in (one, ten):
        print(
            f"{run.episodes:,} episodes: {run.cpu:.0f} CPU-s, a job of {run.job_megabytes:.0f} MB"
        )
    memory = ten.job_megabytes / one.job_megabytes
    print(f"times the CPU: {ten.cpu / one.cpu:.1f}; times a job's peak memory: {memory:.2f}")


def wide(bench: Bench) -> None:
    bench.server.latency = 0
    factors = (
        "representation=insights,trajectories,procedures",
        "presentation=bm25,dense,as_written",
    )
    run = bench.sweep("wide", "executor=gpt,qwen", *factors)
    folder = StudyFolder(run.folder)
    played, plan = sum(1 for _ in folder.reader(Episode)), folder.require_plan()
    print(f"{len(plan.cells)} cells, {len([*plan.slots()]):,} distinct episodes, {played:,} played")
    print(f"{run.seconds:.0f} s, and at most {run.all_megabytes:,.0f} MB in all processes together")


def help_(bench: Bench) -> None:
    def seconds(*command: str | Path) -> float:
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started

    commands = ((Path(sys.executable).with_name("skillrc"), "--help"), (sys.executable, "-c", ""))
    ours, python = (statistics.median(seconds(*it) for _ in range(11)) for it in commands)
    print(f"skillrc --help: {ours:.2f} s, {ours / python:.0f} times Python's own start")


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _resident_megabytes() -> float:
    children = psutil.Process().children(recursive=True)
    total = 0
    for child in children:
        with suppress(psutil.Error):
            total += child.memory_info().rss
    return total / 2**20


def _peak_of_jobs(folder: Path) -> float:
    """A job is known by the lock that it holds."""
    peaks = [0.0]
    for held in folder.glob("locks/job-*"):
        holder = re.search(rf"(\d+) \S+:{held.stat().st_ino} ", Path("/proc/locks").read_text())
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{holder[1]}/status").read_text() if holder else ""
            peaks.append(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024)
    return max(peaks)


def main() -> None:
    parts = {"pace": pace, "cpu": cpu, "peers": peers, "scale": scale, "wide": wide, "help": help_}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds json_2.1.1")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.data, Path(scratch))
        for name in options.parts or parts:
            parts[name](bench)


if __name__ == "__main__":
    main()
