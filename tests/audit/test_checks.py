"""Faults that providers have been reported to have, each planted in a simulated host."""

from dataclasses import replace

import pytest

from modelvouch.audit.methods.checks import thinking
from modelvouch.audit.methods.checks.replies import same_model
from modelvouch.audit.run import rebuild
from modelvouch.errors import InputError


@pytest.fixture
def check(world):
    del world.endpoints["reference"]["extra_body"]

    def check(settings=None, *, max_context=500, accept=(), **faults):
        world.add("host", **faults).update(settings or {})
        [candidate] = world.audit(
            methods="checks", max_context=max_context, accept=accept
        ).candidates
        return candidate

    return check


def checks_of(candidate):
    return {each.name: each for each in candidate.methods["checks"].checks}


def only_finding(candidate, kind):
    assert (candidate.verdict, [each.kind for each in candidate.findings]) == ("fail", [kind])
    return candidate.findings[0]


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_a_faithful_host_passes_and_what_was_not_tested_is_listed(world, check, protocol):
    host = check({"protocol": protocol}, jitter=0.1, max_context=2000)
    untested = [name for name, each in checks_of(host).items() if each.verdict != "pass"]
    lacking = ["seed", "json_mode"] if protocol == "anthropic" else []
    assert (host.verdict, host.findings) == ("pass", [])
    of_thinking = {thinking.LENGTH, thinking.BILLED, thinking.EFFORT, thinking.APART}
    of_thinking.add(thinking.FINISHED)
    of_identity = {name for name in untested if "answers" in name} | {"a share of requests"}
    unsteady = {"output tokens", "stop"}
    assert set(untested) - unsteady == {*lacking, *of_thinking, *of_identity, "longer contexts"}
    assert {"tool calls", "tool loop", "long answers", "long prose"} <= {*host.tested}
    assert {*untested, "precision"} <= {each.condition for each in host.not_tested}
    assert "identity is untested" in host.reason
    assert host.requests < 140
    assert rebuild(world.evidence).candidates == [host]


def test_a_hidden_prompt_is_sized_and_priced(check):
    host = check({"price": {"input": 2, "output": 8}}, hidden_prompt_tokens=4091)
    finding = only_finding(host, "hidden_prompt")
    assert "adds 4091 prompt tokens" in finding.summary
    assert "8.18 USD a thousand requests" in finding.summary


def test_a_multiplier_is_told_from_an_addition(check):
    size = only_finding(check(input_multiplier=1.3), "usage_inflated").size
    assert size.low < size.estimate == 1.3 < size.high


def test_overcounted_output_is_sized(check):
    assert only_finding(check(extra_output_tokens=3), "usage_inflated").size.estimate == 3


def test_an_end_token_is_allowed_for_and_unlike_answers_are_not_checked(check):
    assert checks_of(check(extra_output_tokens=1))["output tokens"].verdict == "pass"
    unlike = check(extra_output_tokens=3, weight_noise=3)
    assert checks_of(unlike)["output tokens"].verdict == "not_tested"


def test_silent_truncation_is_reported_with_the_usable_length(check):
    host = check(silent_context_tokens=4096, max_context=32_000)
    finding = only_finding(host, "context_truncated")
    assert 3900 < finding.size.low <= 4096 < finding.size.high
    assert "lost the code word at the start" in finding.summary


def test_each_length_band_has_its_own_verdict(check):
    host = check(garble_above_tokens=20_000, max_context=28_000)
    bands = {n: c.verdict for n, c in checks_of(host).items() if "context" in n}
    assert bands == {
        "context of 500": "pass",
        "context of 2,000": "pass",
        "context of 8,000": "pass",
        "context of 28,000": "fail",
        "longer contexts": "not_tested",
    }
    only_finding(host, "unexplained")


def test_a_length_that_is_refused_openly_is_untested_and_no_finding(check):
    host = check(context_tokens=1500, max_context=2000)
    assert (host.verdict, host.failures) == ("pass", 0)
    assert "context of 2,000" in [each.condition for each in host.not_tested]


def test_a_dropped_system_message_is_not_blamed_on_the_weights(check):
    assert "not weights" in only_finding(check(drop_late_system=True), "message_dropped").summary


def test_an_ignored_schema_is_told_from_a_refused_one(check):
    ignored = check(ignore="response_format")
    assert {each.kind for each in ignored.findings} == {"parameter_ignored"}
    assert "accepted but ignored" in checks_of(ignored)["schemas"].summary
    refused = check(refuse="response_format")
    assert refused.findings == []
    assert checks_of(refused)["schemas"].summary.startswith("It refused")


