"""Greedy decoding that computes a shared prompt prefix once."""

import copy
import inspect
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from skillrc.executors.protocol import (
    ContextOverflowError,
    ExecutorError,
    Reply,
    split_tagged_calls,
)

# Arms take turns, so each needs a prefix of its own.
_PREFIXES_KEPT = 4


@dataclass(eq=False)
class _Prefix:
    tokens: list[int]
    cache: Any


class Decoder:
    def __init__(self, folder: Path, name: str) -> None:
        library: Any = transformers
        library.logging.disable_progress_bar()
        self._name = name
        self._prefixes: list[_Prefix] = []
        try:
            self._tokenizer = library.AutoTokenizer.from_pretrained(folder)
            self._model = library.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise ExecutorError(f"{name} cannot be loaded: {error}", fatal=True) from None
        if not self._tokenizer.chat_template:
            raise ExecutorError(f"{name} has no chat template. Name a chat model.", fatal=True)
        # transformers has renamed it, and a model ignores a keyword that it does not know.
        takes = inspect.signature(self._model.forward).parameters
        self._cache_argument = "cache" if "cache" in takes else "past_key_values"
        ends = self._model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}

    def reply(
        self, messages: list[Any], tools: list[Any] | None, options: Sequence[str], max_tokens: int
    ) -> Reply:
        """Free text or, given `options`, the one that greedy decoding among them reaches."""
        rendered = self._render(messages, tools)
        if tools and "<tool_call>" not in rendered:
            raise ExecutorError(
                f"{self._name}'s chat template has no tool calls of the kind that can be read here "
                "(<tool_call>, as Qwen's). Name another model, or use a server.",
                fatal=True,
            )
        prompt = self._encode(rendered)
        if len(prompt) + max_tokens > self._model.config.max_position_embeddings:
            raise ContextOverflowError(f"{len(prompt)} tokens leave {self._name} no room to reply.")
        prefix = self._longest_prefix(prompt)
        cached = len(prefix.tokens)
        if options:
            text, output = self._choose(prefix, prompt, options)
        else:
            output = self._generate(prefix, prompt, max_tokens)
            text = self._tokenizer.decode(output, skip_special_tokens=True)
        self._prefixes = [*self._prefixes, prefix][-_PREFIXES_KEPT:]
        truncated = output[-1] not in self._ends
        text, calls = split_tagged_calls(text) if tools else (text, ())
        counts = (len(prompt), cached, len(output))
        return Reply(text, *counts, truncated, self._name, tool_calls=calls)

    def _render(self, messages: list[Any], tools: list[Any] | None) -> str:
        messages = copy.deepcopy(messages)
        # Templates take the arguments as an object, where OpenAI sends their JSON.
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        text: str = self._tokenizer.apply_chat_template(
            messages, tools=tools, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return text

    def _generate(self, prefix: _Prefix, prompt: list[int], max_tokens: int) -> list[int]:
        output: list[int] = []
        while len(output) < max_tokens and not self._ends.intersection(output[-1:]):
            output.append(int(self._logits(prefix, prompt + output).argmax()))
        return output

    def _choose(
        self, prefix: _Prefix, prompt: list[int], options: Sequence[str]
    ) -> tuple[str, list[int]]:
        left = {option: [*self._encode(option), self._tokenizer.eos_token_id] for option in options}
        for position in range(max(map(len, left.values()))):
            if len(left) == 1:
                break
            allowed = sorted({tokens[position] for tokens in left.values()})
            # The model is consulted only where the options part ways.
            if len(allowed) > 1:
                logits = self._logits(prefix, prompt + next(iter(left.values()))[:position])
                best = allowed[int(logits[allowed].argmax())]
                left = {text: tokens for text, tokens in left.items() if tokens[position] == best}
        return next(iter(left.items()))

    @torch.inference_mode()
    def _logits(self, prefix: _Prefix, tokens: list[int]) -> torch.Tensor:
        result = self._model(
            torch.tensor([tokens[len(prefix.tokens) :]]),
            use_cache=True,
            logits_to_keep=1,
            **{self._cache_argument: prefix.cache},
        )
        prefix.tokens = tokens
        prefix.cache = next(it for it in result.values() if isinstance(it, transformers.Cache))
        logits: torch.Tensor = result.logits[0, -1]
        return logits

    def _longest_prefix(self, prompt: list[int]) -> _Prefix:
        def shared(prefix: _Prefix) -> int:
            # The last token is always computed, for its logits.
            pairs = zip(prefix.tokens, prompt[:-1], strict=False)
            limit = min(len(prefix.tokens), len(prompt) - 1)
            return next((n for n, (kept, wanted) in enumerate(pairs) if kept != wanted), limit)

        best = max(self._prefixes, key=shared, default=None)
        length = shared(best) if best else 0
        # A sliding-window or recurrent cache cannot be wound back.
        if best is None or not length or not _can_crop(best.cache):
            return _Prefix([], None)
        cache = copy.deepcopy(best.cache)
        if length < len(best.tokens):
            cache.crop(length - len(best.tokens))
        return _Prefix(prompt[:length], cache)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))


def _can_crop(cache: Any) -> bool:
    layers = getattr(cache, "layers", None)
    return bool(layers) and all(type(layer) is transformers.DynamicLayer for layer in layers or ())
