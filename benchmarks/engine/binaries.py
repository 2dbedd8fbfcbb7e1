"""Find llama.cpp's programs."""

import os
import shutil
from pathlib import Path

CACHE_DIR = Path(__file__).resolve().parents[2] / ".cache"


class EngineError(RuntimeError):
    """llama.cpp is missing, or one of its programs failed."""


def find_binary(name: str) -> Path | None:
    """Look in the folder named by LLAMA_CPP_BIN, then where install.sh puts it, then on PATH."""
    folders = [os.environ.get("LLAMA_CPP_BIN"), str(CACHE_DIR / "llama/bin"), os.getenv("PATH")]
    found = shutil.which(name, path=os.pathsep.join(filter(None, folders)))
    return Path(found) if found else None


def require_binary(name: str) -> Path:
    if binary := find_binary(name):
        return binary
    raise EngineError(
        f"{name} was not found. Run benchmarks/engine/install.sh, "
        "or set LLAMA_CPP_BIN to the folder that holds it."
    )
