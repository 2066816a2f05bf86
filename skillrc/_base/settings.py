"""Turns plain config mappings into typed, frozen objects."""

import pkgutil
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skillrc._base.errors import InputError, suggest
from skillrc._base.secrets import reveal


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Count = Annotated[int, Field(strict=True, ge=1)]
"""Strict, so that `true` is not taken for 1."""


S = TypeVar("S", bound=BaseModel)


def validate(kind: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error, kind, prefix)) from None


def build(group: str, config: Mapping[str, Any]) -> Any:
    """An instance of the class that `_target_` names, made from the other keys."""
    values = reveal(dict(config))
    target = values.pop("_target_", None)
    try:
        kind = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{group}._target_={target} cannot be imported ({error}). "
            "Name a class as package.module.Class, and install its package."
        ) from None
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return validate(kind, values, f"{group}.")
    try:
        return kind(**values)
    except TypeError as error:
        raise InputError(f"The {group} settings do not fit {target}: {error}.") from None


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
