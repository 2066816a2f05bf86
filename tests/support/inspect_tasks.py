"""Inspect tasks for the tests of the bridge. Only its worker imports them."""

import contextlib
import os
import random
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessageUser, GenerateConfig, get_model
from inspect_ai.scorer import Score, choice, includes, model_graded_qa, scorer
from inspect_ai.solver import generate, multiple_choice, solver, system_message, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox


def safes(count):
    return [
        Sample(f"Open safe {n}.", id=n, target=f"code-{n}!", files={"safe.txt": f"code-{n}!"})
        for n in range(count)
    ]


@task
def with_a_tool(count=2):
    solver = [use_tools(bash()), generate(cache=True)]
    return Task(safes(count), solver=solver, scorer=includes(), sandbox="local")


@task
def with_other_models():
    @solver
    def consulting():
        async def solve(state, generate):
            await get_model(role="user").generate("Play the customer.")
            await get_model("openai/gpt-4o").generate("Play the expert.")
            return state

        return solve

    return Task(
        safes(2),
        solver=[consulting(), react(attempts=2)],
        scorer=model_graded_qa(model=get_model(), include_history=True),
        model="anthropic/claude-opus-4-1",
        config=GenerateConfig(temperature=0.9),
    )


@task
def swallowing():
    @solver
    def carrying_on():
        async def solve(state, generate):
            with contextlib.suppress(Exception):
                state = await generate(state)
            return state

        return solve

    steps = [use_tools(bash()), carrying_on()]
    return Task(safes(2), solver=steps, scorer=includes(), sandbox="local", time_limit=3)


@task
def mishaps():
    @solver
    def by_the_id():
        async def solve(state, generate):
            state = await generate(state)
            while state.sample_id == "talkative":
                with contextlib.suppress(Exception):
                    state = await generate(state)
            if state.sample_id == "slow":
                await sandbox().exec(["sleep", "60"])
            if state.sample_id == "killed":
                os._exit(1)
            if state.sample_id in ("raises", "timeout"):
                raise (TimeoutError if state.sample_id == "timeout" else KeyError)("no such room")
            return state

        return solve

    @scorer(metrics=[])
    def halves():
        async def score(state, target):
            value = float("nan") if state.sample_id == "unscored" else "P"
            return Score(value={"half": value, "stars": 4}, explanation="Half is right.")

        return score

    names = ("fine", "killed", "raises", "slow", "talkative", "timeout", "unscored")
    return Task(
        [Sample(name, id=name) for name in names],
        solver=by_the_id(),
        scorer=[halves(), includes()],
        sandbox="local",
        time_limit=2,
    )


@task
def shuffled(briefing):
    samples = [
        Sample([ChatMessageUser(content=f"Which is {n}?")], [str(n), "x", "y", "z"], "A")
        for n in range(3)
    ]
    for sample in samples:
        sample.metadata = {"version": os.environ.get("ANSWERS_VERSION")}
    dataset = MemoryDataset(samples)
    dataset.shuffle()
    dataset.shuffle_choices()
    random.SystemRandom().shuffle(dataset.samples)
    return Task(dataset, solver=[system_message(briefing), multiple_choice()], scorer=choice())


@task
def hanging(report):
    @solver
    def waiting():
        async def solve(state, generate):
            state = await generate(state)
            if state.output.completion == "go":
                script = 'echo "$$ $PPID $PWD" > "$0.new"; mv "$0.new" "$0"; exec sleep 600'
                await sandbox().exec(["sh", "-c", script, str(Path(report))])
            return state

        return solve

    return Task(safes(2), solver=waiting(), scorer=includes(), sandbox="local")
