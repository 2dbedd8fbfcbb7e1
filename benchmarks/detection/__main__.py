"""Replay audits of each host in the detection study, with each method."""

import argparse
import asyncio
import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from unittest.mock import patch

from benchmarks.detection import RECORDING, TEMPERATURE, TOP_P
from benchmarks.detection.hosts import REFERENCE, Study, mixed
from benchmarks.detection.plot import dot_plot
from benchmarks.simulation.asker import LocalAsker
from benchmarks.simulation.audits import Simulated, simulate_audit
from benchmarks.simulation.scripts import remembered_scripts
from benchmarks.simulation.tables import print_table
from modelvouch.audit.methods.afl import method as afl
from modelvouch.audit.methods.checks.case import CheckContext
from modelvouch.audit.methods.checks.usage import prompt_tokens
from modelvouch.audit.methods.sampling.verdicts import Band
from modelvouch.audit.plan import AflDesign, SamplingDesign
from modelvouch.audit.results import Kind, Verdict
from modelvouch.audit.verdict import combine_findings
from modelvouch.config.capabilities import Manner
from modelvouch.probe.subject import Subject
from modelvouch.stats.afl import Estimator

HOST = "host"
BUDGETS = {"divergence": 300, "two-sample": 660, "afl": 5000, "efl": 34}


@dataclass(frozen=True)
class Planted:
    title: str
    recorded: str
    cause: Kind | None  # None for an honest host
    swapped: float = 0.0  # the share of its requests that the other model answers


PLANTED = (
    Planted("Same weights", REFERENCE, None),
    Planted("bf16", "bf16", None),
    Planted("8-bit (q8_0)", "q8_0", None),
    Planted("FP8", "fp8", Kind.LOWER_PRECISION),
    Planted("4-bit (q4_0)", "q4_0", Kind.LOWER_PRECISION),
    Planted("The 135M model", "other-model", Kind.DIFFERENT_MODEL),
    Planted("30% to 135M", REFERENCE, Kind.PARTIAL_SUBSTITUTION, 0.3),
    Planted("10% to 135M", REFERENCE, Kind.PARTIAL_SUBSTITUTION, 0.1),
    Planted("Hidden prompt", "hidden-prompt", Kind.HIDDEN_PROMPT),
    Planted("Temperature × 0.7", "temperature", Kind.SAMPLER_CHANGED),
    Planted("Top-p 0.8", "top-p", Kind.SAMPLER_CHANGED),
    Planted("Repetition penalty 1.1", "penalty", Kind.SAMPLER_CHANGED),
)


def audit(study: Study, planted: Planted, method: str, seed: int, **design: object) -> Simulated:
    random = Random(f"{planted.title} {method} {seed}")
    host = study.host(planted.recorded, random)
    if planted.swapped:
        host = mixed(host, study.host("other-model", random), planted.swapped, random)
    settings = {"temperature": TEMPERATURE, "top_p": TOP_P} if method == "two-sample" else {}
    with remembered_scripts():
        return simulate_audit(
            {REFERENCE: study.host(REFERENCE, random), HOST: host},
            study.prompts(method, seed),
            methods=[method],
            seed=seed,
            max_requests=BUDGETS[method],
            manners=dict.fromkeys((REFERENCE, HOST), Manner()),
            sampling=SamplingDesign(**settings, baseline=False),
            afl=AflDesign(estimator=Estimator(posterior_samples=100, inference_samples=2000)),
            **design,
        )


def cost_of_power(audits: list[Simulated]) -> tuple[int, int, int] | None:
    """The candidate's requests, the reference's, and all tokens, within which 90% have failed."""
    failed = [each for each in audits if each.verdicts[HOST] is Verdict.FAIL]
    needed = math.ceil(0.9 * len(audits))
    if len(failed) < needed:
        return None
    columns = zip(
        *((e.requests[HOST], e.requests[REFERENCE], e.tokens) for e in failed), strict=True
    )
    return tuple(sorted(column)[needed - 1] for column in columns)


