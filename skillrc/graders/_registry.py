"""Finds the grader that `env.grader` names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skillrc._base.errors import InputError, suggest
from skillrc._base.objects import OBJECT
from skillrc._base.settings import build
from skillrc.graders._function import load_users_grader
from skillrc.graders._protocol import Grader

_GENERAL = {
    "exact": "_text.Exact",
    "contains": "_text.Contains",
    "regex": "_text.Regex",
    "f1": "_text.F1",
    "anls": "_text.Anls",
    "choice": "_choice.Choice",
    "numeric": "_numeric.Numeric",
    "math": "_math.Math",
    "judge": "_judge.Judged",
    "rubric": "_rubric.Rubric",
    "command": "_command.Command",
}

_OF_BENCHMARKS = {
    "hotpotqa": "benchmarks._hotpotqa.HotpotQA",
    "ifbench": "benchmarks._ifbench._grader.IFBench",
    "wtq": "benchmarks._wtq.WikiTableQuestions",
    "chemllmbench": "benchmarks._chemllmbench.ReactionProduct",
    "hover": "benchmarks._hover.Verdict",
    "officeqa": "benchmarks._officeqa.OfficeQa",
    "searchqa": "benchmarks._searchqa.SearchQa",
}


def load_grader(name: str, options: Mapping[str, Any], home: Path | None = None) -> Grader:
    """A grader's file is sought in the current folder, and then in `home`."""
    if OBJECT.fullmatch(name):
        return load_users_grader(name, options, home)
    if name.endswith(".py"):
        raise InputError(f"Name the function too, as in env.grader={name}:grade")
    known = _GENERAL | _OF_BENCHMARKS
    if name not in known:
        raise InputError(f"There is no env.grader={name}. {suggest(name, known)}")
    grader: Grader = build("env.grading", {**options, "_target_": f"skillrc.graders.{known[name]}"})
    return grader
