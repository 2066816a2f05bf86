"""`skillrc skill show`, and what the other `skill` commands share with it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from skillrc.cli._analyze import AsJson

SkillFile = Annotated[Path, typer.Argument(help="A skill's file or folder.")]
Tokenizer = Annotated[
    str, typer.Option(help="A tiktoken encoding, a Hugging Face name or a folder.")
]


def show(file: SkillFile, tokenizer: Tokenizer = "o200k_base", as_json: AsJson = False) -> None:
    """Print a skill's items, and count its tokens."""
    from skillrc.skills._read import read_skill

    print_skill(read_skill(file).items, tokenizer, as_json)


def print_skill(items: Sequence[str], tokenizer: str, as_json: bool) -> None:
    from skillrc.skills._block import SEPARATOR
    from skillrc.skills._tokenizers import load_tokenizer

    text = SEPARATOR.join(items)
    tokens = load_tokenizer(tokenizer)(text)
    if as_json:
        print(json.dumps({"items": items, "tokens": tokens}, indent=2))
    else:
        print(f"{text}\n\n{len(items)} items, {tokens} tokens under {tokenizer}")
