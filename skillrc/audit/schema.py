"""The effects that an audit estimates, and the types of its `results.json`.

`docs/reference.md` explains each key. This module is cheap to import.
"""

from typing import Any, NotRequired, TypedDict, cast

from skillrc.base.text import listing
from skillrc.report.labels import Note, Row, levels_label

CONTRASTS = {
    "gain": ("true", "none"),
    "context": ("placebo", "none"),
    "content": ("true", "placebo"),
    "coherent_context": ("irrelevant", "none"),
    "relevance": ("true", "irrelevant"),
    "coherence": ("irrelevant", "placebo"),
    "forced_gain": ("forced", "none"),
    "forcing": ("forced", "true"),
}
"""Each effect is the first arm's score less the second's."""
CONTROLS = {"placebo": "the placebo", "irrelevant": "the irrelevant text"}
BARS = {"gain": "none", "content": "placebo", "relevance": "irrelevant"}
"""The effects that the gate can judge, each with the arm that the skill must beat."""
FEW_TASKS = 20
"""With fewer tasks, the question to lead with is whether the skill helps on these very tasks."""
DOUBTS = {
    "cut_reply": "with a reply that was cut",
    "overflow": "that outgrew the context window",
    "call_cap": "that ran out of calls",
    "time_limit": "that ran out of time",
    "empty_reply": "with an empty reply",
    "reading": "that a strict and a lenient reading score differently",
    "unsure_grader": "that the grader was unsure of",
    "missing": "with no score",
    "drift": "that were played later than their task's other arms",
}
"""Each cause of doubt, in words that follow "episodes"."""
OTHER_CONTROL = "other_control"
"""The cause of withholding `content` or `context` where the two controls disagree."""
UNLOADED_CONTROL = "unloaded_control"
"""The cause of withholding the effects of a control that was loaded less often than the skill."""
_REASONS = {
    UNLOADED_CONTROL: "a control was loaded less often than the skill",
    "multiplicity": "what is seen could be luck among so many executors and skills",
    "indecision": "the judge's choice too often turns on the order",
    "few_clusters": "the tasks have too few clusters to speak of others",
    "narrow_bootstrap": "too few tasks differ for a bootstrap",
}
SIGNS = {"help": 1, "neutral": 0, "hurt": -1}
"""The names of a task's gain in the transport map."""
_BY_SKILL = ("means", "effects", "gaps", "breakdowns", "transport", "changes", "noise")


class _Located(TypedDict):
    where: NotRequired[dict[str, str]]
    """The level of each swept factor. Absent if none is swept."""


class Withheld(TypedDict):
    """Why a row is `undecided` although its interval, or its episodes in doubt, could say more."""

    cause: str
    message: str


INDECISION: Withheld = {
    "cause": "indecision",
    "message": "Too many duels are ties only because the judge's two orders disagree, which does "
    "not show that the works are as good. A more capable judge settles it from the stored replies: "
    "add judge.model=NAME to the command.",
}


class Mean(_Located):
    """One cell: an executor's means over the tasks, in one arm."""

    executor: str
    content: str
    mean: NotRequired[float]
    """Absent where the effects are preferences."""
    success: NotRequired[float]
    steps: NotRequired[float]
    tokens: NotRequired[float]
    cost: NotRequired[float]
    invalid_actions: NotRequired[float]
    skill_tokens: NotRequired[float]
    episodes: int
    tasks: int
    in_doubt: NotRequired[dict[str, int]]
    """The number of episodes in doubt, by cause."""


class TheseTasks(TypedDict):
    """An effect on the very tasks that were played, which says nothing of others."""

    verdict: str
    p: float
    """Two-sided, by a randomisation test within tasks."""
    low: float
    high: float
    counted_once: int
    """The number of tasks whose repeats only repeated themselves."""
    small: NotRequired[bool]
    withheld: NotRequired[Withheld]


class Effect(_Located):
    """A paired difference with its 95% interval."""

    effect: str
    executor: str
    estimate: float
    low: float
    high: float
    se: float
    p: float
    tasks: int
    verdict: NotRequired[str]
    reading: NotRequired[str]
    """In place of a verdict, for what is neither good nor bad: a gap, a measure, a comparison."""
    small: NotRequired[bool]
    """The effect has a direction, and lies within the margin."""
    withheld: NotRequired[Withheld]
    reference: NotRequired[str]
    """For a gap: the executor whose effect is subtracted."""
    versus: NotRequired[dict[str, str]]
    """For a comparison: the levels whose effect is subtracted."""
    no_worse: NotRequired[bool]
    """For a comparison: a loss as large as the margin is ruled out, and no loss is shown."""
    measure: NotRequired[str]
    outcome: NotRequired[str]
    by: NotRequired[str]
    """For a breakdown: the column of which `level` is a value."""
    level: NotRequired[str]
    exploratory: NotRequired[bool]
    bounds: NotRequired[list[float]]
    """The estimate over all tasks, had the episodes in doubt gone worst and best."""
    look: NotRequired[int]
    top_up: NotRequired[int]
    """The look, or the top-up, whose level the row has."""
    fresh_study: NotRequired[dict[str, int | None]]
    top_up_size: NotRequired[dict[str, int | None]]
    """The same sizes for this study, if it grows: its tasks so far are part of them."""
    these_tasks: NotRequired[TheseTasks]
    """On each row of `effects`, except in the file of an earlier release."""


