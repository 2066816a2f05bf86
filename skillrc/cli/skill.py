"""The `skillrc skill` commands: show, control, lint and distill."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from skillrc.base.console import UNFINISHED
from skillrc.base.errors import InputError, suggest
from skillrc.base.version import RESULTS_FORMAT
from skillrc.cli.analyze import AsJson, as_mapping

if TYPE_CHECKING:
    from skillrc.lint.judge import Judgement
    from skillrc.lint.lines import Finding
    from skillrc.lint.rules import Rule
    from skillrc.skills.skill import Skill

_Tokenizer = Annotated[
    str, typer.Option(help="A tiktoken encoding, a Hugging Face name or a folder.")
]
_Budget = Annotated[
    int | None,
    typer.Option(
        min=1, help="The most tokens that are sent: 2048 of a pool, and all of a document."
    ),
]
_Corpus = Annotated[
    Path | None,
    typer.Option(help="For irrelevant: a file of text on another subject, in place of ours."),
]

_CONTROL_CODE = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PREVIEW = 60


def _refuse_python(skill: Path) -> Path:
    from skillrc.skills.retrievers import names_an_object

    if names_an_object(skill) or skill.suffix == ".py":
        named = f"{skill}:NAME" if skill.suffix == ".py" else skill
        raise InputError(
            f"{skill} is Python, and a Python object has items only for a task. Name a file of "
            "its items. Or see each task's prompt, at no cost, in the report of: skillrc run "
            f"executor=simulated content=none,true,placebo tasks=6 skill={named}"
        )
    return skill


_SkillFile = Annotated[
    Path, typer.Argument(help="A skill's file or folder.", callback=_refuse_python)
]


def _option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def show(
    file: _SkillFile,
    tokenizer: _Tokenizer = "o200k_base",
    budget: _Budget = None,
    as_json: AsJson = False,
) -> None:
    """Print a skill's items, their tokens, and what would be sent."""
    from skillrc.skills.read import read_skill
    from skillrc.skills.skill import POOL_BUDGET, SEPARATOR, block_tokens, join, pack

    skill = read_skill(file)
    count = _load_counter(tokenizer)
    notes = list(skill.notes)
    needed = block_tokens(skill.as_written, count)
    budget = budget or max(POOL_BUDGET, needed if skill.is_document else 0)
    try:
        sent = pack(skill.as_written, budget, [count])
    except InputError as error:
        sent = ()
        notes.append(str(error).replace("budget=", "--budget "))
    total, item_tokens = count(SEPARATOR.join(skill.items)), list(map(count, skill.items))
    sent_tokens = block_tokens(sent, count)
    if len(sent) < len(skill.items):
        notes.append(_dropped_note(skill, len(sent), budget, needed))
    if as_json:
        shown = {
            "format": RESULTS_FORMAT,
            "items": skill.items,
            "tokens": total,
            "item_tokens": item_tokens,
            "origins": [{"file": str(it.file), "line": it.line} for it in skill.origins],
            "kind": "document" if skill.is_document else "pool",
            "budget": budget,
            "sent": {"text": join(sent), "items": len(sent), "tokens": sent_tokens},
            "dropped": list(range(len(sent), len(skill.items))),
            "provenance": dict(skill.provenance),
            "notes": notes,
        }
        print(json.dumps(shown, indent=2))
        return
    how = (
        "as written"
        if len(sent) == len(skill.items)
        else f"in part, under a budget of {budget:,} tokens"
    )
    _print_text(f"Sent {how}:\n\n{join(sent)}\n")
    _print_text("\n".join(_item_rows(skill, item_tokens, len(sent))))
    _print_text(
        f"\n{len(skill.items):,} items, {total:,} tokens under {tokenizer}. "
        f"Sent: {len(sent):,} items, {sent_tokens:,} tokens."
    )
    _print_notes(*notes)


