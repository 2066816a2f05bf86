"""Asks again, a few times, when a reply is malformed."""

from skillrc.agent._parser import answer_of
from skillrc.agent._player import Ask
from skillrc.evolve._errors import UnfinishedError
from skillrc.evolve.distill._questions import SYSTEM, MalformedError, Question
from skillrc.executors._protocol import ContextOverflowError, ExecutorError, Request

ATTEMPTS = 3


async def insist(question: Question, ask: Ask) -> list[str]:
    prompt = question.prompt
    for _ in range(ATTEMPTS):
        try:
            reply = await ask(Request(SYSTEM, prompt))
        except ContextOverflowError:
            raise UnfinishedError(
                f"The request for {question.subject} is too long for the distiller. Lower "
                "--examples, or name one with a larger window, as with distiller=gpt."
            ) from None
        except ExecutorError as error:
            raise UnfinishedError(f"{error} The same command again resumes.") from None
        try:
            if reply.refused:
                raise MalformedError("was a refusal")
            if reply.truncated:
                raise MalformedError("was cut off by the token limit")
            return question.read(answer_of(reply.text))
        except MalformedError as error:
            problem = str(error)
        # At temperature 0, only another prompt gets another reply.
        prompt += f"\n\nAn earlier reply {problem}. Be brief, and keep to the form."
    raise UnfinishedError(
        f"Asked {ATTEMPTS} times for {question.subject}, the distiller gave nothing usable. Its "
        f'last reply {problem}: "{" ".join(reply.text.split())[:200]}". '
        f"{'Raise distiller.max_tokens, or name' if reply.truncated else 'Name'} a stronger "
        "model, as with distiller=gpt, or leave this representation out."
    )
