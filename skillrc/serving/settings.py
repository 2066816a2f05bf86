"""The settings of a model server, and what is known of its model before it starts."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, PositiveFloat, model_validator

from skillrc.base.errors import InputError, install_command
from skillrc.base.hashing import digest
from skillrc.base.secrets import confirm_no_secret_in, reveal, without_secrets
from skillrc.base.settings import Count, Settings
from skillrc.executors.hub import download_model

# By the start of a model's name, as vLLM's guide to tool calling has them. A wrong parser would
# miss calls in silence, so none is guessed.
TOOL_PARSERS = {
    r"qwen3-coder": "qwen3_xml",
    r"qwen(2\.5|3)-|qwq-|hermes-(2-pro|3)-": "hermes",
    r"(meta-)?llama-3\.[123]-": "llama3_json",
    r"gpt-oss-": "openai",
    r"glm-4\.[56]($|-)": "glm45",
    r"glm-4\.7($|-)": "glm47",
    r"granite-4\.0-": "granite4",
    r"olmo-3-": "olmo3",
}
# A GGUF header has the key, then 4 for its type, then the number. The vocabulary comes later.
_GGUF_WINDOW = re.compile(rb"\.context_length\x04\0\0\0(.{4})", re.DOTALL)
_GGUF_HEADER_BYTES = 1 << 20
_OLLAMA_SOURCE = ("registry.ollama.ai", "library")
KEY_VARIABLE = "SKILLRC_SERVER_API_KEY"
"""Holds the servers' key, which is new at each launch, inherited by jobs and never stored."""
_PLACEHOLDER = re.compile(r"\{(model|revision|host|port|key|context_window|slots|all_windows)\}")
PROMPT_TOKENS = 16384
_TOKENS_WITHOUT_A_LIMIT = 4096


def _words(value: Any) -> Any:
    words = shlex.split(value) if isinstance(value, str) else value
    return [str(word) for word in words] if isinstance(words, list) else words


_Words = Annotated[tuple[str, ...], BeforeValidator(_words)]


class Server(Settings):
    model: str
    command: _Words = Field(min_length=1)
    args: _Words = ()
    env: dict[str, Annotated[str, BeforeValidator(str)]] = Field(default_factory=dict)
    revision: Annotated[str, BeforeValidator(str)] | None = None
    served_as: str = "{model}"
    context_window: Count | None = None
    auto_window: bool = False
    """Whether the window is ours to size, so that it may grow for others who share the server."""
    slots: Count = 1
    tool_parser: str | None = None
    fetch: bool = True
    health: str = "/health"
    host: str | None = None
    unguarded: bool = False
    start_minutes: PositiveFloat = 30
    slurm: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_complete_and_holds_no_secret(self) -> Self:
        if not self._uses("port"):
            raise ValueError("server.command needs {port}, where a free port is put in.")
        if self._takes_a_window and not (self.context_window or self.auto_window):
            raise ValueError("The server's command needs a window. Set server.context_window.")
        confirm_no_secret_in([*self.command, *self.args], "server.command or server.args")
        return self

    @property
    def name(self) -> str:
        """A name from the model and the settings. Executors that agree on it share a server."""
        stem = re.sub(r"[^\w.-]+", "-", Path(self.model).name)[:40]
        settings = self.model_dump(mode="json", exclude={"auto_window", "slots", "tool_parser"})
        settings["command"] = self._command
        if self.auto_window:
            del settings["context_window"]
        return f"{stem}-{digest(settings)[:6]}"

    @property
    def name_in_requests(self) -> str:
        return self.served_as.replace("{model}", self.model).replace(
            "{revision}", self.revision or "main"
        )

    def identity(self) -> dict[str, JsonValue]:
        program, *flags = (*self._command, *self.args)
        env = {k: v for k, v in without_secrets(self.env).items() if k != "CUDA_VISIBLE_DEVICES"}
        return {
            "revision": self.revision,
            "server": shlex.join([Path(program).name, *flags]),
            "server_env": env,
            **({"server_window": self.context_window} if self._takes_a_window else {}),
        }

    def sized_for(self, reply_tokens: int | None) -> Self:
        """A copy whose window holds a prompt and such a reply, as far as the model allows."""
        if not self._takes_a_window:
            # The command sets a window of its own, which must hold the usual prompt.
            return self.model_copy(update={"context_window": PROMPT_TOKENS, "auto_window": False})
        wanted = PROMPT_TOKENS + (reply_tokens or _TOKENS_WITHOUT_A_LIMIT)
        env = {**os.environ, **reveal(self.env)}
        most = longest_window(self.model, self.revision, on_the_hub=self._is_on_the_hub, env=env)
        return self.model_copy(update={"context_window": min(wanted, most or wanted)})

    def filled_in(self, host: str, port: int) -> tuple[list[str], dict[str, str]]:
        """The command and the environment to start it with."""
        values = {"model": self.model, "revision": self.revision or "main", "host": host}
        values |= {"port": str(port), "key": os.environ[KEY_VARIABLE]}
        values |= {"context_window": str(self.context_window), "slots": str(self.slots)}
        values["all_windows"] = str(self.slots * (self.context_window or 0))

        def fill(text: str) -> str:
            return _PLACEHOLDER.sub(lambda match: values[match[1]], text)

        own = {name: fill(value) for name, value in reveal(self.env).items()}
        offline = {"HF_HUB_OFFLINE": "1"} if self._is_on_the_hub else {}
        env = {**os.environ, "PATH": _search_path(), "PYTHONUNBUFFERED": "1", **offline, **own}
        return [fill(word) for word in (*self._command, *self.args)], env

    def confirm_installed(self) -> None:
        if not shutil.which(program := self.command[0], path=_search_path()):
            how = f"Run: {install_command('vllm')}" if program == "vllm" else "Install it."
            raise InputError(f"The server's program {program} is not on PATH. {how}")

    def confirm_guarded(self) -> None:
        if not (self._uses("key") or self.unguarded or self.host == "127.0.0.1"):
            raise InputError(
                f"{Path(self.command[0]).name} takes no key, so whoever can reach its node "
                "could use it. Choose another server, or accept that with server.unguarded=true"
            )

    def confirm_takes_tools(self) -> None:
        if self._uses("tool_flags") and "--tool-call-parser" not in str([self._command, self.args]):
            raise InputError(
                f"These tasks need tools, and it is not known how {self.model} writes its calls. "
                "Set server.tool_parser to vLLM's --tool-call-parser for it, such as hermes."
            )

    def fetched_revision(self) -> str | None:
        """Downloads the model, as the server's node may be offline, and gives its revision."""
        if not self._is_on_the_hub:
            return self.revision
        return download_model(self.model, self.revision).name

    @property
    def _command(self) -> list[str]:
        parser = self.tool_parser
        flags = ["--enable-auto-tool-choice", "--tool-call-parser", parser] if parser else []
        return [it for word in self.command for it in (flags if word == "{tool_flags}" else [word])]

    @property
    def _takes_a_window(self) -> bool:
        return self._uses("context_window") or self._uses("all_windows")

    @property
    def _is_on_the_hub(self) -> bool:
        return self.fetch and not Path(self.model).exists()

    def _uses(self, placeholder: str) -> bool:
        return f"{{{placeholder}}}" in str([self.command, self.args, self.env])


