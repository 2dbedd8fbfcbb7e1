"""Cutting streams into events, and measuring JSON."""

import json
from contextlib import nullcontext, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelvouch.wire.bounds import OutOfBounds, excess, parse_within
from modelvouch.wire.events import EventParser, EventTooLarge
from modelvouch.wire.protocols.anthropic.stream import AnthropicRelay
from modelvouch.wire.protocols.completions.stream import PlainRelay
from modelvouch.wire.protocols.openai.stream import Relay
from tests.fuzzing import CUTS, pieces
from tests.gateway.stage import ENDING, OPENING, chunk, event
from tests.gateway.test_anthropic import MESSAGE, events_of

TEXTS = st.text('"\\[]{},雪', max_size=5)
JSON = st.recursive(
    st.none() | st.integers(-1, 2) | TEXTS,
    lambda each: st.lists(each, max_size=3) | st.dictionaries(TEXTS, each, max_size=3),
    max_leaves=8,
)
STREAMS = {
    Relay: OPENING + b": alive\n\n" + chunk("雪🙂\n") + chunk("é") + ENDING,
    AnthropicRelay: b"".join(events_of(MESSAGE)),
    PlainRelay: event({"choices": [{"text": "雪🙂"}]}) + b"data: [DONE]",
}


def parse(data, cuts=(), limit=float("inf")):
    parser = EventParser(limit)
    return [each for piece in pieces(data, cuts) for each in parser.feed(piece)] + parser.close()


@given(st.sampled_from(list(STREAMS)), st.sampled_from([b"\n", b"\r\n", b"\r"]), CUTS)
def test_a_stream_cut_anywhere_gives_the_same_chunks(kind, line_end, cuts):
    def relayed(events):
        relay = kind()
        return [c for each in events for c in relay.event(each)], relay.usage, relay.is_complete

    whole = relayed(parse(STREAMS[kind]))
    assert relayed(parse(STREAMS[kind].replace(b"\n", line_end), cuts)) == whole
    assert whole[0]
    assert whole[2]


@given(
    st.lists(
        st.sampled_from([b"data:", b" ", b"\r", b"\n", b":", b"x", b"\xe9", b"\xef\xbb\xbf"]),
        max_size=40,
    ),
    CUTS,
    st.integers(5, 60),
)
def test_any_bytes_cut_anywhere_give_the_same_events_or_the_same_refusal(parts, cuts, limit):
    def outcome(*cuts):
        with suppress(EventTooLarge):
            return parse(b"".join(parts), cuts, limit)

    assert outcome(*cuts) == outcome()


def depth_of(node):
    children = node.values() if isinstance(node, dict) else node
    return 1 + max(map(depth_of, children), default=0) if isinstance(node, dict | list) else 0


@given(JSON, st.integers(0, 4), st.sampled_from([0, 65_530]))
def test_depth_is_measured_as_a_parser_would_find_it(document, limit, padding):
    document = ["[" * padding, document]
    found = excess(json.dumps(document).encode(), max_depth=limit, max_values=10**6)
    assert found == ("json_depth" if depth_of(document) > limit else None)
    with pytest.raises(OutOfBounds, match="json_depth") if found else nullcontext():
        parse_within(json.dumps(document).encode(), json.loads, max_depth=limit, max_values=10**6)


@pytest.mark.parametrize("item", ["0", '""', "[]"])
def test_too_many_values_are_refused(item):
    for count, expected in ((400, None), (1100, "json_values")):
        data = f"[{','.join([item] * count)}]".encode()
        assert excess(data, max_depth=8, max_values=1000) == expected
