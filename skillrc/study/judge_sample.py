"""A blind sample of the replies that a judge saw, and how far a user's own scores agree with it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from skillrc.agent.work import SHOWN_FILE
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.tables import Fit, TableKind, read_table
from skillrc.base.text import cell_text
from skillrc.envs.protocol import Task
from skillrc.graders.rubric import Rubric
from skillrc.report.files import inert_csv
from skillrc.sources.judging import Graded, graded, grading_of
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import Transcript
from skillrc.study.design import Design
from skillrc.study.judge_probes import own_tasks, problem_of

ID, SCORE = "id", "your_score"
WITHIN = 0.25
"""Two scores agree if they are so close, since a rubric gives any between 0 and 1."""
# A spreadsheet's cell holds 32,767 characters, and what is over spills into other rows.
_LONGEST_CELL = 30_000
_WORDS = dict.fromkeys(("yes", "y", "true", "right", "correct"), 1.0)
_WORDS |= dict.fromkeys(("no", "n", "false", "wrong", "incorrect"), 0.0)


def blind_sample(folder: StudyFolder, size: int) -> tuple[str, int]:
    """The text of a CSV file, and its number of rows. Arms get equal shares, and are mixed."""
    plan = folder.require_plan()
    judged, by_arm = _judged(folder, plan), defaultdict(list)
    for name, it in sorted(judged.items()):
        by_arm[it.arm].append(name)
    names = sorted([*filter(None, chain(*zip_longest(*by_arm.values())))][:size], key=digest)
    keys = {judged[name].episode.key for name in names}
    replies: dict[str, str] = {}
    for transcript in folder.reader(Transcript):
        if transcript.episode in keys:
            replies.setdefault(transcript.episode, transcript.turns[-1].command or "")
    design = Design.model_validate(folder.launch(folder.newest_launch()).design)
    tasks = _tasks_by_grading(design, plan)
    rows = []
    for name in names:
        it = judged[name]
        task = tasks.get((it.task, grading_of(it.episode.key)))
        if task is None or it.episode.key not in replies:
            raise InputError(
                f"The tasks, grader or transcripts of {plan.study} have changed since it was "
                "graded. Restore them, or run the command that launched it again."
            )
        texts = (*_question_and_reference(design, task), replies[it.episode.key])
        env, file = own_tasks(design, task), folder.files_of(it.episode.key) / SHOWN_FILE
        work = file.read_text("utf-8") if env and env.judge_sees_work and file.is_file() else ""
        rows.append((name, *map(_fitted, (*texts, work)), None))
    columns = dict.fromkeys((ID, "question", "reference", "reply", "work", SCORE), pl.String)
    frame = pl.DataFrame(rows, columns, orient="row")
    # Without the mark, Excel reads it in the machine's code page.
    return "\ufeff" + inert_csv(frame if any(frame["work"]) else frame.drop("work")), len(rows)


def _judged(folder: StudyFolder, plan: Plan) -> dict[str, Graded]:
    """The plan's episodes whose score the judge set, by a name that tells nothing of them."""
    if plan.judge_role == "preference":
        raise InputError(
            f"The judge of {plan.study} compared replies, and scored none. Read its reasons in the "
            "task explorer of report.html."
        )
    found = {
        # The letter keeps a spreadsheet from taking it for a number.
        f"r{digest(it.episode.key)[:12]}": it
        for it in graded(folder, plan)
        if it.task is not None and it.episode.was_judged and it.episode.doubt != "reading"
    }
    if not found:
        raise InputError(f"No judge has set a score in {plan.study}, so there is none to check.")
    return found


def _tasks_by_grading(design: Design, plan: Plan) -> dict[tuple[int | None, str], Task]:
    """The tasks that are still in their file, by their place and today's part of their keys."""
    assert plan.judge
    if own_tasks(design) is None:
        raise InputError(f"{plan.study} plays no table of tasks. Read its Inspect logs instead.")
    cell = design.cells[0]
    contents = {(it.id, it.content_hash) for it in design.environment(cell).tasks()}
    return {
        (place, digest(design.player(cell).grading(task), plan.judge.identity)[:12]): task
        for place, task in enumerate(plan.tasks)
        if (task.id, task.content_hash) in contents
    }


