"""A paragraph for a paper's methods section, from what was really done."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

from skillrc.audit import duel_report
from skillrc.audit.few_tasks import has_few_tasks, these
from skillrc.audit.levels import stopping_sentences, top_up_sentences
from skillrc.audit.loading_report import seldom_line
from skillrc.audit.results import Analysis
from skillrc.audit.schema import DOUBTS, ExecutorTotals, Results, audited_levels, level_names
from skillrc.base.errors import InputError
from skillrc.base.settings import OBJECT
from skillrc.base.text import listing
from skillrc.base.version import __version__
from skillrc.report.labels import Row, executor_label
from skillrc.skills.skill import WHOLE
from skillrc.sources.outcomes import CONTENTS, FORCED
from skillrc.study.controls import OLD_PLACEBO

_TITLES = {"Alfworld": "ALFWorld", "Spreadsheets": "SpreadsheetBench"}
_NAMED_BY = {"OwnTasks": "path", "InspectTask": "task"}
_MOST_SKILLS = 12
_ARMS = {
    "none": "no skill",
    "placebo": "a placebo",
    "irrelevant": "irrelevant text",
    "true": "the skill",
    "forced": "the skill with its loading forced",
}
_CONTROLS = {
    "placebo": "The placebo shuffles the words within each item of the skill.",
    "irrelevant": "The irrelevant text replaces each item with fluent text on another subject.",
}
_FACTS = "Before that, any words that carry a fact, such as codes and values, get lookalikes."
_UNITS = {"task": "tasks", "family": "tasks, stratified by family", "cluster": "clusters of tasks"}


def methods_paragraph(analysis: Analysis) -> str:
    results, method = analysis.results, analysis.results["analysis"]
    panels = [panel for part in analysis.parts for panel in part.panels]
    arms = [_ARMS[arm] for arm in CONTENTS if any(arm == it["content"] for it in results["means"])]
    pairs = max((len(panel.pairs) for panel in panels), default=1)
    repeats = max((int(panel.run_repeat.max()) + 1 for panel in panels), default=1)
    episodes = sum(it["episodes"] for it in results["executors"])
    executors = [_executor(analysis, it) for it in results["executors"]]
    cells = _launched_cells(analysis)
    sentences = [
        f"We compared {listing(arms) or 'no arm'} on {results['tasks']:,} tasks"
        f"{_benchmark(cells)}, with {listing(executors)}, in {episodes:,} scored episodes.",
        *_design_sentences(analysis, cells),
    ]
    sentences += dict.fromkeys(it.scoring for _, it in analysis.outcomes.studies if it.scoring)
    sentences += duel_report.methods(results)
    if factors := analysis.outcomes.factors:
        then = ", then compared" * ("preferences" not in results)
        sentences.append(f"Each level of {listing(factors)} was analysed by itself{then}.")
    if audited := audited_levels(results):
        sentences.append(f"The controls were run only for {level_names(audited)}.")
    if results["footprint"]:
        off = max(row["tokens_off"] or 0 for row in results["footprint"])
        kinds = dict.fromkeys(row["content"] for row in results["footprint"])
        sentences += [_CONTROLS[kind] for kind in kinds]
        sentences += [_FACTS] * ("placebo" in kinds and _replaces_facts(analysis))
        sentences.append(
            f"Each control has {f'within {off} of ' if off else ''}the skill's token count under "
            "each executor's tokenizer. Prompts were otherwise identical across arms."
        )
    if seeds := analysis.outcomes.table["placebo_seed"].drop_nulls().n_unique():
        sentences.append(
            f"Tasks were spread over {seeds} shuffles, whose spread is inside the intervals."
            if seeds > 1
            else "One shuffle was used, so the intervals hold for that placebo alone."
        )
    averaged = [f"up to {repeats} repeats"] * (repeats > 1)
    averaged += [f"{pairs} demonstration pairs with equal weight"] * (pairs > 1)
    if averaged:
        sentences.append(f"For each task, scores were averaged over {', then '.join(averaged)}.")
    weighted = "families" if method["weights"] == "family" else "tasks"
    units = _UNITS[
        "family" if (method["resample"], weighted) == ("task", "families") else method["resample"]
    ]
    interval = f"paired t intervals over {units}, with two pseudo-tasks (after Bonett and Price)"
    if method["interval"] == "bootstrap":
        interval = f"percentile bootstraps over {units} ({method['resamples']:,} resamples)"
    sentences += [
        f"Effects are means of task-level differences, with {weighted} weighted equally. "
        f"The 95% intervals are {interval}.",
        "An effect counts as helping or hurting if its interval excludes zero, and otherwise as "
        f"equivalent if it lies within ±{method['margin']:g}.",
        *_on_these_tasks(results),
        *_guard_sentences(results),
        *_loading_sentences(analysis),
        *stopping_sentences(results["stopping"]),
        *top_up_sentences(results.get("top_ups", ())),
        *["Exact success, a score of 1, is a secondary outcome."] * bool(results["success"]),
        *[_gate(results)] * (method["rule"] == "paper"),
        _provenance(results),
    ]
    if not results["complete"]:
        sentences.append(
            "The data are incomplete; any task without a score in every arm was left out."
        )
    if any(it["kind"] == "set_aside" for it in results["warnings"]):
        sentences.append("Tasks that the server always rejected were left out of every arm.")
    return " ".join([*sentences, f"The analysis used skillrc {__version__}."])


def _on_these_tasks(results: Results) -> Iterator[str]:
    if not results["effects"]:
        return
    test = "a two-sided randomisation test that shuffles the arms within each task"
    if has_few_tasks(results):
        yield (
            f"With so few tasks, we report first the effect on {these(results['tasks'])}, by "
            f"{test}. It does not show an effect on other tasks, as the intervals over tasks would."
        )
    else:
        yield f"A second verdict, which holds for these tasks alone, comes from {test}."
    if once := max(it["these_tasks"]["counted_once"] for it in results["effects"]):
        yield f"In it, up to {once:,} task(s) whose repeats only repeated themselves count once."


def _guard_sentences(results: Results) -> Iterator[str]:
    method = results["analysis"]
    if method["rule"] != "paper" and sum(it["effect"] == "gain" for it in results["effects"]) > 1:
        yield "Verdicts on an effect allow for all executors and skills, by Hochberg's method."
    if causes := sorted({cause for it in results["means"] for cause in it.get("in_doubt", ())}):
        kinds = listing([f"those {DOUBTS.get(it, 'marked as doubtful')}" for it in causes])
        yield (
            "A verdict was given only if it held with the episodes in doubt scored worst and best "
            f"for the effect. These were {kinds}."
        )
    if trusted := [DOUBTS[it] for it in method["trust"]]:
        yield f"Episodes {' or '.join(trusted)} were not counted as doubtful."


def _loading_sentences(analysis: Analysis) -> Iterator[str]:
    results, figures = analysis.results, []
    if results["loading"]:
        unit = "cluster" if results["analysis"]["resample"] == "cluster" else "task"
        figures.append("the loading rates")
        yield (
            "Effects count an episode whether or not the agent loaded the skill. Loading rates "
            "leave out the episodes in which that is unknown, and have Clopper-Pearson intervals "
            f"in which each {unit} counts as one trial."
        )
        yield from filter(None, [seldom_line(results)])
    if any(it["content"] == FORCED for it in results["means"]):
        figures.append("the forced arm's effects")
    if figures and (marked := max(int((~it.should_trigger).sum()) for it in analysis.parts)):
        which = f"{marked:,} task(s) that should not trigger the skill"
        yield f"{which} are left out of {listing(figures)}."


def _replaces_facts(analysis: Analysis) -> bool:
    """Whether the placebo is today's. A study keeps the one that it began with."""
    return all(
        plan.format > 1 and OLD_PLACEBO not in plan.warnings
        for _, plan in analysis.outcomes.studies
    )


