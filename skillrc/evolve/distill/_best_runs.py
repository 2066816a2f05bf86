"""The SkillRC study's recipe for graded tasks: one list of rules, from the best runs of all."""

from collections.abc import Iterable, Sequence

from skillrc._base.errors import InputError
from skillrc._base.hashing import uniform
from skillrc.evolve.distill._questions import MalformedError, Question, listed_rules
from skillrc.evolve.distill._sampling import Sample
from skillrc.evolve.distill._trajectories import Source, Trajectory

EXAMPLES = 12
RULES = (
    "Each record gives a goal, the reward from 0 to 1 that the agent earned, and its actions. What "
    "would help it to earn full reward on a new goal? Write 6 to 10 rules as a list, each on one "
    'line that starts with "- ". Phrase each as an instruction. A rule must hold beyond these '
    "records, so leave out their names, ids and prices."
)
_FEWEST_RUNS = 4
_FEWEST_RULES, _MOST_RULES, _FEWEST_WORDS = 6, 10, 4


def best_samples(source: Source, tag: str, pools: int, examples: int, seed: int) -> list[Sample]:
    """Samples of one size that share no task, each with its best run first."""
    size, needed = min(examples, len(source.trajectories) // pools), min(_FEWEST_RUNS, examples)
    if size < needed:
        raise InputError(
            f"{source.summary}, and {pools} pool(s) need {needed * pools}. Collect more tasks, or "
            "with a stronger executor."
        )
    best = _best_first(source.trajectories, seed)[: size * pools]
    # Dealt like cards, so that no pool gets all the good runs.
    return [{tag: best[pool::pools]} for pool in range(pools)]


def _best_first(runs: Iterable[Trajectory], seed: int) -> list[Trajectory]:
    return sorted(runs, key=lambda it: (-it.score, uniform(seed, it.task.id)))


def rules_question(tag: str, runs: Sequence[Trajectory]) -> Question:
    records = (f"Record {n}:\n{it.text}" for n, it in enumerate(runs, start=1))
    return Question(f"insights on {tag}", "\n\n".join([*records, RULES]), read_rules)


def read_rules(reply: str) -> list[str]:
    rules = [rule for rule in listed_rules(reply) if len(rule.split()) >= _FEWEST_WORDS]
    if len(rules) < _FEWEST_RULES:
        raise MalformedError(
            f"listed {len(rules)} different rule(s) of four or more words, not 6 to 10"
        )
    return rules[:_MOST_RULES]
