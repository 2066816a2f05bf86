"""Reads the overrides of `tasks draft`, runs it, and tells the user how it went."""

import math
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import PositiveFloat

from skillrc.base.console import UNFINISHED, say
from skillrc.base.drafts import CALLS, DRAFT
from skillrc.base.errors import CappedError, InputError, UnfinishedError, suggest
from skillrc.base.paths import real_path
from skillrc.base.settings import Count, Settings, validate
from skillrc.base.text import dollars, one_line, printable
from skillrc.cli.init import skill_and_tasks
from skillrc.config.arguments import rewrite
from skillrc.config.compose import compose_config
from skillrc.config.executors import executor_design
from skillrc.drafting.brief import main_file, read_brief
from skillrc.drafting.drafter import CALLS_A_TASK, DraftingModel, as_csv
from skillrc.drafting.sifting import Sieve
from skillrc.engine.recorder import stopping_gently
from skillrc.engine.settings import ExecutorDesign
from skillrc.engine.standalone import most_cost
from skillrc.executors.programs.program import Program
from skillrc.executors.protocol import is_simulated
from skillrc.report.files import writing_to
from skillrc.skills.read import read_skill
from skillrc.store.locks import lock

_REPLY_TOKENS = 400
_TEMPERATURE = 0.8


class _Launch(Settings):
    concurrency: Count
    max_cost: PositiveFloat | None
    dry_run: bool


def run_drafting(
    path: Path,
    overrides: Sequence[str],
    count: int,
    out: Path | None,
    samples: Sequence[str],
    samples_file: Path | None,
) -> None:
    # First, so that a key on the command line is known, and is taken out of the samples.
    design, launch = _settings(overrides)
    skill = read_skill(path)
    brief = read_brief(skill, samples, samples_file and samples_file.expanduser())
    main = main_file(skill)
    out = out.expanduser() if out else _usual_place(main)
    _confirm_free(out)
    drafter = DraftingModel(design, out.parent / CALLS, brief, count)
    say(
        f"{drafter.model} sees the name {brief.name}, {len(brief.samples):,} sample(s), and this "
        f"description: {one_line(brief.description, 2000)}"
    )
    if launch.dry_run:
        _forecast(drafter, count)
        return
    try:
        with writing_to(out), stopping_gently():
            sieve = _draft(drafter, launch, count)
    except CappedError:
        problem = (
            f"{dollars(drafter.spent())} is spent, and max_cost={launch.max_cost:g} does not reach "
            "further. The same command with a higher max_cost resumes."
        )
    except UnfinishedError as error:
        problem = str(error)
    except KeyboardInterrupt:
        problem = "Interrupted. The same command again resumes."
    else:
        with writing_to(out), out.open("xb") as file:
            file.write(as_csv([*sieve.kept.items()], drafter.model))
        print("\n".join(map(printable, _summary(sieve, drafter, count, main, out))))
        return
    say(f"Stopped: {problem}")
    raise SystemExit(UNFINISHED)


def _usual_place(main: Path) -> Path:
    """With the skill's own tests, but never in a skill outside the current folder."""
    folder = Path(os.path.relpath(real_path(main.parent)))
    is_here = main.name.lower() == "skill.md" and ".." not in folder.parts
    return folder / DRAFT if is_here else Path(DRAFT)


def _confirm_free(out: Path) -> None:
    if out.suffix.lower() != ".csv":
        raise InputError(f"The tasks are written as CSV. Name a file such as --out {DRAFT}.")
    if os.path.lexists(out):
        raise InputError(
            f"{out} exists, and may hold your edits. Remove it, or give --out another name in "
            "that folder, whose stored calls are not bought again."
        )
    nearest = next(it for it in out.absolute().parents if os.path.lexists(it))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{out} cannot be written. Choose another --out.")


