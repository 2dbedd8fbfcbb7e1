"""Scoring the answers to the audit's own prompts, and when that is the default."""

import pytest

from modelvouch.audit.run import audit
from modelvouch.config.loading import load_config
from modelvouch.errors import InputError
from modelvouch.probe.run import probe
from modelvouch.simulator import Faults


def judge(desk, **options):
    desk.config["endpoints"]["host"] = desk.endpoint("host")
    [candidate] = audit(config=desk.config, seed=1, max_context=500, **options).candidates
    return candidate


def test_a_faithful_host_passes_on_greedy_and_on_sampled_answers(desk):
    desk.hosts["host"].faults = Faults(jitter=0.06)
    found = judge(desk, methods="score")
    assert (found.verdict, found.level) == ("pass", "same-precision")
    assert {"greedy answers", "sampled answers", "precision"} <= {*found.tested}


def test_once_probe_has_seen_the_reference_score_that_is_the_default(desk):
    [truth] = probe(desk.config, max_context=1000).endpoints
    assert truth.details["scoring"] == "prompt_logprobs"
    desk.hosts["host"].faults = Faults(swap_share=1, swap_when="sampling")
    found = judge(desk)
    assert (found.verdict, list(found.methods)) == ("fail", ["score", "checks"])
    assert found.methods["score"].samples <= 12

    # Its replies cannot be rebuilt, and the test that needs no rebuilding takes over.
    desk.hosts["host"].faults = Faults(hidden_prompt_tokens=30)
    found = judge(desk)
    assert (found.verdict, list(found.methods)) == ("fail", ["divergence", "checks"])


def test_weights_are_a_reference_and_nothing_else():
    config = load_config(
        {"endpoints": {"truth": {"Weights": "a/b"}}, "audit": {"reference": "TRUTH"}}
    )
    assert (config.weights, config.settings.audit.reference) == ({"truth": "a/b"}, "truth")
    with pytest.raises(InputError, match="local weights"):
        config.endpoint("truth")
    with pytest.raises(InputError, match="base_url"):
        load_config({"endpoints": {"truth": {"weights": "a/b", "base_url": "http://localhost"}}})
