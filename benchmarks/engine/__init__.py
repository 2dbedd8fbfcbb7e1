"""Real llama-server endpoints on loopback, built from the model's published weights."""

from benchmarks.engine.binaries import EngineError, find_binary
from benchmarks.engine.models import ensure_models, model_paths
from benchmarks.engine.server import OTHER_ARGS, REFERENCE_ARGS, llama_server

__all__ = [
    "OTHER_ARGS",
    "REFERENCE_ARGS",
    "EngineError",
    "ensure_models",
    "find_binary",
    "llama_server",
    "model_paths",
]
