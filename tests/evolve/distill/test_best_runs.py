from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.envs import Task
from skillrc.evolve.distill.distiller import MalformedError
from skillrc.evolve.distill.pools import best_samples, read_rules
from skillrc.evolve.distill.trajectories import Trajectory


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0.1, 0.5, 1]), min_size=3, max_size=40), st.integers(1, 3))
def test_pools_share_the_best_runs_evenly(scores, pools):
    runs = [Trajectory(Task(str(n), "", f"f{n % 2}", ""), "", it) for n, it in enumerate(scores)]
    source = SimpleNamespace(trajectories=runs, summary="Few")
    if len(runs) < 4 * pools:
        with pytest.raises(InputError, match=f"need {4 * pools}"):
            best_samples(source, "tag", pools, 12, 0)
        return
    samples = [it["tag"] for it in best_samples(source, "tag", pools, 12, 0)]
    dealt = [run for hand in zip(*samples, strict=True) for run in hand]
    assert len(set(dealt)) == len(dealt) == pools * min(12, len(runs) // pools)
    assert [run.score for run in dealt] == sorted(scores, reverse=True)[: len(dealt)]


def test_short_and_repeated_rules_do_not_count():
    rules = [f"{n}. Mind the rule {n}." for n in range(1, 6)]
    with pytest.raises(MalformedError, match="listed 5 different"):
        read_rules("\n".join([*rules, "6. Buy it now.", "7. Mind the rule 1."]))
