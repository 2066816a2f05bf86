"""Writes each round's skill as a checkpoint folder, and loads one again without trusting it."""

import os
import pkgutil
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.settings import build, validate
from skillrc.base.stored_names import import_path, stored_name
from skillrc.evolve.drafts import MAIN, write_draft
from skillrc.evolve.lab import Method
from skillrc.skills.checkpoint import FILE, Checkpoint, Recipe, folder_of, read_checkpoint
from skillrc.skills.folder import Folder, TextReader, is_file, name_list
from skillrc.skills.read import read_skill
from skillrc.store.evolution import Draft, Round, own_id, split_of
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.study.design import Design, PreparationDesign

_REACHES_OUT = re.compile(r"(^|_)(url|key|token|password|secret|authorization)(_env)?$", re.I)
_WORDS = {"_target_": stored_name("skillrc.skills.embeddings.Words")}
_LEVELS = {"SentenceTransformer": "local", "Endpoint": "openai"}


def plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings without keys and addresses, which a checkpoint must neither leak nor set."""
    return {
        name: plain_settings(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if not _REACHES_OUT.search(name)
    }


def kind_of_embeddings(config: dict[str, Any]) -> dict[str, str]:
    return {key: str(config[key]) for key in ("_target_", "model") if key in config}


def restore_checkpoints(folder: StudyFolder, design: Design) -> None:
    """Rewrites missing checkpoints once no job is left, for methods that needed no job."""
    assert design.evolution
    plan, start = folder.require_plan(), design.cells[-1].skill
    for name, config in design.evolution.methods.items():
        Checkpoints(folder, plan, name, build("method", config), start).restore()


class Checkpoints:
    """Keeps `checkpoints/NN/METHOD/` equal to one method's rounds. It allows one writer."""

    def __init__(
        self, folder: StudyFolder, plan: Plan, name: str, method: Method, start: Path | None
    ) -> None:
        self._folder, self._plan, self._name, self._method = folder, plan, name, method
        self._start, self._root = start, folder.path / "checkpoints"

    def restore(self) -> None:
        """Writes the checkpoints again, after a kill or after the study was graded anew."""
        stored = [it for it in self._folder.rounds(self._plan, self._name) if it.skill]
        for stale in {*self._root.glob(f"[0-9]*/{self._name}")} - {*map(self._place, stored)}:
            self._replace(stale, None)
            with suppress(OSError):
                stale.parent.rmdir()
        for record in stored:
            self.add(record)

    def add(self, record: Round) -> None:
        place = self._place(record)
        with suppress(InputError):
            there = read_checkpoint(place)
            if there and there.draft == record.skill.hash and (place / MAIN).is_file():
                return
        if record.skill:
            self._replace(place, record)

    def _place(self, record: Round) -> Path:
        return self._root / f"{record.number:02d}" / self._name

    def _replace(self, place: Path, record: Round | None) -> None:
        """Replaces a checkpoint by renaming, so that a folder is there whole or not at all."""
        scratch = self._root / f".{self._name}"
        shutil.rmtree(scratch, ignore_errors=True)
        (new := scratch / self._name).mkdir(parents=True)
        if record:
            write_draft(record.skill, new)
            (new / FILE).write_text(self._origin(record, new).model_dump_json() + "\n", "utf-8")
            for path in filter(Path.is_file, new.rglob("*")):
                with path.open("ab") as file:
                    os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            place.rename(scratch / ".old")
        if record:
            place.parent.mkdir(exist_ok=True)
            new.rename(place)
        shutil.rmtree(scratch, ignore_errors=True)

    def _origin(self, record: Round, written: Path) -> Checkpoint:
        tasks = {
            it.content_hash: own_id(it) for it in self._plan.tasks if split_of(it) != "held_out"
        }
        with suppress(InputError):
            if start := read_checkpoint(self._start):
                tasks = start.tasks | tasks
        return Checkpoint(
            study=self._plan.study,
            method=self._name,
            round=record.number,
            draft=record.skill.hash,
            text=digest(read_skill(written).as_written),
            tasks=tasks,
            recipe=self._recipe(record),
        )

    def _recipe(self, record: Round) -> Recipe | None:
        method, protocol = self._method, self._plan.evolution
        if type(method).prepare is Method.prepare:
            return None
        assert protocol
        frozen, (executor,) = protocol.methods[self._name], self._plan.executors.values()
        embeddings = frozen.get("embeddings") if method.needs_embeddings else None
        return Recipe(
            target=str(frozen["_target_"]),
            version=method.version,
            settings=plain_settings(method.model_dump(mode="json")),
            embeddings=kind_of_embeddings(embeddings) if isinstance(embeddings, dict) else None,
            tokenizer=executor.tokenizer,
            skill_tokens=protocol.settings.skill_tokens,
            files=tuple(record.skill.files),
        )


