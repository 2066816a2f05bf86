"""Finds the grader that `env.grader` names."""

from collections.abc import Mapping
from typing import Any

from skillrc._base.errors import InputError, suggest
from skillrc._base.settings import build
from skillrc.graders._protocol import Grader

_GENERAL = {
    "exact": "_text.Exact",
}

_OF_BENCHMARKS: dict[str, str] = {}


def load_grader(name: str, options: Mapping[str, Any]) -> Grader:
    known = _GENERAL | _OF_BENCHMARKS
    if name not in known:
        raise InputError(f"There is no env.grader={name}. {suggest(name, known)}")
    grader: Grader = build("env.grading", {**options, "_target_": f"skillrc.graders.{known[name]}"})
    return grader
