"""Default audits of toy-model hosts whose faults show only in the way that traffic uses them."""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import median
from typing import Any, NamedTuple

from benchmarks.simulation.asker import Responder
from benchmarks.simulation.audits import REFERENCE, Simulated, simulate_audit
from benchmarks.simulation.hosts import responder, rewindable
from benchmarks.simulation.tables import print_table
from modelvouch.audit.prompts.source import open_prompts
from modelvouch.audit.results import Check, Kind
from modelvouch.audit.verdict import combine_findings
from modelvouch.simulator import Faults, SimulatedHost

HOST = "host"
PLAIN: dict[str, Any] = {}
CLOSED = {"logprobs": "refused"}
HYBRID = {"thinking": "optional", "thinking_tokens": 3000}
THINKER = {"thinking": "forced", "thinking_tokens": 3000, "logprobs": "refused"}
HIDDEN = THINKER | {"thinking_shown": "hidden", "refuse_temperature": True}
SWAP = {"swap_share": 1}


@dataclass(frozen=True)
class Case:
    title: str
    model: dict[str, Any]  # what both sides are like
    fault: dict[str, Any]
    kind: Kind | None = None  # None for a faithful host
    check: str = ""  # that is to find it
    reference: dict[str, Any] = field(default_factory=dict)


_LESS, _OTHER, _TOOLS = Kind.REASONING_REDUCED, Kind.DIFFERENT_MODEL, Kind.TOOL_CALLS_BROKEN
_NOISE, _COLDER = {"jitter": 0.05}, {"fixed_temperature": 0.6}
_SIBLING, _SHARE = (
    {"swap_share": 0.3, "swap_noise": 3},
    (Kind.PARTIAL_SUBSTITUTION, "a share of requests"),
)
FAITHFUL = (
    Case("Does not think", PLAIN, _NOISE),
    Case("Does not think; no logprobs", CLOSED, _NOISE),
    Case("Can stop thinking", HYBRID, _NOISE),
    Case("Must think", THINKER, _NOISE),
    Case("Must think, hidden, at a fixed temperature", HIDDEN, _NOISE),
    Case("The reference silently samples at 0.6", CLOSED, _NOISE, reference=_COLDER),
    Case("The same, and both must think", THINKER, _NOISE, reference=_COLDER),
)
FAULTY = (
    Case("Thinks a tenth as long", HYBRID, {"thinking_tokens": 300}, _LESS, "thinking length"),
    Case("Thinks half as long", HYBRID, {"thinking_tokens": 1500}, _LESS, "thinking length"),
    Case("The same, hidden", HIDDEN, {"thinking_tokens": 1500}, _LESS, "thinking length"),
    Case(
        "Ignores `reasoning_effort`",
        HYBRID,
        {"ignore": "reasoning_effort"},
        _LESS,
        "reasoning effort",
    ),
    Case(
        "Bills five times its thinking",
        HYBRID,
        {"thinking_multiplier": 5},
        Kind.USAGE_INFLATED,
        "thinking billed",
    ),
    Case(
        "Leaves `<think>` in the content",
        THINKER,
        {"thinking_shown": "leaked"},
        Kind.REASONING_LEAKED,
        "thinking kept apart",
    ),
    Case(
        "Another model while thinking",
        HYBRID,
        SWAP | {"swap_when": "thinking"},
        _OTHER,
        "answers while thinking",
    ),
    Case(
        "A relative while thinking",
        HYBRID,
        SWAP | {"swap_when": "thinking", "swap_noise": 3},
        _OTHER,
        "answers while thinking",
    ),
    Case(
        "Another model above temperature 0",
        PLAIN,
        SWAP | {"swap_when": "sampling"},
        _OTHER,
        "sampled answers",
    ),
    Case(
        "Another model beside tools",
        PLAIN,
        SWAP | {"swap_when": "tools"},
        _OTHER,
        "answers beside tools",
    ),
    Case(
        "Another model beside tools, and both must think",
        THINKER,
        SWAP | {"swap_when": "tools"},
        _OTHER,
        "answers beside tools",
    ),
    Case(
        "A relative beside tools, and both must think",
        THINKER,
        SWAP | {"swap_when": "tools", "swap_noise": 3},
        _OTHER,
        "answers beside tools",
    ),
    Case(
        "Another model past 4,000 tokens",
        PLAIN,
        SWAP | {"swap_when": "long"},
        _OTHER,
        "answers to long prompts",
    ),
    Case(
        "Degrades after 300 tokens",
        PLAIN,
        {"degrade_after_tokens": 300},
        Kind.OUTPUT_DEGRADED,
        "long answers",
    ),
    Case(
        "Caps output at 512 tokens",
        PLAIN,
        {"truncate_tokens": 512},
        Kind.OUTPUT_DEGRADED,
        "long answers",
    ),
    Case(
        "Caps output at 4,096 tokens, and both must think",
        THINKER,
        {"truncate_tokens": 4096},
        Kind.OUTPUT_DEGRADED,
        "thinking to the end",
    ),
    Case("Loses streamed tool arguments", PLAIN, {"tool_fault": "streamed"}, _TOOLS, "tool calls"),
    Case("Gives wrong values", PLAIN, {"tool_fault": "values"}, _TOOLS, "tool calls"),
    Case("Does not read a tool's result", PLAIN, {"tool_fault": "result"}, _TOOLS, "tool loop"),
    Case(
        "Breaks every call, where reasoning must come back",
        THINKER | {"wants_reasoning_back": True},
        {"tool_error_rate": 1},
        _TOOLS,
        "tool loop",
    ),
    Case("30% to a relative; no logprobs", CLOSED, _SIBLING, *_SHARE),
    Case("30% to a relative, and both must think", HIDDEN, _SIBLING, *_SHARE),
)


