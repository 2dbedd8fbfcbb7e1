"""Replay the check for a swapped share, with text alone on both sides."""

import argparse
import asyncio
import gzip
import json
from collections import Counter
from pathlib import Path
from random import Random
from statistics import median
from unittest.mock import patch

from benchmarks.detection.hosts import mixed
from benchmarks.simulation.asker import LocalAsker
from benchmarks.simulation.tables import print_table
from benchmarks.text_only import RECORDING
from benchmarks.text_only.hosts import host
from modelvouch.audit.methods.checks import partial_swap
from modelvouch.audit.methods.checks.case import CheckContext, attempt
from modelvouch.config.capabilities import Manner
from modelvouch.probe.subject import Subject

RISK = 0.0215  # what a default audit of one candidate leaves to the check
TITLES = {"reference": "Same weights", "fp8": "FP8", "135M": "{:.0%} to 135M"}
# The temperature, a share of the candidate's requests, and the weights that answer it.
HOSTS = (
    (0, 0.0, "reference"),
    (0, 1.0, "fp8"),
    (0, 0.1, "135M"),
    (0, 0.3, "135M"),
    (1, 0.0, "reference"),
    (1, 1.0, "fp8"),
    (1, 0.3, "135M"),
)


def check(
    data: dict, temperature: float, share: float, other: str = "135M", *, seed: int
) -> tuple[str, int, int]:
    """The check's verdict, and the requests to the candidate and to the reference."""
    random = Random(f"{temperature} {share} {seed}")
    hosts = {
        "reference": host(data["reference"], random),
        "host": mixed(host(data["reference"], random), host(data[other], random), share, random),
    }
    asker = LocalAsker(hosts, dict.fromkeys(hosts, 3000))
    reference, candidate = (Subject(asker, name, Manner()) for name in hosts)
    case = CheckContext(
        reference=reference,
        candidate=candidate,
        risk=RISK,
        max_context=0,
        sampling=({"temperature": temperature},) * 2 if temperature else None,
    )
    questions = random.sample(sorted(data["reference"]), len(data["reference"]))
    with patch.object(partial_swap, "habit_prompts", lambda _, count: questions[:count]):
        outcome = asyncio.run(attempt("", partial_swap.swapped_share(case)))
    return outcome.check.verdict, asker.requests["host"], asker.requests["reference"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recording", type=Path, default=RECORDING)
    parser.add_argument("--audits", type=int, default=200, help="for each host")
    parser.add_argument("--first-seed", type=int, default=9000)
    options = parser.parse_args()
    data = json.loads(gzip.decompress(options.recording.read_bytes()))
    seeds = range(options.first_seed, options.first_seed + options.audits)

    def row(temperature: float, share: float, other: str) -> list[object]:
        verdicts, *requests = zip(
            *(check(data, temperature, share, other, seed=seed) for seed in seeds), strict=True
        )
        counts = ", ".join(f"{n} {verdict}" for verdict, n in Counter(verdicts).most_common())
        title = TITLES[other].format(share)
        return [temperature, title, counts, " + ".join(f"{median(e):.0f}" for e in requests)]

    rows = (row(*each) for each in HOSTS)
    print_table(["Temperature", "Host", "Verdicts", "Median requests"], rows)


if __name__ == "__main__":
    main()
