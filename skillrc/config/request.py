"""From a command to its design: finds the study that it means, and resumes with its settings."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig

from skillrc.base.errors import InputError
from skillrc.config.combinations import Combination, name_of, read_combinations
from skillrc.config.defaults import (
    as_overrides,
    changed,
    defaults_in,
    keys_of_the_experiment,
    keys_set,
    sweeps_under,
)
from skillrc.config.expand import expand
from skillrc.config.format_1 import defaults_of, experiment_of
from skillrc.config.frozen import FrozenSettings
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.kinds import keys_of_other_kinds
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Defaults
from skillrc.study.design import Design
from skillrc.study.reuse import find_source

_UNCHANGED = Defaults()


class Request:
    """One command's arguments, and the `Design` that they come to."""

    def __init__(
        self,
        arguments: Sequence[str],
        sweeps: Sequence[Mapping[str, str]],
        parse: Callable[[list[str]], list[Override]],
        compose: Callable[[list[str]], DictConfig],
    ) -> None:
        """`sweeps` are the experiment's own, and then its further ones."""
        self._arguments, self._parse = arguments, parse
        self._sweeps = [{key: str(level) for key, level in it.items()} for it in sweeps]
        self._compose = cache(lambda cell: compose([*cell]))
        self._fresh = self._read(_UNCHANGED)
        self._config = self._fresh[-1].config
        self._output_dir = Path(str(self._config["output_dir"])).expanduser()

    def fresh_design(self) -> Design:
        """The design under today's defaults, whichever studies exist."""
        return expand(self._fresh, FrozenSettings())

    def design(self) -> Design:
        """The design, with the frozen settings of the study that it resumes or reuses."""
        if own := self._own_study():
            return self._version_for_the_tasks(own)
        reuse = self._config["reuse"]
        if reuse is not None and (source := find_source(Path(str(reuse)), self._output_dir)):
            return self._under(source, reused=True)
        return self.fresh_design().model_copy(update={"defaults": self._today})

    def _version_for_the_tasks(self, first: StudyFolder) -> Design:
        """A study that the user did not name goes on as NAME-v2 once its rows are changed."""
        design = self._under(first)
        env = None if design.named or design.splits else design.environment(design.cells[0])
        if not isinstance(env, OwnTasks):
            return design
        versions, study = {}, first
        while study.newest_launch() and (plan := study.binding_plan()):
            versions[study] = set(plan.tasks)
            study = StudyFolder(first.path.with_name(f"{first.path.name}-v{len(versions) + 1}"))
        tasks = set(env.tasks())
        contents = {task.content_hash for task in tasks}
        has_old_rows = any(it.content_hash in contents for old in versions.values() for it in old)
        if fitting := [it for it in reversed(versions) if versions[it] <= tasks]:
            study = earlier = max(fitting, key=lambda it: len(versions[it]))
        elif has_old_rows and not design.reuse:
            earlier = [*versions][-1]
        else:
            # A new version would buy everything, so the study refuses and names the change.
            study = earlier = [*versions][-1]
        design = design if earlier == first else self._under(earlier)
        return design.model_copy(update={"study": study.path.name})

    def _under(self, study: StudyFolder, *, reused: bool = False) -> Design:
        changes, frozen = self._changes(study), FrozenSettings(study, reused=reused)
        read = self._fresh if changes == _UNCHANGED else self._read(changes)
        # The experiment that a study began with gave it defaults. Another one is the user's wish.
        if self._today.experiment != _experiment_of(study):
            wished = keys_of_the_experiment(read[0].composed)
            read = [it._replace(given=it.given | wished) for it in read]
        design = expand(read, frozen)
        idle = keys_of_other_kinds(read[0].kind)
        older = as_overrides(changes, self._today, self._given)
        kept = [it for it in older if re.split(r"[.=]", it.removeprefix("no "))[0] not in idle]
        kept += frozen.kept
        update = {"defaults": _recorded(study), "kept": (*dict.fromkeys(kept),)}
        return design.model_copy(update=update)

    def _own_study(self) -> StudyFolder | None:
        """The study that this command resumes, found under the defaults that it began with."""
        older: dict[str, tuple[Defaults, list[StudyFolder]]] = {}
        for path in sorted(self._output_dir.glob("*/launches")) if self._is_unnamed else ():
            with suppress(InputError, OSError):
                if (changes := self._changes(study := StudyFolder(path.parent))) != _UNCHANGED:
                    older.setdefault(changes.model_dump_json(), (changes, []))[1].append(study)
        meant = []
        for changes, studies in older.values():
            # Under another study's defaults, this command may make no sense.
            with suppress(InputError, HydraException):
                name = name_of(self._read(changes))
                meant += [study for study in studies if study.path.name == name]
        meant.append(StudyFolder(self._output_dir / name_of(self._fresh)))
        return next((it for it in meant if it.newest_launch() and it.binding_plan()), None)

    def _changes(self, study: StudyFolder) -> Defaults:
        """The study's defaults that this command takes in place of today's."""
        env = self._fresh[-1].chosen["env"] if "env" in self._given else None
        then = _recorded(study) or defaults_of(self._today.experiment, env)
        return changed(self._today, then, self._given)

    def _read(self, changes: Defaults) -> list[Combination]:
        sweeps = [self._parse(it) for it in sweeps_under(changes, self._sweeps, self._arguments)]
        return read_combinations(sweeps, lambda cell: self._compose((*cell,)), changes)

    @property
    def _is_unnamed(self) -> bool:
        return self._config["study"] is None

    @cached_property
    def _given(self) -> set[str]:
        return keys_set(self._parse([*self._arguments]), self._fresh[0].composed)

    @cached_property
    def _today(self) -> Defaults:
        overrides = self._parse([*self._arguments])
        choosing = [it for it in overrides if it.key_or_group in ("experiment", "env")]
        composed = self._compose(tuple(str(it.input_line) for it in choosing))
        return defaults_in(composed, self._sweeps, self._given)


def _recorded(study: StudyFolder) -> Defaults | None:
    return study.read_note(study.newest_launch(), "defaults", Defaults)


def _experiment_of(study: StudyFolder) -> str | None:
    if defaults := _recorded(study):
        return defaults.experiment
    return experiment_of(Design.model_validate(study.launch(study.newest_launch()).design))
