"""Whatever a host or a client sends, only our own errors come of it, and all readers agree."""

import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelvouch.config.gateway import LimitSettings
from modelvouch.gateway.api.openai_chat import ChatApi
from modelvouch.gateway.proxy.call import Ids
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.wire.chat import Changes, ChatRequest, Reply, Untranslatable, instructed
from modelvouch.wire.documents import parse
from modelvouch.wire.events import EventParser, frame
from modelvouch.wire.failures import Broken, Failure
from modelvouch.wire.protocols.anthropic import request as to_anthropic
from modelvouch.wire.protocols.anthropic.stream import AnthropicRelay
from modelvouch.wire.protocols.completions import request as to_plain
from modelvouch.wire.protocols.openai.stream import as_chunks
from modelvouch.wire.protocols.registry import PROTOCOLS
from modelvouch.wire.protocols.responses import request as to_responses
from modelvouch.wire.replies import read_reply, reject
from tests.fuzzing import CUTS, each_mutation, garbled, mutated, pieces, written
from tests.gateway.test_anthropic import events_of
from tests.wire.samples import ERROR, PLAIN_REQUEST, REPLIES, REQUEST, STREAMS, streamed

RELAYS = {name: protocol.relay for name, protocol in PROTOCOLS.items()}
STREAM = ChatRequest(messages=[], max_tokens=5, stream=True)
LIMITS = LimitSettings()


def damaged(samples, write):
    """A protocol, and its sample with the structure or the bytes damaged."""
    return st.one_of(
        st.tuples(st.just(protocol), damage)
        for protocol, sample in samples.items()
        for damage in (
            mutated(sample).map(write).map(str.encode),
            garbled(write(sample).encode()),
        )
    )


def read(protocol, data, status=200):
    return read_reply(protocol, status, data.decode("utf-8-sig", "replace"), STREAM)


def check_failure(failure):
    assert failure.detail.isprintable()
    assert len(failure.detail) < 1000


def check_outcome(outcome):
    assert msgspec.json.encode(outcome)
    if isinstance(outcome, Failure):
        return check_failure(outcome)
    reject(STREAM, outcome)
    assert outcome.usage is None or outcome.usage.is_plausible
    tokens = [t for each in outcome.tokens for t in (each, *each.alternatives)]
    assert all(each.logprob < 1 for each in tokens)
    return None


def relayed(protocol, parts):
    """What the client gets, and how it ends."""
    relay, parser, chunks = RELAYS[protocol](), EventParser(), []
    try:
        for event in [each for part in parts for each in parser.feed(part)] + parser.close():
            chunks += relay.event(event)
    except Broken as broken:
        check_failure(broken.failure)
        return chunks, broken.failure
    return chunks, (relay.is_complete, relay.usage)


def gist(reply):
    calls = [(each.name, json.loads(each.arguments)) for each in reply.tool_calls]
    return reply.text, reply.reasoning, calls, reply.finish_reason, reply.usage, reply.model


@given(damaged(REPLIES, written) | damaged(STREAMS, streamed))
def test_any_reply_gives_an_outcome_that_can_be_stored_and_shown(case):
    check_outcome(read(*case))


@given(damaged({"openai": ERROR}, written), st.sampled_from([200, 302, 400, 429, 500]))
def test_any_error_gives_a_failure_that_can_be_stored_and_shown(case, status):
    outcome = read(*case, status)
    assert isinstance(outcome, Failure)
    check_outcome(outcome)


@given(damaged(REPLIES, written))
def test_any_whole_reply_is_broken_or_relayed_and_says_the_same_as_a_stream(case):
    check_whole(*case)


