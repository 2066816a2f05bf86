from pathlib import Path

from skillrc._base.errors import InputError

MODEL_FILES = ["*.safetensors", "*.json", "*.txt", "*.jinja", "*.model"]


def download_model(model: str, revision: str | None) -> Path:
    """The folder is named after the commit."""
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(
                model, revision=revision, allow_patterns=MODEL_FILES, ignore_patterns=["*/*"]
            )
        )
    except Exception as error:
        raise InputError(
            f"The model {model} is not a folder, and Hugging Face did not provide it "
            f"({type(error).__name__}). Check executor.model and the connection."
        ) from None
