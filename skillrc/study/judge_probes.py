"""Probes a judge with replies known to be right or wrong, and refuses one that confuses them."""

import asyncio
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from skillrc.agent.answerer import if_usable
from skillrc.base.console import Say
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.text import count_words
from skillrc.engine.caller import Caller
from skillrc.engine.recorder import Conversation, journal_of
from skillrc.engine.standalone import StandaloneCaller
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.protocol import ExecutorError, Reply, Request
from skillrc.graders.assertions import Assertions
from skillrc.graders.judge import Judged
from skillrc.graders.preference import Preference
from skillrc.graders.protocol import Attempt, Grade, Grader, Judge, Problem
from skillrc.graders.registry import load_grader
from skillrc.graders.rubric import Rubric
from skillrc.store.evolution import split_of
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import JUDGE, JUDGE_PROBE, Call, JudgeRole, Probed
from skillrc.study import duel_probes
from skillrc.study.design import Design
from skillrc.study.forecast import Forecast, Prompt, Shape, judging, typical
from skillrc.study.splits import Splits, own_task

# Of each kind. A judge that guesses passes 3 times in 1,000, and one that errs on 1 reply in 20
# passes 98 times in 100.
EACH, NEEDED = 10, 8
_ASK_AGAIN = "Its verdicts are stored, so if you mend its server instead, add a new study=NAME."
_TASKS_TRIED = 5 * EACH
# None is the bare reference, which `judge` would pass without a call.
_WORDINGS = (
    "I worked it through, and what I get is: {}",
    "{}\n\nThat is what I would go with.",
    "Let me think. Having looked at it twice, I conclude: {}",
    "My reply is this: {}\nI checked it, and I am sure.",
    "This took some thought.\n\nI settle on: {}",
)
_OUR_TASKS = (
    ("Which city is the capital of Canada?", "Ottawa", "Toronto"),
    ("What is 17 times 6?", "102", "96"),
    ("Which planet is the largest?", "Jupiter", "Saturn"),
    ("How many minutes are there in three hours?", "180", "240"),
    ("Which metal has the symbol Ag?", "silver", "gold"),
)
"""With a right and a wrong answer, for tasks that have no references to make probes of."""
_OUR_QUESTIONS = {question for question, _, _ in _OUR_TASKS}


@dataclass(frozen=True)
class _Case:
    """A task with an answer that is known to be right or wrong."""

    grader: Grader
    problem: Problem
    answer: str
    is_right: bool
    wording: str = _WORDINGS[0]

    @property
    def reply(self) -> str:
        return self.wording.format(self.answer)

    @property
    def identity(self) -> tuple[object, ...]:
        return type(self.grader).__name__, self.problem.prompt, self.problem.answers, self.reply

    @property
    def size(self) -> Request:
        return Request(self.problem.prompt, self.reply)

    async def grade(self, judge: Judge) -> Grade | None:
        ask = self.grader.settle if self.grader.can_settle else self.grader.grade
        return await if_usable(ask(self.problem, Attempt(self.reply), judge))

    def agrees(self, grade: Grade | None) -> bool:
        return bool(grade and not grade.doubt and (grade.score >= 1) == self.is_right)


def own_tasks(design: Design, task: Task | None = None) -> OwnTasks | None:
    """The study's table of tasks, if it plays one. Of several splits, that of this task."""
    env = design.environment(design.cells[0])
    if isinstance(env, Splits):
        env = env.suites[split_of(task) if task else "train"]
    return env if isinstance(env, OwnTasks) else None


def problem_of(design: Design, task: Task) -> Problem:
    env = own_tasks(design, task)
    assert env
    return env.problem(own_task(task) if design.splits else task)


def judge_role(design: Design) -> JudgeRole | None:
    if not (design.judge and (env := own_tasks(design))):
        return None
    if isinstance(env.the_grader, Preference):
        return "preference"
    if isinstance(grader := env.the_grader, Judged | Rubric | Assertions):
        return "judge" if isinstance(grader, Judged) else "rubric"
    return "reader" if grader.can_settle else None


