from types import SimpleNamespace

import polars as pl

from skillrc.attribution.results import Pairs
from skillrc.envs import Task
from skillrc.store.plan import AnalysisPlan


def test_the_screen_and_the_confirmation_share_no_task():
    splits = ["train", "validation", "train", "validation", "train"]
    tasks = [Task(f"{split}/{n}", "", "", str(n)) for n, split in enumerate(splits)]
    plan = SimpleNamespace(tasks=tasks, analysis=AnalysisPlan())
    # A pair's difference tells which task it is of.
    rows = pl.DataFrame(
        {"position": n, "draw": str(draw), "score": 0.0 if draw else n / 8, "end": "lost"}
        for n in range(5)
        for draw in range(2)
    )
    stages = Pairs(plan, SimpleNamespace(halves=[["10"]] * 5), rows).stages()
    used = [(8 * stage.differences).ravel().tolist() for stage in stages]
    assert used == [[0, 2, 4], [1, 3], [0, 1, 2, 3, 4]]
