"""Evolution studies whose rounds a test writes down itself."""

from skillrc.envs import Task
from skillrc.store.evolution import SPLITS, Draft, EvolveSettings, Round
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import AnalysisPlan, Cell, EvolutionPlan, Plan, PlannedExecutor
from skillrc.store.records import Episode

TASKS = 20


def wins(train, validation, held_out):
    """Each split's scores: so many wins first, or the scores themselves."""
    splits = (train, validation, held_out)
    return [it if isinstance(it, list) else [n < it for n in range(TASKS)] for it in splits]


def written(
    path, methods, *, rounds=None, no_skill=(4, 4, 4), benchmark="quiz", cluster=1, **changes
):
    """`methods` has each one's rounds from 1 on: wins by split, then maybe a dict of fields.

    A score may be None, or a cause of doubt, which stands for a loss. `cluster` is a size.
    """
    # As in a real plan, the splits are not in one order.
    places = [(split, n) for n in range(TASKS) for split in (2, 0, 1)]
    tasks = tuple(
        Task(f"{SPLITS[s]}/{n:02d}", f"{s}-{n}", f"f{n < 5}", f"c{s}-{n // cluster}")
        for s, n in places
    )
    keys, zeros = tuple(task.content_hash for task in tasks), (0,) * len(tasks)
    model = PlannedExecutor(identity={"model": "real"}, tokenizer="words")
    levels = {"executor": "gpt", "content": "none"}
    plan = Plan(
        **{"study": path.name, "analysis": AnalysisPlan(), **changes},
        created="2026-01-01T00:00:00+00:00",
        skillrc="0",
        seed=0,
        repeats=1,
        tasks=tasks,
        executors={"gpt": model},
        evolution=EvolutionPlan(
            benchmark=benchmark,
            rounds=rounds or max(map(len, methods.values())),
            settings=EvolveSettings(),
            refiner=model,
            methods={name: {} for name in methods},
        ),
        cells=(
            Cell(
                levels=levels,
                keys=keys,
                setups=keys,
                selected=zeros,
                sent=zeros,
                skill_tokens=zeros,
            ),
        ),
        items=(),
        blocks=((),),
    )
    (folder := StudyFolder(path)).add_plan(plan)
    episodes = []
    for name, rows in methods.items():
        for number, row in enumerate([no_skill, *rows] if no_skill else []):
            scores, skill = wins(*row[:3]), Draft(body=f"Version {number}." if number else "")
            own = [f"{name}_{number}{key}" if number else key for key in keys]
            given = [scores[split][n] for split, n in places]
            episodes += [
                Episode(key=f"{key}-0", ended="", end="lost", score=0, doubt=it)
                for key, it in zip(own, given, strict=True)
                if isinstance(it, str)
            ]
            record = Round(
                **{"skill": skill, "skill_tokens": 2 * bool(number), "episodes": own}
                | dict(*row[3:]),
                method=name,
                number=number,
                ended=plan.created,
                scores=[0 if isinstance(it, str) else it and float(it) for it in given],
            )
            folder.add_round(plan, record)
    writer = folder.writer(Episode, 0)
    for episode in episodes:
        writer.append(episode)
    writer.close()
    return folder
