"""Joins a study's plan and episodes into outcomes."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.text import age
from skillrc.sources.duels import with_duels
from skillrc.sources.judging import judge_notice
from skillrc.sources.looks import CELL, at_latest_look, at_look, with_top_ups
from skillrc.sources.outcomes import (
    NOT_RUN,
    SCHEMA,
    SET_ASIDE,
    WAS_CUT,
    Outcomes,
    SharedPlan,
    conform,
)
from skillrc.sources.twins import came_first
from skillrc.store.folder import StudyFolder
from skillrc.store.history import late_attempts
from skillrc.store.marks import UNSEALED, ran_unsealed
from skillrc.store.plan import Notice, Plan, Standing
from skillrc.store.records import Episode, Fault, attempt_of

_FIELDS = [name for name in SCHEMA if name in Episode.model_fields]
_BATCH = 50_000


@dataclass(frozen=True)
class Study:
    where: str
    folder: StudyFolder | None
    """None for a study that was pulled from W&B."""
    plan: Plan
    table: pl.DataFrame
    notices: list[Notice]
    standing: Standing | None = None


def read_study(folder: StudyFolder) -> Study:
    plan = folder.require_plan()
    table = conform(_table(folder, plan))
    if plan.stopping is None or plan.top_ups:
        rows = with_top_ups(table.drop(CELL), plan)
        return Study(str(folder.path), folder, plan, rows, [*history_notices(folder, plan, rows)])
    rows, wanted, standing, notices = at_latest_look(table, folder, plan)
    notices += history_notices(folder, plan, wanted)
    return Study(str(folder.path), folder, plan, rows, notices, standing)


def study_at_look(folder: StudyFolder, plan: Plan, look: int) -> Study:
    table = at_look(conform(_table(folder, plan)), folder, plan, look)
    return Study(str(folder.path), folder, plan, table, [])


def join_studies(studies: Sequence[Study]) -> Outcomes:
    for study in (it for it in studies if it.plan.evolution):
        raise InputError(f"{study.where} is an evolution study. Name an audit in its place.")
    for study in (it for it in studies if it.plan.attribution):
        raise InputError(
            f"{study.where} is an attribution, which has no arms to compare. Analyse it by itself, "
            "or name the audit of its pruned skill, in its folder test."
        )
    for first, second in itertools.combinations(studies, 2):
        if first.plan.hash == second.plan.hash:
            raise InputError(f"{first.where} and {second.where} are the same study. Name only one.")
    notices = list(dict.fromkeys(notice for it in studies for notice in it.plan.warnings))
    if UNSEALED not in notices and any(ran_unsealed(it.plan) for it in studies):
        notices.append(UNSEALED)
    notices += [notice for it in studies for notice in it.notices]
    table = studies[0].table
    if len(studies) > 1:
        table = _combine([it.table for it in studies], [it.plan for it in studies])
        message = (
            "These studies ran separately, so a server's drift may look like an effect. If one was "
            "added after another's results were seen, false verdicts are likelier."
        )
        notices.append(Notice(kind="several_studies", message=message))
    sources = [
        {"kind": "study", "name": it.plan.study, "hash": it.plan.hash, "frozen_at": it.plan.created}
        | {"skillrc": it.plan.skillrc}
        | ({} if it.folder else {"from": it.where})
        for it in studies
    ]
    plans = [(it.folder, it.plan) for it in studies]
    standing = studies[0].standing if len(studies) == 1 else None
    return Outcomes(conform(table.drop("setup")), sources, notices, plans, standing)


def _table(folder: StudyFolder, plan: Plan) -> pl.DataFrame:
    """A row for every slot, in playing order. One without a finished episode has no score."""
    tasks = pl.DataFrame(
        [(task.id, task.family, task.cluster) for task in plan.tasks],
        schema=["task", "family", "cluster"],
        orient="row",
    ).with_row_index("position")
    unwanted = pl.Series(plan.should_not_trigger, dtype=pl.String)
    cells = pl.concat(
        tasks.with_columns(
            *(pl.lit(level).alias(factor) for factor, level in cell.levels.items()),
            pl.lit(number).alias(CELL),
            key=pl.Series(cell.keys),
            setup=pl.Series(cell.setups),
            skill_tokens=pl.Series(cell.skill_tokens),
            pool_method=pl.lit(cell.pool_method, pl.String),
            pool_hash=pl.lit(cell.pool, pl.String),
            placebo_seed=pl.when(cell.levels["content"] == "placebo").then(
                pl.Series(map(plan.placebo_draw, range(len(plan.tasks))))
            ),
            in_subset=pl.col("task").is_in(pl.Series(plan.subset, dtype=pl.String).implode()),
            should_trigger=~pl.col("task").is_in(unwanted.implode()),
            simulated=bool(plan.executors[cell.levels["executor"]].identity.get("simulated")),
            greedy=pl.lit(plan.executors[cell.levels["executor"]].is_greedy, pl.Boolean),
        )
        for number, cell in enumerate(plan.cells)
    )
    slots = pl.concat(cells.with_columns(repeat=repeat) for repeat in range(plan.repeats))
    table = (
        slots.sort("position", maintain_order=True)
        .with_columns(episode=pl.format("{}-{}", "key", "repeat"))
        .join(_episodes(folder), on="episode", how="left", maintain_order="left")
        .with_columns(
            end=pl.col("end").fill_null(NOT_RUN),
            tokens=pl.col("prompt_tokens") + pl.col("output_tokens"),
            # A stand-in server gives itself away by the model that it reports.
            simulated=pl.col("simulated")
            | pl.col("model").str.starts_with("simulated").any().over("executor"),
        )
        .drop("key")
    )
    return _with_drift(with_duels(table, folder, plan), folder, plan).drop("has_failed")


def _with_drift(table: pl.DataFrame, folder: StudyFolder, plan: Plan) -> pl.DataFrame:
    """Puts the episodes in doubt that came later than their task's other arms."""
    models = pl.col("model").drop_nulls().n_unique().over("executor")
    if table.filter(pl.col("has_failed") | (models > 1)).is_empty():
        return table
    late = late_attempts(folder, plan)
    is_late = pl.Series([attempt_of(it) in late for it in table["episode"]])
    drift = pl.when(is_late & pl.col("score").is_not_null()).then(pl.lit("drift"))
    return table.with_columns(doubt=pl.coalesce("doubt", drift))


