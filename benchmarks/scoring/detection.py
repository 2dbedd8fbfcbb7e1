"""How many replies it takes to catch each host, in logs that real weights wrote.

python -m benchmarks.scoring.detection [135M|360M] [--as-they-are]

Pools that are missing are generated and scored first. An audit reads a pool in a random order, and
no reply twice. So audits share replies, and one that needs most of its pool is in effect one audit.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from random import Random
from typing import NamedTuple

from benchmarks.scoring.pools import Scored, ensure_pool, read_pool
from modelvouch.audit.methods.score.findings import effect_of, finding_of
from modelvouch.audit.methods.score.method import LOGGED_AT_ONCE, batches
from modelvouch.audit.methods.score.readings import Reader
from modelvouch.audit.methods.score.trial import Rules, Trial
from modelvouch.audit.plan import SAME_PRECISION

AUDITS = 21


class Case(NamedTuple):
    settings: str
    host: str  # "other" is the model of the other size
    replies: int
    share: float = 1.0  # of the replies. The rest are the faithful host's


CASES = (
    Case("greedy", "bf16", 96),
    Case("greedy", "fp8-cache", 64),
    Case("greedy", "fp8-weights", 32),
    Case("1", "bf16", 512),
    Case("1", "4-bit", 64),
    Case("1", "other", 64),
    Case("1", "other", 64, share=0.1),
    Case("1", "colder", 128),
    Case("1", "fp8", 640),
    Case("0.7", "bf16", 256),
    Case("0.7", "4-bit", 64),
    Case("0.7", "other", 64),
    Case("0.7", "colder", 128),
    Case("mixed", "llama-server", 120),
)


def pool_name(size: str, case: Case) -> str:
    if case.host == "other":
        return f"{'135M' if size == '360M' else '360M'}_bf16_{case.settings}"
    return f"{size}_{case.host}_{case.settings}"


def _log(own: list[Scored], faithful: list[Scored], share: float, seed: int) -> Iterator[Scored]:
    random = Random(seed)
    pools = [random.sample(each, len(each)) for each in (faithful, own)]
    while pool := pools[random.random() < share]:
        yield pool.pop()


def play(log: list[Scored], groups: int) -> Trial:
    """As `audit --traffic` does with its defaults, up to the first fail."""
    rules = Rules(level=SAME_PRECISION, level_asked=False, risk=0.05, groups=groups)
    reader, readings, rest = Reader(), [], iter(log)
    for size in batches(len(log), LOGGED_AT_ONCE):
        readings += [reader.read(e.request, e.reply, None, e.scores) for e in islice(rest, size)]
        if (trial := Trial(tuple(readings), rules, is_split=True)).accused:
            break
    return trial


def _ending(trial: Trial) -> str:
    if trial.accused:
        return f"fail ({finding_of(trial, trial.accused).kind})"
    return f"pass ({trial.passed[0][1]})" if trial.verdict == "pass" else "inconclusive"


def measure(size: str, case: Case) -> str:
    own = read_pool(size, pool_name(size, case))
    if not own:
        return "no pool"
    faithful = read_pool(size, f"{size}_bf16_{case.settings}") if case.share < 1 else []
    groups = len({each.request.temperature for each in own})
    logs = [list(_log(own, faithful, case.share, seed)) for seed in range(AUDITS)]
    trials = [play(log, groups) for log in logs]
    needed = sorted(each.failed_after or float("inf") for each in trials)
    longest = max(trials, key=lambda each: len(each.readings))
    effect, pool = effect_of(longest), own + faithful
    tokens = sum(each.scores.reply_tokens for each in pool) / len(pool)
    return (
        f"{len(pool)} replies of {tokens:.0f} tokens; "
        f"median {needed[AUDITS // 2]}, 90th percentile {needed[AUDITS * 9 // 10]}; "
        f"{effect.name} {effect.estimate} [{effect.low}, {effect.high}]; "
        f"{dict(Counter(map(_ending, trials)))}"
    )


if __name__ == "__main__":
    size = "135M" if "135M" in sys.argv else "360M"
    for case in CASES:
        if "--as-they-are" not in sys.argv:
            ensure_pool(size, pool_name(size, case), case.replies)
        print(f"{case.settings}, {case.share:.0%} {case.host}: {measure(size, case)}", flush=True)
