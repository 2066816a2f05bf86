"""Has Hydra read and merge the config files once for each choice of groups.

Tests compose thousands of configs, at a fifth of a second each. Overrides of values are still
applied every time, and a launch in a process of its own composes as usual.
"""

import copy
import hashlib
import os
import pickle
from dataclasses import replace
from pathlib import Path

from hydra._internal import config_loader_impl
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import Overrides, create_defaults_list

from skillrc.config.conf import CONF

_load = ConfigRepository.load_config
_merge = ConfigLoaderImpl._compose_config_from_defaults_list


def remember_configs(monkeypatch, folder):
    """Keeps the results in `folder`, which several processes may share."""

    def once(repo, key, compute):
        path = folder / hashlib.sha256(repr((_contents(repo), key)).encode()).hexdigest()
        if not path.exists():
            (unfinished := folder / str(os.getpid())).write_bytes(pickle.dumps(compute()))
            unfinished.rename(path)
        return pickle.loads(path.read_bytes())

    def load(repo, config_path):
        return once(repo, ("load", config_path), lambda: _load(repo, config_path))

    def choose(repo, overrides_list, **options):
        values = Overrides(repo, overrides_list).config_overrides
        groups = [it for it in overrides_list if it not in values]
        key = ("choose", [it.input_line for it in groups], options)
        found = once(
            repo, key, lambda: create_defaults_list(repo, overrides_list=groups, **options)
        )
        return replace(found, config_overrides=values)

    def merge(loader, defaults, repo):
        key = ("merge", [(it.config_path, it.package) for it in defaults])
        return once(repo, key, lambda: _merge(loader, defaults, repo))

    monkeypatch.setattr(ConfigRepository, "load_config", load)
    monkeypatch.setattr(config_loader_impl, "create_defaults_list", choose)
    monkeypatch.setattr(ConfigLoaderImpl, "_compose_config_from_defaults_list", merge)
    # Each composition would copy Hydra's whole store of schemas.
    monkeypatch.setattr(ConfigRepository, "__deepcopy__", lambda it, _: copy.copy(it), False)


def _contents(repo):
    """What the config folders hold. Ours never changes, but a test's own may."""
    folders = [Path(it.path) for it in repo.get_sources() if it.scheme() == "file"]
    return [
        "ours" if it == CONF else [(f.relative_to(it), f.read_bytes()) for f in it.rglob("*.yaml")]
        for it in folders
    ]
