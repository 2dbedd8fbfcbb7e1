"""Default audits across the habits of real reasoning APIs, and of the servers that copy them."""

import asyncio

import pytest
from msgspec.structs import replace

from benchmarks.simulation.asker import LocalAsker
from benchmarks.simulation.audits import REFERENCE, simulate_audit
from benchmarks.simulation.hosts import responder
from benchmarks.traffic import CLOSED, HOST, HYBRID, THINKER, check_of, kinds
from modelvouch.audit.methods.checks import thinking
from modelvouch.audit.methods.checks.case import CheckContext
from modelvouch.audit.prompts.source import open_prompts
from modelvouch.config.capabilities import Manner
from modelvouch.config.settings import Endpoint
from modelvouch.endpoints.dialect import Dialect
from modelvouch.endpoints.profiles import PROFILES
from modelvouch.probe.subject import Subject
from modelvouch.simulator import Faults, SimulatedHost
from modelvouch.wire.chat import ChatRequest, Reply, Usage
from modelvouch.wire.failures import OUT_OF_TOKENS, Failure, FailureKind

OTHER = {"swap_share": 1}


def host(faults, seed=1):
    return responder(SimulatedHost(Faults(**faults), seed=seed))


def refusal(words):
    return Failure(FailureKind.REFUSED, f"HTTP 400: {words}")


def audit(reference, candidate, max_context=500):
    hosts, prompts = {REFERENCE: reference, HOST: candidate}, open_prompts(None, 1)
    done = simulate_audit(hosts, prompts, methods=("auto", "checks"), max_context=max_context)
    return done, (done.verdicts[HOST], *kinds(done))


def test_a_candidate_gets_the_sampling_values_that_the_reference_fixes():
    model, official = host(HYBRID | CLOSED, 0), set()
    served, own = host(HYBRID), set()

    def fixing(request):
        fixed = {"temperature": 1.0 if request.allow_thinking else 0.6, "top_p": 0.95}
        for name, value in fixed.items():
            if getattr(request, name) not in (None, value):
                return refusal(f"invalid {name}: only {value} is allowed for this model")
        official.add((request.allow_thinking, *fixed.values()))
        return model(replace(request, **fixed))

    def noting(request):
        own.add((request.allow_thinking, request.temperature, request.top_p))
        return served(request)

    done, outcome = audit(fixing, noting)
    assert outcome == ("pass",)
    assert check_of(done, "a share of requests").verdict == "pass"
    assert official == {(False, 0.6, 0.95), (True, 1.0, 0.95)} <= own


def test_a_default_top_p_of_the_references_own_fails_no_one():
    model = host({}, 0)

    def narrow(request):
        return model(replace(request, top_p=request.top_p or 0.3))

    done, outcome = audit(narrow, host({}))
    assert (outcome, check_of(done, "sampled answers").verdict) == (("pass",), "pass")


@pytest.mark.parametrize("refuses_streams", [False, True])
def test_a_thought_is_noticed_where_running_out_is_an_error(refuses_streams):
    model = host(HYBRID, 0)

    def reference(request):
        if request.stream and refuses_streams:
            return refusal("Your organization must be verified to stream this model.")
        reply = model(request)
        ran_out = isinstance(reply, Reply) and reply.reasoning and not reply.text
        empty = Failure(FailureKind.EMPTY_REPLY, f"HTTP 400: {OUT_OF_TOKENS}")
        return empty if ran_out and not reply.tool_calls else reply

    _, outcome = audit(reference, host(HYBRID | {"thinking_tokens": 300}))
    assert outcome == ("fail", "reasoning_reduced")


def only_in_streams(respond):
    words = "enable_thinking must be set to false for non-streaming calls"
    return lambda e: refusal(words) if e.allow_thinking and not e.stream else respond(e)


@pytest.mark.parametrize("side", [0, 1])
def test_a_host_that_thinks_only_in_streams_is_compared_in_streams(side):
    sides = [host(HYBRID, 0), host(HYBRID)]
    sides[side] = only_in_streams(sides[side])
    done, outcome = audit(*sides)
    assert outcome == ("pass",)
    assert check_of(done, "thinking length").verdict == "pass"


def test_a_leaked_thought_with_no_opening_tag_is_one_finding():
    leaking = host(THINKER | {"thinking_shown": "leaked"})

    def untagged(request):
        reply = leaking(request)
        if isinstance(reply, Failure):
            return reply
        text = reply.text.removeprefix("<think>")
        ran_out = text.endswith("</think>") and not reply.tool_calls
        return replace(reply, text=text.removesuffix("</think>") if ran_out else text)

    assert audit(host(THINKER, 0), untagged)[1] == ("fail", "reasoning_leaked")


@pytest.mark.parametrize(
    ("is_swapped", "check"),
    [
        (lambda e: e.tools and e.allow_thinking, "answers beside tools, while thinking"),
        (lambda e: e.messages[0]["role"] == "system", "answers to long prompts"),
    ],
)
def test_a_swap_that_meets_only_an_applications_requests_is_found(is_swapped, check):
    usual, other = host(HYBRID), host(HYBRID | OTHER)

    def swapping(request):
        return (other if is_swapped(request) else usual)(request)

    done, outcome = audit(host(HYBRID, 0), swapping, max_context=5000)
    assert (outcome, check_of(done, check).verdict) == (("fail", "different_model"), "fail")


def test_one_thought_that_outruns_its_room_leaves_nothing_undecided():
    def respond(request):
        is_first = request.messages[0]["content"] == thinking.puzzle(0, 0)
        usage = Usage(input_tokens=9, output_tokens=900)
        return Reply(text="" if is_first else "7", finish_reason="length" * is_first, usage=usage)

    asker = LocalAsker({"r": respond, "h": respond}, {"r": 99, "h": 99})
    reference, candidate = (Subject(asker, name, Manner(thinks=True)) for name in "rh")
    case = CheckContext(reference=reference, candidate=candidate, risk=0.001, max_context=0)
    for check in (thinking.finished(case), thinking.kept_apart(thinking.asking(case, asker))):
        assert asyncio.run(check).check.verdict == "pass"


def test_thinking_is_not_switched_off_to_get_a_test_of_it_accepted():
    failure = only_in_streams(None)(
        request := ChatRequest(messages=[], max_tokens=9, allow_thinking=True)
    )
    dialect = Dialect(profile=PROFILES["dashscope"])
    learnt, trial = dialect.after(request, failure), replace(request, tentative=True)
    endpoint = Endpoint(base_url="http://127.0.0.1/v1", model="m")
    assert learnt.body(request, endpoint)["enable_thinking"] is False
    assert "enable_thinking" not in learnt.body(trial, endpoint)
    assert dialect.after(trial, failure) is None
