"""A study's configs, for the commands that launch no sweep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from skillrc.base.errors import InputError
from skillrc.base.secrets import conceal
from skillrc.base.stored_names import with_stored_names
from skillrc.config.conf import CONF, explaining_errors
from skillrc.config.request import Request
from skillrc.study.design import Design


@contextmanager
def _composing() -> Iterator[None]:
    """Sets Hydra up for `hydra.compose`, and turns its errors into `InputError`."""
    with explaining_errors(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        yield


def compose_design(
    arguments: list[str],
    search: Sequence[str] = (),
    sweeps: Sequence[Mapping[str, str]] = ({},),
    *,
    resumes: bool = True,
) -> Design:
    """The design that these arguments ask for. `search` holds overrides of Hydra's own settings."""
    with _composing():
        parse = OverridesParser.create().parse_overrides
        request = Request(
            arguments, sweeps, parse, lambda cell: hydra.compose("config", [*search, *cell], True)
        )
        return request.design() if resumes else request.fresh_design()


def compose_config(arguments: list[str], search: Sequence[str] = ()) -> dict[str, Any]:
    """The plain config of one combination, with its secrets as handles."""
    with _composing():
        for override in OverridesParser.create().parse_overrides(arguments):
            if override.is_sweep_override():
                raise InputError(f"{override.key_or_group} takes one value here. Give one.")
        composed = OmegaConf.to_container(
            hydra.compose("config", [*search, *arguments]), resolve=True
        )
    config: dict[str, Any] = conceal(with_stored_names(composed))
    return config