class Rate(TypedDict):
    """How often the skill was loaded on some tasks. The rate is None if no episode says."""

    rate: float | None
    low: float | None
    high: float | None
    loaded: int
    episodes: int
    """Those that say whether it was loaded. `unknown` counts the other scored ones."""
    unknown: int
    tasks: int
    bounds: NotRequired[list[float]]
    """The rate, had none and had all of the unknown episodes loaded it."""


class Loading(_Located, Rate):
    """One cell, on the tasks that should trigger the skill."""

    executor: str
    content: str
    seldom: NotRequired[bool]
    false_triggers: NotRequired[Rate]
    against_true: NotRequired[Row]
    """For a control that is shown to load at another rate: the paired difference."""


class Changes(_Located):
    """How many tasks score higher, lower and the same with the skill."""

    executor: str
    repaired: int
    broken: int
    tied: int
    exploratory: bool


class Conclusion(_Located):
    sentence: str
    gate: NotRequired[str]
    second_gate: NotRequired[str]
    moderation: NotRequired[bool]
    diagnosis: NotRequired[dict[str, str]]
    """By executor, what the forced arm points to: the `description` or the `body`."""


class Answer(TypedDict):
    question: str
    answer: str


class ExecutorTotals(TypedDict):
    """Counts and cost over all of an executor's episodes. None means unknown."""

    executor: str
    simulated: bool
    models: list[str]
    episodes: int
    ends: dict[str, int]
    calls: int | None
    prompt_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    tokens: int | None
    cost: float | None
    cached_share: float | None


class Method(TypedDict):
    """The analysis plan that was used."""

    margin: float
    interval: str
    resample: str
    weights: str
    rule: str
    resamples: int
    trust: list[str]
    seed: int
    frozen: bool


class Results(TypedDict):
    format: int
    tasks: int
    complete: bool
    conclusions: list[Conclusion]
    """One for each combination of the swept factors' levels."""
    means: list[Mean]
    effects: list[Effect]
    gaps: list[Effect]
    success: list[Effect]
    measures: list[Effect]
    breakdowns: list[Effect]
    subset: list[Effect]
    comparisons: list[Effect]
    pools: list[Row]
    loading: NotRequired[list[Loading]]
    """Absent only from the file of an earlier release."""
    changes: list[Changes]
    noise: list[Row]
    difficulty: list[Row]
    transport: list[Row]
    footprint: list[Row]
    executors: list[ExecutorTotals]
    analysis: Method
    stopping: Row | None
    sources: list[dict[str, str]]
    warnings: list[Note]
    next_step: NotRequired[dict[str, str]]
    """A `message` on what to run next, if a verdict is undecided."""
    top_ups: NotRequired[list[Row]]
    preferences: NotRequired[list[Row]]
    """Only where the effects are preferences: how the duels of each went."""
    judges: NotRequired[list[Row]]
    questions: NotRequired[list[Answer]]
    feasibility: NotRequired[list[Row]]
    support: NotRequired[list[Row]]


def why_withheld(cause: str) -> str:
    """A clause for a conclusion."""
    if cause in _REASONS:
        return _REASONS[cause]
    return f"episodes {DOUBTS.get(cause, 'in doubt')} could decide it"


def audited_levels(results: Results) -> list[dict[str, str]]:
    """The levels that have a control, if only some do. The others are then mere baselines."""
    controls = (it for it in results["means"] if it["content"] in CONTROLS)
    found = list({str(it.get("where")): it.get("where", {}) for it in controls}.values())
    return found if len(found) < len(results["conclusions"]) else []


def level_names(levels: list[dict[str, str]]) -> str:
    """As in "mine (bm25) and theirs (bm25)"."""
    parts = (levels_label({"where": it}).partition(", ") for it in levels)
    return listing([f"{first} ({rest})" if rest else first for first, _, rest in parts])


def without_baselines(results: Results) -> tuple[Results, str]:
    """The results of the audited levels, and a remark for a caption that names them.

    The rows of a lone level lose their `where`, so that no label repeats it.
    """
    if not (kept := audited_levels(results)):
        return results, ""
    own: dict[str, Any] = dict(results)
    for key in _BY_SKILL:
        rows = (row for row in own[key] if row["where"] in kept)
        own[key] = [{k: v for k, v in it.items() if k != "where" or kept[1:]} for it in rows]
    return cast(Results, own), f" For {level_names(kept)}."
