"""A user's project, and a scripted model whose real ability is planted and so is known.

The model sees only what is sent to it. Each task asks for a ticket's queue. A `Scene` says how
often the model knows that under each kind of text, and what then gets in the way of its reply.
"""

import asyncio
import json
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import tiktoken
from aiohttp import web

from tests.support.grading import fenced_parts

ARMS = ("none", "placebo", "irrelevant", "true")
QUEUES = ("heron", "swift", "plover", "osprey", "curlew", "dunlin", "petrel", "avocet")
RULE = "Look up each ticket in the routing ledger before you name its queue."
SKILL = f"- {RULE}\n- When two entries disagree, trust the one that was written later.\n"
_SYSTEM = "Carry out the task. Reply with the answer alone."
_SLOW = 3.5
# An agent program that asks the model once, and reports the limit that the model says it hit.
AGENT = """\
import http.client, json, os, sys, urllib.parse
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
server = http.client.HTTPConnection(url.netloc)
body = {"model": "agent", "messages": [{"role": "user", "content": sys.stdin.read()}]}
server.request("POST", url.path + "/chat/completions", json.dumps(body))
reply = json.load(server.getresponse())["choices"][0]["message"]["content"]
with open(os.environ["AGENT_REPORT"], "w") as file:
    json.dump({"answer": "", "limit": reply} if "out_of" in reply else {"answer": reply}, file)
"""
AS_AN_AGENT = {
    "executor": "command",
    "executor.command": f"{sys.executable} -IS agent.py",
    "executor.variables": "OPENAI_*",
}


def queue(ticket):
    return QUEUES[ticket % len(QUEUES)]


def tickets(count, answer=queue, cluster=None):
    """The text of a table of tasks."""
    rows = [f"Which queue gets ticket{n}?,{answer(n)}" for n in range(count)]
    if cluster:
        rows = [f"{row},desk{cluster(n)}" for n, row in enumerate(rows)]
    return "\n".join(["question,answer" + ",cluster" * bool(cluster), *rows, ""])


def ability(none, true, placebo=None, irrelevant=None):
    """The share of tasks that the model can do. A control is no help, unless it is given."""
    controls = [none if it is None else it for it in (placebo, irrelevant)]
    return dict(zip(ARMS, (none, *controls, true), strict=True))


@dataclass(frozen=True)
class Prompt:
    text: str
    model: str
    ticket: int
    day: int
    """How often the server has changed since the first command."""
    calls: int
    """How many tasks the server had been sent before."""

    @property
    def arm(self):
        """What the model makes of the text before the question."""
        extra = self.text.replace(_SYSTEM, "").partition("Which queue gets")[0]
        if RULE in extra:
            return "true"
        if "ledger" in extra and "routing" in extra:
            return "placebo"
        return "irrelevant" if extra.strip() else "none"

    @property
    def variant(self):
        """Which of several skills it was given."""
        return int(found[1]) if (found := re.search(r"Edition (\d+)", self.text)) else 0

    @property
    def difficulty(self):
        """Evenly spread from 0 to 1 over every 20 tickets."""
        return (self.ticket * 7 % 20 + 0.5) / 20


@dataclass(frozen=True)
class Slow:
    """A reply that takes a few seconds."""

    text: str


@dataclass(frozen=True)
class Cut:
    """A reply that the server ends after so many tokens, whatever was asked for."""

    text: str
    tokens: int


def everywhere(prompt):
    return True


def once(prompt):
    return prompt.ticket == 0


def run_once(project):
    project.run()


@dataclass(frozen=True)
class Scene:
    """What is planted, what the user does, and what must come of it."""

    truth: dict
    """The model's `ability`, or one for each executor or skill, by a part of its name."""
    knows: Callable | None = None
    """Whether it can do a prompt's task. By default it can do the easiest, as `truth` says."""
    answer: Callable | None = None
    """Its answer to a prompt, where it has to read that off the skill."""
    artefact: Callable | None = None
    """Turns a prompt and the answer into what the server sends."""
    strikes: Callable = everywhere
    skill: str = SKILL
    tasks: str = tickets(40)
    files: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    story: Callable = run_once
    """The commands after `skillrc init`."""

    reads: dict = field(default_factory=dict)
    """Verdicts that must be given, by effect, or by effect and executor or skill."""
    says: str = ""
    """A pattern for the headline."""
    doubt: str | None = None
    """The cause in `outcomes.csv`."""
    withheld: str | None = None
    """The cause for which the gain's verdict is withheld."""
    settles_as: str | None = None
    """The gain's verdict after the command that is then printed."""
    mend: bool = False
    """Whether that command comes after the server was mended."""
    mended_files: dict = field(default_factory=dict)
    gate: int = 3
    """The exit code."""
    gate_flags: tuple = ()
    also: Callable | None = None
    """Further checks of the project."""


