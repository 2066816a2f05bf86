"""Runs a grader as a study would, without one."""

import asyncio

from skillrc.executors import Reply
from skillrc.graders import Attempt, Problem
from skillrc.graders.registry import load_grader


def problem(*answers, prompt="The question?", **fields):
    return Problem("t7", prompt, answers, **fields)


def grade(name, task, reply, judge=None, workspace=None, **options):
    task = problem(task) if isinstance(task, str) else task
    grader = load_grader(name, options)
    grader.check(task)
    return asyncio.run(grader.grade(task, Attempt(reply, workspace), judge))


def identity(name, task, **options):
    return load_grader(name, options).identity(task)


class ScriptedJudge:
    def __init__(self, *replies):
        self.replies, self.requests = replies, []

    async def __call__(self, request):
        self.requests.append(request)
        reply = self.replies[min(len(self.requests), len(self.replies)) - 1]
        return Reply(reply) if isinstance(reply, str) else reply