@dataclass(frozen=True)
class Loaded:
    name: str
    recipe: Recipe
    method: Method
    skill: Draft
    embeddings: dict[str, Any]

    @property
    def identity(self) -> str:
        recipe = self.recipe
        how = (recipe.target, recipe.version, recipe.settings, recipe.embeddings)
        return digest(self.skill.hash, *how, recipe.skill_tokens)


def load_checkpoint(path: Path, design: PreparationDesign) -> Loaded:
    checkpoint = read_checkpoint(path)
    assert checkpoint
    name, recipe = checkpoint.name, checkpoint.recipe
    assert recipe
    return Loaded(
        name,
        recipe,
        _method(name, recipe, design),
        _draft(folder_of(path), recipe),
        _embeddings(name, recipe, design),
    )


def _method(name: str, recipe: Recipe, design: PreparationDesign) -> Method:
    if recipe.target not in design.methods:
        raise InputError(
            f"{name} needs the class {recipe.target} to prepare each task's skill, and no method "
            "of yours names that. If you trust it, install its package, or make it the _target_ "
            "of DIR/method/NAME.yaml and add --config-dir DIR."
        )
    try:
        kind = pkgutil.resolve_name(import_path(recipe.target))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{recipe.target} cannot be imported ({error}). Install it.") from None
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise InputError(f"{recipe.target} is no method. Subclass skillrc.evolve.Method.")
    if kind.version != recipe.version:
        raise InputError(
            f"{name} was evolved by version {recipe.version} of its method, and this is version "
            f"{kind.version}, which may prepare other skills. Install the one that evolved it."
        )
    try:
        return validate(kind, plain_settings(recipe.settings))
    except InputError:
        raise InputError(
            f"The settings in {name}'s {FILE} do not fit {recipe.target}. Copy the checkpoint "
            "from its study again."
        ) from None


def _draft(path: Path, recipe: Recipe) -> Draft:
    folder, texts = Folder(path), TextReader(path)
    for name in (MAIN, *recipe.files):
        if not (is_file(path / name) and folder.holds(path / name)):
            raise InputError(
                f"The checkpoint {path} has no file {name_list([name])} inside its folder. Copy it "
                "from its study again."
            )
    files = {name: texts.read(path / name) for name in recipe.files}
    return Draft(body=texts.read(path / MAIN), files=files)


def _embeddings(name: str, recipe: Recipe, design: PreparationDesign) -> dict[str, Any]:
    """The checkpoint's embeddings. Any that load a model or call a server must be the user's."""
    if recipe.embeddings in (None, _WORDS):
        return _WORDS
    if recipe.embeddings != kind_of_embeddings(design.embeddings):
        assert recipe.embeddings is not None
        target, model = (recipe.embeddings.get(key) for key in ("_target_", "model"))
        level = _LEVELS.get(str(target).rpartition(".")[2], f"YOUR_LEVEL_FOR_{target}")
        arguments = f"embeddings={level}" + f" embeddings.model={model}" * bool(model)
        raise InputError(
            f"{name} finds similar tasks with other embeddings than this study's. If you trust "
            f"them, add {name_list([arguments])}"
        )
    return design.embeddings
