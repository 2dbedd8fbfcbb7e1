"""Audit real llama-server endpoints: the same F16 weights served another way, and Q4_0."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.engine import OTHER_ARGS, REFERENCE_ARGS, ensure_models, llama_server
from benchmarks.engine.binaries import CACHE_DIR

SERVERS = {
    "reference": ("f16", REFERENCE_ARGS),
    "other-f16": ("f16", OTHER_ARGS),
    "q4_0": ("q4_0", REFERENCE_ARGS),
}
EXPECTED = {"other-f16": "pass", "q4_0": "fail"}


@contextmanager
def served(precision: str, args: Sequence[str]) -> Iterator[dict[str, Any]]:
    """A running server, as an endpoint's settings."""
    with llama_server(ensure_models()[precision], *args) as url:
        yield {
            "base_url": url,
            "model": "SmolLM2-135M-Instruct",
            "profile": "llama.cpp",
            "concurrency": int(args[args.index("--parallel") + 1]),
            "timeout": "10m",
        }


def run_audit(endpoints: dict[str, Any], folder: Path, *flags: str) -> dict[str, Any]:
    """Run `modelvouch audit` in `folder`, and return its JSON result."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {"endpoints": endpoints, "audit": {"reference": "reference"}}
    (folder / "modelvouch.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "modelvouch", "audit", "--json", *flags]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)


def audit_servers(
    candidates: Sequence[str], folder: Path, *flags: str, **settings: object
) -> dict[str, Any]:
    with ExitStack() as stack:
        names = ("reference", *candidates)
        endpoints = {name: stack.enter_context(served(*SERVERS[name])) | settings for name in names}
        return run_audit(endpoints, folder, "--method=divergence", *flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="1")
    folder = CACHE_DIR / "real-engine"
    started = time.monotonic()
    result = audit_servers(list(EXPECTED), folder, "--seed", parser.parse_args().seed)
    minutes = (time.monotonic() - started) / 60
    report = [sys.executable, "-m", "modelvouch", "report", "--html", "report.html"]
    subprocess.run(report, cwd=folder)
    print(f"Took {minutes:.0f} minutes. The evidence and page are in {folder}.")
    verdicts = {each["name"]: each["verdict"] for each in result["candidates"]}
    if verdicts != EXPECTED:
        sys.exit(f"Expected {EXPECTED}, but got {verdicts}.")


if __name__ == "__main__":
    main()