def _executor(analysis: Analysis, summary: ExecutorTotals) -> str:
    name = summary["executor"]
    label = executor_label(analysis.results, name)
    plans = (plan for _, plan in analysis.outcomes.studies if name in plan.executors)
    identity = next((plan.executors[name].identity for plan in plans), {})
    if summary["simulated"]:
        return label
    details = summary["models"][:3] or [str(identity.get("model") or name)]
    details += [f"revision {str(identity['revision'])[:12]}"] if "revision" in identity else []
    details += [f"temperature {identity['temperature']}"] if "temperature" in identity else []
    return label if details == [name] else f"{label} ({', '.join(details)})"


def _gate(results: Results) -> str:
    subset = max((row["tasks"] for row in results["subset"]), default=0)
    judged = f", judged on a subset of {subset:,} tasks" if subset else ""
    return f"We also report the gate of the SkillRC paper (Lu, 2026){judged}."


def _provenance(results: Results) -> str:
    if not results["analysis"]["frozen"]:
        return "This analysis was not frozen as one plan before the episodes were run."
    plan = results["sources"][0]["hash"][:12]
    changes = {it["kind"] for it in results["warnings"]} & {"enlarged", "regraded", "played_on"}
    which = f"the plan, as amended, is {plan}" if changes else f"plan {plan}"
    text = f"The margin, interval and rule were frozen before the first episode ({which})."
    if "enlarged" in changes:
        text += " The study was enlarged after results were available."
    if "played_on" in changes:
        text += " It was set to play all its tasks after results were available."
    if "regraded" in changes:
        text += " The grading was changed after replies were available."
    return text