def control(
    file: _SkillFile,
    kind: Annotated[str, typer.Option(help="placebo or irrelevant.")] = "placebo",
    seed: Annotated[int, typer.Option(help="Another seed gives another control.")] = 0,
    tokenizer: _Tokenizer = "o200k_base",
    corpus: _Corpus = None,
    as_json: AsJson = False,
) -> None:
    """Print a control of the same footprint, and its audit."""
    from skillrc.skills.overlap import overlap_of
    from skillrc.skills.read import read_skill
    from skillrc.skills.skill import SEPARATOR
    from skillrc.study.controls import KINDS, Controls

    if kind not in KINDS:
        raise InputError(f"There is no control {kind}. {suggest(kind, KINDS)}")
    if corpus and kind != "irrelevant":
        raise InputError("Only the irrelevant control takes a --corpus. Add --kind irrelevant.")
    skill, count = read_skill(file), _load_counter(tokenizer)
    pools = [skill.items] * skill.is_only_shuffled
    controls = Controls(
        {tokenizer: count}, seed, None, corpus=corpus, heading="", only_shuffled=pools
    )
    items = controls.of(kind, skill.items, tokenizer)
    text = SEPARATOR.join(items)
    tokens, true_tokens = count(text), count(SEPARATOR.join(skill.items))
    off, found = tokens - true_tokens, overlap_of(skill.items, items)
    if as_json:
        shown = {"items": items, "tokens": tokens, "true_tokens": true_tokens, "tokens_off": off}
        print(json.dumps({"format": RESULTS_FORMAT, **shown, **found._asdict()}, indent=2))
    else:
        match = f"{off:+,} ({off / true_tokens:+.2%}) against" if off else "the same as"
        _print_text(
            f"{text}\n\n"
            f"{len(items):,} items, {tokens:,} tokens under {tokenizer}, {match} the skill.\n"
            f"Surviving pairs: {found.surviving_pairs}. Reversed pairs: {found.reversed_pairs}. "
            f"Filler words: {found.filler_words}. Unscrambled items: {found.unscrambled_items}. "
            f"Vocabulary overlap: {found.vocabulary_overlap:.0%}."
        )
    _print_notes(*skill.notes, *(notice.message for notice in controls.notices()))


def lint(
    file: _SkillFile,
    overrides: Annotated[
        list[str] | None,
        typer.Argument(help="For the judge, as in executor.model=NAME or max_cost=0.10."),
    ] = None,
    tasks: Annotated[Path | None, _option("A table of ids, questions and answers.", "FILE")] = None,
    column: Annotated[list[str] | None, _option("As in answer=gold.", "OURS=YOURS")] = None,
    env: Annotated[str | None, _option("Check against its games, as of alfworld.", "NAME")] = None,
    data: Annotated[Path | None, _option("The folder with the games.", "DIR")] = None,
    split: Annotated[str | None, _option("Of the games.", "NAME")] = None,
    judge: Annotated[str | None, _option("Also ask this executor. It costs.", "NAME")] = None,
    as_json: AsJson = False,
) -> None:
    """Point at lines that may not carry over to new tasks. Findings are hints."""
    from skillrc.lint.lines import lines_of
    from skillrc.lint.rules import FAILURE_MODES, apply, in_order
    from skillrc.skills.read import read_skill

    if overrides and not all("=" in word for word in overrides):
        raise InputError("lint takes one skill. Run it once for each, or name their folder.")
    for given, needed, message in (
        (overrides, judge, "Settings are for a judge. Add --judge gpt, or leave them out."),
        (column, tasks, "--column is for a table. Add --tasks FILE."),
        (data or split, env, "--data and --split are for games. Add --env alfworld."),
    ):
        if given and not needed:
            raise InputError(message)
    skill = read_skill(file)
    _print_notes(*skill.notes)
    lines = lines_of(skill)
    rules = [*FAILURE_MODES]
    rules += _table_rules(tasks, as_mapping("--column", column)) if tasks else []
    rules += _game_rules(env, data, split) if env else []
    findings, judgement = apply(lines, rules), None
    if judge:
        from skillrc.cli.lint_config import configured_judge

        judgement = configured_judge(judge, overrides or []).judge(lines)
        findings += judgement.findings
    findings = in_order(findings, lines)
    if as_json:
        print(json.dumps(_lint_json(findings, skill.origins[0].file, judgement), indent=2))
    else:
        _print_findings(findings, judgement)
    if judgement and judgement.unjudged_lines:
        _print_notes(f"{judgement.unjudged_lines:,} lines were not judged. {judgement.error}")
        raise typer.Exit(UNFINISHED)


