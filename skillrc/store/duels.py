"""Which episodes of a plan meet in duels, and which of those duels are judged.

A duel is two bouts, one in each order. A bout is keyed by what its judge sees, so whatever changes
around it, it is bought once.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from skillrc.base.hashing import digest
from skillrc.store.plan import Plan
from skillrc.store.records import BOUT, Episode

RIVALS = ("none", "placebo", "irrelevant", "true")
"""The arms that another is measured against."""
_CONTROLS = ("placebo", "irrelevant")


def pairs_among(arms: Collection[str]) -> list[tuple[str, str]]:
    """The arms that meet. A control meets no skill only where the other control can bear it out."""
    pairs = [*(("true", it) for it in RIVALS[:3]), ("forced", "none"), ("forced", "true")]
    pairs += [(it, "none") for it in _CONTROLS] * all(it in arms for it in _CONTROLS)
    return [it for it in pairs if it[0] in arms and it[1] in arms]


class Duel(NamedTuple):
    """The keys of two episodes, and the cell of the first."""

    own: str
    rival: str
    rivals_arm: str
    cell: int


def duels_of(plan: Plan) -> Iterator[Duel]:
    """Cells may share episodes, and so a duel may come more than once."""
    if plan.judge_role != "preference":
        return
    levels: dict[str, dict[str, int]] = defaultdict(dict)
    baselines: dict[str, int] = {}
    for number, cell in enumerate(plan.cells):
        if not plan.executors[cell.levels["executor"]].identity.get("simulated"):
            levels[digest(cell.levels | {"content": ""})][cell.levels["content"]] = number
            if cell.levels["content"] == "none":
                baselines[_without_the_skill(cell.levels)] = number
    for cells in levels.values():
        shared = baselines.get(_without_the_skill(plan.cells[min(cells.values())].levels))
        arms = cells if shared is None else {"none": shared} | cells
        for arm, rival in pairs_among(arms):
            for own, other in zip(
                plan.cells[arms[arm]].keys, plan.cells[arms[rival]].keys, strict=True
            ):
                for n in range(plan.repeats):
                    yield Duel(f"{own}-{n}", f"{other}-{n}", rival, arms[arm])


def _without_the_skill(levels: dict[str, str]) -> str:
    own = ("executor", "demo_pair", "env.")
    return digest({name: it for name, it in levels.items() if name.startswith(own)})


class Duels:
    """A plan's duels, as far as the episodes and bouts that it has been given."""

    def __init__(self, plan: Plan, records: Iterable[Episode] = ()) -> None:
        self._plan = plan
        self.of: dict[str, list[Duel]] = defaultdict(list)
        """By the key of either episode."""
        self.all = list(duels_of(plan))
        self.records: dict[str, Episode] = {}
        """By key: the first attempt that finished, or else the last."""
        self._bouts: dict[Duel, tuple[str, ...]] = {}
        for duel in self.all:
            for key in {duel.own, duel.rival}:
                self.of[key].append(duel)
        for record in records if self.all else ():
            self.add(record)

    def add(self, record: Episode) -> None:
        is_ours = record.key in self.of or record.key.startswith(BOUT)
        if is_ours and not self.has(record.key):
            self.records[record.key] = record
            for duel in self.of.get(record.key, ()):
                if self.has(duel.own) and self.has(duel.rival):
                    self._bouts[duel] = self._keys(duel)

    def has(self, key: str) -> bool:
        return key in self.records and self.records[key].finished

    def bouts(self, duel: Duel) -> tuple[str, ...] | None:
        """The keys of its bouts, with its own episode first and then second.

        None until both episodes have ended. Identical works have no bouts, and tie.
        """
        return self._bouts.get(duel)

    def is_judged(self, duel: Duel) -> bool:
        return duel in self._bouts and all(map(self.has, self._bouts[duel]))

    def _keys(self, duel: Duel) -> tuple[str, ...]:
        plan, entries = self._plan, [self.records[it].entry for it in (duel.own, duel.rival)]
        assert plan.judge
        # With the executor in it, a bout belongs to one job.
        executor = plan.executors[plan.cells[duel.cell].levels["executor"]].identity
        orders = (entries, entries[::-1]) if entries[0] != entries[1] else ()
        return tuple(BOUT + digest(plan.judge.identity, executor, it) for it in orders)


class Settled:
    """Reads episodes as work that is done: the later of two comes only once their duel is judged.

    Like a `Reader`, each pass yields what is new. Without duels, that is just the records.
    """

    def __init__(self, plan: Plan, records: Iterable[Episode]) -> None:
        self._duels, self._records = Duels(plan), records
        self._held: dict[str, list[Episode]] = defaultdict(list)
        """By the bout that they wait for."""
        self._completed: dict[str, list[str]] = {}
        """By episode, the bouts of the duels in which it was the later."""

    def __iter__(self) -> Iterator[Episode]:
        duels = self._duels
        for record in self._records:
            duels.add(record)
            if record.finished and record.key in duels.of:
                bouts = [key for it in duels.of[record.key] for key in duels.bouts(it) or ()]
                self._completed.setdefault(record.key, bouts)
                yield from self._unless_held(record)
                continue
            yield record
            for held in self._held.pop(record.key, ()):
                if not record.finished:
                    yield held.model_copy(update={"end": "unfinished", "error": record.error})
                yield from self._unless_held(held)

    def _unless_held(self, episode: Episode) -> Iterator[Episode]:
        for key in self._completed[episode.key]:
            if not self._duels.has(key):
                self._held[key].append(episode)
                return
        yield episode
