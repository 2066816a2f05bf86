"""Says what to run next after `undecided`: more repeats, more tasks, or a higher temperature."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import cast

import numpy as np

from skillrc.audit.advice import Advice
from skillrc.audit.few_tasks import has_few_tasks, on_these_tasks, was_not_waited_for
from skillrc.audit.loading_report import seldom_line
from skillrc.audit.panel import Panel, Part
from skillrc.audit.pilot import tasks_needed
from skillrc.audit.schema import BARS, CONTRASTS, Effect, Results
from skillrc.audit.top_ups import earlier_sizes, may_top_up
from skillrc.base.text import listing
from skillrc.report.labels import AnyRow, executor_label, row_label, spaced
from skillrc.stats.repeats import COIN, can_decide, detectable, fewest_steady_tasks
from skillrc.stats.sample import ALPHA, has_clusters
from skillrc.stats.sequential import top_up_alpha
from skillrc.store.plan import AnalysisPlan, Plan

_MOST_REPEATS = 20
# To chase a smaller effect on a few tasks takes hundreds of repeats.
_LEAST_EFFECT = 0.2
_TEMPERATURE, _REPEATS = 0.7, 5


def add_next_step(
    results: Results, parts: list[Part], plans: list[Plan], method: AnalysisPlan
) -> None:
    """Adds `top_up_size` to the rows that have `fresh_study`, and `next_step` if there is one."""
    study = plans[0] if len(plans) == len(results["sources"]) == 1 else None
    number = len(results.get("top_ups", ())) + 1
    if study:
        # A study that was too small for any verdict has spent none of its alpha.
        number = len(earlier_sizes(study, len(study.tasks) + 1, study.repeats))
    alpha = top_up_alpha(number) if number else ALPHA
    for row in (it for it in results["effects"] if "fresh_study" in it and may_top_up(method)):
        sizes = tasks_needed(_part_of(row, parts), row, method, alpha)
        assert sizes
        row["top_up_size"] = {key: it and max(it, row["tasks"] + 1) for key, it in sizes.items()}
    # Their own warnings say what comes first.
    if any(it["kind"] == "unfinished" for it in results["warnings"]) or seldom_line(results):
        return
    top_up = alpha if study and may_top_up(method) else None
    steps = _Steps(results, parts, plans, method, top_up)
    if message := " ".join(steps.sentences()):
        results["next_step"] = {"message": message}


def _part_of(row: Effect, parts: list[Part]) -> Part:
    return next(it for it in parts if it.where.get("where") == row.get("where"))


def _panel_of(row: Effect, parts: list[Part]) -> Panel:
    return next(it for it in _part_of(row, parts).panels if it.executor == row["executor"])


def _open(rows: list[Effect]) -> list[Effect]:
    """The undecided gains, or else what is undecided of a gain's content.

    More episodes are no answer to what withheld a verdict, and its own message has the command.
    """
    gains = [it for it in rows if it["effect"] == "gain"]
    helped = [(it["executor"], it.get("where")) for it in gains if it["verdict"] == "helps"]
    bars = [
        it for it in rows if it["effect"] in BARS and (it["executor"], it.get("where")) in helped
    ]
    found = (
        [it for it in group if it["verdict"] == "undecided" and "withheld" not in it]
        for group in (gains, bars)
    )
    return next(filter(None, found), [])


@dataclass(frozen=True)
class _Noise:
    """How one effect's episodes vary within its tasks."""

    row: Effect
    repeats: int
    blocks: int
    """Tasks times demonstration pairs."""
    variance: float
    steady: float

    @classmethod
    def of(cls, row: Effect, panel: Panel) -> "_Noise":
        differences = panel.differences()[row["effect"]]
        arms, used = CONTRASTS[row["effect"]], ~np.isnan(differences)
        own, tasks = panel.holding(*arms), int(used.sum())
        scores = own.scores[[own.arm(it) for it in arms]][:, :, used]
        repeats, variance, steady = int(own.run_repeat.max()) + 1, COIN, 0.0
        if repeats > 1:
            # The test shuffles both arms together. One more task stands for noise yet unseen.
            spreads = np.nanvar(scores, axis=(0, 1), ddof=1)
            variance = min(float(spreads.sum() + COIN) / (tasks + 1), COIN)
        if row["these_tasks"]["counted_once"]:
            alike = (np.nanmax(scores, axis=1) == np.nanmin(scores, axis=1)).all(axis=0)
            steady = float((differences[used][alike] ** 2).sum()) / tasks**2
        return cls(row, repeats, tasks * len(own.pairs), variance, steady)

    def shown_by(self, repeats: int, alpha: float) -> float:
        if not can_decide(self.blocks, repeats, alpha):
            return np.inf
        return detectable(self.blocks * repeats, alpha, self.variance, self.steady)

    @property
    def most(self) -> int:
        return max(_MOST_REPEATS, 2 * self.repeats)

    def repeats_for(self, alpha: float) -> int:
        """More repeats than so far: enough for the effect that is seen, or else the most."""
        effect, more = max(abs(self.row["estimate"]), _LEAST_EFFECT), self.repeats + 1
        return next(n for n in count(more) if n == self.most or self.shown_by(n, alpha) <= effect)


