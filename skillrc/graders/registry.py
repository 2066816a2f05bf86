"""Finds the grader that `env.grader` names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skillrc.base.errors import InputError, suggest
from skillrc.base.settings import OBJECT, build, imported
from skillrc.graders.function import load_users_grader
from skillrc.graders.protocol import Grader

GRADERS = {
    "exact": "text.Exact",
    "contains": "text.Contains",
    "regex": "text.Regex",
    "f1": "text.F1",
    "anls": "text.Anls",
    "choice": "choice.Choice",
    "numeric": "numeric.Numeric",
    "math": "math.Math",
    "judge": "judge.Judged",
    "rubric": "rubric.Rubric",
    "expectations": "expectations.Expectations",
    "preference": "preference.Preference",
    "promptfoo": "assertions.Assertions",
    "command": "command.Command",
    "hotpotqa": "benchmarks.short_answers.HotpotQA",
    "ifbench": "benchmarks.ifbench.IFBench",
    "wtq": "benchmarks.wtq.WikiTableQuestions",
    "chemllmbench": "benchmarks.short_answers.ReactionProduct",
    "hover": "benchmarks.short_answers.Verdict",
    "officeqa": "benchmarks.officeqa.OfficeQa",
    "searchqa": "benchmarks.short_answers.SearchQa",
}


def load_grader(name: str, options: Mapping[str, Any], home: Path | None = None) -> Grader:
    """The grader of this name. A user's file is sought in the current folder, then in `home`."""
    if OBJECT.fullmatch(name):
        return load_users_grader(name, options, home)
    if name.endswith(".py"):
        raise InputError(f"Name the function too, as in env.grader={name}:grade")
    if name not in GRADERS:
        raise InputError(f"There is no env.grader={name}. {suggest(name, ['auto', *GRADERS])}")
    target = f"skillrc.graders.{GRADERS[name]}"
    grader: Grader = build("env.grading", {**options, "_target_": target})
    return grader


def can_settle(name: str) -> bool:
    """Whether this is one of our graders that has a judge read unsure replies."""
    return name in GRADERS and imported("env.grader", f"skillrc.graders.{GRADERS[name]}").can_settle
