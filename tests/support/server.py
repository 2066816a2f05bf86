"""A chat-completions server on loopback, with a simulated executor behind it."""

import asyncio
import json
import threading

from aiohttp import web

from skillrc.executors import Request
from skillrc.simulation.executor import Simulated
from tests.support import openai_api

# The usual reply has 600 fresh, 400 cached and 10 written tokens. This is at gpt-6-luna's prices.
A_CALL = (600 * 0.10 + 400 * 0.01 + 10 * 0.50) / 1e6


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


def with_plain_system(body):
    """As a server reads it: a system message in parts is the text of its parts."""

    def plain(message):
        if message.get("role") != "system" or not isinstance(message["content"], list):
            return message
        return {**message, "content": "".join(part["text"] for part in message["content"])}

    return {**body, "messages": [*map(plain, body["messages"])]}


def is_probe(body):
    return "Your task is to:" not in body["messages"][1]["content"]


class Server:
    """`intercept(body)` may return a response to send in place of the simulated one.

    Or it returns a coroutine function, which gets the request and a way to buy the real answer.
    A request for a GPT model gets a 400 unless OpenAI would take it. `bodies` are the requests as
    they came, and `requests` the same with plain system messages.
    """

    def __init__(self, executor=None, *, remember=True, tls=None, port=0):
        self.executor = executor or Simulated()
        self.intercept = lambda body: None
        self.delay = 0
        self.models = {"data": [{"id": "simulated"}]}
        self.requests, self.headers, self.targets, self.calls = [], [], [], []
        self.bodies = []
        self.respond = lambda body: openai_api.response(self._answer(body))
        self.running = None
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
        app.router.add_post("/v1/responses", self._respond)
        app.router.add_get("/api/ps", self._list_running)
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
            sent = await request.json()
        except ConnectionError:
            return web.Response(status=400)
        self._note(request, sent, body := with_plain_system(sent))
        if sent["model"].startswith("gpt-") and (objection := openai_api.objection(sent)):
            return failure(400, objection)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await asyncio.sleep(self.delay)
        self.in_flight -= 1
        if (response := self.intercept(body)) is None:
            usual = json.loads(completion(self._answer(body)).body)
            return web.json_response(openai_api.chat_reply(usual))
        if isinstance(response, web.StreamResponse):
            return response
        return await response(request, lambda: self._answer(body))

    async def _respond(self, request):
        sent = await request.json()
        self._note(request, sent, body := with_plain_system({"messages": sent["input"]}))
        if objection := openai_api.objection(sent, "responses"):
            return failure(400, objection)
        return web.json_response(self.respond(body))

    def _note(self, request, sent, body):
        if self._remember:
            self.bodies.append(sent)
            self.requests.append(body)
            self.headers.append(request.headers)
            self.targets.append(request.raw_path)

    async def _list_running(self, request):
        if self.running is None:
            raise web.HTTPNotFound
        return web.json_response(self.running)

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
