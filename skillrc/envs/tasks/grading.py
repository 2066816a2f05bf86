"""Chooses the grader that suits the tasks, and checks that it tells right answers from wrong."""

import asyncio
import re
import statistics
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from skillrc.base.errors import InputError
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.columns import LETTERS
from skillrc.envs.tasks.loading import Loaded
from skillrc.envs.tasks.rows import Draft
from skillrc.envs.tasks.table import shown
from skillrc.executors.protocol import Reply, Request
from skillrc.graders.expectations import Expectations
from skillrc.graders.protocol import Attempt, Grade, Grader, GraderError, Problem
from skillrc.graders.registry import load_grader

AUTO = "auto"
COMPARING = ("exact", "contains", "f1", "anls", "choice", "numeric", "math")
"""The graders that compare a reply with an answer by rule, for free."""

_USUAL_LABELS = ({"yes", "no", "maybe"}, {"true", "false"}, {"y", "n"})
_MOST_LABELS = 12
_LABEL_WORDS = 4
_TASKS_A_LABEL = 3
_LONGEST_TEXT_WORDS = 30
_PADDED = re.compile(r"0\d+")
_TEX = re.compile(
    r"\\(?:[dt]?frac|sqrt|pi|infty|[lc]?dots?|times|text|left|begin|circ|binom|log|ln|sin|cos|pm)"
    r"(?![a-z])|[\w)}]\^[-\d{(a-z]|sqrt\(|[√π]|\$[a-z\d]\$"
)
# As in 2x+1. A flat or a part may have such a number too, so one alone tells nothing.
_TERM = re.compile(r"(?<![\w-])-?\d+[a-z] ?[-+=] ?\d")
_TERM_SHARE = 0.25
_DOTTED = re.compile(r"\d{1,9}(?:\.(0|[1-9]\d{0,8}))?")
_VERSION = re.compile(r"\bversions?\b", re.I)
_HIGHEST_MINOR = 30
_JOINED_LETTERS = re.compile(r"[A-Z]+|\W*[A-Za-z](?:\W+(?:and |then )?[A-Za-z])*\W*")
_WORD = re.compile(r"(?<![\\a-zA-Z])(?!sqrt|sin|cos|tan|log)[^\W\d_]{3,}")
_MOSTLY = 0.8
_CHECKED, _CROSSED, _FEWEST_CROSSED = 100, 20, 4


def choose_grader(loaded: Loaded) -> str:
    drafts = [it for it in loaded.drafts.values() if it.answers]
    if not drafts:
        return "exact"
    if all(it.choices and not it.numbers_its_choices for it in drafts):
        return _for_options(loaded, drafts)
    answers = {answer for it in drafts for answer in it.answers}
    starts = ((it.is_worked, it.prompt[:2000]) for it in drafts)
    signs = sum(bool(worked or _TEX.search(it) or _TERM.search(it)) for worked, it in starts)
    is_maths = 2 * signs > len(drafts)
    if has_only_numbers(loaded):
        # Outside mathematics, 007 is a code and not 7.
        is_code = any(map(_PADDED.fullmatch, answers)) or _are_versions(answers, drafts)
        return "exact" if is_code and not is_maths else "numeric"
    if _has_own_options(loaded):
        return _for_options(loaded, drafts)
    # Dates and part numbers would pass for sums, so formulas need a sign that they are meant.
    formulas = sum(bool(_TEX.search(it) or not _WORD.search(it)) for it in answers)
    has_terms = sum(bool(_TERM.search(it)) for it in answers) > _TERM_SHARE * len(answers)
    is_meant = is_maths or has_terms or any(map(_TEX.search, answers))
    if formulas >= _MOSTLY * len(answers) and is_meant:
        return "math"
    if _labels(loaded):
        return "choice"
    words = statistics.median(min(len(it.split()) for it in draft.answers) for draft in drafts)
    if words > _LONGEST_TEXT_WORDS:
        raise InputError(
            f"The answers of {loaded.table.name} have about {words:.0f} words, and a right reply "
            "will hardly have the same. Add env.grader=judge judge=gpt, or env.grader=f1 for "
            "shared words, or env.grader=exact."
        )
    return "exact"


def _for_options(loaded: Loaded, drafts: Sequence[Draft]) -> str:
    """The grader of tasks with options: choice, unless their order counts, which it ignores."""
    named = list(map(_letters_named, drafts))
    unsorted = [draft for draft, it in zip(drafts, named, strict=True) if it != sorted(it)]
    is_one_set = named[1:] and named[0][1:] and len({*map(frozenset, named)}) == 1
    if not (unsorted or is_one_set):
        return "choice"
    # Under exact, any one item of a list would do.
    if listed := next((it for it in (*unsorted, *drafts) if it.answers[1:]), None):
        raise InputError(
            f"{loaded.table.where(listed.index)} may ask for the options in an order. If so, write "
            f'each answer as one text, such as "{", ".join(_letters_named(listed))}". If any order '
            "is right, add env.grader=choice."
        )
    return "exact"


def _letters_named(draft: Draft) -> list[str]:
    """The letters of the options that a task's answer names, in its order."""
    letters = []
    for answer in draft.answers:
        if answer in draft.choices:
            letters.append(LETTERS[draft.choices.index(answer)])
        elif _JOINED_LETTERS.fullmatch(answer):
            letters += re.findall("[A-Z]", re.sub("AND|THEN", "", answer.upper()))
    are_options = {*letters} <= {*LETTERS[: len(draft.choices) or _MOST_LABELS]}
    return [*dict.fromkeys(letters)] if are_options else []


