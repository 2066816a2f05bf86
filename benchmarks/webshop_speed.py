"""CPU time and memory of the embedded WebShop: indexing, loading in a job, and a step.

    python benchmarks/webshop_speed.py DATA [--products 100000]

DATA holds products_1000.jsonl.gz. The larger shop is a raw file of copies of those products, each
with an ASIN and a word of its own.
"""

import argparse
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, quantiles

from skillrc.envs.webshop.environment import WebShop

RAW = ["name", "full_description", "small_description", "customization_options", "images"]
RAW += ["category", "query", "product_category"]


def enlarge(data: Path, count: int, folder: Path) -> Path:
    with gzip.open(data / "products_1000.jsonl.gz") as lines:
        products = [json.loads(line)["product"] for line in lines]
    mined, copied = json.loads((data / "items_ins_v2_1000.json").read_text()), {}
    folder.mkdir()
    with (folder / "items_shuffle.json").open("w") as file:
        for number in range(count):
            product, asin = products[number % len(products)], f"C{number:09}"
            item = {key: product[key] for key in RAW} | {"asin": asin, "pricing": product["Price"]}
            item["name"] += f" M{number}"
            file.write(("," if number else "[") + json.dumps(item))
            copied[asin] = mined[product["asin"]]
        file.write("]")
    (folder / "items_ins_v2.json").write_text(json.dumps(copied))
    return folder


def measure(data: Path, stage: str) -> None:
    started = time.process_time()
    env = WebShop(data=data)
    tasks = env.tasks()
    env.check(tasks)
    took, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"  {stage}: {took:.2f} s, {peak / 1024:.0f} MB at most")
    if stage == "first load":
        return
    times = defaultdict(list)
    for task in tasks:
        game = env.open(task)
        step = game.reset()
        for kind in ("search", "product", "option", "purchase"):
            if kind == "search":
                action = f"search[{step.observation.split(' [SEP] ')[2]}]"
            else:
                action = "click[buy now]" if kind == "purchase" else step.admissible[-1]
                if kind == "option" and action == "click[buy now]":
                    continue
            started = time.process_time()
            step = game.step(action)
            times[kind].append(1000 * (time.process_time() - started))
    times["any step"] = [it for own in times.values() for it in own]
    for kind, own in times.items():
        print(f"  {kind}: mean {mean(own):.2f} ms, 99th percentile {quantiles(own, n=100)[-1]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--products", type=int, default=100_000)
    parser.add_argument("--stage", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.stage:
        measure(given.data, given.stage)
        return
    with tempfile.TemporaryDirectory() as scratch:
        large = enlarge(given.data, given.products, Path(scratch, "large"))
        variables = {**os.environ, "XDG_CACHE_HOME": scratch, "OMP_NUM_THREADS": "1"}
        for count, data in ((1000, given.data), (given.products, large)):
            print(f"{count:,} products", flush=True)
            for stage in ("first load", "later load"):
                command = [sys.executable, __file__, str(data), "--stage", stage]
                subprocess.run(command, env=variables, check=True)


if __name__ == "__main__":
    main()