def distill(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            help="As for a study: executor=gpt env.data=DIR tasks=60 max_cost=1. Also "
            "representation=insights,procedures,trajectories, distiller=NAME, distiller.KEY=VALUE.",
            show_default=False,
        ),
    ] = None,
    study: Annotated[
        Path | None, typer.Option("--from", help="Read this study instead of collecting.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Where the pools go. By default, pools/ in the study.")
    ] = None,
    pools: Annotated[
        int, typer.Option(min=1, max=100, help="Replicate pools, which share no task.")
    ] = 1,
    examples: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="The most trajectories for one pool: 6 of each family, or on WebShop 12 in all.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace pools that differ.")] = False,
    config_dir: Annotated[
        Path | None, typer.Option(help="A folder with levels of your own.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write insights, procedures and raw trajectories from tasks won on a training split."""
    from skillrc.cli.distill import Overrides, run_distillation

    settings = Overrides(overrides or [], config_dir, collecting=study is None)
    run_distillation(settings, settings.recipe(pools, examples), study, out, force, as_json)


def _load_counter(tokenizer: str) -> Callable[[str], int]:
    """Loads a tokenizer, with errors that name the flag and not a study's config key."""
    from skillrc.skills.tokenizers import load_tokenizer

    try:
        return load_tokenizer(tokenizer)
    except InputError as error:
        message = re.sub(r":? with executor\.tokenizer.*", " with --tokenizer.", str(error))
        raise InputError(message) from None


def _print_text(text: str, stream: TextIO | None = None) -> None:
    """Prints a text, with escapes for control codes and for letters that the terminal lacks."""
    stream = stream or sys.stdout
    text = _CONTROL_CODE.sub(lambda code: ascii(code[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def _print_notes(*notes: str) -> None:
    for note in notes:
        _print_text(f"Note: {note}", sys.stderr)


def _item_rows(skill: "Skill", item_tokens: list[int], sent: int) -> Iterable[str]:
    folder = skill.origins[0].file.parent
    yield "item  line  tokens  sent  text"
    previous = None
    for index, (item, origin) in enumerate(zip(skill.items, skill.origins, strict=True)):
        if origin.file != previous:
            previous = origin.file
            yield os.path.relpath(origin.file, folder)
        text = " ".join(item[: 4 * _PREVIEW].split())
        preview = text if len(text) <= _PREVIEW else text[: _PREVIEW - 3] + "..."
        mark = "yes" if index < sent else "no"
        yield f"{index + 1:4}  {origin.line:4}  {item_tokens[index]:6}  {mark:4}  {preview}"


def _dropped_note(skill: "Skill", sent: int, budget: int, needed: int) -> str:
    first, last = skill.origins[sent], len(skill.items)
    which = f"item {last} is" if sent + 1 == last else f"items {sent + 1} to {last} are"
    return (
        f"Over the budget of {budget:,} tokens, {which} dropped, from line {first.line} of "
        f"{first.file.name} on. Ranking chooses other items for each task. A budget of {needed} "
        "sends them all."
    )


def _table_rules(path: Path, columns: dict[str, str]) -> list["Rule"]:
    from skillrc.lint.leaks import Leaks, read_tasks

    tasks, note = read_tasks(path, columns)
    _print_notes(note)
    return [Leaks(tasks).find]


def _game_rules(env: str, data: Path | None, split: str | None) -> list["Rule"]:
    from skillrc.cli.lint_config import configured_environment
    from skillrc.lint.commands import read_games
    from skillrc.lint.leaks import Leaks

    tasks, grammar = read_games(configured_environment(env, data, split))
    _print_notes(
        f"Checked the ids of {len(tasks):,} tasks{', and their grammar' if grammar else ''}."
    )
    return [Leaks(tasks).find, *([grammar.find] if grammar else [])]


def _lint_json(
    findings: list["Finding"], main: Path, judgement: "Judgement | None"
) -> dict[str, object]:
    rows = []
    for it in findings:
        row: dict[str, object] = {"kind": it.kind, "line": it.line, "message": it.message}
        if it.file != main:
            row["file"] = Path(os.path.relpath(it.file, main.parent)).as_posix()
        rows.append(row | ({"model_judged": True} if it.model_judged else {}))
    if judgement is None:
        return {"format": RESULTS_FORMAT, "findings": rows}
    spent = {key: value for key, value in asdict(judgement).items() if key != "findings"}
    return {"format": RESULTS_FORMAT, "findings": rows, "judge": spent}


def _print_findings(findings: list["Finding"], judgement: "Judgement | None") -> None:
    from skillrc.base.text import one_line

    for it in findings:
        kind = f"{it.kind} (model-judged)" if it.model_judged else it.kind
        print(f"{one_line(str(it.file), 4096)}:{it.line}: {kind}: {it.message}")
    if findings:
        print(
            f"\n{len(findings):,} hint{'s' * (len(findings) > 1)}. Only a study shows what helps."
        )
    else:
        print("No hints. Lint misses much, so only a study shows that the skill carries over.")
    if judgement:
        about = "about " * judgement.cost_is_estimate
        cost = "no known price" if judgement.cost is None else f"{about}${judgement.cost:.4f}"
        print(f"The judge took {judgement.calls:,} calls, at {cost}.")
