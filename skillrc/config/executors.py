"""Gathers one executor's settings, and its server's, from the places that can hold them."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from skillrc.base.console import say
from skillrc.base.errors import InputError
from skillrc.base.secrets import public_url
from skillrc.base.settings import imported, merged, validate
from skillrc.base.stored_names import stored_name
from skillrc.engine.prices import look_up
from skillrc.engine.settings import ExecutorDesign
from skillrc.executors.programs.program import Program
from skillrc.executors.service import SLOWEST_PACE, USUAL_TIMEOUT
from skillrc.serving.settings import Server, tool_parser_of
from skillrc.store.records import REFINER

Config = dict[str, Any]
SIMULATED = stored_name("skillrc.simulation.executor.Simulated")
_LIMITS = ("max_tokens", "max_completion_tokens")
# With less, most first replies of a model that reasons would be cut, and paid for in vain.
_TOKENS_TO_REASON = 4096
_REFINER_TOKENS = 4096
_SIMULATED_REFINER = {
    "_target_": stored_name("skillrc.simulation.refiner.SimulatedRefiner"),
    "tokenizer": "words",
    "price": {"input": 0, "output": 0},
}
Keep = Callable[[Config, bool], Config]
"""From the refiner's settings, and whether it shares a server, to the config as it was frozen."""


def _server_to_start(config: Config, shared: Config, settings: Config) -> Server | None:
    """The server that the study starts for an executor. None if one is running already."""
    if not isinstance(own := shared.get("server") or {}, dict):
        raise InputError(f"executor.server takes keys, not a level. Did you mean server={own}?")
    server = merged(config["server"], own)
    if not server or not shared.get("self_hosted") or settings.get("base_url"):
        return None
    if address := os.environ.get(variable := settings.get("base_url_env") or "", "").strip():
        _say_which_is_used(settings["model"], variable, address)
        return None
    if "command" not in server:
        raise InputError("Say which server to start, as with server=vllm, or give server.command.")
    model = settings["model"]
    server["model"] = model
    server["revision"] = server.get("revision") or config["revisions"].get(model)
    if server.get("tool_parser") == "auto":
        server["tool_parser"] = tool_parser_of(str(model))
    if server.get("context_window") != "auto":
        return validate(Server, server, "server.")
    unsized = validate(Server, server | {"context_window": None, "auto_window": True}, "server.")
    limit = settings.get("max_tokens")
    return unsized.sized_for(limit if isinstance(limit, int) else None)


@cache
def _say_which_is_used(model: str, variable: str, address: str) -> None:
    """Cached, so that it is said once and not for each cell."""
    where = "there"
    with suppress(ValueError):
        where = f"at {public_url(address)}" if urlsplit(address).hostname else where
    say(
        f"Note: {variable} is set, so {model} is called {where}, and server= starts nothing for "
        f"it. To start one, unset {variable}."
    )


def helper_design(
    config: Config, role: str, reply_tokens: int, served: bool = False
) -> ExecutorDesign:
    """The settings of the judge or the refiner. With `served`, it uses the study's server."""
    if "_target_" not in (config.get(role) or {}):
        raise InputError(f"This study needs a {role}. Name one, as with {role}=gpt.")
    try:
        own = {
            "executor": config[role],
            "executors": {},
            "server": config["server"] if served else {},
        }
        design = executor_design(config | own, role, reply_tokens)
        is_a_program = isinstance(design.build(), Program)
    except InputError as error:
        raise InputError(re.sub(rf"executors?[.=]{role}|executor", role, str(error))) from None
    if is_a_program:
        raise InputError(f"An agent program is no {role}. Name a model, as with {role}=gpt.")
    return design


def executor_design(
    config: Config, name: str, reply_tokens: int = 256, user_set_limit: bool = False
) -> ExecutorDesign:
    """The settings of one executor of the sweep, with `auto` and its price worked out."""
    own = config["executors"].get(name, {})
    if not isinstance(own, dict):
        raise InputError(f"executors.{name} needs a key, as in executors.{name}.tokenizer=NAME.")
    settings = merged(config["executor"], own)
    if settings.get("max_tokens") == "auto":
        in_the_body = any(it in (settings.get("extra_body") or ()) for it in _LIMITS)
        settings["more_room"] = not (user_set_limit or in_the_body)
        if settings["more_room"] and settings.get("reasoning_effort") not in (None, "none"):
            reply_tokens = max(reply_tokens, _TOKENS_TO_REASON)
        settings["max_tokens"] = reply_tokens
    if settings.get("timeout") == "auto":
        limit = settings.get("max_tokens")
        needed = limit / SLOWEST_PACE if isinstance(limit, int) else 0
        settings["timeout"] = max(USUAL_TIMEOUT, needed)
    shared = {key: settings.pop(key) for key in ExecutorDesign.model_fields if key in settings}
    model = settings.get("model")
    if "model" in settings and model is None:
        raise InputError(f"executor={name} needs a model. Add executors.{name}.model=NAME.")
    variable = str(settings.get("api_key_env", "KEY"))
    if not (variable.isidentifier() and variable.isupper()) and variable not in os.environ:
        raise InputError(
            "executor.api_key_env is the name of a variable, such as MY_KEY, and not the key."
        )
    by_model = {
        "price": config["prices"].get(str(model)),
        "context_window": config["context_windows"].get(str(model)),
        "tokenizer": model,
    }
    for key, value in by_model.items():
        if shared.get(key) is None and value is not None:
            shared[key] = value
    if isinstance(model, str) and not shared.get("self_hosted"):
        _fill_from_the_table(shared, settings)
    if server := _server_to_start(config, shared, settings):
        shared["context_window"] = server.context_window or shared.get("context_window")
    shared["server"] = server
    return validate(ExecutorDesign, {**shared, "config": settings}, "executor.")


def _fill_from_the_table(shared: Config, settings: Config) -> None:
    """Takes the price and the context window from genai-prices, where the config has none."""
    price = shared.get("price") or {}
    if not isinstance(price, dict) or (price.get("input"), price.get("output")) == (0, 0):
        return
    url = settings.get("base_url") or os.environ.get(settings.get("base_url_env") or "")
    listed = look_up(
        settings["model"], settings.get("provider"), url or settings.get("default_base_url")
    )
    shared["context_window"] = shared.get("context_window") or listed.context_window
    if listed.price and not {"input", "output"} <= {*price}:
        shared["price"] = {**listed.price, "listed_as": None, **price} if price else listed.price


def refiner_design(config: Config, executor: str, keep: Keep) -> ExecutorDesign:
    """The refiner's own level if it has one, and otherwise the executor's settings."""
    own = config.get(REFINER) or {}
    base = {**config["executor"], **config["executors"].get(executor, {})}
    # What suits a move in a game would cut a skill short.
    base |= {key: "auto" for key in ("max_tokens", "timeout") if key in base}
    base = {key: it for key, it in base.items() if key not in ("stop", "more_room")}
    if "model" in own:
        base = {key: it for key, it in base.items() if key not in ("price", "context_window")}
    settings = own if "_target_" in own else base | own
    if settings["_target_"] == SIMULATED:
        own_keys = {"_target_", *imported("executor", SIMULATED).model_fields} - {"seed"}
        kept = {key: it for key, it in settings.items() if key not in own_keys}
        settings = _SIMULATED_REFINER | kept
    shares_a_server = "_target_" not in own and "model" not in own
    return helper_design(keep(settings, shares_a_server), REFINER, _REFINER_TOKENS, shares_a_server)
