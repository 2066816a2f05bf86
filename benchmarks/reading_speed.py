"""CPU time to read a skill at two sizes, and odd Markdown, measured in one run.

python -m benchmarks.reading_speed FILE
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from skillrc.skills.read import read_skill

ODD = ("[", "[a](", "`` a", "> # a\nb\n", "- a\n", "| a ", "\u0301\u0316", "a.md ")


def cpu_seconds(
    text: str, work: Callable[[Path], object] = read_skill, name: str = "SKILL.md"
) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_text(text, encoding="utf-8")
        times = []
        for _ in range(3):
            started = time.process_time()
            work(path)
            times.append(time.process_time() - started)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    file = parser.parse_args().file
    texts = {file.name: file.read_text(encoding="utf-8") + "\n"}
    texts |= {ascii(unit): unit * (16_000 // len(unit)) for unit in ODD}
    for name, text in texts.items():
        once, tenfold = cpu_seconds(text), cpu_seconds(text * 10)
        print(f"{name}: {once:.3f} s, tenfold {tenfold:.3f} s, ratio {tenfold / once:.1f}")


if __name__ == "__main__":
    main()