def _search_path() -> str:
    """PATH with this environment's programs, in case it was never activated."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])


def tool_parser_of(model: str) -> str | None:
    """vLLM's name for the way in which the model writes tool calls."""
    name = Path(model).name.lower()
    return next((it for start, it in TOOL_PARSERS.items() if re.match(start, name)), None)


def longest_window(
    model: str, revision: str | None, *, on_the_hub: bool, env: Mapping[str, str]
) -> int | None:
    """The model's longest context, or None if its files do not say."""
    if on_the_hub:
        return _window_on_the_hub(model, revision)
    # Loading the model reports what is wrong with it.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        if Path(model).is_dir():
            return _window_in_config(Path(model, "config.json"))
        return _window_in_gguf(
            Path(model) if Path(model).is_file() else _pulled_by_ollama(model, env)
        )
    return None


def _window_in_config(path: Path) -> int:
    config = json.loads(path.read_bytes())
    return int(config.get("text_config", config)["max_position_embeddings"])


@cache
def _window_on_the_hub(model: str, revision: str | None) -> int | None:
    """Caches a failure too, or each cell of a sweep would wait for a hub that is down."""
    from huggingface_hub import hf_hub_download

    with suppress(Exception):
        return _window_in_config(Path(hf_hub_download(model, "config.json", revision=revision)))
    return None


def _window_in_gguf(path: Path) -> int | None:
    with path.open("rb") as file:
        found = _GGUF_WINDOW.search(file.read(_GGUF_HEADER_BYTES))
    return int.from_bytes(found[1], "little") if found else None


def _pulled_by_ollama(model: str, env: Mapping[str, str]) -> Path:
    folder = Path(env.get("OLLAMA_MODELS") or Path.home() / ".ollama/models")
    name, _, tag = model.partition(":")
    parts = name.split("/")
    manifest = Path(folder, "manifests", *_OLLAMA_SOURCE[: 3 - len(parts)], *parts, tag or "latest")
    layers = json.loads(manifest.read_bytes())["layers"]
    (blob,) = (it["digest"] for it in layers if it["mediaType"].endswith(".model"))
    return Path(folder, "blobs", blob.replace(":", "-"))
