"""The model that benchmarks run, fetched from the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download_model(model: str = MODEL) -> Path:
    """Return the hub cache's folder with the model's weights, settings and tokenizer."""
    return Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))
