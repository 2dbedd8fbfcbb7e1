"""Probe a real llama-server whose context limit is known."""

import os
import sys

from rich.console import Console

from benchmarks.engine.binaries import CACHE_DIR
from benchmarks.real_engine import served
from modelvouch.probe import probe
from modelvouch.report.capabilities import probe_report

CONTEXT = 768
SUPPORTED = (
    "temperature",
    "top_p",
    "seed",
    "max_tokens",
    "stop",
    "stream",
    "logprobs",
    "json_schema",
)


def main() -> None:
    folder = CACHE_DIR / "real-probe"
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    with served(
        "q4_0", ("--ctx-size", str(CONTEXT), "--parallel", "1", "--threads", "1")
    ) as endpoint:
        result = probe({"endpoints": {"llama-server": endpoint}}, max_context=2000)
    Console(width=100).print(probe_report(result))
    [found] = result.endpoints
    wrong = [name for name in SUPPORTED if found.parameters[name] != "honoured"]
    if wrong or found.max_context != CONTEXT:
        sys.exit(f"Expected a context of {CONTEXT}, and these to be honoured: {', '.join(wrong)}.")


if __name__ == "__main__":
    main()
