"""How cells and rounds are named and measured in W&B, while a study runs and afterwards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.store.evolution import SPLITS, Round, split_of, unscored
from skillrc.store.folder import StudyFolder
from skillrc.store.log import parse_record
from skillrc.store.plan import Cell, Plan
from skillrc.store.records import Episode
from skillrc.tracking.records import ANALYSIS, EVOLUTION, FORMAT, Heading

METRICS = ("score", "steps", "calls", "invalid_actions", "tokens", "cost")
_GROUPS = ("content", "representation", "presentation", "demo_pair")
STEP = "round"
CONCLUSIONS = ("reported/", "retention/")
"""What the summary's keys start with, where they hold only until another round comes."""


class Naming:
    """The ids and names of a study's runs, from its first launch and plans, which never change."""

    def __init__(self, folder: StudyFolder, plan: Plan) -> None:
        self._plan = plan
        plans = list(_plans(folder, plan))
        first = folder.launch(1).design if folder.newest_launch() else {}
        self.study_id = digest(plans[0].hash, first.get("output_dir"))[:8]
        self._started = plans[0].created
        earlier: dict[str, Cell] = {}
        for revision in plans:
            self.cell_ids = _inherit(earlier, revision)
            earlier = dict(zip(self.cell_ids, revision.cells, strict=True))
        self._swept = [
            factor
            for factor in plan.cells[0].levels
            if factor not in ("executor", "content", "demo_pair")
            and len({cell.levels[factor] for cell in plan.cells}) > 1
        ]

    def cell(self, index: int, simulated: bool) -> Heading:
        levels = self._plan.cells[index].levels
        executor = levels["executor"]
        model = self._plan.executors[executor].identity.get("model")
        if simulated and "simulated" not in executor.lower():
            executor += " (simulated)"
        arm = ", ".join([executor, levels["content"], *(f"{k}={levels[k]}" for k in self._swept)])
        # W&B reads a dot as a step into a nested value.
        factors = {factor.replace(".", "_"): level for factor, level in levels.items()}
        return Heading(
            part=self.cell_ids[index],
            name=f"{arm}, pair {levels['demo_pair']}",
            config={**factors, "arm": arm, "model": model, **self._shared(simulated)},
        )

    def method_id(self, method: str) -> str:
        """A method's run id. Graded anew it gets another, since a run cannot take a row back."""
        return digest(method, self._plan.cells[0].keys)[:12]

    def method(self, method: str, simulated: bool) -> Heading:
        protocol, ((executor, planned),) = self._plan.evolution, self._plan.executors.items()
        assert protocol
        settings = protocol.methods[method].items()
        return Heading(
            part=self.method_id(method),
            name=method + " (simulated)" * simulated,
            config={
                "method": method,
                "benchmark": protocol.benchmark,
                "executor": executor,
                "model": planned.identity.get("model"),
                "refiner": protocol.refiner.identity.get("model"),
                "rounds": protocol.rounds,
                **{f"evolve_{key}": value for key, value in protocol.settings},
                # A text among a method's settings may be a prompt, or an address.
                **{f"method_{key}": it for key, it in settings if isinstance(it, int | float)},
                **self._shared(simulated),
            },
        )

    def analysis(self, simulated: bool) -> Heading:
        config = {f"analysis_{name}": value for name, value in self._plan.analysis}
        name = f"{ANALYSIS} (simulated)" if simulated else ANALYSIS
        return Heading(part=ANALYSIS, name=name, config={**config, **self._shared(simulated)})

    def _shared(self, simulated: bool) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "study": self._plan.study,
            "study_id": self.study_id,
            "started": self._started,
            "seed": self._plan.seed,
            "simulated": simulated,
            **({EVOLUTION: digest(self._plan.cells[0].keys)[:8]} if self._plan.rounds else {}),
        }


def _plans(folder: StudyFolder, last: Plan) -> Iterator[Plan]:
    paths = (path for path in (folder.path / "plans").glob("*.json") if path.stem.isdecimal())
    for path in sorted(paths):
        if (plan := parse_record(Plan, path.read_bytes(), path)) is None:
            raise InputError(f"{path} is damaged. Restore it from a copy.")
        yield plan
        if plan.hash == last.hash:
            return


def _inherit(earlier: dict[str, Cell], plan: Plan) -> list[str]:
    """Gives a cell the id of the earlier cell whose episodes it has, though its levels are new."""
    ids: dict[int, str] = {}
    free = dict(earlier)
    for factors in (tuple(plan.cells[0].levels), _GROUPS):
        by_likeness = {_likeness(cell, factors): name for name, cell in reversed(free.items())}
        for index, cell in enumerate(plan.cells):
            if index not in ids and (name := by_likeness.pop(_likeness(cell, factors), None)):
                ids[index] = name
                del free[name]
    return [ids.get(n) or digest(plan.hash, n)[:12] for n in range(len(plan.cells))]


def _likeness(cell: Cell, factors: tuple[str, ...]) -> tuple[str | None, ...]:
    return (cell.keys[0], *map(cell.levels.get, factors))


@dataclass
class Running:
    """Means over the episodes that a cell has finished so far."""

    episodes: int = 0
    _totals: dict[str, float] = field(default_factory=lambda: dict.fromkeys(METRICS, 0.0))

    def add(self, values: dict[str, Any]) -> None:
        self.episodes += 1
        # One unknown value leaves the mean unknown.
        self._totals = {k: v + values[k] for k, v in self._totals.items() if values[k] is not None}

    def point(self) -> dict[str, float]:
        means = {f"running/{name}": total / self.episodes for name, total in self._totals.items()}
        return {"episodes": self.episodes, **means}


def metrics_of(episode: Episode) -> dict[str, Any]:
    read, written = episode.prompt_tokens, episode.output_tokens
    tokens = None if read is None or written is None else read + written
    return {**episode.model_dump(include=set(METRICS)), "tokens": tokens}


def history(
    plan: Plan, rounds: Sequence[Round], left_out: Set[int] = frozenset()
) -> list[dict[str, float]]:
    """A row for each round, from No Skill in round 0 on. `left_out` has the places of tasks."""
    left_out = left_out | unscored(record.scores for record in rounds)
    rows: list[dict[str, float]] = []
    for record in rounds:
        means, effort = _means(plan, record, left_out), record.effort
        no_skill = rows[0] if rows else means
        rows.append(
            {
                STEP: record.number,
                **means,
                **{f"gain/{it}": round(means[it] - no_skill[it], 12) for it in SPLITS},
                "skill_tokens": record.skill_tokens,
                "rollouts": effort.rollouts,
                "refiner_calls": effort.refiner_calls,
                "tokens": effort.tokens,
                **({} if effort.cost is None else {"cost": effort.cost}),
            }
        )
    return rows


def _means(plan: Plan, record: Round, left_out: Set[int]) -> dict[str, float]:
    """Means with the tasks weighed as in the report."""
    groups: dict[str, dict[str, list[float]]] = {split: defaultdict(list) for split in SPLITS}
    for place, (task, score) in enumerate(zip(plan.tasks, record.scores, strict=True)):
        if score is not None and place not in left_out:
            groups[split_of(task)][task.family * (plan.analysis.weights == "family")].append(score)
    return {split: fmean(map(fmean, groups[split].values())) for split in SPLITS}
