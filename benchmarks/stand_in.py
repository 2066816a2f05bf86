"""A loopback chat server with a simulated executor behind it, at a set latency."""

import asyncio
import threading
import time

from aiohttp import web

from skillrc.executors import Request
from skillrc.simulation.executor import Simulated


class StandIn:
    def __init__(self) -> None:
        self.latency = 0.0
        self.calls = 0
        self._executor = Simulated()
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        self.url = asyncio.run_coroutine_threadsafe(self._start(), loop).result()

    async def _start(self) -> str:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}/v1"

    async def _complete(self, request: web.Request) -> web.Response:
        due = time.monotonic() + self.latency
        system, user = (message["content"] for message in (await request.json())["messages"])
        if isinstance(system, list):
            system = system[0]["text"]
        text = "ready"
        if "Your task is to:" in user:
            text = self._executor.answer(Request(system, user))
            self.calls += 1
        await asyncio.sleep(due - time.monotonic())
        read = (len(system) + len(user)) // 4
        message = {"role": "assistant", "content": text}
        return web.json_response(
            {
                "id": "1",
                "object": "chat.completion",
                "created": 0,
                "model": "simulated",
                "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
                "usage": {"prompt_tokens": read, "completion_tokens": 8, "total_tokens": read + 8},
            }
        )