def _settings(overrides: Sequence[str]) -> tuple[ExecutorDesign, _Launch]:
    known = ("executor", *_Launch.model_fields, "prices", "context_windows")
    given = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"The argument {key[:24]} is not of the form key=value.")
        if (group := key.lstrip("+").partition(".")[0]) not in known:
            raise InputError(f"Drafting has no setting {key[:40]}. {suggest(group, known)}")
        given[key.lstrip("+")] = value
    config = compose_config([rewrite(f"{key}={value}") for key, value in given.items()])
    if config["executor"].get("temperature") == 0 and "executor.temperature" not in given:
        config["executor"]["temperature"] = _TEMPERATURE
    launch = validate(_Launch, {key: config[key] for key in _Launch.model_fields})
    name = given.get("executor", "gpt")
    try:
        design = executor_design(config, name, _REPLY_TOKENS)
    except InputError as error:
        raise InputError(str(error).replace(f"executors.{name}.", "executor.")) from None
    # An agent's own class may ask for further settings before it can be built.
    if "install" in design.config or isinstance(executor := design.build(), Program):
        raise InputError(
            "An agent program could read the skill's body, so it cannot draft. Name a model, as "
            "with executor=gpt."
        )
    if is_simulated(executor):
        raise InputError("The simulated executor cannot write. Name a model, as with executor=gpt.")
    if design.server:
        raise InputError("This command starts no server. Give executor.base_url.")
    if launch.max_cost and not design.has_a_cost:
        raise InputError(
            "max_cost cannot hold, since the model has no price. Give its dollars for a million "
            "tokens, as in executor.price.input=0.15 executor.price.output=0.6"
        )
    return design, launch


def _forecast(drafter: DraftingModel, count: int) -> None:
    _, waiting = drafter.sift()
    costs = [most_cost(drafter.design, it) for it in waiting.values()]
    cost = "cost unknown" if None in costs else f"up to {dollars(sum(filter(None, costs)))}"
    more = f" Dropped drafts are replaced, within {CALLS_A_TASK * count} calls in all."
    print(f"{len(waiting)} call(s) to make, {cost}.{more * bool(waiting)} None was made.")


def _draft(drafter: DraftingModel, launch: _Launch, count: int) -> Sieve:
    with lock(drafter.folder, "drafting", wait=False) as is_ours:
        if not is_ours:
            raise InputError("Tasks are being drafted in that folder already. Wait for the end.")
        (drafter.folder.path / ".gitignore").write_text("*\n")
        cap = launch.max_cost or math.inf
        if drafter.sift()[1] and drafter.spent() < cap:
            drafter.check()
            for note in drafter.settled.notes:
                say(f"Note: {note}")
        sieve, waiting = drafter.sift()
        # One reply may hold many requests, so the rounds start small.
        size = 1
        while waiting:
            asked, size = dict([*waiting.items()][:size]), size * 2
            say(f"{len(sieve.kept)} of {count} tasks so far. Making {len(asked)} call(s).")
            drafter.ask(asked, launch.concurrency, cap - drafter.spent())
            sieve, waiting = drafter.sift()
    if not any(sieve.kept.values()):
        raise UnfinishedError(
            f"{drafter.model} wrote no usable request for the skill. {_dropped(sieve)} Name a "
            "stronger model, as with executor=gpt, or give samples."
        )
    return sieve


def _dropped(sieve: Sieve) -> str:
    reasons = ", ".join(f"{number} {it}" for it, number in sieve.dropped.most_common())
    drafts = len(sieve.kept) + sieve.dropped.total()
    return f"Of {drafts} drafts, {sieve.dropped.total()} were dropped{reasons and ': '}{reasons}."


def _summary(sieve: Sieve, drafter: DraftingModel, count: int, main: Path, out: Path) -> list[str]:
    kept, misses = len(sieve.kept), sum(not it for it in sieve.kept.values())
    cost = dollars(drafter.spent() if drafter.design.has_a_cost else None)
    lines = [
        f"Wrote {out}: {kept} model-written task(s), of which {misses} should not trigger the "
        "skill.",
        _dropped(sieve),
        f"The calls ({cost}) are stored in {drafter.folder.path}.",
    ]
    if kept < count:
        lines.append(f"That is short of {count}. A stronger model, or samples, may give more.")
    init = ["skillrc", "init", "--skill", str(main), "--tasks", str(out)]
    with suppress(InputError):
        found = [it and real_path(it) for it in skill_and_tasks(Path())]
        if found == [real_path(main), real_path(out)]:
            del init[2:]
    then = [shlex.join(init), "skillrc run"]
    if Path("skillrc.yaml").exists():
        then = [shlex.join(["skillrc", "run", f"env.path={out}", "env.grader=auto", "judge=gpt"])]
    return [
        *lines,
        "",
        "Review them: remove what no user would ask, add the facts that an answer needs, and check",
        "should_trigger. Then:",
        *(f"  {it}" for it in then),
    ]
