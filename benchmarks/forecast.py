"""How often the range of a cost holds the final bill, and how wide it is.

    python -m benchmarks.forecast DATA GAMES [published] [narrowing] [launches] [evolution]

DATA is the folder of real data that the slow tests use, and GAMES holds ALFWorld's json_2.1.1.
"""

import argparse
import asyncio
import csv
import gzip
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiohttp import web

from benchmarks.simulated_costs import KINDS, Kind, watch
from benchmarks.stand_in import StandIn
from skillrc.audit.kind import Audit
from skillrc.base.hashing import uniform
from skillrc.config.arguments import rewrite
from skillrc.config.compose import compose_design
from skillrc.config.conf import CONF
from skillrc.executors import Request
from skillrc.simulation.executor import Simulated
from skillrc.skills.tokenizers import load_tokenizer
from skillrc.store.folder import StudyFolder
from skillrc.study.forecast import Estimate
from skillrc.study.launch import preview

Check = tuple[float, Estimate]
"""What it came to, and what was forecast."""
_RANGE = r"about \$([\d.]+)(?: in all)? \(\$([\d.]+) to \$([\d.]+)\)"


def summary(checks: Sequence[Check]) -> str:
    held = sum(it.low <= true <= it.high for true, it in checks)
    width = statistics.median(it.high / it.low for _, it in checks)
    miss = statistics.median(abs(it.likely / true - 1) for true, it in checks)
    return f"held {held}/{len(checks)}, high/low {width:.2f}, likely figure off by {miss:.0%}"


def published(data: Path, games: Path) -> Iterator[tuple[str, Check]]:
    """The SkillRC study's arms: GPT-4o-mini's bills, and Qwen3-8B's tokens, which had no price."""
    with (data / "study/outcomes/usage.csv").open() as file:
        rows = list(csv.DictReader(file))
    arguments = [
        *("executor=gpt", "executor.model=gpt-4o-mini", f"env.data={games}", "dry_run=true"),
        f"env.demos={data / 'alfworld/react_demonstrations.json'}",
        f"skill={data / 'study/pools/alfworld_insights.jsonl'}",
        "placebo_seeds=1",
    ]
    forecasts = {}
    for content in ("none", "true"):
        with tempfile.TemporaryDirectory() as empty:
            given = [*arguments, f"content={content}", f"output_dir={empty}"]
            (forecasts[content],) = preview(Audit(), compose_design([*map(rewrite, given)]), print)[
                1
            ]
    for row in rows:
        # Each control is as long as the skill.
        forecast = forecasts.get(row["content"], forecasts["true"])
        assert forecast.dollars
        true, estimate = float(row["cost_usd"]), forecast.dollars
        if not true:
            true = int(row["prompt_tokens"]) + int(row["completion_tokens"])
            estimate = forecast.tokens
        name = " ".join(row[it] for it in ("study", "executor", "content"))
        yield name, (true, estimate.times(int(row["episodes"]) / forecast.planned))


def logged_shoppers(data: Path) -> Kind:
    """ReAct's 500 WebShop episodes. A call costs the characters of the visit so far."""
    log = gzip.decompress((data / "webshop/react_run_log.txt.gz").read_bytes()).decode()
    episodes = []
    for visit in log.split("Action: reset")[1:]:
        starts = [it.start() for it in re.finditer(r"^Action: ", visit, re.MULTILINE)]
        if starts:
            episodes.append((len(starts), sum(starts)))
    episodes.sort(key=lambda it: it[1])

    def draw(rng: random.Random, hardness: float) -> tuple[float, float]:
        rank = statistics.NormalDist().cdf(0.8 * hardness + rng.gauss(0, 0.6))
        return episodes[int(rank * len(episodes))]

    return Kind(draw, 1.75, pays_as_it_goes=True)


def narrowing(data: Path, studies: int = 400) -> None:
    stops = (0, 10, 40, 100, 300)
    for name, kind in {**KINDS, "ReAct's WebShop log": logged_shoppers(data)}.items():
        for wrong_by in (None, 0.2, 5):
            runs = [watch(kind, seed, stops, wrong_by) for seed in range(studies)]
            print(f"{name}, first guess {f'{wrong_by} times the truth' if wrong_by else 'fair'}")
            for stop in stops:
                print(f"  after {stop} of 402:", summary([(bill, it[stop]) for bill, it in runs]))


@dataclass(frozen=True)
class Model:
    """A simulated one."""

    wins: float = 0.5
    thinks: float = 0.2
    """The share of its calls that are a thought."""
    hidden_tokens: int = 0
    has_cache: bool = True


MODELS = {
    "middling": Model(),
    "weak": Model(wins=0.1),
    "strong and terse": Model(wins=0.75, thinks=0),
    "thinks often": Model(thinks=0.55),
    "no cache": Model(has_cache=False),
    "reasons unasked": Model(hidden_tokens=200),
}


