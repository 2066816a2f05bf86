"""A chat-completions server on loopback, with a simulated executor behind it."""

import asyncio
import threading

from aiohttp import web

from skillrc.executors import Request
from skillrc.executors._simulated import Simulated


def completion(
    content,
    *,
    finish_reason="stop",
    usage=True,
    read=1000,
    written=10,
    model="simulated",
    **message,
):
    choice = {"message": {"role": "assistant", "content": content, **message}}
    tokens = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return web.json_response(
        {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "finish_reason": finish_reason, **choice}],
            "usage": {**tokens, "prompt_tokens_details": {"cached_tokens": 400}} if usage else None,
        }
    )


def failure(status, message, code=None, headers=None):
    error = {"error": {"message": message, "code": code}}
    return web.json_response(error, status=status, headers=headers)


def is_probe(body):
    return "Your task is to:" not in body["messages"][1]["content"]


class Server:
    """`intercept(body)` may return a response to send in place of the simulated one.

    Or it returns a coroutine function, which gets the request and a way to buy the real answer.
    """

    def __init__(self, executor=None, *, remember=True, tls=None, port=0):
        self.executor = executor or Simulated()
        self.intercept = lambda body: None
        self.delay = 0
        self.models = {"data": [{"id": "simulated"}]}
        self.requests, self.headers, self.targets, self.calls = [], [], [], []
        self.in_flight = self.most_in_flight = 0
        self._remember, self._tls, self._port = remember, tls, port
        self.tokenize = self.embed = None
        self.embedded = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._await(self._start())
        return self

    def __exit__(self, *_):
        self._await(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._handle)
        app.router.add_get("/v1/models", self._list_models)
        app.router.add_get("/health", self._list_models)
        app.router.add_post("/tokenize", self._tokenize)
        app.router.add_post("/v1/embeddings", self._embed)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=self._tls).start()
        self.url = f"http{'s' * bool(self._tls)}://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _handle(self, request):
        try:
            body = await request.json()
        except ConnectionError:
            return web.Response(status=400)
        if self._remember:
            self.requests.append(body)
            self.headers.append(request.headers)
            self.targets.append(request.raw_path)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await asyncio.sleep(self.delay)
        self.in_flight -= 1
        if (response := self.intercept(body)) is None:
            return completion(self._answer(body))
        if isinstance(response, web.StreamResponse):
            return response
        return await response(request, lambda: self._answer(body))

    async def _list_models(self, request):
        return web.json_response(self.models)

    async def _tokenize(self, request):
        if self.tokenize is None:
            raise web.HTTPNotFound
        return web.json_response({"tokens": self.tokenize(await request.json())})

    async def _embed(self, request):
        texts = (await request.json())["input"]
        self.embedded += texts
        rows = [{"index": n, "embedding": self.embed(text)} for n, text in enumerate(texts)]
        return web.json_response({"data": rows[::-1]})

    def _answer(self, body):
        if is_probe(body):
            return "ready"
        system, user = (message["content"] for message in body["messages"])
        if self._remember:
            self.calls.append((system, user))
        return self.executor.answer(Request(system, user))
