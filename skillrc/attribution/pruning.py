"""Writes a skill less some of its items, in the format that it came in."""

import json
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from skillrc.attribution.cutting import PrunedDocument, PrunedPool, SavedFile, pointers_to
from skillrc.base.errors import InputError
from skillrc.base.files import read_bytes
from skillrc.base.paths import real_path
from skillrc.skills import checkpoint as _checkpoint
from skillrc.skills.contents import LIMIT_MB, StudyFiles
from skillrc.skills.folder import Folder, is_file, name_list
from skillrc.skills.install import other_files
from skillrc.skills.pools import PACKED, holds_json
from skillrc.skills.read import read_skill
from skillrc.skills.skill import Skill, join

_TABLES = (".csv", ".tsv")
_NO_STUDY = StudyFiles()


def write_pruned(
    source: Path, kept: Collection[int], out: Path, *, study: StudyFiles = _NO_STUDY
) -> Path:
    """Writes the pruned skill into `out`, and returns its path. `kept` counts from 0.

    The study's own files are never copied, since an agent would be given them.
    """
    pruning = _Pruning(source, read_skill(source), kept, study)
    places = [out / name for name in pruning.top_names]
    if any(
        real_path(it).is_relative_to(real_path(place)) for it in pruning.files for place in places
    ):
        raise InputError(f"The pruned skill would replace {source} itself. Write it elsewhere.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=out, prefix=".") as scratch:
            pruning.write(Path(scratch))
            for place in places:
                if place.is_dir() and not place.is_symlink():
                    shutil.rmtree(place)
                place.unlink(missing_ok=True)
            for written in Path(scratch).iterdir():
                written.replace(out / written.name)
    except OSError as error:
        raise InputError(f"The pruned skill cannot be written to {out}: {error}.") from None
    return out / pruning.name


def confirm_prunable(source: Path, skill: Skill, *, study: StudyFiles = _NO_STUDY) -> None:
    """Refuses what `write_pruned` would refuse whichever items were kept."""
    with TemporaryDirectory() as scratch:
        _Pruning(source, skill, range(len(skill.items)), study).write(Path(scratch))


class _Pruning:
    def __init__(self, source: Path, skill: Skill, kept: Collection[int], study: StudyFiles):
        self._source = source = Path(os.path.expanduser(source))  # noqa: PTH111 (as in read_skill)
        self._skill, self._kept = skill, set(kept)
        if not self._kept or not self._kept <= set(range(len(skill.items))):
            raise ValueError("At least one item must be kept, and only the skill's own.")
        self.files = list(skill.heads or [skill.origins[0].file])
        main = self.files[0]
        if not is_file(main):
            raise self._refusal("is a pipe", "Save it as a file")
        checkpoint = _checkpoint.read_checkpoint(source)
        if checkpoint and checkpoint.recipe:
            raise self._refusal(
                "prepares a skill for each task", "Name a skill whose items are the same for all"
            )
        is_folder, owns_folder = source.is_dir(), main.name.lower() == "skill.md"
        root = source if is_folder else main.parent
        top = Path(os.path.abspath(root)).name or "skill"  # noqa: PTH100 (symlinks keep their names)
        top = top if is_folder or owns_folder else ""
        others = other_files(skill, study) if skill.is_document else []
        self._copied = [main.parent / name for name in others]
        self._copied += [root / _checkpoint.FILE] if checkpoint else []
        files = (*self.files, *self._copied)
        self._names = {file: Path(top, os.path.relpath(file, root)) for file in files}
        if not top:
            self._names[main] = Path(source.name)
        # Only JSON can be cut in place, so any other pool becomes JSONL.
        self._is_table = not skill.is_document and (
            main.suffix.lower() in PACKED or not holds_json(main, SavedFile(main).text)
        )
        if self._is_table:
            self._names[main] = self._names[main].with_suffix(".jsonl")
        self.name = Path(top) if is_folder else self._names[main]
        self.top_names = {name.parts[0] for name in self._names.values()}
        if any(".." in name.parts for name in self._names.values()):
            raise self._refusal("reaches a side file from outside its folder", "Mend that link")

    def write(self, out: Path) -> None:
        for file in self._copied:
            self._save(file, read_bytes(file, "skill's file", limit_mb=LIMIT_MB), out)
        if self._skill.is_document:
            self._write_documents(out)
        elif self._is_table:
            lines = (json.dumps({"text": self._skill.items[it]}) for it in sorted(self._kept))
            self._save(self.files[0], "".join(f"{it}\n" for it in lines).encode(), out)
        else:
            self._write_pool(out)

    def _write_pool(self, out: Path) -> None:
        saved, items = SavedFile(self.files[0]), self._skill.items
        pool, wanted = PrunedPool(saved.text, self._kept), [items[it] for it in sorted(self._kept)]
        # A bank's items are tagged with their list only while several lists have any.
        untagged = [item.partition("] ")[2] for item in wanted]
        for text in (pool.text(), pool.spelled_out(items)):
            self._save(self.files[0], saved.encode(text), out)
            try:
                found = read_skill(out / self.name)
            except InputError:
                continue
            if list(found.items) in (wanted, untagged):
                return
        raise self._misread()

    def _write_documents(self, out: Path) -> None:
        kept: defaultdict[Path, list[bool]] = defaultdict(list)
        for index, origin in enumerate(self._skill.origins):
            kept[origin.file].append(index in self._kept)
        saved = {file: SavedFile(file) for file in self.files}
        documents = {
            file: PrunedDocument(it.text, kept[file], has_header_row=file.suffix in _TABLES)
            for file, it in saved.items()
        }
        mains = Folder(self._source).main_files() if self._source.is_dir() else self.files[:1]
        pointers = pointers_to({file for file in self.files if any(kept[file])}, documents, mains)
        for file, document in documents.items():
            self._save(file, saved[file].encode(document.text(pointers[file])), out)
        found = self._read_back(out)
        for file, document in documents.items():
            is_rule = file.parent == self._source and file.suffix.lower() == ".mdc"
            is_unread = out / self._names[file] not in found.heads
            if not (document.lines() or pointers[file]) and (is_unread or is_rule):
                (out / self._names[file]).unlink()
        found = self._read_back(out)
        wanted = [line for document in documents.values() for line in document.lines()]
        wanted += [it for lines in pointers.values() for put in lines.values() for it in put]
        if _counted(join(found.as_written).split("\n")) != _counted(wanted):
            raise self._misread()

    def _save(self, file: Path, content: bytes, out: Path) -> None:
        place = out / self._names[file]
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(content)
        place.chmod(file.stat().st_mode & 0o777 | 0o600)

    def _read_back(self, out: Path) -> Skill:
        try:
            return read_skill(out / self.name)
        except InputError as error:
            raise InputError(f"A pruned copy of {self._source} cannot be read. {error}") from None

    def _misread(self) -> InputError:
        return self._refusal(
            "would be read as other text once items are taken out", "Save it as a JSONL pool"
        )

    def _refusal(self, problem: str, fix: str) -> InputError:
        name = name_list([str(self._source)])
        return InputError(f"The skill {name} {problem}, so it cannot be pruned. {fix}.")


def _counted(lines: Iterable[str]) -> Counter[str]:
    return Counter(filter(None, map(str.strip, lines)))
