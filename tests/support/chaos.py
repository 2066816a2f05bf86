"""Every way in which a server is known to go wrong, dealt out at random."""

import asyncio
import os
import random
import signal
import time
from collections import Counter

from aiohttp import web

from skillrc.store.locks import lock
from skillrc.store.records import Call
from tests.support.server import completion, failure
from tests.support.studies import start

TIMEOUT = 2
# The only columns in which a reply without usage shows, and the one that no two runs share.
TOLD_BY_USAGE = ["calls_without_usage", "first_prompt_tokens", "seconds"]


async def hang(request, buy):
    await asyncio.sleep(TIMEOUT + 1)
    return completion("too late")


async def hang_up(request, buy):
    request.transport.abort()
    return web.Response()


async def break_off(request, buy):
    response = web.StreamResponse(headers={"Content-Length": "500"})
    await response.prepare(request)
    await response.write(b'{"choices": [{"message": {"content": "lo')
    request.transport.close()
    return response


async def think_first(request, buy):
    return completion(f"<think>\nlook\n</think>\n\n{buy()}")


async def omit_usage(request, buy):
    return completion(buy(), usage=False)


FAULTS = {
    "rate_limit": lambda: failure(429, "Slow down", headers={"Retry-After": "0.05"}),
    "server_error": lambda: failure(500, "Oops"),
    "overloaded": lambda: failure(503, "Busy"),
    "timeout": lambda: hang,
    "hang_up": lambda: hang_up,
    "break_off": lambda: break_off,
    "broken_json": lambda: web.Response(text='{"choices": [', content_type="application/json"),
    "null": lambda: completion(None),
    "reasoning": lambda: completion(None, reasoning_content="look"),
    "think_closed": lambda: think_first,
    "think_cut": lambda: completion("<think>look", finish_reason="length"),
    "refusal": lambda: completion(None, refusal="I cannot help with that."),
    "no_usage": lambda: omit_usage,
    "overflow": lambda: failure(400, "Too long", "context_length_exceeded"),
}


class Chaos:
    def __init__(self, share=0.2, seed=0):
        self.dealt = Counter()
        self._share, self._random = share, random.Random(seed)

    def __call__(self, body):
        faulted = self._random.random() < self._share
        kind = self._random.choice(list(FAULTS)) if faulted else None
        self.dealt[kind] += 1
        return FAULTS[kind]() if kind else None


def kill_repeatedly(command, folder, servers, kills, most_calls, seed=0):
    """SIGKILLs the whole sweep at random points. Returns the replies that each kill cost."""
    rng, lost = random.Random(seed), []

    def bought():
        return sum(len(server.calls) for server in servers)

    for kill in range(kills):
        launcher = start("launch.py", *command, start_new_session=True)
        if kill % 5 == 4:
            # While the resume is still getting ready.
            time.sleep(rng.uniform(0.5, 3))
        else:
            target = bought() + rng.randint(1, most_calls)
            while bought() < target:
                assert launcher.poll() is None, launcher.communicate()
                time.sleep(0.002)
        os.killpg(launcher.pid, signal.SIGKILL)
        launcher.communicate()
        with lock(folder, "jobs"):
            time.sleep(0.1)
        lost.append(bought() - sum(1 for _ in folder.reader(Call)) - sum(lost))
        for path in rng.sample(sorted(folder.path.glob("*/*.jsonl")), 1):
            with path.open("a") as file:
                file.write('{"format": 1, "executor": "gp')
    return lost
