"""Time whole commands: an audit of 20 candidates against one, `--help` and `demo`."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

MODELVOUCH = [sys.executable, "-m", "modelvouch"]
LATENCY_SECONDS = 0.2
MANY = 20
ROUNDS = 3


def timed(command: list[str], folder: Path) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, done.stdout


@contextmanager
def simulated(names: list[str]) -> Iterator[str]:
    """Faithful hosts in a process of their own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    hosts = [f"--host={name}:latency_seconds={LATENCY_SECONDS}" for name in names]
    command = [*MODELVOUCH, "simulate", f"--port={port}", *hosts]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def time_audits(folder: Path) -> dict[int, float]:
    candidates = [f"host-{number}" for number in range(MANY)]
    seconds: dict[int, list[float]] = {1: [], MANY: []}
    with simulated(["reference", *candidates]) as url:
        endpoints = {name: {"base_url": url, "model": name} for name in ["reference", *candidates]}
        config = {"endpoints": endpoints, "audit": {"reference": "reference"}}
        (folder / "modelvouch.yaml").write_text(json.dumps(config))
        for seed in range(ROUNDS):
            for size, times in seconds.items():
                # Each audit has prompts of its own, so that neither warms a cache for the other.
                flags = ["--method=divergence", f"--seed={100 * size + seed}"]
                times.append(timed([*MODELVOUCH, "audit", *candidates[:size], *flags], folder)[0])
    return {size: median(times) for size, times in seconds.items()}


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        bare = median(timed([sys.executable, "-c", ""], folder)[0] for _ in range(11))
        helped = median(timed([*MODELVOUCH, "--help"], folder)[0] for _ in range(11))
        print(f"--help: {helped:.2f} s, {helped / bare:.1f} times an empty Python program")
        demo = median(timed([*MODELVOUCH, "demo"], folder)[0] for _ in range(ROUNDS))
        print(f"demo: {demo:.1f} s")
        audits = time_audits(folder)
    print(
        f"audit at a simulated {LATENCY_SECONDS * 1000:.0f} ms: 1 candidate {audits[1]:.1f} s, "
        f"{MANY} candidates {audits[MANY]:.1f} s, ratio {audits[MANY] / audits[1]:.2f}"
    )


if __name__ == "__main__":
    main()
