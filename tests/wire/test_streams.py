import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelvouch.wire.chat import ChatRequest, Reply
from modelvouch.wire.failures import Failure
from modelvouch.wire.replies import CODECS, read_reply

STREAMED = ChatRequest(messages=[], max_tokens=9, stream=True)
KEYS = "choices delta content text type message usage finish_reason error logprobs tokens"
VALUES = st.sampled_from(["message_start", "message_delta", "text_delta", "stop", "", 1, None])
JSON = st.recursive(
    VALUES,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=8,
)


def stream(*events, end="\n"):
    return "".join(f"data: {json.dumps(each, ensure_ascii=False)}{end}{end}" for each in events)


def delta(text, finish=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": finish}]}


@given(st.lists(st.text(max_size=4), min_size=1), st.sampled_from(["\n", "\r\n"]))
def test_the_pieces_add_up_through_keep_alives_and_a_usage_chunk(pieces, end):
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    body = f": ping{end}{end}" + stream(*map(delta, pieces), delta("", "stop"), usage, end=end)
    reply = read_reply("openai", 200, f"{body}data: [DONE]{end}{end}", STREAMED)
    assert (reply.text, reply.finish_reason, reply.stream_end) == (
        "".join(pieces),
        "stop",
        "[DONE]",
    )
    assert reply.usage.output_tokens == 2


def test_a_stream_that_just_stops_gets_no_invented_ending():
    reply = read_reply("openai", 200, stream(delta("a")), STREAMED)
    assert (reply.finish_reason, reply.stream_end) == (None, "")


def test_an_error_inside_a_stream_is_a_failure_even_if_done_follows():
    body = stream(delta("a"), {"error": {"message": "out of memory"}}) + "data: [DONE]\n\n"
    assert read_reply("openai", 200, body, STREAMED).kind == "server_error"


@pytest.mark.parametrize("protocol", CODECS)
@given(events=st.lists(JSON, min_size=1, max_size=3))
def test_no_stream_or_document_crashes_the_reader(protocol, events):
    for body in (stream(*events), json.dumps(events[0])):
        assert isinstance(read_reply(protocol, 200, body, STREAMED), Reply | Failure)