def test_an_ignored_parameter_is_found_by_its_effect(world):
    del world.endpoints["reference"]["extra_body"]
    for name in ("temperature", "top_p", "seed", "max_tokens", "stop", "stream"):
        world.add(name, ignore=name)
    for host in world.audit(methods="checks", max_context=500).candidates:
        assert only_finding(host, "parameter_ignored").summary.startswith(host.name)


def test_a_parameter_that_the_reference_ignores_too_is_no_finding(world, check):
    world.hosts["reference"].change(ignore="seed")
    assert check(ignore="seed").verdict == "pass"


def test_another_models_name_is_flagged_and_a_snapshots_is_not(check):
    assert "'older-1'" in only_finding(check(model_name="older-1"), "model_name_mismatch").summary
    assert check(model_name="host-2026-08-01").verdict == "pass"


@pytest.mark.parametrize(
    ("asked", "named", "same"),
    [
        ("gpt-5", "gpt-5-2025-08-07", True),
        ("kimi-k2.5", "Pro/moonshotai/Kimi-K2.5", True),
        ("claude-opus-4-5", "anthropic.claude-opus-4-5-20251101-v1:0", True),
        ("SmolLM2-135M-Instruct", "/models/smollm2-135m-instruct-f16.gguf", True),
        ("gpt-5", "gpt-5-mini", False),
        ("kimi-k2.5", "kimi-k2-0905", False),
        ("qwen3-235b", "qwen3-32b", False),
    ],
)
def test_which_names_are_one_models(asked, named, same):
    assert same_model(asked, named) == same


def test_tool_calls_written_as_text_are_a_rate_against_the_references(world, check):
    host = check(tool_error_rate=0.12)
    assert (host.verdict, {each.kind for each in host.findings}) == ("fail", {"tool_calls_broken"})
    finding, found = host.findings[0], checks_of(host)["tool calls"]
    assert found.rate.low < 0.1 < found.rate.high
    assert found.reference_rate.estimate == 0
    assert "written as text" in finding.summary
    roles = {m["role"] for each in world.server.requests for m in each.body["messages"]}
    assert "tool" in roles


def test_tool_calls_as_bad_as_the_references_are_no_finding(world, check):
    world.hosts["reference"].change(tool_error_rate=0.12)
    assert check(tool_error_rate=0.12).verdict == "pass"


def test_identical_stories_are_flagged_only_if_the_reference_varies(world, check):
    assert "10 of 10" in only_finding(check(cache=True), "cached_replies").summary
    world.hosts["reference"].change(cache=True)
    assert check(cache=True).findings == []


@pytest.mark.parametrize("fault", ["lossy", "unfinished"])
@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_a_broken_stream_is_found(check, fault, protocol):
    only_finding(check({"protocol": protocol}, stream=fault), "stream_mismatch")


def test_an_accepted_finding_is_shown_and_fails_no_one(check):
    host = check(model_name="older-1", accept=["model_name_mismatch"])
    assert (host.verdict, host.findings[0].accepted) == ("pass", True)
    with pytest.raises(InputError, match="Did you mean 'hidden_prompt'"):
        check(accept=["hiden_prompt"])


def test_with_no_reference_identity_is_untested_but_faults_are_found(world):
    del world.config["audit"]["reference"], world.config["audit"]["methods"]
    world.add("padded", hidden_prompt_tokens=4000, silent_context_tokens=1000)
    result = world.audit(max_context=2000)
    plain, padded = result.candidates
    assert (result.reference, plain.verdict) == (None, "inconclusive")
    assert "identity is untested" in plain.reason
    assert "hidden_prompt" in [each.kind for each in padded.findings]
    assert padded.verdict == "fail"


def test_hosts_that_must_think_at_a_fixed_temperature_can_be_checked(world, check):
    reference = world.hosts["reference"]
    reference.faults = replace(reference.faults, thinking="forced", refuse_temperature=True)
    host = check(thinking="forced", refuse_temperature=True, hidden_prompt_tokens=50)
    only_finding(host, "hidden_prompt")


@pytest.mark.parametrize("methods", [(), ("divergence", "checks")])
def test_what_stops_both_the_test_of_identity_and_the_checks_is_said_once(world, methods):
    del world.config["audit"]["methods"]
    world.add("host", balance_requests=5)
    [host] = world.audit(methods=methods, max_context=500).candidates
    assert all("out of credit" in each.reason for each in host.methods.values())
    assert (len(host.methods), host.reason.count("out of credit")) == (2, 1)
