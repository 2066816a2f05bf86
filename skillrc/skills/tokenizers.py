"""Token counts under an executor's own tokenizer. A count is never estimated."""

import base64
import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.text import count_words

CountTokens = Callable[[str], int]
FROM_THE_SERVER = "server"

_FIX = (
    "Name a tiktoken encoding, a Hugging Face model or a folder: with executor.tokenizer, or for "
    "one executor of a sweep as in executors.qwen.tokenizer=DIR."
)
# How Qwen splits text before merging. Its ranks file does not say.
_QWEN_PIECES = "|".join(
    [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)",
        r"[^\r\n\p{L}\p{N}]?\p{L}+",
        r"\p{N}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)


def load_tokenizer(name: str, revision: str | None = None) -> CountTokens:
    """Returns a token counter. It is cached, so callers can see that executors share one."""
    return _load(name, revision)


@cache
def _load(name: str, revision: str | None) -> CountTokens:
    if name == FROM_THE_SERVER:
        raise InputError(f"There is no server here to count tokens. {_FIX}")
    if name == "words":
        return count_words
    import tiktoken

    if name in tiktoken.list_encoding_names():
        try:
            encoding = tiktoken.get_encoding(name)
        except (OSError, ValueError) as error:
            raise InputError(
                f"The tokenizer {name} could not be downloaded ({type(error).__name__}). Connect "
                "once, or set TIKTOKEN_CACHE_DIR to a folder that has it."
            ) from None
        return lambda text: len(encoding.encode_ordinary(text))
    path = Path(name).expanduser()
    if path.is_dir():
        files = [path / "tokenizer.json", path / "qwen.tiktoken"]
        path = next(filter(Path.is_file, files), files[0])
    elif not path.exists() and not name.startswith((".", "/", "~")):
        path = _download(name, revision)
    try:
        return _qwen_ranks(path) if path.name == "qwen.tiktoken" else _tokenizer_file(path)
    except Exception as error:
        raise InputError(f"The tokenizer {path} cannot be read: {error}. {_FIX}") from None


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "tokenizer.json", revision=revision))
    except Exception as error:
        raise InputError(
            f"The tokenizer {name} is not on this machine, and Hugging Face did not provide it "
            f"({type(error).__name__}). {_FIX}"
        ) from None


def _tokenizer_file(path: Path) -> CountTokens:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


def _qwen_ranks(path: Path) -> CountTokens:
    import tiktoken

    rows = map(bytes.split, filter(bytes.strip, path.read_bytes().splitlines()))
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    encoding = tiktoken.Encoding(
        "qwen", pat_str=_QWEN_PIECES, mergeable_ranks=ranks, special_tokens={}
    )
    return lambda text: len(encoding.encode_ordinary(unicodedata.normalize("NFC", text)))
