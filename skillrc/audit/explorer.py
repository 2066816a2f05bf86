"""The data behind the page's task explorer."""

import base64
import json
import zlib
from collections import defaultdict

import numpy as np
import polars as pl

from skillrc.audit.panel import Panel, Part
from skillrc.audit.results import Analysis
from skillrc.audit.schema import Results
from skillrc.report.labels import Row, row_label
from skillrc.stats.sample import Codes
from skillrc.store.duels import Duels
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import Episode, Transcript

_MOST_TRANSCRIPT_BYTES = 40_000_000
_START_CHARACTERS = 120
_MOST_TASK_ROWS = 200_000
_OUTCOMES = ("lost", "tied", "won")


def explorer_context(analysis: Analysis) -> dict[str, str]:
    """What `page/explorer.html` is rendered with: the tasks and transcripts, as JSON."""
    starts: dict[str, str] = {}
    transcripts, paragraphs, cut = _transcripts(analysis, starts)
    series, room = [], _MOST_TASK_ROWS
    for part in analysis.parts:
        for panel in part.panels:
            if (room := room - int(panel.usable.sum())) >= 0:
                series.append(_series(analysis.results, part, panel, transcripts, starts))
    data = {
        "series": series,
        "transcripts": transcripts,
        "paragraphs": paragraphs,
        "cut": cut or room < 0,
    }
    # Without a `<`, no text can close the element that holds the data.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return {"data": text.replace("<", "\\u003c")}


def _series(
    results: Results, part: Part, panel: Panel, transcripts: dict[str, str], starts: dict[str, str]
) -> Row:
    used = np.flatnonzero(panel.usable)
    episodes: dict[str, dict[str, dict[str, list[object]]]] = {}
    columns = ("task", "demo_pair", "repeat", "content", "episode", "score", "end", "steps")
    kept = panel.played_rows.filter(pl.col("episode").is_in(list(transcripts)))
    kept = kept if panel.has_scores else kept.with_columns(score=None)
    for task, pair, repeat, arm, *episode in kept.select(*columns, "loaded").iter_rows():
        run = f"repeat {repeat}" if pair == "none" else f"pair {pair}, repeat {repeat}"
        episodes.setdefault(task, {}).setdefault(run, {})[arm] = episode

    texts = {task: starts.get(key, "") for task, key in kept.select("task", "episode").iter_rows()}

    known = panel.rows.filter(content="true").drop_nulls("loaded").group_by("task")
    loads = {task: rest for task, *rest in known.agg(pl.col("loaded").sum(), pl.len()).iter_rows()}

    def listed(column: str) -> list[list[float | None]]:
        means = np.array([*panel.arm_means(column).values()])[:, used].T.round(9).tolist()
        return [[None if np.isnan(value) else value for value in task] for task in means]

    return {
        "label": row_label(results, {"executor": panel.executor, **part.where}),
        "arms": [*panel.arm_means()],
        "tasks": part.tasks.gather(used).to_list(),
        "texts": [texts.get(task, "") for task in part.tasks.gather(used)],
        "families": [part.family_names[code] for code in part.families[used]],
        "scores": listed("score"),
        **({} if panel.has_scores else {"preferences": _preferences(panel, used)}),
        "steps": listed("steps"),
        "loads": [loads.get(task) for task in part.tasks.gather(used)],
        "shouldTrigger": part.should_trigger[used].tolist(),
        # A list, since a task may be named like one of an object's own properties.
        "episodes": [episodes.get(task, {}) for task in part.tasks.gather(used)],
    }


def _preferences(panel: Panel, used: Codes) -> dict[str, list[float | None]]:
    """By effect, a value for each task."""
    found = {effect: it[used].round(9).tolist() for effect, it in panel.differences().items()}
    return {name: [None if np.isnan(it) else it for it in each] for name, each in found.items()}


def _reasons(folder: StudyFolder, plan: Plan) -> dict[str, list[str]]:
    """By episode, what the judge said of it in each bout."""
    if plan.judge_role != "preference":
        return {}
    duels, found = Duels(plan, folder.reader(Episode)), defaultdict(list)
    said = {it.episode: it.feedback for it in folder.reader(Transcript)}
    for duel in filter(duels.is_judged, {it[:3]: it for it in duels.all}.values()):
        against = f"Against {duel.rivals_arm}"
        if not (bouts := duels.bouts(duel) or ()):
            found[duel.own].append(f"{against}: a tie, since the work is the same.")
        for key, letter, words in zip(bouts, "AB", (_OUTCOMES, _OUTCOMES[::-1]), strict=False):
            outcome = words[round(2 * (duels.records[key].score or 0))]
            found[duel.own].append(f"{against}, as {letter}: {outcome}. {said.get(key) or ''}")
    return found


def _transcripts(
    analysis: Analysis, starts: dict[str, str]
) -> tuple[dict[str, str], list[str], bool]:
    """The transcripts, their system messages' paragraphs, and whether some did not fit.

    Each is compressed by itself, so that the page opens without unpacking any. `starts` gets each
    one's first words, since a user's own task may have only a hash for its name.
    """
    studies = analysis.outcomes.studies
    wanted = set(analysis.outcomes.table["episode"].drop_nulls()) if studies else set()
    packed: dict[str, str] = {}
    paragraphs: dict[str, int] = {}
    room = _MOST_TRANSCRIPT_BYTES
    for number, (folder, plan) in enumerate(studies, start=1):
        reasons = _reasons(folder, plan) if folder else {}
        for transcript in folder.reader(Transcript) if folder else ():
            key = f"{number}/{transcript.episode}" if len(studies) > 1 else transcript.episode
            if key not in wanted or key in packed:
                continue
            if plan.scoring:
                starts[key] = " ".join(transcript.opening.split())[:_START_CHARACTERS]
            fields = transcript.model_dump(include={"opening", "turns", "prompts"})
            if said := reasons.get(transcript.episode):
                fields["duels"] = said
            # System messages are made of few distinct paragraphs, so each is stored once.
            for prompt in fields["prompts"]:
                if prompt["system"] is not None:
                    pieces = prompt["system"].split("\n\n")
                    room -= sum(len(piece) for piece in pieces if piece not in paragraphs)
                    prompt["system"] = [paragraphs.setdefault(it, len(paragraphs)) for it in pieces]
            packed[key] = base64.b64encode(zlib.compress(json.dumps(fields).encode())).decode()
            if (room := room - len(packed[key])) < 0:
                return packed, list(paragraphs), True
    return packed, list(paragraphs), False
