import json
import sys

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelvouch.wire.chat import ChatRequest, Reply, Usage
from modelvouch.wire.failures import Failure
from modelvouch.wire.replies import read_reply, reject

REQUEST = ChatRequest(messages=[], max_tokens=5)
TOKEN = {"token": "a", "logprob": -1, "bytes": [97]}
BOTH_PROTOCOLS = {
    "choices": [
        {
            "message": {"content": "a", "reasoning": None},
            "finish_reason": "stop",
            "logprobs": {"content": [TOKEN | {"top_logprobs": [TOKEN]}]},
        }
    ],
    "content": [{"type": "text", "text": "a"}],
    "usage": {"prompt_tokens": 1, "completion_tokens": 1, "input_tokens": 1, "output_tokens": 1},
    "error": None,
}
ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=12)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT,
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["error", "message", "code"]), inner)
    ),
    max_leaves=4,
)


@st.composite
def damaged(draw, node):
    """`node` with one value, at any depth, replaced."""
    if not isinstance(node, dict | list) or draw(st.integers(0, 7)) == 7:
        return draw(ANY_JSON)
    copy = node.copy()
    key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    copy[key] = draw(damaged(node[key]))
    return copy


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
@pytest.mark.parametrize("status", [200, 400])
@given(body=damaged(BOTH_PROTOCOLS).map(json.dumps) | st.text())
def test_any_body_gives_an_outcome_that_can_be_stored(protocol, status, body):
    outcome = read_reply(protocol, status, body)
    assert isinstance(outcome, Reply | Failure if status == 200 else Failure)
    assert msgspec.json.encode(outcome)


@given(st.text(), st.booleans())
def test_text_arrives_unchanged(text, escaped):
    body = json.dumps({"choices": [{"message": {"content": text}}]}, ensure_ascii=escaped)
    assert read_reply("openai", 200, body).text == text


@pytest.mark.parametrize(
    ("sent", "text"),
    [("a\ud83d", "a\ufffd"), ("\ud83d🙂\ude42", "\ufffd🙂\ufffd"), ("\\ud83d", "\\ud83d")],
    ids=["cut", "around a pair", "a real backslash"],
)
def test_half_a_surrogate_pair_becomes_a_replacement_character(sent, text):
    body = json.dumps({"choices": [{"message": {"content": sent}}]})
    assert read_reply("openai", 200, body).text == text


def test_keep_alive_lines_may_come_first():
    assert read_reply("openai", 200, "\n\n\n" + json.dumps(BOTH_PROTOCOLS)).text == "a"


@pytest.mark.parametrize(("status", "kind"), [(200, "malformed"), (500, "server_error")])
def test_no_depth_of_nesting_raises(status, kind):
    depths = [*range(sys.getrecursionlimit() - 200, sys.getrecursionlimit()), 100_000]
    assert {read_reply("openai", status, "[" * n + "]" * n).kind for n in depths} == {kind}


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Reply(text="Par", finish_reason="error"), "server_error"),
        (Reply(text="Par", finish_reason="insufficient_system_resource"), "server_error"),
        (Reply(text="", finish_reason="content_filter"), "filtered"),
        (Reply(text="", finish_reason="stop"), "empty_reply"),
        (Reply(text="", reasoning="Hmm"), "thinking"),
        (Reply(text="Hi", usage=Usage(reasoning_tokens=4)), "thinking"),
        (Reply(text="\n<think>Hmm"), "thinking"),
    ],
)
def test_a_well_formed_reply_may_still_be_no_answer(reply, kind):
    assert reject(REQUEST, reply).kind == kind


@pytest.mark.parametrize("text", ["Hi", "<think>\n</think>Hi", "The <think> tag"])
def test_text_with_no_thought_in_it_is_an_answer(text):
    assert reject(REQUEST, Reply(text=text, reasoning="\n")) is None


def test_thinking_is_fine_when_it_is_allowed():
    request = ChatRequest(messages=[], max_tokens=5, allow_thinking=True)
    assert reject(request, Reply(text="Hi", reasoning="Hmm")) is None
