"""Turns config mappings into typed, frozen objects, and imports the classes that they name."""

import importlib.util
import inspect
import pkgutil
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import digest
from skillrc.base.secrets import redact, reveal
from skillrc.base.stored_names import import_path

# A user's Python object, named as `file.py:name` or `package.module:name`.
OBJECT = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<name>\w+)")
Count = Annotated[int, Field(strict=True, ge=1)]
"""A positive integer. Strict, so that `true` is not taken for 1."""
Names = Annotated[tuple[str, ...], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)]
"""A list of names or paths. One alone needs no brackets."""
_S = TypeVar("_S", bound=BaseModel)
# For each group that users add to: its public class, and methods that tell a level of it.
_CONTRACTS = {
    "executor": ("executors.Executor", ("identity", "complete", "check", "close")),
    "env": ("envs.Environment", ("tasks", "opening", "split_settings")),
    "method": ("evolve.Method", ("evolve", "prepare", "effort")),
    "presentation": ("skills.Retriever", ("rank",)),
}
_AWAITED = ("complete", "check", "close", "prepare")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def import_file(file: Path) -> ModuleType:
    """Imports by path, so that a user's random.py does not clash with the standard one."""
    spec = importlib.util.spec_from_file_location(f"_user_{digest(str(file))}", file)
    assert spec
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    # Cached bytecode would hide an edit that keeps the file's size and second.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def described(error: BaseException) -> str:
    """An exception's type and message, shortened and without secrets."""
    return redact(f"{type(error).__name__}: {error}")[:300]


def validate(kind: type[_S], values: Mapping[str, Any], prefix: str = "") -> _S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error, kind, prefix)) from None


def merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """`base` with the values of `own` put in, at every depth."""
    nested = {
        key: merged(base[key], value)
        for key, value in own.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return {**base, **own, **nested}


def build(group: str, config: Mapping[str, Any]) -> Any:
    """An instance of the class that `_target_` names, made from the other keys."""
    values = reveal(dict(config))
    target = values.pop("_target_", None)
    kind = imported(group, target)
    if isinstance(kind, type) and group in _CONTRACTS:
        _confirm_contract(group, target, kind)
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return validate(kind, values, f"{group}.")
    try:
        return kind(**values)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The {group} settings do not fit {target}: {error}.") from None


def imported(group: str, target: object) -> Any:
    fix = "Name a class as package.module.Class, and install its package."
    if not isinstance(target, str):
        raise InputError(f"The {group}'s YAML file has no _target_. {fix}")
    try:
        # With the colon, a module that fails to import is not taken for a missing attribute.
        module, _, name = import_path(target).rpartition(":" if ":" in target else ".")
        return pkgutil.resolve_name(f"{module}:{name}")
    except Exception as error:
        raise InputError(
            f"{group}._target_={target} cannot be imported ({described(error)}). {fix}"
        ) from None


def _confirm_contract(group: str, target: str, kind: type) -> None:
    """Refuses a class that lacks a method, which may else fail only after a paid call."""
    base, names = _CONTRACTS[group]
    methods = {name: getattr(kind, name, None) for name in names}
    missing = [name for name, method in methods.items() if not callable(method)]
    if missing := missing or sorted(getattr(kind, "__abstractmethods__", ())):
        raise InputError(
            f"{target} lacks {', '.join(missing)}. Subclass skillrc.{base}, and define its "
            "abstract methods."
        )
    for name, method in methods.items():
        if name in _AWAITED and not inspect.iscoroutinefunction(method):
            raise InputError(f"{target}.{name} is awaited. Define it with async def.")


def _explain(error: ValidationError, kind: type[BaseModel], prefix: str) -> str:
    first = error.errors()[0]
    key = prefix + ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        for part in first["loc"][:-1]:
            inner = kind.model_fields[str(part)].annotation
            if not (isinstance(inner, type) and issubclass(inner, BaseModel)):
                return f"There is no setting {key}. Remove it or check its spelling."
            kind = inner
        return f"There is no setting {key}. {suggest(str(first['loc'][-1]), kind.model_fields)}"
    if first["type"] == "missing":
        return f"The setting {key} is missing. Add {key}=VALUE."
    reason = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not first["loc"]:
        return reason
    return f"{key}={first['input']} is not valid: {reason}."


def sorted_names(given: object) -> list[str]:
    """The distinct names in a list, or in a text that has commas between them."""
    parts = given if isinstance(given, list | tuple) else [given or ""]
    return sorted({name.strip() for part in parts for name in str(part).split(",")} - {""})
