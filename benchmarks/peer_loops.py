"""A study's work done without the harness. Prints the CPU seconds of the loop alone.

python -m benchmarks.peer_loops bare|inspect STUDY URL CONCURRENCY
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from skillrc.executors import Reply, Request
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Transcript
from skillrc.study.design import Design


def bare(folder: StudyFolder, url: str, concurrency: int) -> float:
    """Sends the study's requests, and does nothing with the replies."""
    import openai

    prompts = iter([pair for it in folder.reader(Transcript) for pair in it.messages()])
    client = openai.AsyncOpenAI(base_url=url, api_key="unused")
    create = client.chat.completions.create

    async def work() -> None:
        for system, user in prompts:
            messages: Any = [
                {"role": "system", "content": system},
                {"role": "user", "content": user},
            ]
            await create(
                model="gpt-6-luna",
                messages=messages,
                temperature=0,
                max_completion_tokens=256,
                reasoning_effort="none",
            )

    async def run() -> None:
        await asyncio.gather(*(work() for _ in range(concurrency)))
        await client.close()

    started = time.process_time()
    asyncio.run(run())
    return time.process_time() - started


def inspect(folder: StudyFolder, url: str, concurrency: int) -> float:
    """Plays the study's episodes as an Inspect AI task, with our player on our engine."""
    import inspect_ai
    from inspect_ai import dataset, model, solver

    launch = folder.launch(1)
    plan, design = launch.plan, Design.model_validate(launch.design)
    slots = {slot.key: slot for slot in plan.slots()}

    async def ask(request: Request) -> Reply:
        messages: Any = [
            model.ChatMessageSystem(content=request.system),
            model.ChatMessageUser(content=request.user),
        ]
        return Reply((await model.get_model().generate(messages)).completion)

    calls: Any = SimpleNamespace(ask=ask)

    async def play(state: Any, generate: Any) -> Any:
        slot = slots[state.sample_id]
        skill = plan.block(plan.cells[slot.cell].sent[slot.task])
        played = await design.player(design.cells[slot.cell]).play(
            plan.tasks[slot.task], skill, calls
        )
        state.metadata["score"] = played.score
        return state

    task = inspect_ai.Task(
        dataset=[dataset.Sample(input="play", id=key) for key in slots],
        solver=solver.solver(name="react")(lambda: play)(),
    )
    served = model.get_model("openai-api/local/simulated", base_url=url, api_key="unused")
    with tempfile.TemporaryDirectory() as logs:
        started = time.process_time()
        (log,) = inspect_ai.eval(
            task,
            model=served,
            max_connections=concurrency,
            temperature=0,
            max_tokens=256,
            display="none",
            log_dir=logs,
        )
        assert log.status == "success", log.error
        return time.process_time() - started


if __name__ == "__main__":
    name, study, address, in_flight = sys.argv[1:]
    loop = {"bare": bare, "inspect": inspect}[name]
    print(loop(StudyFolder(Path(study)), address, int(in_flight)))
