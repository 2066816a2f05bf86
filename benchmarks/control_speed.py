"""CPU time of `skillrc skill control`, start-up included, on a playbook and on ten times its size.

Also that of a study's placebos: one for each of 134 tasks, under two tokenizers at once.

python -m benchmarks.control_speed PLAYBOOK SECOND_TOKENIZER
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from skillrc.envs.alfworld.environment import Alfworld
from skillrc.skills.read import read_skill
from skillrc.skills.tokenizers import load_tokenizer
from skillrc.study.controls import KINDS, Controls

_MAIN = "from skillrc.cli.app import main; main()"


def command_seconds(file: Path, kind: str) -> float:
    command = [sys.executable, "-c", _MAIN, "skill", "control", str(file), "--kind", kind, "--json"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime


def tenfold(text: str) -> str:
    """Each copy's entries get a word of their own, so that no item's result can be reused."""
    return "\n".join(text.replace("] ", f"] {copy} ") for copy in range(10))


def study_seconds(tokenizers: list[str]) -> float:
    items = read_skill(Alfworld(download_url="").default_skill("insights")).items
    counts, rng = {name: load_tokenizer(name) for name in tokenizers}, random.Random(0)
    started = time.process_time()
    controls = Controls(counts, seed=0, frozen=None)
    for draw in range(134):
        controls.of("placebo", tuple(rng.sample(items, len(items))), tokenizers[0], draw=draw)
    assert not list(controls.notices())
    return time.process_time() - started


def main(playbook: Path, tokenizer: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        larger = Path(folder) / playbook.name
        larger.write_text(tenfold(playbook.read_text()))
        for kind in KINDS:
            once, ten = command_seconds(playbook, kind), command_seconds(larger, kind)
            print(f"{kind:12}{once:6.2f} s; ten times the size {ten:6.2f} s, {ten / once:.1f}x")
    print(f"134 placebos{study_seconds(['o200k_base', tokenizer]):6.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
