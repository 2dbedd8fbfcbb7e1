"""Hosts that the method cannot apply to, played by the toy model."""

import pytest

from benchmarks.simulation.hosts import responder
from modelvouch.audit.prompts.source import open_prompts
from modelvouch.simulator import Faults, SimulatedHost
from tests.audit.divergence.replies import answer, step

REFUSES = Faults(refuse_temperature=True)
SAMPLES = Faults(ignore_temperature=True)
THINKS = Faults(thinking="forced")
QUANTISED = Faults(weight_noise=1.0)


@pytest.fixture
def audit(run):
    def audit(**faults):
        faults = {"reference": None, "candidate": None, **faults}
        hosts = {
            name: responder(SimulatedHost(each, seed=seed))
            for seed, (name, each) in enumerate(faults.items())
        }
        judgement, requests = run(hosts, open_prompts(None, 0))
        return judgement.results, requests

    return audit


@pytest.mark.parametrize(
    ("faults", "problem"),
    [
        (Faults(logprobs="none"), "gives no logprobs"),
        (Faults(logprobs="refused"), "refuses logprobs"),
        (Faults(logprobs="degenerate"), "gives logprobs with no usable alternatives"),
        (REFUSES, "refuses temperature 0"),
        (SAMPLES, "ignores temperature 0"),
        (THINKS, "keeps thinking"),
    ],
)
def test_an_unfit_reference_costs_three_requests_and_none_to_candidates(audit, faults, problem):
    results, requests = audit(reference=faults)
    assert results["candidate"].verdict == "inconclusive"
    assert f"cannot apply: the reference 'reference' {problem}" in results["candidate"].reason
    assert requests["reference"] <= 3
    assert requests["candidate"] == 0


@pytest.mark.parametrize(
    ("faults", "problem", "most_requests"),
    [
        (REFUSES, "refuses temperature 0", 1),
        (THINKS, "keeps thinking", 1),
        (SAMPLES, "ignores", 12),
    ],
)
def test_an_unfit_candidate_is_not_accused_and_holds_no_one_up(
    audit, faults, problem, most_requests
):
    results, requests = audit(candidate=faults, other=QUANTISED)
    assert results["candidate"].verdict == "inconclusive"
    assert f"cannot apply: the candidate 'candidate' {problem}" in results["candidate"].reason
    assert requests["candidate"] <= most_requests
    assert results["other"].verdict == "fail"


@pytest.mark.parametrize(
    ("faults", "problem"),
    [(REFUSES, "refuses temperature 0"), (THINKS, "keeps thinking"), (SAMPLES, "steadier")],
)
def test_an_unfit_control_convicts_no_one(audit, faults, problem):
    results, _ = audit(control=faults, candidate=QUANTISED)
    assert results["candidate"].verdict == "inconclusive"
    assert problem in results["candidate"].reason


def test_an_unfit_control_s_own_row_says_what_went_wrong(audit):
    results, _ = audit(control=REFUSES, candidate=REFUSES)
    assert "temperature" in results["control"].reason


def test_only_the_reference_needs_logprobs(audit):
    results, _ = audit(candidate=Faults(logprobs="refused"), control=Faults(logprobs="refused"))
    assert results["candidate"].verdict == results["control"].verdict == "pass"


def test_jitter_on_other_weights_is_not_mistaken_for_sampling(audit):
    results, _ = audit(candidate=Faults(weight_noise=1.0, jitter=0.1))
    assert results["candidate"].verdict == "fail"


def test_a_hidden_prompt_is_named_as_the_likely_cause(run):
    hosts = {
        "reference": responder(SimulatedHost()),
        "padded": responder(SimulatedHost(Faults(hidden_prompt_tokens=6))),
        "quantised": responder(SimulatedHost(QUANTISED)),
    }
    findings = run(hosts, open_prompts(None, 0))[0].findings
    assert [each.kind for each in findings["quantised"]] == ["unexplained"]
    assert [each.kind for each in findings["padded"]] == ["hidden_prompt"]
    assert "adds 6 prompt tokens" in findings["padded"][0].summary


def test_prompts_that_leave_no_doubt_cannot_earn_a_pass(run):
    def certain(request):
        return answer(step("Yes", {"No": 8.0}))

    judgement, requests = run({"reference": certain, "candidate": certain})
    assert judgement.results["candidate"].verdict == "inconclusive"
    assert "Use more open-ended prompts" in judgement.results["candidate"].reason
    assert requests == {"reference": 30}