def _episodes(folder: StudyFolder) -> pl.DataFrame:
    """For each key, the first attempt that finished, or else the last."""
    schema = {name: SCHEMA[name] for name in ("episode", "model", *_FIELDS)}
    fields = operator.attrgetter(*_FIELDS)
    rows = ((it.key, " + ".join(it.models) or None, *fields(it)) for it in folder.reader(Episode))
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(itertools.islice(rows, _BATCH)):
        batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    attempts, failed = pl.concat(batches), pl.col("end") == "unfinished"
    attempts = attempts.with_columns(has_failed=failed.any().over("episode"))
    ranked = pl.concat([attempts.filter(~failed), attempts.filter(failed).reverse()])
    notes = pl.Series(list(folder.episodes_set_aside()), dtype=pl.String)
    is_aside = failed & pl.col("episode").is_in(notes.implode())
    return ranked.unique("episode", keep="first").with_columns(
        end=pl.when(is_aside).then(pl.lit(SET_ASIDE)).otherwise("end")
    )


def _combine(tables: list[pl.DataFrame], plans: list[Plan]) -> pl.DataFrame:
    """Joins studies' tables. A name with two meanings gets its study's; replays become repeats."""
    if len({frozenset(table.columns) for table in tables}) > 1:
        raise InputError("These studies sweep different settings. Analyse them one at a time.")
    if len({plan.irrelevant for plan in plans} - {None}) > 1:
        raise InputError(
            "These studies have different irrelevant texts, which must not be averaged as one "
            "control. Analyse them one at a time."
        )
    names = [plan.study for plan in plans]
    names = [name if names.count(name) == 1 else f"{name}#{n}" for n, name in enumerate(names, 1)]
    for factor, meanings in (("executor", _identities), ("representation", _skills)):
        known = [meanings(plan) for plan in plans]
        for index, mine in enumerate(known):
            clashes = {
                key[0] for other in known for key in mine if other.get(key, mine[key]) != mine[key]
            }
            renamed = {level: f"{level}@{names[index]}" for level in clashes}
            tables[index] = tables[index].with_columns(pl.col(factor).replace(renamed))
    # Each study has an order of its own. All that matters of it is what lies past a gap.
    gap = WAS_CUT
    past_gap = pl.col("position") >= pl.col("position").filter(gap).min().over("executor")
    was_cut_off = (pl.col("end") == NOT_RUN).any().over("executor")
    late = (gap | (was_cut_off & past_gap)).fill_null(False).cast(pl.Int64)
    tables = [table.with_columns(position=late) for table in tables]
    numbers = {plan.study: number for number, plan in enumerate(plans, 1)}
    offsets = itertools.accumulate((plan.repeats for plan in plans), initial=0)
    table = pl.concat(
        table.select(tables[0].columns).with_columns(
            pl.col("repeat") + offset,
            # An episode that one of these reused from another is still one episode.
            episode=pl.format(
                "{}/{}", pl.col("reused_from").replace_strict(numbers, default=number), "episode"
            ),
        )
        for number, (table, offset) in enumerate(zip(tables, offsets, strict=False), 1)
    )
    settings = [name for name in table.columns if name.startswith("env.")]
    setups = table.group_by("task", "demo_pair", *settings).agg(pl.col("setup").n_unique())
    if clash := setups.filter(pl.col("setup") > 1)["task"].min():
        raise InputError(
            f"These studies played {clash!s} with different games, prompts or limits, so their "
            "arms cannot be compared. Analyse them one at a time."
        )
    return table


