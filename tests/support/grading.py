"""Runs a grader as a study would, without one."""

import asyncio
import json
import re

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


def fenced_parts(message):
    return {
        name: text for name, _, text in re.findall(r"<<<(\w+) (\w+)\n(.*?)\n\2>>>", message, re.S)
    }


def judge_of_sums(message):
    """A sound judge in each role, which takes the first number in a reply as its answer."""
    parts = fenced_parts(message)
    answer = next(iter(re.findall(r"\d+", parts.get("REPLY", ""))), None)
    if "QUESTION" in parts:
        return json.dumps({"answer": answer})
    is_right = answer == parts.get("REFERENCE")
    if "The criteria:" in message:
        return json.dumps({"criteria": [{"number": 1, "reason": "Compared.", "met": is_right}]})
    return json.dumps({"answer": answer, "reason": "Compared.", "correct": is_right})
