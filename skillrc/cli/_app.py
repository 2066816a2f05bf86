"""The `skillrc` command. Each command imports what it needs, so that help is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from skillrc._base.errors import InputError, suggest
from skillrc.cli._analyze import AsJson, analyze
from skillrc.cli._exits import reporting_bad_input
from skillrc.cli._studies import cancel, episode, status, verify
from skillrc.cli._wandb import wandb_app

app = typer.Typer(
    help="Tells whether an agent skill really works.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
skill_app = typer.Typer(help="Look at a skill and its controls.", no_args_is_help=True)
app.add_typer(skill_app, name="skill")
app.add_typer(wandb_app, name="wandb")

SkillFile = Annotated[Path, typer.Argument(help="A JSONL pool.")]
Tokenizer = Annotated[
    str, typer.Option(help="A tiktoken encoding, a Hugging Face name or a folder.")
]


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        # Hydra parses these arguments, --help included.
        del sys.argv[1]
        run()
        return
    with reporting_bad_input():
        app()


@app.command()
def run() -> None:
    """Run or resume a study, as in: skillrc run -m executor=gpt,qwen content=none,true,placebo"""
    from skillrc.cli._hydra import launch

    launch()


for command in (status, cancel, analyze, verify, episode):
    app.command()(command)


@skill_app.command()
def show(file: SkillFile, tokenizer: Tokenizer = "o200k_base", as_json: AsJson = False) -> None:
    """Print a skill's items, and count its tokens."""
    from skillrc.skills._read import read_skill

    _print_skill(read_skill(file), tokenizer, as_json)


@skill_app.command()
def control(
    file: SkillFile,
    kind: Annotated[str, typer.Option(help="The kind of control.")] = "placebo",
    seed: int = 0,
    tokenizer: Tokenizer = "o200k_base",
    as_json: AsJson = False,
) -> None:
    """Print a control of the same footprint."""
    from skillrc.skills._read import read_skill
    from skillrc.skills._tokenizers import load_tokenizer
    from skillrc.study._controls import Controls

    if kind != "placebo":
        raise InputError(f"There is no control {kind}. {suggest(kind, ['placebo'])}")
    items = read_skill(file)
    controls = Controls({tokenizer: load_tokenizer(tokenizer)}, seed, frozen=None)
    _print_skill(controls.placebo(items, tokenizer), tokenizer, as_json)
    for notice in controls.notices():
        print(f"Note: {notice.message}", file=sys.stderr)


def _print_skill(items: tuple[str, ...], tokenizer: str, as_json: bool) -> None:
    from skillrc.skills._block import SEPARATOR
    from skillrc.skills._tokenizers import load_tokenizer

    text = SEPARATOR.join(items)
    tokens = load_tokenizer(tokenizer)(text)
    if as_json:
        print(json.dumps({"items": items, "tokens": tokens}, indent=2))
    else:
        print(f"{text}\n\n{len(items)} items, {tokens} tokens under {tokenizer}")