class BillingStandIn(StandIn):
    """Counts real tokens, and keeps its own bill at gpt-6-luna's prices.

    Its cache holds system messages of 1,024 tokens or more, which a breakpoint ends.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.bill = 0.0
        self._model, self._executor = model, Simulated(base_rate=model.wins)
        self._count = load_tokenizer("o200k_base")
        self._systems: dict[str, int] = {}

    async def _complete(self, request: web.Request) -> web.Response:
        contents = (message["content"] for message in (await request.json())["messages"])
        system, user = (it if isinstance(it, str) else it[0]["text"] for it in contents)
        text = "ready"
        if "Your task is to:" in user or "[SEP]" in user:
            text = self._executor.answer(Request(system, re.sub(r"\n> think: .*\nOK\.", "", user)))
            if "[SEP]" not in user and uniform(system, user) < self._model.thinks:
                text = f"think: I should keep to the task, and so my next move is to {text} and see what is there."  # noqa: E501
        is_new = system not in self._systems
        if is_new:
            self._systems[system] = self._count(system)
        opening = self._systems[system]
        kept = opening if self._model.has_cache and opening >= 1024 else 0
        cached, written = (0, kept) if is_new else (kept, 0)
        read, output = opening + self._count(user), self._count(text) + self._model.hidden_tokens
        self.bill += ((read - kept) * 0.1 + cached * 0.01 + written * 0.125 + output * 0.5) / 1e6
        await asyncio.sleep(0.1)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": output,
            "total_tokens": read + output,
            "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
        }
        message = {"role": "assistant", "content": text}
        choices = [{"index": 0, "finish_reason": "stop", "message": message}]
        return web.json_response({"model": "simulated", "choices": choices, "usage": usage})


def _launch(url: str, *arguments: str) -> list[tuple[float, Estimate]]:
    """Each range that a terminal shows, with the dollars that were spent by then."""
    variables: dict[str, Any] = {"OPENAI_BASE_URL": url, "WANDB_BASE_URL": url}
    variables |= {"OPENAI_API_KEY": "unused", "TTY_COMPATIBLE": "1", "COLUMNS": "200"}
    command = [sys.executable, "launch.py", "wandb.mode=disabled", *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    shown = re.findall(rf"(?:\$([\d.]+) of|likely to cost) {_RANGE}", done.stderr)
    return [(float(spent or 0), Estimate(*map(float, figures))) for spent, *figures in shown]


def _by_stage(runs: Sequence[tuple[float, list[tuple[float, Estimate]]]]) -> None:
    print("at the start:", summary([(bill, shown[0][1]) for bill, shown in runs]))
    for share in (0.25, 0.5, 0.75):
        checks = [
            (bill, next((it for spent, it in shown if spent >= share * bill), shown[-1][1]))
            for bill, shown in runs
        ]
        print(f"with {share:.0%} spent:", summary(checks))


def _describe(name: str, check: Check) -> None:
    true, (likely, low, high) = check
    print(f"{name}: {true:,.3f}, forecast {likely:,.3f} ({low:,.3f} to {high:,.3f})", flush=True)


def launches(data: Path, games: Path) -> None:
    """Real launches over loopback, against the bill that the server keeps."""
    alfworld, shop = [f"env.data={games}"], ["env=webshop", f"env.data={data / 'webshop'}"]
    cases = [(f"ALFWorld, {name}", model, alfworld) for name, model in MODELS.items()]
    cases += [(f"WebShop, {name}", MODELS[name], shop) for name in ("weak", "strong and terse")]
    runs = []
    for seed, (name, model, env) in enumerate(cases):
        server = BillingStandIn(model)
        with tempfile.TemporaryDirectory() as folder:
            study = ("content=none,true,placebo", "demo_pair=01", "tasks=60", f"seed={seed}")
            shown = _launch(server.url, "executor=gpt", *env, *study, f"output_dir={folder}")
        runs.append((server.bill, shown))
        _describe(name, (server.bill, shown[0][1]))
    _by_stage(runs)


def evolution() -> None:
    """Each method on the depot, with the simulated executor and refiner at made-up prices."""
    study = ["experiment=evolve", "env=depot", "executor=simulated", "rounds=8", "study=it"]
    study += ["evolve.train=30", "evolve.validation=30", "evolve.held_out=60"]
    for model in ("executor", "refiner"):
        study += [f"{model}.price.input=1", f"{model}.price.output=4"]
    runs = []
    for method in sorted(path.stem for path in (CONF / "method").glob("*.yaml")):
        with tempfile.TemporaryDirectory() as folder:
            shown = _launch(StandIn().url, *study, f"method={method}", f"output_dir={folder}")
            bill = sum(it.dollars for it in StudyFolder(Path(folder) / "it").charges())
        runs.append((bill, shown))
        _describe(method, (bill, shown[0][1]))
    _by_stage(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("games", type=Path)
    parser.add_argument("parts", nargs="*", default=["published", "narrowing", "launches"])
    given = parser.parse_args()
    os.environ["TIKTOKEN_CACHE_DIR"] = str(given.data / "tokenizers")
    if "published" in given.parts:
        checks = dict(published(given.data, given.games))
        for name, check in checks.items():
            _describe(name, check)
        print(summary([*checks.values()]))
    if "narrowing" in given.parts:
        narrowing(given.data)
    if "launches" in given.parts:
        launches(given.data, given.games)
    if "evolution" in given.parts:
        evolution()


if __name__ == "__main__":
    main()
