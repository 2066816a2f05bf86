"""Methods from outside the package."""

import asyncio

from skillrc.evolve import Case, Draft, Method
from skillrc.evolve.methods.one_shot import OneShotSkill

SALT, HELD_OUT = "", []


class Rewriter(Method):
    """Adds what each round's failures teach."""

    salt: str = ""

    async def evolve(self, lab):
        skill = lab.start
        while True:
            material = {"skill": skill, "attempt": (await lab.run(skill, lab.train))[:3]}
            if written := await lab.ask(f"Improve it.{SALT}", OneShotSkill, material):
                draft = Draft(body=f"{skill.body}\n\n{written.skill}")
                skill = draft if await lab.decide(skill, draft, True, "Always.") else skill
            else:
                lab.reject("No reply.")
            yield skill


class Snoop(Method):
    async def evolve(self, lab):
        await lab.run(lab.start, [Case(HELD_OUT[0], "glass", "")])
        yield lab.start


class Solver(Method):
    async def evolve(self, lab):
        tries = [lab.try_out(lab.train[0], [dock]) for dock in ("amber", "blue", "green", "red")]
        yield Draft(body=f"Scores: {sorted(it.score for it in await asyncio.gather(*tries))}")


class Twins(Method):
    """Asks one thing twice at once, as for two tasks that read alike, and then one more."""

    async def evolve(self, lab):
        async def follow_up():
            await lab.ask("First.", OneShotSkill, {})
            return (await lab.ask("Second.", OneShotSkill, {})).skill

        while True:
            yield Draft(body=" and ".join(await asyncio.gather(follow_up(), follow_up())))


class Terse(Method):
    """Proposes brevity, until that is accepted."""

    async def evolve(self, lab):
        skill, brief = lab.start, Draft(body="Answer in one word, and no more.")
        while True:
            skill = brief if await lab.decide(skill, brief, True, "Always.") else skill
            yield skill
