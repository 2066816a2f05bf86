import json
from pathlib import Path

from skillrc._base.errors import InputError
from skillrc._base.text_files import read_text
from skillrc.skills._skill import Origin, Skill

LIMIT_MB = 5
_EXAMPLE = '{"text": "Open a drawer before you search it."}'


def read_skill(path: Path) -> Skill:
    """The items of a JSONL pool: one object with a `text` field, or one string, on each line.

    An editor's reformatting does no harm: records may span lines, or stand in a JSON list.
    """
    text = read_text(path.expanduser(), "skill", limit_mb=LIMIT_MB)
    decoder, position = json.JSONDecoder(), 0
    items: list[str] = []

    def refuse(problem: str) -> InputError:
        line = text.count("\n", 0, position) + 1
        return InputError(f"Line {line} of {path} {problem}. Write each item as {_EXAMPLE}")

    while (position := _skip_gap(text, position)) < len(text):
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise refuse(f"is not JSON ({error.msg})") from None
        except (RecursionError, ValueError):
            raise refuse("is not JSON that can be read") from None
        for record in value if isinstance(value, list) else [value]:
            item = _text_of(record)
            if item is None:
                raise refuse('has no "text" that is a string')
            items.append(item.replace("\r\n", "\n").strip().encode(errors="replace").decode())
        position = end
    if not any(items):
        raise InputError(f"The skill {path} is empty. Write one item a line, as in {_EXAMPLE}")
    kept = tuple(filter(None, items))
    return Skill(kept, (Origin(path, 1),) * len(kept))


def _skip_gap(text: str, position: int) -> int:
    # Joining two files leaves a byte-order mark in the middle.
    while position < len(text) and (text[position].isspace() or text[position] in ",\ufeff"):
        position += 1
    return position


def _text_of(record: object) -> str | None:
    if isinstance(record, dict):
        record = next((value for key, value in record.items() if key.strip().lower() == "text"), 0)
    return record if isinstance(record, str) else None
