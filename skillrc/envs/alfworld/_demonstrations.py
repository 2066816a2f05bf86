import json
from pathlib import Path

import yaml

from skillrc._base.errors import InputError
from skillrc._base.text_files import read_text

BUNDLED = Path(__file__).with_name("demonstrations.yaml")


def bundled_demonstrations() -> dict[tuple[str, int], str]:
    """Transcripts by family and number."""
    families = yaml.safe_load(BUNDLED.read_text(encoding="utf-8"))
    return {
        (family, number): demonstration["transcript"]
        for family, demonstrations in families.items()
        for number, demonstration in enumerate(demonstrations)
    }


def read_react_file(path: Path) -> dict[tuple[str, int], str]:
    """The same, from a file shaped like ReAct's `alfworld_3prompts.json`."""
    text = read_text(path, "demonstration file", limit_mb=10)
    try:
        entries = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"env.demos={path} is not JSON ({error}). Mend that line.") from None
    if not isinstance(entries, dict):
        raise InputError(
            f"env.demos={path} is not a JSON object. Give a file like ReAct's "
            "alfworld_3prompts.json, with keys such as react_put_0."
        )
    found = {}
    for key, transcript in entries.items():
        match key.split("_"):
            case ["react", family, "0" | "1" | "2" as number] if isinstance(transcript, str):
                found[family, int(number)] = transcript.replace("\r\n", "\n").strip()
    return found
