"""`python -m benchmarks.engine`: download the weights and build the GGUF files."""

from benchmarks.engine import EngineError, ensure_models

try:
    for precision, path in ensure_models().items():
        print(f"{precision}: {path}")
except EngineError as error:
    raise SystemExit(str(error)) from None
