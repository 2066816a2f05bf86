"""The kinds of study. This is the only module that picks one, and it imports each on demand.

To add a kind, subclass `skillrc.study.kind.StudyKind` and give it a line in `KINDS`. It then runs
with `+kind=NAME`, and takes its settings as `+NAME.KEY=VALUE`.
"""

import os
import pkgutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from skillrc.base.errors import InputError, suggest
from skillrc.base.text import listing
from skillrc.store.attribution import MIXED
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import AUDIT, Plan, described
from skillrc.study.design import Design
from skillrc.study.kind import Analysed, Config, StudyKind


class Registration(NamedTuple):
    target: str
    """Its class, as `module:Class`."""
    keys: tuple[str, ...] = ()
    """The config keys that only it takes, if not the one of its own name."""
    request: str | None = None
    """The arguments that ask for it, if not `+kind=NAME`."""


KINDS = {
    AUDIT: Registration("skillrc.audit.kind:Audit", (), "content=none,true,placebo"),
    "attribution": Registration(
        "skillrc.attribution.kind:Attribution", ("attribute",), "experiment=attribute"
    ),
    "evolution": Registration(
        "skillrc.evolve.kind:Evolution", ("rounds", "evolve"), "experiment=evolve method=NAME"
    ),
}
_FLAGS = {"columns": "column", "levels": "level", "factors": "factor", "score_range": "score-range"}


def kind_of(study: Design | Plan) -> StudyKind:
    return _load(study.kind)


def kind_asked_for(config: Config, has_method: bool) -> StudyKind:
    name = "evolution" if has_method else AUDIT
    name = "attribution" if config["content"]["kind"] == MIXED else name
    if not config.get("kind"):
        return _load(name)
    kind = _load(str(config["kind"]))
    if request := KINDS[kind.name].request:
        raise InputError(f"For {described(kind.name)}, write {request} in place of +kind.")
    if name != AUDIT:
        raise InputError(f"+kind={kind.name} does not go with {KINDS[name].request}. Drop one.")
    return kind


def config_keys() -> list[str]:
    """The keys that choose an added kind and hold its settings."""
    return ["kind", *(name for name, it in KINDS.items() if it.request is None)]


def keys_of_other_kinds(kind: StudyKind) -> dict[str, str]:
    """The config keys that mean nothing to this kind, each with the kind that takes it."""
    others = {name: it for name, it in KINDS.items() if name != kind.name}
    return {key: name for name, it in others.items() for key in it.keys or (name,)}


def status_of(folder: StudyFolder) -> dict[str, Any]:
    return kind_of(folder.require_plan()).status(folder)


def analyze_any(source: Any, options: Mapping[str, object]) -> Analysed:
    """Analyses study folders as their kind does, and all else as an audit's outcomes."""
    from skillrc.audit.kind import Audit

    names = source if isinstance(source, list | tuple) else [source]
    paths = [it for it in names if isinstance(it, str | os.PathLike)]
    folders = [StudyFolder(Path(os.path.expanduser(it))) for it in paths]  # noqa: PTH111
    kinds = list(map(_kind_in, folders)) if len(paths) == len(names) else []
    if "evolution" in kinds:
        first = names[kinds.index("evolution")]
        for other in (name for name, it in zip(names, kinds, strict=True) if it != "evolution"):
            what = "is not" if os.path.exists(other) or ":" in str(other) else "does not exist"  # noqa: PTH110
            raise InputError(
                f"{first} is an evolution study, and {other} {what}. Name only evolution studies, "
                "or only audits."
            )
    elif len(kinds) != 1 or kinds == [AUDIT]:
        for name, other in zip(names, kinds, strict=False):
            if KINDS.get(other, KINDS[AUDIT]).request is None:
                raise InputError(f"{name} is {described(other)}. Analyse it by itself.")
        return Audit().analyse_source(source, options)
    kind = _load(kinds[0])
    changes = {key: it for key, it in options.items() if it not in (None, {}, [])}
    if given := [
        f"--{_FLAGS.get(key, key)}" for key in changes if key not in kind.analysis_options
    ]:
        raise InputError(
            f"{names[0]} is {described(kind.name)}, which is analysed by its frozen plan. Leave "
            f"out {listing(given)}."
        )
    return kind.reanalyse(folders, changes)


@cache
def _load(name: str) -> StudyKind:
    if name not in KINDS:
        raise InputError(f"There is no kind={name}. {suggest(name, KINDS)}")
    kind: StudyKind = pkgutil.resolve_name(KINDS[name].target)()
    return kind


def _kind_in(folder: StudyFolder) -> str:
    try:
        plan = folder.plan() if folder.path.is_dir() else None
    except OSError:
        # The audit's reader says what is wrong with it.
        return AUDIT
    return plan.kind if plan else AUDIT