@dataclass(frozen=True)
class _Steps:
    results: Results
    parts: list[Part]
    plans: list[Plan]
    method: AnalysisPlan
    top_up: float | None
    """The level of the next top-up. None unless the source is one study that may have one."""

    def sentences(self) -> Iterator[str]:
        rows = self.results["effects"]
        if left := [it for it in _open(rows) if was_not_waited_for(self.results, it)]:
            command = self._to_run({"stop.early": "false"})
            yield f"The study's own remaining episodes may settle {self._naming(left)}{command}"
            return
        if has_few_tasks(self.results):
            # A verdict on tasks like these, once it is in, leaves nothing to ask of these.
            own = [on_these_tasks(it) if it["verdict"] == "undecided" else it for it in rows]
            if undecided := _open(own):
                yield from self._about_doubt(undecided) or self._on_these_tasks(undecided)
            if undecided or any("withheld" in it for it in own if it["effect"] == "gain"):
                return
        if undecided := _open(rows):
            yield from self._about_doubt(undecided) or self._on_other_tasks(undecided)

    def _about_doubt(self, rows: list[Effect]) -> list[str]:
        """What comes first where episodes in doubt would withhold a verdict at any size."""
        for row in (it for it in rows if "bounds" in it):
            low, high = row["bounds"]
            if low <= 0 <= high and max(-low, high) >= self.method.margin:
                doubts = _panel_of(row, self.parts).bounded()[row["effect"]].counts
                why = Advice().withheld(doubts, low, high)["message"]
                return [f"More such episodes would not settle {self._naming([row])}. {why}"]
        return []

    def _on_these_tasks(self, rows: list[Effect]) -> Iterator[str]:
        alpha, varying, steady = self.top_up or ALPHA, [], []
        for row in rows:
            panel = _panel_of(row, self.parts)
            noise = _Noise.of(row, panel)
            is_steady = row["these_tasks"]["counted_once"] == row["tasks"]
            is_steady |= bool(panel.rows["greedy"].any())
            if is_steady or noise.shown_by(noise.most, alpha) > 1:
                steady.append(noise)
            else:
                varying.append(noise)
        if steady:
            yield from self._without_repeats(steady, with_command=not varying)
        if varying:
            yield self._more_repeats(varying, alpha)

    def _more_repeats(self, varying: list[_Noise], alpha: float) -> str:
        repeats = max(it.repeats_for(alpha) for it in varying)
        effect = max(it.shown_by(repeats, alpha) for it in varying)
        what = self._naming([it.row for it in varying])
        text = f"To settle {what} on these tasks, "
        shown = f"would show an effect of about {effect:.2f}"
        unless = ", unless the model always repeats itself"
        unless *= not self.plans and varying[0].repeats == 1
        if not self.top_up:
            return f"{text}a fresh study with {repeats} repeats {shown}{unless}."
        fresh = next(n for n in count(1) if all(it.shown_by(n, ALPHA) <= effect for it in varying))
        beside = f" (a fresh study needs {fresh})" * (fresh < repeats)
        command = self._to_run({"repeats": repeats})
        more = self._more(repeats / varying[0].repeats)
        return f"{text}a top-up to {repeats} repeats, {more}, {shown}{beside}{command}"

    def _more(self, factor: float) -> str:
        """What it takes to make the study so many times as large."""
        totals = self.results["executors"]
        text = f"about {round(sum(it['episodes'] for it in totals) * (factor - 1)):,} more episodes"
        costs = [it["cost"] for it in totals if it["cost"]]
        is_priced = len(costs) == len(totals) and "judges" not in self.results
        return f"{text} for ${sum(costs) * (factor - 1):,.2f}" if is_priced else text

    def _without_repeats(self, steady: list[_Noise], *, with_command: bool) -> Iterator[str]:
        executors = list(dict.fromkeys(it.row["executor"] for it in steady))
        who = listing([executor_label(self.results, it) for it in executors])
        if once := max(it.row["these_tasks"]["counted_once"] for it in steady):
            tasks = f"{once} of {max(it.row['tasks'] for it in steady)} tasks"
            yield f"On {tasks}, the repeats of {who} only repeated themselves, and added nothing."
        else:
            yield f"Repeats of {who} would add little or nothing."
        differing, unit = min(self._differing(it.row) for it in steady)
        more = f"A steady model needs {fewest_steady_tasks(ALPHA)} {unit} that differ, all one way"
        if self.top_up and self.top_up < ALPHA:
            more += f" ({fewest_steady_tasks(self.top_up)} in a top-up)"
        more += f", and here {differing} differ"
        known = {it: self._identity(it).get("temperature") for it in executors}
        settable = {name: it for name, it in known.items() if it is not None}
        if self.plans and all(it >= _TEMPERATURE for it in settable.values()):
            yield f"{more}. Add {unit}."
            return
        changes: dict[str, object] = {"repeats": _REPEATS}
        for name in settable:
            key = f"executors.{name}" if len(self.results["executors"]) > 1 else "executor"
            changes[f"{key}.temperature"] = _TEMPERATURE
        command = self._to_run(changes | {"study": "NAME"}) if with_command else "."
        hotter = "a higher temperature" if any(settable.values()) else "a temperature above 0"
        yield f"{more}. Add {unit}, or repeat at {hotter}{command}"

    def _differing(self, row: Effect) -> tuple[int, str]:
        """How many tasks differ between the arms, or clusters where those are swapped whole."""
        clusters = _part_of(row, self.parts).clusters
        differences = np.nan_to_num(_panel_of(row, self.parts).differences()[row["effect"]])
        if self.method.resample in ("auto", "cluster") and has_clusters(clusters):
            return int(np.count_nonzero(np.bincount(clusters, differences).round(12))), "clusters"
        return int(np.count_nonzero(differences.round(12))), "tasks"

    def _on_other_tasks(self, rows: list[Effect]) -> Iterator[str]:
        text = f"To settle {self._naming(rows)} on tasks like these, "
        fresh, total = (
            max(it.get(way, {}).get("tasks_at_estimate") or 0 for it in cast(list[AnyRow], rows))
            for way in ("fresh_study", "top_up_size")
        )
        if not fresh:
            yield f"{text}play more tasks."
            return
        text += "if the effect is as estimated, "
        if not (self.top_up and total):
            yield f"{text}a fresh study needs {fresh:,} tasks."
            return
        text += f"a top-up must grow to {total:,} tasks (a fresh study needs {fresh:,})"
        if not self.results["stopping"]:
            text += f", which is {self._more(total / self.results['tasks'])}"
        text += "."
        yield f"{text} Give the source so many{self._to_run({'tasks': total})}"

    def _to_run(self, changes: Mapping[str, object]) -> str:
        """The end of a sentence. It quotes no command, so that equal studies have equal results."""
        overrides = " ".join(f"{key}={value}" for key, value in changes.items())
        return f": run the study's command again, with {overrides}" if self.plans else "."

    def _naming(self, rows: list[Effect]) -> str:
        """As in "the gain", or "content for a and b" where only some of several are meant."""
        effects = [spaced(it) for it in dict.fromkeys(it["effect"] for it in rows)]
        who = list(dict.fromkeys(row_label(self.results, it) for it in rows))
        everyone = {row_label(self.results, it) for it in self.results["effects"]}
        some = f" for {listing(who)}" * (len(who) < min(len(everyone), 4))
        return ("the gain" if effects == ["gain"] else listing(effects)) + some

    def _identity(self, executor: str) -> AnyRow:
        known = (it.executors[executor].identity for it in self.plans if executor in it.executors)
        return next(known, {})