def _launched_cells(analysis: Analysis) -> list[Row]:
    """The settings of each part's true arm. Empty unless one study's folder has them all."""
    outcomes = analysis.outcomes
    if not len(outcomes.sources) == len(outcomes.studies) == 1:
        return []
    if (folder := outcomes.studies[0][0]) is None:
        return []
    found: dict[int, Row] = {}
    with suppress(InputError):
        # A later launch may ask for only some of the study.
        for number in range(folder.newest_launch(), 0, -1):
            design: Row = folder.launch(number).design
            for cell in (it for it in design["cells"] if it["content"] == "true"):
                for n, part in enumerate(analysis.parts):
                    if part.where.get("where", {}).items() <= cell["levels"].items():
                        found.setdefault(n, cell)
            if len(found) == len(analysis.parts):
                return [found[n] for n in sorted(found)]
    return []


def _benchmark(cells: list[Row]) -> str:
    """The words after the number of tasks, as in " of ALFWorld (split unseen)"."""
    kind = (_shared(cells, "_target_") or "").rpartition(".")[2]
    name = _TITLES.get(kind, kind)
    if kind in _NAMED_BY:
        source = _shared(cells, _NAMED_BY[kind]) or ""
        name = source.removeprefix("hf:") if source.startswith("hf:") else PurePath(source).name
    split = _shared(cells, "split")
    return f" of {name}{f' (split {split})' if split not in (None, 'all') else ''}" * bool(name)


def _design_sentences(analysis: Analysis, cells: list[Row]) -> Iterator[str]:
    limits = [f"{n} {it}" for it in ("steps", "calls") if (n := _shared(cells, f"max_{it}"))]
    if limits:
        yield f"An episode had at most {listing(limits)}."
    orders: dict[str, dict[str, None]] = defaultdict(dict)
    tokens: dict[str, list[int]] = defaultdict(list)
    for cell, part in zip(cells, analysis.parts, strict=False):
        name = cell["levels"]["representation"]
        orders[name][_order(cell, is_cut=_is_cut(analysis, name))] = None
        tokens[name] += [
            round(row["skill_tokens"])
            for row in analysis.results["means"]
            if row["content"] == "true"
            and row.get("where") == part.where.get("where")
            and "skill_tokens" in row
        ]
    alike: dict[str, list[str]] = defaultdict(list)
    for name in orders if len(orders) <= _MOST_SKILLS else ():
        alike[" and, separately, ".join(orders[name])].append(name + _size(tokens[name]))
    for order, names in alike.items():
        skills = "skills {} were" if len(names) > 1 else "skill {} was"
        yield f"The {skills.format(listing(names))} sent {order}."
    if alike and (ranked := [it for it in cells if _order(it) != "as written"]):
        budgets = listing([f"{it:,}" for it in sorted({it["budget"] for it in ranked} - {WHOLE})])
        limit = f", and taken whole from the top up to a budget of {budgets} tokens" * bool(budgets)
        query = "with its first observation as the query"
        yield f"Items were chosen once for each task, {query}{limit}."


def _shared(cells: list[Row], key: str) -> str | None:
    """A setting of the environment, unless it was swept."""
    values = {str(cell["env"].get(key) or "") for cell in cells}
    return values.pop() or None if len(values) == 1 else None


def _is_cut(analysis: Analysis, skill: str) -> bool:
    notes = (it["message"] for it in analysis.results["warnings"] if it["kind"] == "over_budget")
    return any(note.startswith(f"{skill} is over budget=") for note in notes)


def _order(cell: Row, *, is_cut: bool = False) -> str:
    ranking = cell["levels"]["presentation"]
    if ranking == "as_written":
        if OBJECT.fullmatch(cell["skill"] or ""):
            return "as retrieved by its own code"
        cut = f"in its own order, cut to a budget of {cell['budget']:,} tokens"
        return cut if is_cut else "as written"
    if model := cell["presentation"].get("embeddings", {}).get("model"):
        return f"in order of cosine similarity under {PurePath(model).name}"
    return f"in {'BM25' if ranking == 'bm25' else ranking} order"


def _size(tokens: list[int]) -> str:
    """The range of a skill's mean length, which differs between tokenizers and rankings."""
    ends = dict.fromkeys(f"{it:,}" for it in (min(tokens), max(tokens))) if tokens else {}
    return f" ({' to '.join(ends)} tokens on average)" * bool(ends)
