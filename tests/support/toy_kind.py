"""A kind of study that only counts each arm's wins: `+kind=wins +wins.at_least=0.5`."""

from functools import partial

import polars as pl

from skillrc.base.settings import Settings
from skillrc.report.model import Column, Report, Table, Verdict
from skillrc.sources.studies import read_study
from skillrc.study.kind import Analysed, StudyKind


class WinsSettings(Settings):
    at_least: float = 1


class Wins(StudyKind):
    name = "wins"
    settings = WinsSettings

    def analyse(self, folders):
        study = read_study(folders[0])
        is_won = pl.col("score") >= study.plan.added_kind.settings["at_least"]
        arms = study.table.group_by("content", maintain_order=True).agg(wins=is_won.sum())
        results = {
            "study": study.plan.study + " (simulated)" * study.table["simulated"].any(),
            "arms": arms.to_dicts(),
        }
        unfinished = study.table["score"].has_nulls()
        return Analysed(results, partial(self.report, results), unfinished)

    def report(self, results):
        columns = [Column.word("content"), Column.number("wins")]
        table = Table.of("wins", "Wins", "", results["arms"], columns)
        best = max(results["arms"], key=lambda arm: arm["wins"])
        return Report(
            kind="Wins",
            title=results["study"],
            verdicts=[Verdict(f"The arm {best['content']} won most often.")],
            overview=[table],
            terminal_tables=lambda width: [table],
        )
