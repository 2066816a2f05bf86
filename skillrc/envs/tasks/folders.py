"""Reads a folder that has a file or a subfolder for each split, as one table."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skillrc.envs.tasks.splits import side_named
from skillrc.envs.tasks.table import Row, Table, listing, squashed

_TABLE = re.compile(r"(?!~\$|\.).+\.(csv|tsv|xlsx|parquet|jsonl?|ndjson|ya?ml)(\.gz)?", re.I)
# Only the datasets library knows what these say of the rows.
_OF_THE_HUB = re.compile(r"(state|dataset_dict|dataset_infos?)\.json|metadata\.(csv|jsonl|parquet)")


@dataclass(frozen=True)
class _Gathered(Table):
    origins: Sequence[tuple[Table, int]] = ()

    def place(self, index: int) -> str:
        table, own = self.origins[index]
        return table.place(own) + ("" if table.name == self.name else f" of {table.name}")

    def where(self, index: int) -> str:
        table, own = self.origins[index]
        return table.where(own)


def gathered(name: str, rows: Sequence[tuple[Table, int, Row]]) -> Table:
    """A table of rows that were made from others. Each comes with its source and index there."""
    parts = {id(table): table for table, _, _ in rows}.values()
    return _Gathered(
        name,
        list(dict.fromkeys(key for _, _, row in rows for key in row)),
        [row for _, _, row in rows],
        (),
        flat=all(it.flat for it in parts),
        separator=max((it.separator for it in parts), key=";".__eq__, default=""),
        doubts={key: doubt for it in parts for key, doubt in it.doubts.items()},
        notes=list(dict.fromkeys(note for it in parts for note in it.notes)),
        origins=[(table, index) for table, index, _ in rows],
    )


def split_files(folder: Path) -> dict[Path, str]:
    """The folder's tables, each with its split. There are none in a Hugging Face data set."""
    found = {}
    for path in _tables(folder):
        if _OF_THE_HUB.fullmatch(path.name):
            return {}
        inner = path.parent != folder and side_named(path.parent.name)
        # The last, since a set that is called eval may have an eval_train.csv.
        words = reversed(re.split(r"[\W_\d]+", path.name))
        if side := inner or next(filter(None, map(side_named, words)), None):
            found[path] = side
    return {} if any(map(_has_features, found)) else found


def read_splits(folder: Path, files: Mapping[Path, str], read: Callable[[Path], Table]) -> Table:
    rows = []
    for path, side in files.items():
        part = read(path)
        label = {} if "split" in map(squashed, part.headings) else {"split": side}
        rows += [(part, index, row | label) for index, row in enumerate(part.rows)]
    table = gathered(str(folder), rows)
    others = [it for it in _tables(folder) if it not in files and it.name != "skillrc.yaml"]
    if names := listing([str(it.relative_to(folder)) for it in others]):
        table.notes.append(f"These files name no split, and are not read: {names}.")
    return table


def _tables(folder: Path) -> list[Path]:
    inner = [it for it in folder.glob("*/") if it.name == "data" or side_named(it.name)]
    paths = (path for it in (folder, *inner) for path in it.glob("*"))
    return sorted(it for it in paths if _TABLE.fullmatch(it.name) and it.is_file())


def _has_features(path: Path) -> bool:
    """Whether the datasets library wrote it, so that its numbers may stand for class names."""
    if path.suffix == ".parquet":
        import polars as pl

        # Reading the table says what is wrong with it.
        with suppress(pl.exceptions.PolarsError, OSError):
            return "huggingface" in pl.read_parquet_metadata(path)
    return False
