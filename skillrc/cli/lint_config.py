"""Builds lint's environment and judge from the same configs as a study's."""

import re
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.config.arguments import quote, rewrite
from skillrc.config.compose import compose_design
from skillrc.envs.protocol import Suite
from skillrc.lint.judge import Judge
from skillrc.study.design import Design

_JUDGE_KEY = re.compile(r"\+{0,2}(executors?\.[\w.]+|max_cost|concurrency)")
# An agent's limit suits a command, and not a list of findings.
_REPLY_TOKENS = 1024


def configured_environment(name: str, data: Path | None, split: str | None) -> Suite:
    settings = {"data": data, "split": split}
    given = [f"env.{key}={quote(str(value))}" for key, value in settings.items() if value]
    design = _design([f"env={name}", *given])
    return design.environment(design.cells[0])


def configured_judge(name: str, overrides: list[str]) -> Judge:
    keys = [override.partition("=")[0] for override in overrides]
    for key in keys:
        if not _JUDGE_KEY.fullmatch(key):
            raise InputError(
                f"A judge has no setting {key[:24]}. It takes executor.KEY, max_cost and "
                "concurrency."
            )
    design = _design([f"executor={name}", *overrides])
    if len(design.executors) > 1:
        raise InputError("lint takes one judge. Give one value for each setting.")
    [executor] = design.executors.values()
    if executor.max_tokens and not any(key.endswith(".max_tokens") for key in keys):
        executor = executor.adjusted({"max_tokens": max(executor.max_tokens, _REPLY_TOKENS)})
    return Judge(executor, design.concurrency, design.max_cost)


def _design(arguments: list[str]) -> Design:
    return compose_design([*map(rewrite, arguments)], resumes=False)
