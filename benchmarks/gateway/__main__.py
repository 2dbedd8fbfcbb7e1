"""Measure the gateway and its peers in one run, and check the ratios between them."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median

import uvloop

from benchmarks.gateway import proxies
from benchmarks.gateway.load import REPLY, Measured, agent_body, request_body, wrk
from benchmarks.gateway.streams import OPEN_STREAMS, WHOLE_STREAM, Streams, chunks_a_second
from benchmarks.simulation.tables import print_table

NAMES = ("nginx", "bare", "modelvouch", "smg", "litellm")
BODIES = {"1 KB": request_body, "200 KB": agent_body}
AT_LEAST_TIMES = {("smg", "1 KB"): 1, ("smg", "200 KB"): 1.5, ("litellm", "1 KB"): 30}
MOST_MEGABYTES = 150
SIZES = {"1 KB": 10**3, "100 KB": 10**5, "1 MB": 10**6}


def whole_replies(names: list[str], seconds: int, rounds: int) -> list[str]:
    """Returns the targets that were missed."""
    with ExitStack() as stack:
        upstream = stack.enter_context(proxies.static(REPLY)).url
        running = {name: stack.enter_context(getattr(proxies, name)(upstream)) for name in names}

        def load(name: str, make: Callable[..., bytes], connections: int) -> Measured:
            with running[name].awake() as proxy:
                wrk(proxy, make(model=proxy.model), min(4, connections), 1)  # to warm up
                return wrk(proxy, make(model=proxy.model), connections, seconds)

        alone = {name: load(name, request_body, 1).median_ms for name in names}
        rows, missed = {n: [n, f"{alone[n]:.2f}"] for n in names}, []
        for size, make in BODIES.items():
            # Taking turns spreads the machine's moods over all of them.
            turns = [{n: load(n, make, 50).per_second for n in names} for _ in range(rounds)]
            for name in names:
                times = [turn["modelvouch"] / turn[name] for turn in turns]
                rows[name] += [
                    f"{median(turn[name] for turn in turns):,.0f}",
                    f"{median(times):.2f} ({min(times):.2f}–{max(times):.2f})",
                ]
                if median(times) < (least := AT_LEAST_TIMES.get((name, size), 0)):
                    missed.append(f"{least} times {name} at {size}")
            if make is request_body:
                memory = {name: each.peak_megabytes for name, each in running.items()}
        print_table(
            ["Proxy", "Ms alone", *(e for size in BODIES for e in (size, "Multiple")), "MB"],
            ([*rows[name], f"{memory[name]:.0f}"] for name in names),
        )
        costs = [
            1000 / load("modelvouch", partial(request_body, size), 8).per_second
            for size in SIZES.values()
        ]
    print_table(["Proxy", *SIZES], [["Ms a request", *(f"{each:.2f}" for each in costs)]])
    small, medium, large = costs
    missed += ["linear cost"] * (medium > 100 * small or large > 10 * medium)
    return missed + [f"{MOST_MEGABYTES} MB"] * (memory["modelvouch"] >= MOST_MEGABYTES)


def streamed_replies(names: list[str], seconds: int) -> None:
    streams = Streams()

    def row(name: str) -> list[str]:
        start = getattr(proxies, name)
        with proxies.static(WHOLE_STREAM, "text/event-stream") as host, start(host.url) as proxy:
            rate = chunks_a_second(proxy, seconds)
        added, cost, megabytes = uvloop.run(streams.measure(start, crowd=name != "litellm"))
        held = f"{megabytes:.0f}" if megabytes else ""
        return [name, f"{rate:,.0f}" if rate else "none ended", f"{cost:.0f}", f"{added:.2f}", held]

    columns = ["Chunks a second", "µs a paced chunk", "Ms added to the first"]
    print_table(["Proxy", *columns, f"MB with {OPEN_STREAMS:,} open"], map(row, names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=NAMES, choices=NAMES)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, {proxies.LOAD_CORE})
    names = [name for name in NAMES if name in (*options.peers, "modelvouch")]
    missed = whole_replies(names, options.seconds, options.rounds)
    streamed_replies(names, options.seconds)
    if missed:
        sys.exit(f"Missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