def check_whole(protocol, data):
    try:
        whole = RELAYS[protocol]().whole(data)
        chunks = as_chunks(whole, wants_usage=True)
    except Broken as broken:
        return check_failure(broken.failure)
    assert all(parse(each)["object"] == "chat.completion.chunk" for each in chunks)
    strict = msgspec.json.encode(parse(whole))  # with null for NaN, as the chunks have
    first, second = read("openai", strict), read("openai", frame(chunks))
    if isinstance(first, Reply) and isinstance(second, Reply) and len(chunks) < 4:
        assert (first.text, first.tool_calls) == (second.text, second.tool_calls)
    return None


@given(damaged(STREAMS, streamed), CUTS)
def test_any_stream_is_relayed_alike_wherever_it_is_cut(case, cuts):
    protocol, data = case
    chunks, ending = relayed(protocol, [data])
    assert relayed(protocol, pieces(data, cuts)) == (chunks, ending)
    with suppress(Broken):
        assert all(msgspec.json.encode(parse(each)) for each in chunks)


TEXTS = st.text('a 雪🙂"\\\n\r\u2028', min_size=1, max_size=4)
BLOCKS = st.one_of(
    st.fixed_dictionaries({"type": st.just("text"), "text": TEXTS}),
    st.fixed_dictionaries({"type": st.just("thinking"), "thinking": TEXTS}),
    st.fixed_dictionaries(
        {
            "type": st.just("tool_use"),
            "id": st.just("t1"),
            "name": st.sampled_from("fg"),
            "input": st.dictionaries(TEXTS, TEXTS | st.integers(), max_size=2),
        }
    ),
)


@given(st.lists(BLOCKS, max_size=4), st.sampled_from(["end_turn", "max_tokens", "tool_use"]))
def test_an_anthropic_reply_means_the_same_whole_streamed_and_translated(blocks, reason):
    counts = {"input_tokens": 50, "cache_read_input_tokens": 900, "output_tokens": 30}
    message = REPLIES["anthropic"] | {"content": blocks, "stop_reason": reason}
    message["usage"] = counts | {"cache_creation_input_tokens": 50}
    whole, stream = written(message).encode(), b"".join(events_of(message))
    translated = AnthropicRelay().whole(whole)
    expected = gist(read("anthropic", whole))
    assert gist(read("anthropic", stream)) == expected
    assert gist(read("openai", translated)) == expected
    assert gist(read("openai", frame(as_chunks(translated, wants_usage=True)))) == expected
    assert gist(read("openai", frame(relayed("anthropic", [stream])[0]))) == expected


@pytest.mark.parametrize(
    ("protocol", "sample"),
    [(to_anthropic, REQUEST), (to_responses, REQUEST), (to_plain, PLAIN_REQUEST)],
)
@given(st.data())
def test_any_request_is_refused_or_translated_and_left_as_it_was(protocol, sample, data):
    check_request(protocol, written(data.draw(mutated(sample))).encode())


def check_request(protocol, sent):
    with suppress(GatewayError, Untranslatable):
        request = ChatApi().read(sent, Ids("1"), LIMITS).body
        before = msgspec.json.encode(request)
        told = request | {"messages": instructed(request["messages"], "Answer in JSON.")}
        for each in (request, told):
            body = protocol.translate(each, Changes())
            assert body["model"] == request["model"]
            assert msgspec.json.encode(body)
        assert msgspec.json.encode(request) == before


@pytest.mark.slow
def test_no_single_change_breaks_any_of_that():
    for protocol in RELAYS:
        for data in (written(each).encode() for each in each_mutation(REPLIES[protocol])):
            check_outcome(read(protocol, data))
            check_whole(protocol, data)
        for data in (streamed(each).encode() for each in each_mutation(STREAMS[protocol])):
            check_outcome(read(protocol, data))
            assert relayed(protocol, pieces(data, [0.5])) == relayed(protocol, [data])
    for protocol, sample in (
        (to_anthropic, REQUEST),
        (to_responses, REQUEST),
        (to_plain, PLAIN_REQUEST),
    ):
        for each in each_mutation(sample):
            check_request(protocol, written(each).encode())