def _question_and_reference(design: Design, task: Task) -> tuple[str, str]:
    env, problem = own_tasks(design, task), problem_of(design, task)
    lines = ["\nor\n".join(problem.answers)]
    if env and isinstance(grader := env.the_grader, Rubric):
        guidance, criteria = grader.read(problem)
        lines += [guidance, *(f"[{it.points:g}] {it.text}" for it in criteria)]
    if env and env.grader_name == "promptfoo":
        lines += [f"{it['type']} {it['value'] or ''}" for it in problem.row["assert"]]
    return problem.prompt, "\n".join(filter(None, lines))


def _fitted(text: str) -> str:
    half = _LONGEST_CELL // 2
    return text if len(text) <= _LONGEST_CELL else f"{text[:half]}\n[...]\n{text[-half:]}"


def agreement(folder: StudyFolder, path: Path) -> dict[str, Any]:
    """How the scores in a filled-in sample compare with the study's, overall and by arm."""
    plan = folder.require_plan()
    judged = _judged(folder, plan)
    by_arm: dict[str, list[tuple[float, float]]] = defaultdict(list)
    seen = set()
    for place, name, score in _scores(path):
        if name not in judged or name in seen:
            why = "twice" if name in seen else f"that {plan.study} lacks, or has graded anew"
            raise InputError(
                f"{place} has an {ID} {why}. Leave that column as skillrc judge sample wrote it."
            )
        seen.add(name)
        by_arm[judged[name].arm].append((score, judged[name].episode.score or 0))
    if not seen:
        raise InputError(f"{path} has no score yet. Fill in its column {SCORE}, and save it.")
    arms = {arm: _compared(pairs) for arm, pairs in sorted(by_arm.items())}
    return {**_compared([*chain(*by_arm.values())]), "arms": arms}


def _compared(pairs: Sequence[tuple[float, float]]) -> dict[str, float]:
    agreed = sum(abs(yours - judges) <= WITHIN + 1e-9 for yours, judges in pairs)
    return {
        "checked": len(pairs),
        "agreed": agreed,
        "agreement": agreed / len(pairs),
        "your_mean": fmean(yours for yours, _ in pairs),
        "judge_mean": fmean(judges for _, judges in pairs),
    }


def _scores(path: Path) -> Iterator[tuple[str, str, float]]:
    """The place, id and score of each row that has a score."""
    kind = TableKind(
        noun="replies",
        knows=lambda heading: heading in (ID, SCORE),
        find_header=_find_header,
        enough=2,
        choose_sheet="Keep only one.",
        verbatim=False,
    )
    table = read_table(path, kind)
    if not {ID, SCORE} <= {*table.headings()}:
        raise InputError(
            f"{path} lacks the columns {ID} and {SCORE}. Fill in what skillrc judge sample wrote, "
            "and save it as CSV or a workbook."
        )
    for number, row in table.records():
        place = f"Row {number} of {path}"
        if text := cell_text(row.value[SCORE]).strip():
            yield place, cell_text(row.value[ID]).strip(), _score(text, place)


def _find_header(top: Sequence[Sequence[str]]) -> tuple[Fit, int]:
    fits = [len({ID, SCORE} & {*row}) for row in top] or [0]
    return (max(fits), 0), fits.index(max(fits))


def _score(text: str, place: str) -> float:
    try:
        score = float(_WORDS.get(text.lower(), text.replace(",", ".")))
    except ValueError:
        score = math.nan
    if not 0 <= score <= 1:
        raise InputError(
            f"{place} has {text[:40]!r} as {SCORE}. Write 1 for right, 0 for wrong, or a share "
            "between them."
        )
    return score