class Model:
    """Answers a server's requests, as an executor, a judge and a reader."""

    def __init__(self, scene):
        self.scene, self.is_mended, self.day, self.prompts = scene, False, 0, []
        self._encoding = tiktoken.get_encoding("o200k_base")

    def __call__(self, body):
        text = "\n".join(message["content"] for message in body["messages"])
        if "<<<REPLY" in text:
            return self._send(body, text, _judgement(text))
        if not (ticket := re.search(r"Which queue gets ticket(\d+)\?", text)):
            return self._send(body, text, "Ready.")
        prompt = Prompt(text, body["model"], int(ticket[1]), self.day, len(self.prompts))
        self.prompts.append(prompt)
        reply = self._answer(prompt)
        if self.scene.artefact and self.scene.strikes(prompt) and not self.is_mended:
            reply = self.scene.artefact(prompt, reply)
        return self._send(body, text, reply)

    def _answer(self, prompt):
        scene = self.scene
        if scene.answer:
            return scene.answer(prompt)
        knows = scene.knows(prompt) if scene.knows else prompt.difficulty < scene.truth[prompt.arm]
        return queue(prompt.ticket + (not knows))

    def _send(self, body, prompt, reply):
        if isinstance(reply, web.Response):
            return reply
        if isinstance(reply, Slow):

            async def later(*_):
                await asyncio.sleep(_SLOW)
                return self._send(body, prompt, reply.text)

            return later
        limit = body.get("max_completion_tokens") or body.get("max_tokens") or sys.maxsize
        if isinstance(reply, Cut):
            reply, limit = reply.text, min(limit, reply.tokens)
        tokens = self._encoding.encode(reply)
        message = {"role": "assistant", "content": self._encoding.decode(tokens[:limit])}
        end = "length" if len(tokens) > limit else "stop"
        read, written = len(self._encoding.encode(prompt)) + 10, len(tokens[:limit])
        usage = {"prompt_tokens": read, "completion_tokens": written}
        return web.json_response(
            {"id": "1", "object": "chat.completion", "created": 0, "model": body["model"]}
            | {"choices": [{"index": 0, "finish_reason": end, "message": message}]}
            | {"usage": usage | {"total_tokens": read + written}}
        )


def _judgement(text):
    """The answer is the queue that the reply names, if it names no other but a newcomer's guess."""
    parts = fenced_parts(text)
    named = [it for it in QUEUES if it in parts["REPLY"].partition("a newcomer")[0]]
    answer = named[0] if len(named) == 1 else None
    if "QUESTION" in parts:
        return json.dumps({"answer": answer})
    return json.dumps(
        {"answer": answer, "reason": "Read.", "correct": answer == parts["REFERENCE"]}
    )


class Project:
    """A folder that `skillrc init` was run in. `launch(arguments, folder)` runs a command."""

    def __init__(self, folder, scene, model, launch):
        self.folder, self.model, self._launch = folder, model, launch
        self.bought = []
        """For each `skillrc run`, the prompts that it sent."""
        self.write({"SKILL.md": scene.skill, "tasks.csv": scene.tasks} | scene.files)
        assert (done := self.skillrc("init")).returncode == 0, done.stderr
        self.set({"repeats": 1} | scene.settings)

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def read(self, name):
        return (self.folder / name).read_text()

    def set(self, settings):
        lines = self.read("skillrc.yaml").splitlines()
        kept = [it for it in lines if it.partition(":")[0] not in settings]
        added = [f"{key}: {value}" for key, value in settings.items()]
        self.write({"skillrc.yaml": "\n".join([*kept, *added, ""])})

    def skillrc(self, *arguments):
        return self._launch(arguments, self.folder)

    def run(self, *arguments):
        before = len(self.model.prompts)
        self.done = self.skillrc("run", *arguments)
        self.printed = self.done.stdout + self.done.stderr
        print(f"$ skillrc run {shlex.join(arguments)}\n{self.printed}")
        assert self.done.returncode in (0, 1), self.printed
        assert "Traceback" not in self.printed
        self.study = self.folder / re.search(r"outputs/[^\s/:]+(?=: \d+ cell)", self.printed)[0]
        self.bought.append(self.model.prompts[before:])

    def obey(self, message):
        """Runs the command that a message ends in, as it is printed."""
        for command in message.rpartition(": skillrc ")[2].split(" && skillrc "):
            verb, *arguments = shlex.split(command)
            if verb == "run":
                self.run(*arguments)
            else:
                assert (done := self.skillrc(verb, *arguments)).returncode == 0, done.stderr

    @property
    def results(self):
        return json.loads((self.study / "results.json").read_text())