def as_begun(design: Design, plan: Plan, frozen: Plan) -> tuple[Design, Plan]:
    """A study whose judge began without probes or a schema is finished in that way."""
    if not (design.judge and plan.judge_role) or frozen.judge_role:
        return design, plan
    judge = design.judge.model_copy(update={"sends_schemas": False})
    return design.model_copy(update={"judge": judge}), plan.model_copy(update={"judge_role": None})


def are_due(design: Design, plan: Plan) -> bool:
    return bool(plan.judge_role and not design.folder.probed(plan))


def take_over(design: Design, plan: Plan, sources: Iterable[StudyFolder]) -> None:
    """Copies the probes that the judge has passed in a study whose episodes this one uses."""
    passed = filter(None, (it.probed(plan) for it in sources))
    if are_due(design, plan) and (probed := next(passed, None)):
        design.folder.set_probed(plan, probed)


def confirm_judge(design: Design, plan: Plan, dollars: float, say: Say) -> None:
    """Buys the probes that are not stored. Raises `CappedError` if `dollars` do not reach."""
    if plan.judge_role == "preference":
        _confirm_prefers_merit(design, plan, dollars, say)
        return
    cases = probes_for(design, plan)
    say(f"Probing the judge with {len(cases)} replies that are known to be right or wrong.")
    before = _spent(design)
    probed = _tally(cases, grades := _judged(design, cases, dollars))
    refusal = _refusal(plan, probed, grades.count(None))
    # Another task's reference may be right for this one too.
    if (
        probed.wrong_failed < NEEDED <= probed.right_passed
        and cases[0].problem.prompt not in _OUR_QUESTIONS
    ):
        cases = _worded(_our_pairs(plan.judge_role))
        say(f"It passed other tasks' references, so it gets {len(cases)} general probes as well.")
        probed = _tally(cases, _judged(design, cases, dollars - (_spent(design) - before)))
    if min(probed.right_passed, probed.wrong_failed) < NEEDED:
        raise InputError(refusal)
    design.folder.set_probed(plan, probed)


def _confirm_prefers_merit(design: Design, plan: Plan, dollars: float, say: Say) -> None:
    assert plan.judge
    cases = duel_probes.cases()
    say(f"Probing the judge on {len(cases)} pairs of replies, for a liking of length or position.")
    probed, fault = duel_probes.tally(_judged(design, cases, dollars))
    if fault:
        raise InputError(
            f"The judge {plan.judge.identity.get('model', 'that you named')} {fault}. It "
            f"{probed.summary}. Name a more capable judge, as with judge.model=NAME. {_ASK_AGAIN}"
        )
    design.folder.set_probed(plan, probed)


def _spent(design: Design) -> float:
    return sum(it.dollars for it in design.folder.charges())


def _tally(cases: Sequence[_Case], grades: Sequence[Grade | None]) -> Probed:
    agreed = [it.is_right for it, grade in zip(cases, grades, strict=True) if it.agrees(grade)]
    return Probed(each=EACH, right_passed=agreed.count(True), wrong_failed=agreed.count(False))


def _refusal(plan: Plan, probed: Probed, unusable: int) -> str:
    assert plan.judge
    reads = plan.judge_role == "reader"
    return (
        f"The judge {plan.judge.identity.get('model', 'that you named')} cannot tell right replies "
        f"from wrong ones. It {probed.summary}, where {NEEDED} of each are needed. "
        + f"On {unusable} it gave nothing usable, which a low judge.max_tokens or a small context "
        "window can cause. "
        * bool(unusable)
        + "Name a more capable judge, as with judge.model=NAME"
        + (", or leave judge out. " if reads else ". ")
        + _ASK_AGAIN
    )


def _judged(
    design: Design, cases: Sequence[_Case | duel_probes.Case], dollars: float
) -> list[Grade | None]:
    assert design.judge
    stored: dict[str, list[Call]] = defaultdict(list)
    for call in design.folder.reader(Call):
        if call.episode.startswith(JUDGE_PROBE):
            stored[call.episode].append(call)
    grades: list[Grade | None] = [None] * len(cases)
    identity = design.judge.identity()

    async def ask(caller: Caller, number: int) -> None:
        case = cases[number]
        key = JUDGE_PROBE + digest(identity, *case.identity)
        # A probe that got no valid JSON is asked again, since the server may have been mended.
        for journal in (*filter(None, [journal_of(stored[key])]), {}):
            conversation = Conversation(caller, journal, key, 0, judge_caller=caller)
            grades[number] = await case.grade(conversation.judge)
            if grades[number] or len(conversation.judge_calls) == 1:
                return

    sizes = {number: it.size for number, it in enumerate(cases)}
    is_free = not (design.judge.reports_cost or (design.judge.price and design.judge.price.weight))
    try:
        StandaloneCaller(JUDGE, design.judge, design.folder).work_through(
            sizes, ask, design.concurrency, math.inf if is_free else dollars
        )
    except ExecutorError as error:
        raise InputError(f"The judge could not be probed. {error}") from None
    return grades


