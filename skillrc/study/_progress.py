from dataclasses import dataclass, field

from skillrc.store._folder import StudyFolder
from skillrc.store._plan import Plan
from skillrc.store._records import Call, Episode


@dataclass
class Tally:
    planned: set[str] = field(default_factory=set)
    finished: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)
    cost: float | None = 0.0


class Progress:
    """Follows the jobs by reading what they append, so it works wherever they run."""

    def __init__(self, folder: StudyFolder, plan: Plan) -> None:
        self.tallies = {name: Tally() for name in plan.executors}
        self._tally_of: dict[str, Tally] = {}
        for slot in plan.slots():
            tally = self.tallies[plan.cells[slot.cell].levels["executor"]]
            tally.planned.add(slot.key)
            self._tally_of[slot.key] = tally
        self._episodes, self._calls = folder.reader(Episode), folder.reader(Call)
        self.update()
        for tally in self.tallies.values():
            tally.unfinished.clear()

    @property
    def remaining(self) -> int:
        return sum(len(tally.planned) - len(tally.finished) for tally in self.tallies.values())

    def update(self) -> None:
        for episode in self._episodes:
            if tally := self._tally_of.get(episode.key):
                (tally.finished if episode.finished else tally.unfinished).add(episode.key)
        for call in self._calls:
            if (tally := self._tally_of.get(call.episode)) and tally.cost is not None:
                tally.cost = None if call.cost is None else tally.cost + call.cost
