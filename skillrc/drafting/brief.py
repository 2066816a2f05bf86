"""The brief: all that the drafting model learns of a skill. No other module reads the skill."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.front_matter import declared_name, fields_of, head_and_body
from skillrc.base.paths import real_path
from skillrc.base.secrets import redact
from skillrc.base.skill_files import MARKDOWN, is_surely_the_skills
from skillrc.base.text import one_line
from skillrc.envs.tasks.columns import Columns, Finder, question_of
from skillrc.envs.tasks.evals import is_no_trigger
from skillrc.envs.tasks.table import read_table, squashed, text_of
from skillrc.skills.folder import LIMIT_MB, Folder, is_file, name_list
from skillrc.skills.skill import Skill

# Chinese, Japanese and Thai put no spaces between words, so there each character is one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_ENTRY = re.compile(r"^[\"']?description[\"']?[ \t]*:(.*(?:\n(?:[ \t].*|$))*)", re.MULTILINE)
_PROSE = re.compile(r"^(?![\s#]|- |[\"']?[\w.-]+[\"']?[ \t]*:).+", re.MULTILINE)
_HEADING = re.compile(r"\n[ \t]*\n#")
_QUOTED_WORDS, _FEWEST_WORDS = 12, 3
_LONGEST_SAMPLE = 4000
_NO = ("false", "no", "n", "0", "0.0")


@dataclass(frozen=True)
class Brief:
    name: str
    description: str
    samples: tuple[str, ...] = ()


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def runs(text: str, length: int) -> set[tuple[str, ...]]:
    """Each stretch of that many words in the text."""
    found = words(text)
    return set(zip(*(found[n:] for n in range(length)), strict=False))


def main_file(skill: Skill) -> Path:
    return next(iter(skill.heads), skill.origins[0].file)


def read_brief(skill: Skill, samples: Sequence[str] = (), file: Path | None = None) -> Brief:
    """`file` holds further samples."""
    if len(skill.members) > 1:
        folders = (os.path.relpath(main_file(it).parent) for it in skill.members.values())
        raise InputError(
            f"{skill.library} holds several skills, and tasks are drafted for one at a time. "
            f"Name one: {name_list(folders)}."
        )
    name, description = _name_and_description(skill)
    for path in filter(is_file, map(Path, samples)):
        raise InputError(f"--sample takes a request, and {path} is a file. Use --samples.")
    given = [*samples, *(_samples_in(file) if file else ())]
    given = [*dict.fromkeys(filter(None, map(str.strip, given)))]
    _confirm_not_from_the_skill(given, skill, file)
    for sample in (it for it in given if len(it) > _LONGEST_SAMPLE):
        raise InputError(
            f'The sample "{one_line(sample, 60)}" is over {_LONGEST_SAMPLE:,} characters. '
            "Shorten it."
        )
    return Brief(name, description, tuple(map(redact, given)))


def _name_and_description(skill: Skill) -> tuple[str, str]:
    """Where it is unclear where the body starts, nothing is guessed."""
    main, top = main_file(skill), next(iter(skill.heads.values()), "")
    if not _ENTRY.search(top):
        raise InputError(
            f"{main} has no description, and tasks are drafted from that and never from the body. "
            "Between two lines of --- at its top, add description: and say what it is for."
        )
    # Front matter that was left open runs on to the first rule in the body.
    head = _HEADING.split(head_and_body(top)[0])[0]
    if not (entry := _ENTRY.search(head)) or _PROSE.search(head):
        raise InputError(
            f"The front matter of {main} cannot be told from its body. Put it between two lines "
            "of --- at the top, and indent each line that continues a value."
        )
    if entry[1].lstrip().startswith(("'", '"', ">", "|")):
        value = str(fields_of(entry[0]).get("description", entry[1]))
    else:
        # Many plain values have a colon, and so are not YAML.
        value = re.sub(r"\s#.*", "", re.split(r"\n\s*\n", entry[1])[0])
    if not words(value):
        raise InputError(f"The description in {main} is empty. Say there what the skill is for.")
    place = real_path(main.parent).name if main.name.lower() == "skill.md" else main.stem
    return declared_name(head) or place, " ".join(value.split())


def _samples_in(file: Path) -> list[str]:
    """The lines of a text file, or the questions of a table but for its near misses."""
    if file.suffix.lower() in (*MARKDOWN, ".txt", "") or is_surely_the_skills(file.name):
        found = read_text(file, "file of samples", limit_mb=LIMIT_MB).splitlines()
    else:
        try:
            table = read_table(file, Columns().known())
        except InputError as error:
            fix = "Save the one to use as a CSV file."
            raise InputError(str(error).replace("Choose with env.sheet=NAME.", fix)) from None
        if not (column := Finder(table, Columns()).find("question")):
            raise InputError(
                f"{file} has no column of requests. Head it question, or put one request on each "
                "line of a .txt file."
            )
        rows = ({squashed(key): it for key, it in row.items()} for row in table.rows)
        cells = (
            question_of(column.of(row))
            for row, marks in zip(table.rows, rows, strict=True)
            if text_of(marks.get("shouldtrigger")).casefold() not in _NO and not is_no_trigger(row)
        )
        found = [it for it in cells if isinstance(it, str)]
    if not any(map(str.strip, found)):
        raise InputError(f"{file} holds no requests. Write one a line.")
    return found


def _confirm_not_from_the_skill(samples: Sequence[str], skill: Skill, source: Path | None) -> None:
    for file, text in _texts_of(skill, source) if samples else ():
        whole, stretches = f" {' '.join(words(text))} ", runs(text, _QUOTED_WORDS)
        for sample in samples:
            own = words(sample)
            is_inside = len(own) >= _FEWEST_WORDS and f" {' '.join(own)} " in whole
            is_the_file = source and real_path(source) == real_path(file)
            if is_the_file or is_inside or stretches & runs(sample, _QUOTED_WORDS):
                raise InputError(
                    f'The sample "{one_line(sample, 60)}" is text of {name_list([file.name])}, '
                    "which the drafting model must not see. Give requests as users wrote them."
                )


def _texts_of(skill: Skill, source: Path | None) -> Iterator[tuple[Path, str]]:
    """The skill's body, documents and scripts. The samples may lie beside them."""
    main = main_file(skill)
    folder = Folder(main.parent)
    files = dict.fromkeys(skill.heads)
    for file in folder.files if main.name.lower() == "skill.md" else ():
        name = folder.name(file)
        is_source = source and real_path(source) == real_path(file)
        is_document = file.suffix.lower() in MARKDOWN and not name.startswith("evals/")
        if is_surely_the_skills(name) or (is_document and not is_source):
            files[file] = None
    for file in filter(is_file, files):
        with suppress(InputError):
            text = read_text(file, "skill", limit_mb=LIMIT_MB)
            # A description often quotes a request, and is shown anyway.
            yield file, _ENTRY.sub("", text, count=1) if file == main else text