def count_check(study: Study, planted: Planted) -> str:
    """The one check that these faults can reach. It is the same every time, so it runs once."""
    hosts = {REFERENCE: REFERENCE, HOST: planted.recorded}
    asker = LocalAsker(
        {role: study.host(name, Random(0)) for role, name in hosts.items()},
        dict.fromkeys(hosts, 100),
    )
    reference, candidate = (Subject(asker=asker, name=r, model=r, manner=Manner()) for r in hosts)
    case = CheckContext(reference=reference, candidate=candidate, risk=0.01, max_context=0)
    if not asyncio.run(prompt_tokens(case)).findings:
        return "missed" if planted.cause else "no alarm"
    usages = [each.outcome.usage for each in asker.exchanges.values()]
    tokens = sum(each.input_tokens + each.output_tokens for each in usages)
    return f"{asker.requests[HOST]} + {asker.requests[REFERENCE]}; {tokens / 1000:.1f}k"


def named(audits: dict[str, Simulated]) -> str:
    """What one audit with all of these methods would call it."""
    judged = {method: each.judgements[method] for method, each in audits.items()}
    results = {method: each.results[HOST] for method, each in judged.items()}
    found = combine_findings(
        results, {m: each.findings.get(HOST, []) for m, each in judged.items()}
    )
    return " + ".join(each.kind for each in found) or "none"


def _cell(planted: Planted, audits: list[Simulated]) -> str:
    counts = Counter(each.verdicts[HOST] for each in audits)
    if planted.cause is None:
        return f"{counts[Verdict.FAIL]} false alarms, {counts[Verdict.PASS]} passes"
    if cost := cost_of_power(audits):
        return f"{cost[0]:,} + {cost[1]:,}; {cost[2] / 1000:.1f}k"
    return f"missed: {counts[Verdict.FAIL]} fails, {counts[Verdict.PASS]} passes"


def _afl_at_its_sharpest(study: Study, seeds: range) -> str:
    """FP8 is within AFL's usual tolerance, which says nothing of how soon AFL could see it."""
    [fp8] = (each for each in PLANTED if each.recorded == "fp8")
    with patch.dict(afl.BANDS, {"same-precision": Band(0.0, 1e-6)}):
        audits = [audit(study, fp8, "afl", seed) for seed in seeds]
    most = max(audits, key=lambda each: each.requests[HOST])
    return (
        f"AFL with no tolerance, on FP8: {_cell(fp8, audits)}. The longest audit took "
        f"{most.requests[HOST]:,} requests and {most.tokens:,} tokens."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recording", type=Path, default=RECORDING)
    parser.add_argument("--audits", type=int, default=50, help="for each host and method")
    parser.add_argument("--methods", nargs="+", default=list(BUDGETS), choices=BUDGETS)
    parser.add_argument("--tolerance", default="same-precision")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    study, methods = Study(options.recording), options.methods
    seeds = range(options.first_seed, options.first_seed + options.audits)
    hosts = [e for e in PLANTED if study.has(e.recorded)]
    points, causes = {}, {}

    def row(planted: Planted) -> list[str]:
        run = partial(audit, study, planted, tolerance=options.tolerance)
        done = {m: [run(m, seed) for seed in seeds] for m in methods}
        cells = [_cell(planted, done[m]) for m in methods]
        if planted.cause:
            points[planted.title] = {m: (cost_of_power(done[m]) or [None])[-1] for m in methods}
        if planted.cause and "divergence" in methods:
            done["divergence"] = [run("divergence", s, diagnose=True) for s in seeds]
            causes[planted] = Counter(
                named({m: done[m][n] for m in methods}) for n in range(len(seeds))
            )
        return [planted.title, *cells, count_check(study, planted)]

    print_table(["Host", *(f"`{method}`" for method in methods), "`checks`"], map(row, hosts))
    if "afl" in methods:
        print(_afl_at_its_sharpest(study, seeds))
    kinds = sorted({kind for counts in causes.values() for kind in counts})
    rows = ([p.title, *(counts[kind] or "" for kind in kinds)] for p, counts in causes.items())
    print_table(["Planted", *(f"`{kind}`" for kind in kinds)], rows)
    right = sum(counts[planted.cause] for planted, counts in causes.items())
    print(f"The right cause alone was named in {right} of {len(causes) * len(seeds)} audits.")
    if options.plot:
        options.plot.write_text(dot_plot(points), encoding="utf-8")


if __name__ == "__main__":
    main()
