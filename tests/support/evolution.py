"""Evolves skills in this process: in a whole study, or in a lab that is all script."""

import asyncio
import json
import tempfile
from pathlib import Path

import numpy as np

from skillrc.config.conf import CONF
from skillrc.evolve import Case, Desk, Draft, Lab, Rollout
from skillrc.evolve.drafts import DraftReader
from skillrc.evolve.forms import FORM_LINE, sections_of
from skillrc.executors import Reply, Request
from skillrc.simulation.players import sort_parcel
from skillrc.simulation.refiner import SimulatedRefiner
from skillrc.skills.embeddings import Words
from tests.support.server import completion
from tests.support.studies import design_of, prepare_launch, run_job

METHODS = sorted(path.stem for path in (CONF / "method").glob("*.yaml"))
DEPOT = ("experiment=evolve", "env=depot", "executor=simulated", "wandb.mode=disabled")


def evolve(output_dir, *arguments):
    """Each method's rounds. Later arguments replace earlier ones with the same key."""
    given = [*DEPOT, f"output_dir={output_dir}", "study=test", *arguments]
    design = design_of(*{it.partition("=")[0]: it for it in given}.values())
    with prepare_launch(design, print) as number:
        launch = design.folder.launch(number)
        for job in range(len(launch.jobs)):
            run_job(design.folder, number, job)
    return {name: design.folder.rounds(launch.plan, name) for name in design.evolution.methods}


def form_of(system):
    return json.loads(system.rpartition(FORM_LINE)[2])["title"]


def cases(split, count, families=1):
    return tuple(Case(f"{split}{n}", f"f{n % families}", f"{split} {n}") for n in range(count))


class ScriptedLab:
    """`score(skill, case)` is the executor, and gets the text sent. `answers` is the refiner.

    A score may be a cause of doubt, which stands for a loss.
    For each form's name, it has the reply, or a function from the request's sections to that.
    """

    def __init__(self, method, score, answers, train=8, validation=8, start="", gate=None):
        self.method, self.score, self.answers = method, score, answers
        self.asked, self.played, self.decisions = [], [], []
        self.try_score = lambda case, replies: None
        self._rollouts, self._scratch = {}, tempfile.TemporaryDirectory()
        shelf = DraftReader(Path(self._scratch.name), lambda text: len(text.split()), 4096)
        tools = (self._complete, self._embed, shelf.fault)
        self.desk = Desk(*tools)
        self.lab = Lab(
            *tools,
            cases("train", train) if isinstance(train, int) else train,
            cases("validation", validation) if isinstance(validation, int) else validation,
            Draft(body=start),
            self,
            0,
            self.decisions.append,
            gate,
        )

    def rounds(self, count):
        """The checkpoints. Fewer if the method stops."""

        async def run():
            checkpoints, evolving = [], self.method.evolve(self.lab)
            async for skill in evolving:
                checkpoints.append(skill)
                if len(checkpoints) == count:
                    break
            await evolving.aclose()
            return checkpoints

        return asyncio.run(run())

    def requests(self, form):
        return [sections for name, sections in self.asked if name == form]

    async def roll(self, skill, case, attempt, hint):
        if (key := (skill, case, attempt, hint)) not in self._rollouts:
            own = await self.method.prepare(skill, case.text, self.desk) if skill else skill
            sent = f"{own}\n\n{hint}".strip()
            self.played.append((sent, case, attempt))
            score = self.score(sent, case)
            score, doubt = (0, score) if isinstance(score, str) else (float(score), None)
            self._rollouts[key] = Rollout(case, score, f"> tried {case.id}", "Graded.", own, doubt)
        return self._rollouts[key]

    async def try_out(self, case, replies):
        score = self.try_score(case, replies)
        return None if score is None else Rollout(case, score, "\n".join(replies), "", Draft())

    async def _complete(self, request, is_usable):
        form, sections = form_of(request.system), sections_of(request.user)
        self.asked.append((form, sections))
        answer = self.answers[form]
        answer = answer(sections) if callable(answer) else answer
        is_usable(reply := Reply(answer if isinstance(answer, str) else json.dumps(answer)))
        return reply

    async def _embed(self, texts):
        vectors = np.array(Words().embed(texts))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def simulate_both(server):
    """Puts the simulated executor and the simulated refiner behind a stand-in server."""

    def answer(body):
        request = Request(*(message["content"] for message in body["messages"]))
        if FORM_LINE in request.system:
            return completion(SimulatedRefiner().answer(request))
        return completion(dock) if (dock := sort_parcel(request, 0)) else None

    server.intercept = answer
    return server


def refiner_requests(server):
    return [body for body in server.requests if FORM_LINE in body["messages"][0]["content"]]
