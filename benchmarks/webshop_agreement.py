"""Compares our WebShop with the official code: goals, search, rewards, pages and the client.

    python benchmarks/webshop_agreement.py CHECKOUT PYTHON [--queries LOG]

CHECKOUT is princeton-nlp/WebShop with its data and index, and PYTHON has its dependencies.
"""

import argparse
import gzip
import json
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import mean
from typing import Any

from skillrc.envs.protocol import Game, Step
from skillrc.envs.webshop.embedded import EmbeddedShop, Goal, reward
from skillrc.envs.webshop.environment import WebShop
from skillrc.envs.webshop.game import Visit
from skillrc.envs.webshop.products import find_files
from skillrc.envs.webshop.tagger import Tagger

Ask = Callable[..., Any]
ODD_ACTIONS = [
    "look",
    "click[search]",
    "click[nothing]",
    "search[]",
    "search[the]",
    "Click[next >]",
]
ODD_ACTIONS += ["search[1/2\" men's 100% ?#+ caf\u00e9 \\ x]", "search[a [b] c]", "search[red] now"]


def compare_search(ask: Ask, shop: EmbeddedShop, name: str, queries: list[str]) -> None:
    pairs = [(ask("search", it)[:10], shop.results(it)[:10]) for it in queries]
    pairs = [(theirs, ours) for theirs, ours in pairs if theirs or ours]
    overlap = mean(len({*a} & {*b}) / max(len(a), len(b)) for a, b in pairs)
    first, order = mean(a[:1] == b[:1] for a, b in pairs), mean(a == b for a, b in pairs)
    print(
        f"search, {len(pairs)} {name}: top-ten overlap {overlap:.2%}, same first {first:.2%}, "
        f"same ten in order {order:.2%}"
    )


def purchase(shop: EmbeddedShop, goal: Goal, kind: str, draw: Random) -> tuple[str, dict[str, str]]:
    asin = goal.product.asin
    if kind == "right":
        values = [it if isinstance(it, str) else it[1] for it in goal.options]
        offered = goal.product.options.items()
        return asin, {name: it for name, own in offered for it in values if it in own}
    if kind != "other options":
        near = shop.results(goal.instruction.lower())[:10]
        asin = draw.choice(near if kind == "a search result" else shop.catalogue.asins)
    options = shop.catalogue.product(asin).options.items()
    return asin, {name: draw.choice(it) for name, it in options if it and draw.random() < 0.8}


def compare_rewards(ask: Ask, shop: EmbeddedShop, each: int) -> None:
    titles = [shop.catalogue.product(asin).title for asin in shop.catalogue.asins]
    their_nouns = dict(zip(titles, ask("nouns", titles), strict=True))
    same = sum(shop.titles.nouns(it) == their_nouns[it] for it in titles)
    print(f"{shop.tagger.name} finds the official nouns in {same} of {len(titles)} titles")
    draw = Random(0)
    for kind in ("right", "other options", "a search result", "any product"):
        rows = []
        for _ in range(each):
            goal = shop.goals[session := draw.randrange(len(shop.goals))]
            asin, options = purchase(shop, goal, kind, draw)
            price = shop.goals.prices[shop.catalogue.rows[asin]]
            bought = (goal, shop.catalogue.product(asin), list(options.values()), price)
            ours = reward(*bought, their_nouns.__getitem__), reward(*bought, shop.titles.nouns)
            rows.append((ask("reward", session, asin, options), *ours))
        levels = Counter("1" if it[0] == 1 else "partial" if it[0] else "0" for it in rows)
        print(
            f"rewards, {each} of {kind} {dict(levels)}: equal with their nouns "
            f"{sum(a == b for a, b, _ in rows)}, with ours {sum(a == c for a, _, c in rows)}; mean "
            f"{mean(it[0] for it in rows):.4f} against {mean(it[2] for it in rows):.4f}; success "
            f"differs in {sum((a == 1) != (c == 1) for a, _, c in rows)}"
        )


def next_action(step: Step, instruction: str, draw: Random) -> str:
    if draw.random() < 0.1:
        return draw.choice(ODD_ACTIONS)
    if "search[...]" in step.admissible or draw.random() < 0.03:
        return f"search[{' '.join(instruction.split()[draw.randrange(4) : draw.randrange(6, 20)])}]"
    action = draw.choice(step.admissible[:6] if draw.random() < 0.5 else step.admissible)
    return action.upper().replace("CLICK", "click", 1) if draw.random() < 0.2 else action


def compare_walks(ask: Ask, name: str, games: list[tuple[int, Game]], texts: list[str]) -> None:
    """Random walks. The last page is ours, so only its reward is compared."""
    draw, counts = Random(0), Counter[str]()
    for session, game in games:
        step, (text, links, score, done) = game.reset(), ask("reset", session)
        for _ in range(25):
            if step.done or done:
                counts.update({"purchases": 1, "equal rewards": done and step.score == score})
                break
            clicks = [f"click[{it}]" if it != "search" else "search[...]" for it in links]
            equal = (step.observation, step.admissible) == (text, clicks)
            counts.update({"pages": 1, "equal pages": equal})
            if not equal:
                print(f"  ours:   {step}\n  theirs: {text!r} {links}")
                break
            action = next_action(step, texts[session], draw)
            step, (text, links, score, done) = game.step(action), ask("step", action)
    print(f"{name}: {dict(counts)}")


def compare(ask: Ask, checkout: Path, log: Path | None) -> None:
    for kind, purchases, walks in (("synthetic", 600, 25), ("human", 25, 13)):
        texts = ask("load", kind)
        shop = EmbeddedShop(find_files(checkout, None), kind, 0, Tagger())
        ours = [shop.goals[session].instruction for session in range(len(shop.goals))]
        prices = dict(zip(shop.catalogue.asins, shop.goals.prices, strict=True))
        print(
            f"{len(texts)} {kind} goals equal: {ours == texts}; prices: {prices == ask('prices')}"
        )
        compare_search(ask, shop, "instructions", [it.lower() for it in texts[:500]])
        if log and kind == "synthetic":
            logged = re.findall(
                r"Action: search\[(.+)\]", gzip.decompress(log.read_bytes()).decode()
            )
            compare_search(ask, shop, "logged queries", sorted({it.lower() for it in logged}))
        compare_rewards(ask, shop, purchases)
        vars(shop)["results"] = lambda query: ask("search", query)
        games: list[tuple[int, Game]] = [(n, Visit(shop.site(shop.task(n)))) for n in range(walks)]
        compare_walks(ask, "embedded, given the official result lists", games, texts)
    served = WebShop(url=f"http://127.0.0.1:{ask('serve')}")
    tasks = served.tasks()
    served.check(tasks)
    print(f"the client finds {len(tasks)} sessions of {len(texts)}")
    compare_walks(ask, "client", [(n, served.open(it)) for n, it in enumerate(tasks)], texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("python", type=Path)
    parser.add_argument("--queries", type=Path, help="a gzipped log with Action: search[...] lines")
    given = parser.parse_args()
    command = [given.python.absolute(), Path(__file__).with_name("webshop_official.py").absolute()]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, cwd=given.checkout, stdin=pipe, stdout=pipe, stderr=log, text=True
        ) as official,
    ):

        def ask(*request: object) -> Any:
            assert official.stdin
            assert official.stdout
            print(json.dumps(request), file=official.stdin, flush=True)
            if not (answer := official.stdout.readline()):
                log.seek(0)
                raise SystemExit(f"The official code failed:\n{log.read()[-2000:]}")
            return json.loads(answer)

        compare(ask, given.checkout, given.queries)


if __name__ == "__main__":
    main()
