"""Messages and Responses, both ways: only our own errors come, and no meaning changes."""

import json
from contextlib import suppress
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelvouch.config.gateway import LimitSettings
from modelvouch.config.guard import GuardSettings
from modelvouch.endpoints.counting import Counter
from modelvouch.endpoints.split_keys import Keys
from modelvouch.gateway.api.native_apis import MessagesApi, ResponsesApi
from modelvouch.gateway.proxy.call import Ids
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.guard_filter import screen
from modelvouch.gateway.proxy.native.carrier import carrier_for
from modelvouch.gateway.proxy.sinks import ReplyBuffer
from modelvouch.gateway.rollouts.observe import question_of
from modelvouch.guard.policy import Policy
from modelvouch.rollout.sessions import Sessions
from modelvouch.wire.chat import Changes, Untranslatable
from modelvouch.wire.documents import parse
from modelvouch.wire.events import EventParser, frame_named
from modelvouch.wire.failures import Broken
from modelvouch.wire.protocols.registry import CLIENT_PROTOCOLS, PROTOCOLS
from tests.fuzzing import CUTS, each_mutation, pieces, written
from tests.gateway.apis.hosts import SERVERS, answer, framed
from tests.wire.client_samples import EVENTS, REQUESTS, UNTRANSLATABLE, WHOLE
from tests.wire.samples import REPLIES, STREAMS, streamed
from tests.wire.test_fuzzed import TEXTS, check_failure, damaged, gist, read

APIS = {"anthropic": MessagesApi, "responses": ResponsesApi}
CLIENTS = st.sampled_from(list(APIS))
POLICY = Policy(GuardSettings(pii="redact", safety="strict"))
KEYS = Keys(["a-key-0123456789"], [])  # so that every text that ends in `a` is held back


def call_in(api, data):
    return APIS[api]().read(data, Ids("1"), LimitSettings())


def check_request(api, data):
    try:
        call = call_in(api, data)
    except GatewayError:
        return
    native, before = call.native, msgspec.json.encode(call.native.body)
    assert Counter().count(call.body) > 0
    Sessions().of(None, call.body), question_of(call.body), call.source, call.reserved
    for holds in (True, False):
        with suppress(Untranslatable):
            body = native.spoken.for_endpoint(
                native.body, lambda _, h=holds: h, Changes(), is_native=holds
            )
            assert msgspec.json.encode(native.spoken.instructed(body, "Add.", "New." * holds))
            if not (made := native.spoken.to_chat(body)).refusal:
                other = PROTOCOLS[next(each for each in APIS if each != api)]
                assert msgspec.json.encode(other.translate(made.body, Changes()))
    with suppress(GatewayError):
        screen(call, POLICY)
    assert msgspec.json.encode(native.body) == before


@given(damaged(REQUESTS, written) | damaged(UNTRANSLATABLE, written))
def test_any_request_is_refused_or_read_and_left_as_it_was(case):
    check_request(*case)


def carrier(api, protocol):
    endpoint = SimpleNamespace(protocol=protocol)
    upstream = SimpleNamespace(name="a", endpoint=endpoint, keys=KEYS, without_keys=bytes)
    call = call_in(api, written(REQUESTS[api]).encode())
    made = carrier_for(call, upstream, PROTOCOLS[protocol].relay(), ReplyBuffer(), 0)
    if hasattr(made, "_writer"):
        made._writer._id = "id"
    return made


def carried(api, protocol, parts):
    """What the client gets, and the failure if there is one."""
    made, parser, events = carrier(api, protocol), EventParser(), []
    try:
        for event in [each for part in parts for each in parser.feed(part)] + parser.close():
            events += made.event(event)
    except Broken as broken:
        check_failure(broken.failure)
        return events + made.rest(), broken.failure
    return events + made.end(), None


class Shouting:
    """A filter that holds everything back."""

    def __init__(self, path):
        self.held = ""

    def feed(self, piece, *, last=False):
        self.held += piece
        return self.held.replace("雪", "冰") if last else ""


def filtered(api, events):
    shouting = CLIENT_PROTOCOLS[api].filter(Shouting)
    passed = [each for event in events for each in shouting.event(parse(event))]
    assert shouting.cut_off(WHOLE[api])
    return list(map(msgspec.json.encode, passed))


def check_stream(api, protocol, data, cuts):
    events, failure = carried(api, protocol, [data])
    assert carried(api, protocol, pieces(data, cuts)) == (events, failure)
    assert len(EventParser().feed(frame_named(events))) == len(events)
    filtered(api, events)
    kept = ReplyBuffer()
    kept.add(events, api)
    kept.reply()


@given(CLIENTS, damaged(STREAMS | EVENTS, streamed), CUTS)
def test_any_stream_is_carried_alike_wherever_it_is_cut(api, case, cuts):
    check_stream(api, *case, cuts)


def check_whole(api, protocol, data):
    made = carrier(api, protocol)
    try:
        reply = made.whole(data)
    except Broken as broken:
        check_failure(broken.failure)
        return
    assert msgspec.json.encode(CLIENT_PROTOCOLS[api].filter(Shouting).whole(parse(reply)))
    filtered(api, made.as_events(reply))


@given(CLIENTS, damaged(REPLIES | WHOLE, written))
def test_any_whole_reply_is_broken_or_carried(api, case):
    check_whole(api, *case)


WORDS = TEXTS.map("a{}a".format)


@given(
    CLIENTS,
    st.sampled_from(list(SERVERS)),
    st.builds(
        answer, WORDS, st.none() | st.dictionaries(WORDS, WORDS, min_size=1), st.none() | WORDS
    ),
    CUTS,
)
def test_a_reply_means_the_same_in_every_protocol_whole_streamed_and_filtered(
    api, protocol, said, cuts
):
    def meaning(data, spoken=api):
        return gist(read(spoken, data))

    carrying, closing = SERVERS[protocol].write_events(said, "m")
    stream = framed(carrying + closing)
    calls = [(said.tool_call[0], json.loads(said.tool_call[1]))] if said.tool_call else []
    expected = meaning(stream, protocol)
    assert expected[:3] == (said.text, said.reasoning or "", calls)
    events, failure = carried(api, protocol, pieces(stream, cuts))
    assert (meaning(frame_named(events)), failure) == (expected, None)
    text = meaning(frame_named(filtered(api, events)))[0]
    assert text == said.text.replace("雪", "冰")
    data, made = written(SERVERS[protocol].write_answer(said, "m")).encode(), carrier(api, protocol)
    whole = made.whole(data)
    assert meaning(whole) == meaning(frame_named(made.as_events(whole))) == meaning(data, protocol)


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_no_single_change_breaks_any_of_that(api):
    for each in each_mutation(REQUESTS[api]):
        check_request(api, written(each).encode())
    for each in each_mutation(UNTRANSLATABLE[api]):
        check_request(api, written(each).encode())
        check_whole(api, api, written(each).encode())
    for each in each_mutation(WHOLE[api]):
        check_whole(api, api, written(each).encode())
    for each in each_mutation(STREAMS["openai"]):
        check_stream(api, "openai", streamed(each).encode(), [0.5])
