"""A study's configs, for the commands that launch no sweep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser

from skillrc.config.conf import CONF, explaining_errors
from skillrc.config.request import Request
from skillrc.study.design import Design


@contextmanager
def composing() -> Iterator[None]:
    with explaining_errors(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        yield


def compose_design(
    arguments: list[str],
    search: Sequence[str] = (),
    sweeps: Sequence[Mapping[str, str]] = ({},),
    *,
    resumes: bool = True,
) -> Design:
    """`search` holds overrides of Hydra's own, which are no part of a cell."""
    with composing():
        parse = OverridesParser.create().parse_overrides
        request = Request(
            arguments, sweeps, parse, lambda cell: hydra.compose("config", [*search, *cell], True)
        )
        return request.design() if resumes else request.fresh_design()
