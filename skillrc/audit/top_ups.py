"""Plans a top-up: more tasks or repeats for a study that has results."""

from skillrc.store.plan import AnalysisPlan, Plan, Size, Stopping

# With fewer, only a skill that wins where its baseline loses, every time, can get one.
_FEWEST_EPISODES_FOR_A_VERDICT = 6


def may_top_up(analysis: AnalysisPlan) -> bool:
    """The paper's rules keep the paper's intervals, so a study that grows under them is marked."""
    return analysis.rule == "default"


def has_grown(frozen: Plan, tasks: int, repeats: int) -> bool:
    return tasks > len(frozen.tasks) or repeats > frozen.repeats


def earlier_sizes(frozen: Plan | None, tasks: int, repeats: int) -> tuple[Size, ...]:
    """The sizes at which a study had its chance of a verdict, before it is asked for this one."""
    if frozen is None:
        return ()
    size = frozen.size
    pairs = {cell.levels["demo_pair"] for cell in frozen.cells}
    had_a_chance = size.tasks * size.repeats * len(pairs) >= _FEWEST_EPISODES_FOR_A_VERDICT
    if had_a_chance and may_top_up(frozen.analysis) and has_grown(frozen, tasks, repeats):
        return (*frozen.top_ups, size)
    return frozen.top_ups


def played_whole(stopping: Stopping | None) -> Stopping | None:
    """A top-up plays all that is left, task by task. The looks then only set the first level."""
    return stopping and Stopping(verdicts=stopping.verdicts, looks=stopping.looks, early=False)