def identity_hashes(plan: Plan) -> dict[str, str]:
    if isinstance(plan, SharedPlan):
        return plan.identity_hashes
    return {name: digest(executor.identity) for name, executor in plan.executors.items()}


def block_hashes(plan: Plan) -> tuple[str, ...]:
    if isinstance(plan, SharedPlan):
        return plan.block_hashes
    return tuple(digest(plan.block(index)) for index in range(len(plan.blocks)))


def _identities(plan: Plan) -> dict[tuple[str, ...], str]:
    return {(name,): identity for name, identity in identity_hashes(plan).items()}


def _skills(plan: Plan) -> dict[tuple[str, ...], str]:
    hashes = block_hashes(plan)
    skills = {}
    for cell in plan.cells:
        if cell.levels["content"] != "none":
            how = [
                v for k, v in cell.levels.items() if k not in ("executor", "content", "demo_pair")
            ]
            for task, block in zip(plan.tasks, cell.selected, strict=True):
                skills[cell.levels["representation"], *how, task.id] = hashes[block]
    return skills


def history_notices(folder: StudyFolder, plan: Plan, table: pl.DataFrame) -> Iterator[Notice]:
    """Notices of what happened while a study ran that its outcomes do not show."""
    yield from folder.log_problems()
    yield from _reused(folder, plan, table)
    yield from _replayed(folder)
    if waiting := set(table.filter(pl.col("end") == NOT_RUN)["episode"]):
        if folder.capped_at(folder.newest_launch()) is not None:
            message = (
                f"{plan.study} stopped at its max_cost, with {len(waiting):,} episode(s) left."
            )
            yield Notice(kind="capped", message=message)
        if costs := [call.cost for call in folder.replies() if call.episode in waiting]:
            price = "" if None in costs else f" (${sum(filter(None, costs)):.4f})"
            message = f"The totals leave out {len(costs)} call(s){price} of interrupted episodes."
            yield Notice(kind="interrupted", message=f"{message} A resume will use them.")
    yield from _discarded(folder)
    if plan.judge:
        yield judge_notice(folder, plan)


def _reused(folder: StudyFolder, plan: Plan, table: pl.DataFrame) -> Iterator[Notice]:
    reused = table.drop_nulls("reused_from")
    for (source,), rows in reused.group_by("reused_from", maintain_order=True):
        oldest = min(it.ended for it in folder.reader(Episode) if it.reused_from == source)
        arms = " and ".join(rows["content"].unique(maintain_order=True))
        yield Notice(
            kind="reused",
            message=f"{rows['episode'].n_unique():,} episode(s) of {arms} come from the study "
            f"{source}, played up to {age(oldest, plan.created)} before this one was frozen."
            + " None was replayed."
            * (not folder.replays().all),
        )
        if len(own := rows.filter(content="true")) and came_first(source, own, folder, plan):
            yield Notice(
                kind="enlarged",
                message=f"The skill's results in {source} were in before this study's tasks and "
                "rule were frozen. Choosing those after a look makes false verdicts likelier.",
            )


def _replayed(folder: StudyFolder) -> Iterator[Notice]:
    replays = folder.replays()
    for number, replay in replays.all.items():
        rest = f"The other {len(replay.rest):,}"
        if (found := replays.findings.get(number)) is None:
            message = (
                f"The replay of {len(replay.sample):,} earlier episode(s) of {replay.executor} "
                f"has not ended. {rest} are not used until it has."
            )
        else:
            how = f"{found.changed:,} came out differently" if found.changed else "none changed"
            message = (
                f"On {found.at[:10]}, {replay.executor} replayed {found.replayed:,} earlier "
                f"episode(s), and {how}."
                + " Its server now reports another model." * found.other_model
                + " The replay was interrupted for over an hour." * found.paused
                + f" {rest} are {'played again too' if found.moved else 'kept'}."
                * bool(replay.rest)
            )
        yield Notice(kind="replayed", message=message)


def _discarded(folder: StudyFolder) -> Iterator[Notice]:
    kinds: Counter[str] = Counter()
    dollars = 0.0
    for fault in folder.reader(Fault):
        if fault.cost != 0:
            kinds[fault.kind] += 1
            dollars += fault.dollars
    if kinds:
        listing = ", ".join(f"{kind} {count:,}" for kind, count in kinds.most_common())
        price = (
            f" They may have cost ${dollars:.4f}, which the totals leave out." if dollars else ""
        )
        yield Notice(
            kind="discarded_replies",
            message=f"{kinds.total():,} reply(s) were lost or unusable ({listing}).{price}",
        )
