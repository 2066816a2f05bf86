"""Confirms before a launch, at no cost, that each agent is offered the skill in the right arms."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import NamedTuple

from skillrc.agent.program import AgentProgramPlayer
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.executors.programs import offer
from skillrc.executors.programs.offer import Offer
from skillrc.executors.programs.output import DIALECTS
from skillrc.executors.protocol import Request
from skillrc.sandbox.processes import cpu_slot
from skillrc.store.plan import Plan
from skillrc.study.design import Design


class _Trial(NamedTuple):
    """An arm with a skill, on one task that stands for all with the same instruction files."""

    who: str
    player: AgentProgramPlayer
    task: int
    request: Request
    is_asked_for: bool
    without: AgentProgramPlayer | None


def confirm_offers(
    design: Design, plan: Plan, name: str, done: Collection[str], say: Callable[[str], None]
) -> None:
    """Check the executor's arms that have not begun. `done` holds the finished episodes' keys."""
    if not (trials := list(_trials(design, plan, name, done))):
        return
    program, keep_in = trials[0].player.program, design.folder.path
    runs = {(it.player, it.task): it.request for it in trials}
    for it in trials:
        if it.without:
            runs[it.without, it.task] = it.without.request(plan.tasks[it.task], (), keep_in)

    async def rehearse(request: Request) -> Offer:
        async with cpu_slot():
            return await offer.offer_of(program, request)

    async def rehearse_all() -> list[Offer]:
        first, *others = runs.values()
        # A program that asks us nothing may take its whole time limit over that.
        if (seen := await rehearse(first)).text is None:
            return [seen, *(Offer(it, None) for it in others)]
        return [seen, *await asyncio.gather(*map(rehearse, others))]

    try:
        offers = dict(zip(runs, asyncio.run(rehearse_all()), strict=True))
    except OSError as error:
        raise InputError(f"{name} could not be started: {error}. Check its install.") from None
    for it in trials:
        arm = offers[it.player, it.task]
        offer.confirm_offered(program, arm, it.who, is_asked_for=it.is_asked_for)
        if it.without:
            none = offers[it.without, it.task]
            offer.confirm_differs_only_in_the_skill(program, arm, none, it.who)
    if any(it.text is None for it in offers.values()):
        say(
            f"Note: {name} sent no request to a server of ours, so it is not confirmed that it is "
            "offered the skill. Its command or settings may fix another address."
        )


def _trials(design: Design, plan: Plan, name: str, done: Collection[str]) -> Iterator[_Trial]:
    instructions_in = cache(offer.instructions_in)
    cells = [
        (cell, planned, player)
        for cell, planned in zip(design.cells, plan.cells, strict=False)
        if cell.levels["executor"] == name
        and isinstance(player := design.player(cell), AgentProgramPlayer)
        and player.program.check_offer
        and DIALECTS[player.program.output].has_skills
    ]
    without = {digest(cell.env): player for cell, _, player in cells if cell.content == "none"}
    seen = set()
    for cell, planned, player in cells:
        groups: dict[str, list[int]] = defaultdict(list)
        requests = {
            index: player.request(task, block, design.folder.path)
            for index, task in enumerate(plan.tasks)
            if (block := plan.block(planned.sent[index]))
        }
        for index in requests:
            groups[instructions_in(player.env.problem(plan.tasks[index]).folder)].append(index)
        asking = {
            n for n, it in requests.items() if offer.asks_for_a_skill(it, player.program.output)
        }
        for group, tasks in groups.items():
            if (player, group) in seen or any(f"{planned.keys[n]}-0" in done for n in tasks):
                continue
            seen.add((player, group))
            index = min(asking.intersection(tasks) or tasks)
            who = f"On {plan.tasks[index].id} with content={cell.content}, {name}"
            none = without.get(digest(cell.env))
            yield _Trial(who, player, index, requests[index], bool(asking), none)