def _are_versions(answers: Collection[str], drafts: Sequence[Draft]) -> bool:
    """Whether 3.1 and 3.10 are both among the answers, and do not look like amounts."""
    found = [it for it in map(_DOTTED.fullmatch, answers) if it]
    has_twins = any(it[1] not in (None, "0") and f"{it[0]}0" in answers for it in found)
    if not has_twins or len(found) < len(answers):
        return False
    is_said = 2 * sum(bool(_VERSION.search(it.prompt[-2000:])) for it in drafts) > len(drafts)
    return is_said or all(int(it[1] or 0) <= _HIGHEST_MINOR for it in found)


def has_only_numbers(loaded: Loaded) -> bool:
    answers = {answer for it in loaded.drafts.values() for answer in it.answers}
    return _fits("numeric", (Problem("", "", (it,)) for it in answers))


def settings_from(loaded: Loaded, grader: str, named: Grader) -> dict[str, Any]:
    """The settings of choice, expectations or promptfoo that follow from the tasks."""
    if isinstance(named, Expectations):
        problems = map(loaded.problem, loaded.tasks)
        return {"judged": any(named.read(it)[1] != named.rules(it) for it in problems)}
    if grader == "promptfoo":
        kinds = (it["type"] for row in loaded.table.rows for it in row["assert"])
        return {"judged": any(it.endswith("llm-rubric") for it in kinds)}
    labels = _labels(loaded)
    return {"choices": labels} if labels and not _has_own_options(loaded) else {}


def _has_own_options(loaded: Loaded) -> bool:
    return _fits("choice", (it for it in map(loaded.problem, loaded.tasks) if it.answers))


def _fits(name: str, problems: Iterable[Problem]) -> bool:
    grader = load_grader(name, {})
    try:
        for problem in problems:
            grader.check(problem)
    except InputError:
        return False
    return True


def _labels(loaded: Loaded) -> list[str]:
    """The few answers that all the tasks choose from, if it is so."""
    drafts = [it for it in loaded.drafts.values() if it.answers]
    labels = {it.casefold(): it for it in sorted({it.answers[0] for it in drafts})}
    if len(labels) < 2 or any(it.choices or it.answers[1:] for it in drafts):
        return []
    if any(labels.keys() <= it for it in _USUAL_LABELS):
        return [*labels.values()]
    if labels.keys() <= {*LETTERS[:10].lower()}:
        # From A on, so that each letter stands in its own place.
        return [*LETTERS[: max(LETTERS.index(max(labels).upper()) + 1, 4)]]
    is_short = all(len(it.split()) <= _LABEL_WORDS for it in labels)
    is_closed = len(labels) <= min(_MOST_LABELS, len(drafts) / _TASKS_A_LABEL)
    return [*labels.values()] if is_short and is_closed else []


def confirm_tells_apart(grader: Grader, name: str, loaded: Loaded, tasks: Sequence[Task]) -> None:
    """Raises unless, in a sample, a task's own answer scores 1 and other answers mostly do not."""
    sample = tasks[:: -(-len(tasks) // _CHECKED) or 1]
    # In a thread, since a notebook has an event loop running.
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(asyncio.run, _probe(grader, name, loaded, sample)).result()
        except GraderError as error:
            raise InputError(str(error)) from None


async def _probe(grader: Grader, name: str, loaded: Loaded, tasks: Sequence[Task]) -> None:
    async def grade(problem: Problem, reply: str) -> Grade:
        return await grader.grade(problem, Attempt(reply), _no_judge)

    problems = list(map(loaded.problem, tasks))
    rights = [grader.solution(it) or "" for it in problems]
    for task, problem, right in zip(tasks, problems, rights, strict=True):
        if (own := await grade(problem, right)).score < 1:
            raise InputError(
                f"{loaded.where(task)}: its own answer {shown(right)} scores {own.score:g} under "
                f"env.grader={name}. Mend the answer or env.grading, or choose another grader."
            )
        for wrong in _wrong_options(problem) if name != "choice" else ():
            if (await grade(problem, wrong)).score >= 1:
                raise InputError(
                    f"{loaded.where(task)}: the wrong option {shown(wrong)} scores 1 under "
                    f"env.grader={name}. Use env.grader=choice."
                )
    crossed = []
    for n, (task, problem) in enumerate(zip(tasks[:_CROSSED], problems, strict=False)):
        accepted = {it.casefold() for it in (rights[n], *problem.answers)}
        others = (it for it in rights[n + 1 :] + rights[:n] if it.casefold() not in accepted)
        if other := next(others, None):
            crossed.append((task, other, (await grade(problem, other)).score >= 1))
    passed = [it for it in crossed if it[2]]
    if len(crossed) >= _FEWEST_CROSSED and 2 * len(passed) > len(crossed):
        task, other, _ = passed[0]
        raise InputError(
            f"Under env.grader={name}, {len(passed)} of {len(crossed)} tasks accept another task's "
            f"answer. {loaded.where(task)} accepts {shown(other)}. Make env.grading stricter, or "
            "choose another grader."
        )


def _wrong_options(problem: Problem) -> list[str]:
    """The wrong options as a model would quote them, if the answers name the right ones."""
    options = zip(LETTERS, problem.choices, strict=False)
    wrong = [f"{n}) {text}" for n, text in options if not {n, text} & {*problem.answers}]
    return wrong if len(wrong) < len(problem.choices) else []


async def _no_judge(request: Request) -> Reply:
    raise GraderError("A grader that compares by rule asked for a judge.")
