"""Run AFL and EFL on real llama-server endpoints: the same weights, and a changed temperature."""

import argparse
import sys
import time

from benchmarks.engine import OTHER_ARGS, REFERENCE_ARGS
from benchmarks.engine.binaries import CACHE_DIR
from benchmarks.real_engine import run_audit, served
from benchmarks.simulation.tables import print_table

# These methods repeat a prompt, or add one token to it, so a prompt cache saves most of the work.
CACHED = ("--cache-prompt", "--cache-ram", "512")
# EFL scores several sequences by turns, and each must stay in a slot of its own.
SLOTS = ("--parallel", "16", "--slot-prompt-similarity", "0.96", "--cache-ram", "0")
CHANGED_TEMPERATURE = 0.6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--method", action="append", choices=["afl", "efl"])
    options = parser.parse_args()
    rows, wrong = [], []
    for method in options.method or ("afl", "efl"):
        with (
            served(
                "f16", (*REFERENCE_ARGS, *CACHED, *(SLOTS if method == "efl" else ()))
            ) as trusted,
            served("f16", (*OTHER_ARGS, *CACHED)) as other,
        ):
            # The audit asks for temperature 1, and `extra_body` replaces that on the way.
            changed = other | {"extra_body": {"temperature": CHANGED_TEMPERATURE}}
            endpoints = {"reference": trusted, "same": other, "changed": changed}
            started, flags = time.monotonic(), ("--method", method, "--seed", options.seed)
            result = run_audit(endpoints, CACHE_DIR / "real-sampling", *flags)
            print(f"{method} took {(time.monotonic() - started) / 60:.0f} minutes.")
            for each in (result["reference"], *result["candidates"]):
                found, verdict = each["methods"][method], each.get("verdict", "baseline")
                effect = found["effect"]
                shown = effect and "{estimate:.3f} [{low:.3f}, {high:.3f}]".format(**effect)
                p_value = found["details"].get("p_value", float("nan"))
                rows.append(
                    [method, each["name"], verdict, shown, f"{p_value:.2g}", each["requests"]]
                )
                if (verdict == "fail") != (each["name"] == "changed"):
                    wrong.append(f"{method}, {each['name']}: {verdict}. {found['reason']}")
    print_table(["Method", "Endpoint", "Verdict", "Effect", "p", "Requests"], rows)
    if wrong:
        sys.exit("\n".join(["Unexpected:", *wrong]))


if __name__ == "__main__":
    main()
