"""How far a study is, and what it has cost, read from its logs as they grow."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from skillrc.store.duels import Settled
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Look, Plan
from skillrc.store.records import Call, Charge, Episode, Fault, Probe, SetAside
from skillrc.store.stops import as_stopped, last_looks


@dataclass
class Tally:
    """One executor's episodes, calls and cost."""

    planned: Counter[str] = field(default_factory=Counter)
    """Episodes, by arm."""
    finished: Counter[str] = field(default_factory=Counter)
    errors: dict[str, str] = field(default_factory=dict)
    """Of the episodes that are unfinished."""
    set_aside: int = 0
    last_ended: str = ""
    calls: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    models: set[str] = field(default_factory=set)
    cost: float | None = 0.0
    estimated: float = 0.0
    """The part of the cost for which no usage arrived."""
    _prompt_tokens: int = 0
    _cached_tokens: int | None = None

    @property
    def remaining(self) -> int:
        return self.planned.total() - self.finished.total() - self.set_aside

    @property
    def cached_share(self) -> float | None:
        if self._cached_tokens is None or not self._prompt_tokens:
            return None
        return self._cached_tokens / self._prompt_tokens

    def add(self, charge: Charge) -> None:
        if self.cost is not None:
            unknown = charge.cost is None and charge.estimate is None
            self.cost = None if unknown else self.cost + charge.dollars
        self.estimated += charge.estimate or 0
        if isinstance(charge, Fault):
            self.faults[charge.kind] += 1
        elif isinstance(charge, Call):
            reply = charge.reply
            self.calls += 1
            if reply.model:
                self.models.add(reply.model)
            self._prompt_tokens += reply.prompt_tokens or 0
            if reply.cached_tokens is not None:
                self._cached_tokens = (self._cached_tokens or 0) + reply.cached_tokens


class Progress:
    """Follows the jobs by reading what they append, so it works wherever they run."""

    def __init__(
        self,
        folder: StudyFolder,
        plan: Plan,
        repriced: float = 0.0,
        watch: Callable[[Episode | Charge], None] | None = None,
    ) -> None:
        """`watch` gets each record too, an episode after its calls."""
        self._watch = watch or (lambda _: None)
        self.tallies = {name: Tally() for name in plan.executors}
        self.spent = repriced
        """By the whole study, as `max_cost` counts it."""
        self._waiting: dict[str, dict[str, str]] = {}
        for slot in plan.slots():
            levels = self._waiting[slot.key] = plan.cells[slot.cell].levels
            self.tallies[levels["executor"]].planned[levels["content"]] += 1
        self._folder, self._plan = folder, plan
        self.rounds = plan.rounds
        self.rounds_left: dict[str, int] = {}
        """By method, in an evolution study."""
        # Looks belong to the study's plan, of which a launch may ask for a part.
        self._with_looks = folder.plan() if plan.stopping else None
        self.stop: Look | None = None
        self._stopped: dict[int, int] = {}
        self.set_aside: list[SetAside] = []
        self._replays = folder.replays()
        self._episodes = Settled(plan, folder.reader(Episode))
        self._charges = (folder.reader(Call), folder.reader(Fault), folder.reader(Probe))
        self.update()

    @property
    def remaining(self) -> int:
        """Episodes or, in an evolution study, rounds."""
        return (
            sum(self.rounds_left.values())
            if self.rounds
            else len(self._waiting) - len(self.set_aside)
        )

    @property
    def unit(self) -> str:
        return "round(s)" if self.rounds else "episode(s)"

    def forget_trouble(self) -> None:
        for tally in self.tallies.values():
            tally.errors.clear()
            tally.faults.clear()

    def update(self) -> None:
        self.rounds_left = self._folder.rounds_left(self._plan)
        for episode in (episodes := list(self._episodes)):
            if levels := self._waiting.get(episode.key):
                tally = self.tallies[levels["executor"]]
                tally.last_ended = max(tally.last_ended, episode.ended)
                tally.errors[episode.key] = episode.error or ""
                if episode.finished:
                    del self._waiting[episode.key], tally.errors[episode.key]
                    tally.finished[levels["content"]] += 1
            elif self.rounds:  # A method's own episodes are in no plan.
                (tally,) = self.tallies.values()
                tally.last_ended = max(tally.last_ended, episode.ended)
        if self._with_looks and not self.stop:
            self.stop = self._folder.early_stop(self._with_looks)
            if (stopped := last_looks(self._folder, self._with_looks)) != self._stopped:
                self._stopped = stopped
                self._drop_the_spared()
        notes = self._folder.episodes_set_aside().values()
        self.set_aside = [it for it in notes if self.rounds or it.key in self._waiting]
        for name, tally in self.tallies.items():
            own = [it.key for it in self.set_aside if it.executor == name]
            tally.set_aside = len(self._waiting.keys() & own)
            for key in own:
                tally.errors.pop(key, None)
        for reader in self._charges:
            for charge in reader:
                self.spent += charge.dollars
                if charge.executor in self.tallies:
                    self.tallies[charge.executor].add(charge)
                if not isinstance(charge, Call) or self._replays.counts(charge.episode, reader.log):
                    self._watch(charge)
        for episode in episodes:
            self._watch(episode)

    def _drop_the_spared(self) -> None:
        wanted = {slot.key for slot in as_stopped(self._folder, self._plan).slots()}
        for key in self._waiting.keys() - wanted:
            levels = self._waiting.pop(key)
            tally = self.tallies[levels["executor"]]
            tally.planned[levels["content"]] -= 1
            tally.errors.pop(key, None)
