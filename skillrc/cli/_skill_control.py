import sys
from typing import Annotated

import typer

from skillrc._base.errors import InputError, suggest
from skillrc.cli._analyze import AsJson
from skillrc.cli._skill_show import SkillFile, Tokenizer, print_skill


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
    items = read_skill(file).items
    controls = Controls({tokenizer: load_tokenizer(tokenizer)}, seed, frozen=None)
    print_skill(controls.placebo(items, tokenizer), tokenizer, as_json)
    for notice in controls.notices():
        print(f"Note: {notice.message}", file=sys.stderr)
