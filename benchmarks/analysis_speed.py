"""Time and memory of `skillrc analyze --json`, start-up included, as the data grow.

For each study that is named, also the time that its page takes to open.

python -m benchmarks.analysis_speed [STUDY...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.browser import opened
from benchmarks.outcomes import simulated_outcomes

_MAIN = "from skillrc.cli.app import main; main()"


def measure(label: str, source: Path, *flags: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-c", _MAIN, "analyze", str(source), "--json", *flags]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    assert status == 0
    print(f"{label:58}{seconds:6.2f} s {usage.ru_maxrss / 1024:6.0f} MB", flush=True)
    return seconds


def main() -> None:
    for study in sys.argv[1:]:
        measure(f"the study {Path(study).name}", Path(study))
        with opened(Path(study, "report.html")) as (page, _):
            loaded = page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")
            count = page.evaluate("Object.keys(data.transcripts).length")
        print(f"{f'its page in Chromium, with {count:,} transcripts':58}{loaded / 1000:6.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "outcomes.csv")
        simulated_outcomes().write_csv(table)
        start = measure("the paper's design, 2,412 episodes", table)
        measure("the same, by the paper's bootstrap", table, "--interval", "bootstrap")
        seconds = []
        for tasks in (1_000, 10_000):
            outcomes = simulated_outcomes(tasks, repeats=6)
            outcomes.write_csv(table)
            label = f"{len(outcomes):,} episodes over {tasks:,} tasks"
            del outcomes
            seconds.append(measure(label, table))
        measure("the same, by the paper's bootstrap", table, "--interval", "bootstrap")
    print(f"ten times the episodes take {seconds[1] / seconds[0]:.1f} times as long,")
    print(f"or {(seconds[1] - start) / (seconds[0] - start):.1f} times beyond start-up")


if __name__ == "__main__":
    main()