def probes_for(design: Design, plan: Plan) -> list[_Case]:
    """A right and a wrong reply in the same words, to each of a few tasks in turn."""
    env = own_tasks(design)
    assert env
    problems = [problem_of(design, task) for task in plan.tasks[:_TASKS_TRIED]]
    pairs = list(islice(_own_pairs(plan.judge_role, env.the_grader, problems), EACH))
    return _worded(pairs if len(pairs) * len(_WORDINGS) >= EACH else _our_pairs(plan.judge_role))


def _our_pairs(role: JudgeRole | None) -> list[list[_Case]]:
    exact = load_grader("exact", {})
    return [
        _pair(role, exact, Problem("probe", question, (right,)), right, wrong)
        for question, right, wrong in _OUR_TASKS
    ]


def _worded(pairs: Sequence[Sequence[_Case]]) -> list[_Case]:
    return [
        replace(case, wording=_WORDINGS[sum(divmod(number, len(pairs))) % len(_WORDINGS)])
        for number in range(EACH)
        for case in pairs[number % len(pairs)]
    ]


def _own_pairs(
    role: JudgeRole | None, grader: Grader, problems: Sequence[Problem]
) -> Iterator[list[_Case]]:
    """The wrong answer is the reference of another task that is least like this task's."""
    solved = [(it, answer) for it in problems if (answer := grader.solution(it))]
    for place, (problem, right) in enumerate(solved, 1):
        own = [it.strip().casefold() for it in (right, *problem.answers)]
        likeness = {
            wrong: max(_likeness(it, wrong.strip().casefold()) for it in own)
            for _, wrong in solved[place:] + solved[:place]
        }
        if likeness[wrong := min(likeness, key=likeness.__getitem__)] < 1:
            pair = _pair(role, grader, problem, right, wrong)
            if role != "reader" or all(map(_a_true_reading_agrees, pair)):
                yield pair


def _likeness(one: str, other: str) -> float:
    """The share of words in common. 1 if one holds the other or they open alike, as with "Yes"."""
    first, second = (re.findall(r"\w+", it) for it in (one, other))
    if one in other or other in one or first[:1] == second[:1]:
        return 1
    return len({*first} & {*second}) / len({*first, *second})


def _pair(
    role: JudgeRole | None, grader: Grader, problem: Problem, right: str, wrong: str
) -> list[_Case]:
    if role == "judge":
        grader = Judged()
    elif role == "rubric":
        # Which of the user's criteria a reference meets is not known.
        grader = Rubric(rubric=[{"criterion": f"Gives this as its answer: {right}"}])
    return [_Case(grader, problem, right, True), _Case(grader, problem, wrong, False)]


def _a_true_reading_agrees(case: _Case) -> bool:
    """If not, a miss would be the grader's, and would say nothing of the judge."""

    async def reader(_: Request) -> Reply:
        return Reply(json.dumps({"answer": case.answer}))

    return case.agrees(asyncio.run(case.grade(reader)))


def forecast(design: Design, plan: Plan) -> Forecast:
    assert design.judge
    cases = duel_probes.cases() if plan.judge_role == "preference" else probes_for(design, plan)
    prompts = [Prompt(0, count_words(it.size.system + it.size.user)) for it in cases]
    usage = typical(design.judge, judging(Shape(prompts, reply=0)))
    calls, tokens, dollars, seconds = (it.times(len(cases)) for it in usage)
    seconds = seconds.times(1 / min(design.concurrency, len(cases)))
    priced = dollars if design.judge.price else None
    return Forecast(f"{JUDGE} (probes)", len(cases), 0, calls, tokens, priced, seconds, 0)
