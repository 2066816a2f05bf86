"""Downloads and hashes the files of a Hugging Face model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, file_hash

_MODEL_FILES = ["*.safetensors", "*.json", "*.txt", "*.jinja", "*.model"]
_QUIET_SECONDS = 3


def download_model(
    model: str,
    revision: str | None,
    setting: str = "executor.model",
    ignore: Sequence[str] = ("*/*",),
) -> Path:
    """The model's folder in the cache, which is named after its commit."""
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(
                model,
                revision=_served_commit(model, revision),
                allow_patterns=_MODEL_FILES,
                ignore_patterns=[*ignore],
                tqdm_class=_delayed_progress_bar(),
            )
        )
    except Exception as error:
        raise InputError(
            f"The model {model} is not a folder, and Hugging Face did not provide it "
            f"({type(error).__name__}). Check {setting} and the connection."
        ) from None


def folder_digest(folder: Path) -> str:
    paths = {path for pattern in _MODEL_FILES for path in folder.glob(pattern)}
    return digest({path.name: file_hash(path) for path in paths})


def _served_commit(model: str, revision: str | None) -> str | None:
    """The commit that a file comes from. A mirror may name a newer one than it has files for."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        config = hf_hub_download(model, "config.json", revision=revision)
    except EntryNotFoundError:
        return revision
    return Path(config).parent.name


def _delayed_progress_bar() -> Any:
    """Shows a real download's progress, and nothing for files that are in the cache."""
    from huggingface_hub.utils.tqdm import tqdm

    class LateBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": _QUIET_SECONDS})  # type: ignore[no-untyped-call]

    return LateBar
