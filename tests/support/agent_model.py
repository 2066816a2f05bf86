"""A scripted model on loopback for the real Claude Code and Codex, in a network of their own.

with own_network(), AgentModel(script) as model:
    project.play(*model.settings("claude_code"))

`script(seen)` returns the next move: a text to end with, `Shell(...)`, `Open(...)` or `Call(...)`.
"""

import ctypes
import itertools
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KEY = "a-key-for-the-scripted-model"
MODELS = {"claude_code": "claude-sonnet-4-5", "codex": "gpt-6-luna"}
_NEW_NETWORK = 0x40000000
_IDS = itertools.count()


@contextmanager
def own_network():
    """This thread, and all that it starts, has nothing but an empty loopback. Needs root."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as before:
        assert libc.unshare(_NEW_NETWORK) == 0, ctypes.get_errno()
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), _NEW_NETWORK) == 0, ctypes.get_errno()


@dataclass
class Call:
    tool: str
    arguments: dict | str


@dataclass
class Shell:
    command: str


@dataclass
class Open:
    """Load a listed skill, as that agent's own instructions say."""

    skill: str


def _texts(value):
    if isinstance(value, str):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for it in items for text in _texts(it)]


class Seen:
    """What one request shows the model: all its `text`, and the `results` of the calls so far."""

    def __init__(self, body):
        self.body, self.is_claude = body, "messages" in body
        self.text = "\n".join(_texts(body))
        if self.is_claude:
            blocks = [b for it in body["messages"] for b in it["content"] if isinstance(b, dict)]
            results = [it["content"] for it in blocks if it["type"] == "tool_result"]
        else:
            results = [it["output"] for it in body["input"] if "output" in it]
        self.results = ["\n".join(_texts(it)) for it in results]

    def call_for(self, move):
        if isinstance(move, Open):
            if self.is_claude:
                return Call("Skill", {"skill": move.skill})
            move = Shell(f"cat .agents/skills/{move.skill}/SKILL.md")
        if isinstance(move, Shell):
            if self.is_claude:
                return Call("Bash", {"command": move.command})
            # This model is given one tool, which runs JavaScript that calls the others.
            call = f"await tools.exec_command({json.dumps({'cmd': move.command, 'login': False})})"
            return Call("exec", f"text(({call}).output)")
        return move


def _messages_stream(move, model):
    number = next(_IDS)
    if is_call := isinstance(move, Call):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": move.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(move.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": move}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    usage = {"input_tokens": 1000, "output_tokens": 1}
    end = {"stop_reason": "tool_use" if is_call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    ]


def _responses_stream(move, model):
    number = next(_IDS)
    if isinstance(move, Call) and isinstance(move.arguments, str):
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": move.tool}
        item["input"] = move.arguments
    elif isinstance(move, Call):
        namespace, _, name = move.tool.rpartition(".")
        item = {"type": "function_call", "call_id": f"call_{number}", "name": name}
        item |= {"arguments": json.dumps(move.arguments), "namespace": namespace or None}
    else:
        item = {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": move}]
    response = {"id": f"resp_{number}", "model": model}
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": {"id": f"item_{number}", **item}},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.partition("?")[0].endswith(("/messages", "/responses")):
            self.send_error(404)
            return
        self.server.requests.append(seen := Seen(body))
        stream = _messages_stream if seen.is_claude else _responses_stream
        events = stream(seen.call_for(self.server.script(seen)), body["model"])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def do_GET(self):
        # Codex tries a WebSocket first. On this status it turns to HTTP at once.
        self.send_error(426)

    def log_message(self, *_):
        pass


class AgentModel(ThreadingHTTPServer):
    """Speaks Anthropic's Messages and OpenAI's Responses. `requests` holds each `Seen`."""

    def __init__(self, script=lambda seen: "Done."):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests = script, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def settings(self, preset):
        """Sets the variables, and returns the overrides, with which a user runs a preset here."""
        os.environ.update(ANTHROPIC_BASE_URL=self.url, ANTHROPIC_API_KEY=KEY, CODEX_API_KEY=KEY)
        # Codex takes no address from a variable.
        address = f"executor.args=['--config=openai_base_url={self.url}/v1']"
        chosen = [f"executor={preset}", f"executor.model={MODELS[preset]}"]
        return chosen + [address] * (preset == "codex")