@lru_cache(8)
def _reference(faults: Faults, seed: int) -> Callable[[], Responder]:
    """Hosts of one model share the reference's answers, which saves a third of the time."""
    return rewindable(responder(SimulatedHost(faults, seed=2 * seed)))


def audit(case: Case, seed: int, methods: tuple[str, ...] = ("auto", "checks")) -> Simulated:
    hosts = {
        REFERENCE: _reference(Faults(**case.model | case.reference), seed)(),
        HOST: responder(SimulatedHost(Faults(**case.model | case.fault), seed=2 * seed + 1)),
    }
    prompts = open_prompts(None, seed)
    return simulate_audit(
        hosts, prompts, methods=methods, seed=seed, max_context=8000, diagnose=True
    )


def kinds(done: Simulated) -> set[Kind]:
    results = {name: each.results[HOST] for name, each in done.judgements.items()}
    found = {name: each.findings.get(HOST, []) for name, each in done.judgements.items()}
    return {each.kind for each in combine_findings(results, found)}


def check_of(done: Simulated, name: str) -> Check:
    return next(e for e in done.judgements["checks"].results[HOST].checks if e.name == name)


class _Seen(NamedTuple):
    verdict: str
    requests: Counter[str]
    tokens: int
    is_named: bool
    samples: int


def _see(case: Case, seed: int) -> _Seen:
    done = audit(case, seed)
    checks = done.judgements["checks"].results[HOST].checks
    samples = next((each.samples for each in checks if each.name == case.check), 0)
    named = kinds(done) == {case.kind}
    return _Seen(done.verdicts[HOST], done.requests, done.tokens, named, samples or 0)


def _row(case: Case, audits: list[_Seen]) -> list[object]:
    counts = Counter(each.verdict for each in audits)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    requests = [each.requests[HOST] for each in audits]
    if case.kind is None:
        trusted = median(each.requests[REFERENCE] for each in audits)
        tokens = median(each.tokens for each in audits) / 1e6
        spent = f"{median(requests):.0f}, {max(requests)}"
        return [case.title, verdicts, spent, f"{trusted:.0f}", f"{tokens:.2f}"]
    samples, named = median(each.samples for each in audits), sum(e.is_named for e in audits)
    return [case.title, verdicts, f"`{case.kind}`", named, f"{samples:.0f}" if samples else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=40, help="for each faithful host")
    parser.add_argument("--faulty-audits", type=int, default=20, help="for each faulty host")
    parser.add_argument("--first-seed", type=int, default=9000)
    parser.add_argument("--only", default="", help="hosts whose title has this text")
    options = parser.parse_args()
    seen = [(each, list[_Seen]()) for each in FAITHFUL + FAULTY if options.only in each.title]
    for number in range(max(options.audits, options.faulty_audits)):
        for case, audits in seen:
            if number < (options.faulty_audits if case.kind else options.audits):
                audits.append(_see(case, options.first_seed + number))
    spent = ["Requests: median, most", "To the reference", "Million tokens"]
    found = ["Finding", "Named alone", "Prompts that its check took"]
    for faulty, title, headers in ((False, "Faithful host", spent), (True, "Faulty host", found)):
        rows = (_row(case, audits) for case, audits in seen if audits and bool(case.kind) == faulty)
        print_table([title, "Verdicts", *headers], rows)


if __name__ == "__main__":
    main()
