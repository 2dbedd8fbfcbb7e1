"""Measure the gateway and its peers in one run, and check the ratios between them."""

import argparse
import os
import sys
from contextlib import ExitStack
from statistics import median

import uvloop

from benchmarks.gateway import proxies
from benchmarks.gateway.load import REPLY, Measured, request_body, wrk
from benchmarks.gateway.streams import OPEN_STREAMS, Streams
from benchmarks.simulation.tables import print_table

NAMES = ("nginx", "bare", "modelvouch", "portkey", "litellm")
AT_LEAST_TIMES = {"bare": 0.6, "portkey": 3, "litellm": 30}
MOST_MEGABYTES = 150
SIZES = {"1 KB": 10**3, "100 KB": 10**5, "1 MB": 10**6}


def whole_replies(names: list[str], seconds: int, rounds: int) -> list[str]:
    """Returns the targets that were missed."""
    with ExitStack() as stack:
        upstream, body = stack.enter_context(proxies.static(REPLY)).url, request_body()
        running = {name: stack.enter_context(getattr(proxies, name)(upstream)) for name in names}

        def load(name: str, body: bytes, connections: int) -> Measured:
            with running[name].awake() as proxy:
                wrk(proxy, body, min(4, connections), 1)  # to warm up
                return wrk(proxy, body, connections, seconds)

        for name in names:
            load(name, body, 4)
        alone = {name: load(name, body, 1).median_ms for name in names}
        # Taking turns spreads the machine's moods over all of them.
        turns = [{name: load(name, body, 50).per_second for name in names} for _ in range(rounds)]
        rates = {name: median(turn[name] for turn in turns) for name in names}
        memory = {name: each.peak_megabytes for name, each in running.items()}
        times = {n: median(turn["modelvouch"] / turn[n] for turn in turns) for n in names}
        spreads = {n: [pick(turn[n] for turn in turns) for pick in (min, max)] for n in names}
        print_table(
            ["Proxy", "Requests a second", "modelvouch's, as a multiple", "Median ms alone", "MB"],
            (
                [
                    n,
                    "{:,.0f} ({:,.0f}–{:,.0f})".format(rates[n], *spreads[n]),
                    f"{times[n]:.2f}",
                    f"{alone[n]:.2f}",
                    f"{memory[n]:.0f}",
                ]
                for n in names
            ),
        )
        costs = {
            name: [1000 / load(name, request_body(n), 8).per_second for n in SIZES.values()]
            for name in names
            if name in ("bare", "modelvouch")
        }
    print_table(["Ms a request", *SIZES], ([n, *(f"{c:.2f}" for c in costs[n])] for n in costs))
    missed = [
        f"{least} times {n}" for n, least in AT_LEAST_TIMES.items() if times.get(n, least) < least
    ]
    small, medium, large = costs["modelvouch"]
    missed += ["linear cost"] * (medium > 100 * small or large > 10 * medium)
    return missed + [f"{MOST_MEGABYTES} MB"] * (memory["modelvouch"] >= MOST_MEGABYTES)


def streamed_replies(names: list[str]) -> None:
    streams = Streams()

    def row(name: str) -> list[str]:
        with getattr(proxies, name)(streams.url) as proxy:
            try:
                added, rate, megabytes = uvloop.run(streams.measure(proxy, crowd=name in NAMES[:3]))
            except RuntimeError as error:
                if name == "modelvouch":
                    raise
                print(f"{name}: {error}", file=sys.stderr)
                return [name, "failed", "", ""]
        return [name, f"{added:.2f}", f"{rate:,.0f}", f"{megabytes:.0f}" if megabytes else ""]

    columns = ["Ms added to the first chunk", "Chunks a second", f"MB with {OPEN_STREAMS:,} open"]
    print_table(["Proxy", *columns], map(row, names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=NAMES, choices=NAMES)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, {proxies.LOAD_CORE})
    names = [name for name in NAMES if name in (*options.peers, "modelvouch")]
    missed = whole_replies(names, options.seconds, options.rounds)
    streamed_replies(names)
    if missed:
        sys.exit(f"Missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
