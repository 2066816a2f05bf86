"""What a study's judge did and cost, and how it fared on its probes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypedDict

from skillrc.base.text import listing
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Notice, Plan
from skillrc.store.records import JUDGE, JUDGE_PROBE, Call, Episode, JudgeRole


class Judging(TypedDict):
    study: str
    model: str
    role: JudgeRole | None
    calls: int
    cost: float | None
    arms: dict[str, dict[str, int]]
    """For each: its finished `episodes`, those `judged`, and of these, those still `in_doubt`."""
    probes: dict[str, float | None] | None


class Graded(NamedTuple):
    arm: str
    task: int | None
    """Its place in the plan. None for an episode that an evolution's method played."""
    episode: Episode


def graded(folder: StudyFolder, plan: Plan) -> Iterator[Graded]:
    """The finished episodes, as they are graded now. A method's own have its name as their arm."""
    slots = {slot.key: slot for slot in plan.slots()}
    gradings = set(map(grading_of, slots))
    for key, episode in folder.episodes().items():
        method = key.rpartition("_")[0]
        if episode.finished and (slot := slots.get(key)):
            yield Graded(plan.cells[slot.cell].levels["content"], slot.task, episode)
        elif episode.finished and grading_of(key) in gradings and method in plan.methods:
            yield Graded(method, None, episode)


def grading_of(key: str) -> str:
    """The part of a key that hashes the grader, the judge and the answers."""
    return key.rpartition("-")[0].rpartition(".")[2]


def judges_of(studies: Iterable[tuple[StudyFolder | None, Plan | None]]) -> list[Judging]:
    return [_judging(folder, plan) for folder, plan in studies if folder and plan and plan.judge]


def _judging(folder: StudyFolder, plan: Plan) -> Judging:
    assert plan.judge
    calls = [it for it in folder.reader(Call) if it.executor == JUDGE]
    probes = [it for it in calls if it.episode.startswith(JUDGE_PROBE)]
    work = [it for it in calls if not it.episode.startswith(JUDGE_PROBE)]
    arms: dict[str, Counter[str]] = {cell.levels["content"]: Counter() for cell in plan.cells}
    for arm, _, it in graded(folder, plan):
        left = it.was_judged and it.doubt == "reading"
        arms.setdefault(arm, Counter()).update(
            episodes=1, judged=int(it.was_judged or bool(it.entry)), in_doubt=int(left)
        )
    found: Judging = {
        "study": plan.study,
        "model": str(plan.judge.identity.get("model", "a model")),
        "role": plan.judge_role,
        "calls": len(work),
        "cost": _cost(work),
        "arms": {arm: dict(counts) for arm, counts in arms.items() if counts},
        "probes": None,
    }
    if probed := folder.probed(plan):
        found["probes"] = probed.model_dump(exclude={"format"}) | {
            "agreement": (probed.right_passed + probed.wrong_failed) / (2 * probed.each),
            "calls": len(probes),
            "cost": _cost(probes),
        }
    return found


def _cost(calls: Sequence[Call]) -> float | None:
    costs = [call.cost for call in calls]
    return None if None in costs else round(sum(sorted(filter(None, costs))), 9)


def judge_notice(folder: StudyFolder, plan: Plan) -> Notice:
    found = _judging(folder, plan)
    message = f"Scores come from {found['model']} as a judge, which saw no skill."
    if found["role"] == "preference":
        message = (
            f"Effects are the preferences of {found['model']}, which saw two arms' work in both "
            "orders, and no skill."
        )
    if found["role"] == "reader":
        arms = found["arms"]
        read = [f"{it['judged']:,} of {it['episodes']:,} in {arm}" for arm, it in arms.items()]
        left = sum(it["in_doubt"] for it in arms.values())
        message = (
            f"{found['model']} read the replies that the rules were unsure of, and saw no "
            f"reference or skill: {listing(read) if read else 'none so far'}."
        ) + f" {left:,} of those stay in doubt." * bool(left)
    message += f" The executors' totals leave out its {found['calls']:,} call(s)"
    message += _price(found["cost"])
    if (probed := folder.probed(plan)) and (probes := found["probes"]):
        message += f" and its probes{_price(probes['cost'])}. It {probed.summary}."
        if found["role"] != "preference":
            message += " To check it on the study's own replies, run skillrc judge sample."
    else:
        message += ". It was not probed."
    return Notice(kind="judge", message=message)


def _price(cost: float | None) -> str:
    return "" if cost is None else f" (${cost:.4f})"
