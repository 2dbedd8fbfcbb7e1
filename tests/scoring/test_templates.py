"""Replies go back into chat templates as the model wrote them, whatever a template does to them."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelvouch.audit.methods.score.readings import Reader
from modelvouch.endpoints.counting import Counter
from modelvouch.scoring.templates import Unscorable, rebuild
from modelvouch.scoring.traffic import written_of
from modelvouch.wire.chat import ChatRequest, Reply, Token, ToolCall, Written, saying
from modelvouch.wire.replies import read_reply
from modelvouch.wire.scores import condensed, locate, pieces

CALLS = (
    "{% for c in m.tool_calls or () %}<call>{{ c.function.name }} "
    "{{ c.function.arguments | tojson }}</call>{% endfor %}"
)
TOOLS = "{% if tools %}{{ tools | map(attribute='function.name') | join }}{% endif %}"
# Writes the thinking of the last turn only, and closes it at once to switch it off.
KEEPS = (
    TOOLS + "{% for m in messages %}<{{ m.role }}>{% if m.role == 'assistant' and loop.last %}"
    "<think>\n{{ m.reasoning_content | default('') | trim }}\n</think>\n\n{% endif %}"
    "{{ m.content }}" + CALLS + "<end>{% endfor %}{% if add_generation_prompt %}<assistant>"
    "{% if not enable_thinking %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)
# Opens the thinking in the prompt, and drops it from every past turn.
DROPS = (
    TOOLS + "{% for m in messages %}<{{ m.role }}>{{ m.content }}" + CALLS + "<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant><think>\n{% endif %}"
)
# Has channels and a date, and drops earlier thinking once a final answer follows it.
CHANNELS = (
    "{{ strftime_now('%F') }} {{ reasoning_effort }}"
    + TOOLS
    + "{% for m in messages %}<{{ m.role }}>"
    "{% if m.thinking and (loop.last or messages[-1].role != 'assistant') %}"
    "<ponder>{{ m.thinking }}<end><assistant>{% endif %}"
    "{% if m.tool_calls %}" + CALLS + "{% else %}<say>{{ m.content }}{% endif %}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
TOOL = {"name": "look", "parameters": {"properties": {"unit": {"enum": ["metric"]}}}}
CALL = ToolCall("look", '{"place":"Oslo 奥斯陆","unit":"metric"}')
ARGUMENTS = '{"place": "Oslo 奥斯陆", "unit": "metric"}'
LOOP = [
    *saying("Rain?"),
    {
        "role": "assistant",
        "content": "",
        "reasoning_content": "Earlier.",
        "tool_calls": [{"type": "function", "function": {"name": "look", "arguments": "{}"}}],
    },
    {"role": "tool", "content": "Dry."},
]


def asking(written, messages=None, **parameters):
    messages = messages or saying("Rain?")
    return ChatRequest(
        messages=messages, max_tokens=1, tools=(TOOL,), written=written, parameters=parameters
    )


def rebuilt(template, *args, **parameters):
    return rebuild(Counter(template=template), asking(*args, **parameters))


THOUGHT = Written(reasoning="\nHm.\n", text="\n\nNo.")
CALLED = Written(reasoning="Hm.", tool_calls=(CALL,))


@pytest.mark.parametrize(
    ("template", "written", "end", "reply"),
    [
        (KEEPS, THOUGHT, "<assistant>", "<think>\nHm.\n</think>\n\nNo.<end>"),
        (KEEPS, Written(text="No."), "<think>\n\n</think>\n\n", "No.<end>"),
        (
            KEEPS,
            CALLED,
            "<assistant>",
            f"<think>\nHm.\n</think>\n\n<call>look {ARGUMENTS}</call><end>",
        ),
        (DROPS, THOUGHT, "<think>\n", "Hm.\n</think>\n\nNo.<end>"),
        (DROPS, CALLED, "<think>\n", f"Hm.\n</think>\n\n<call>look {ARGUMENTS}</call><end>"),
        (
            DROPS.replace("<think>\n", "<think>"),
            Written(reasoning="Hm. ", text="No."),
            "<think>",
            "Hm. </think>No.<end>",
        ),
        (
            CHANNELS,
            CALLED,
            "<assistant>",
            f"<ponder>Hm.<end><assistant><call>look {ARGUMENTS}</call><end>",
        ),
    ],
)
def test_thinking_text_and_calls_follow_the_prompt(template, written, end, reply):
    found = rebuilt(template, written)
    assert (found.prompt[-len(end) :], found.reply) == (end, reply)


def test_a_prompt_keeps_its_date_its_effort_and_the_thinking_that_a_later_turn_would_drop():
    written = Written(reasoning="Hm.", text="No.", at=datetime(2025, 1, 2, tzinfo=UTC))
    found = rebuilt(CHANNELS, written, LOOP, reasoning_effort="low")
    assert found.prompt.startswith("2025-01-02 low")
    assert "Earlier." in found.prompt
    assert rebuilt(CHANNELS, written, LOOP, reasoning={"effort": "low"}) == found
    assert found.reply == "<ponder>Hm.<end><assistant><say>No.<end>"


@pytest.mark.parametrize(
    ("template", "written", "parameters"),
    [
        (DROPS, Written(text="No."), {}),
        (KEEPS, THOUGHT, {"enable_thinking": False}),
        (DROPS.replace("<think>\n", ""), THOUGHT, {}),
        (DROPS.replace(TOOLS, ""), THOUGHT, {}),
        (DROPS.replace(TOOLS, ""), CALLED, {}),
        (KEEPS, THOUGHT, {"reasoning": {"enabled": False}}),
        ("{{ tools }}{{ raise_exception('No') }}", THOUGHT, {}),
    ],
)
def test_what_a_template_cannot_hold_is_not_guessed_at(template, written, parameters):
    with pytest.raises(Unscorable):
        rebuilt(template, written, **parameters)


def test_thinking_that_a_host_left_in_the_text_is_taken_out():
    for text in ("<think>Hm.</think>No.", "Hm.</think>No."):
        assert written_of(Reply(text=text), None) == Written(reasoning="Hm.", text="No.")


def test_of_a_call_only_strings_that_no_schema_fixes_are_judged():
    request = asking(CALLED)
    reply = rebuilt(KEEPS, CALLED).reply
    judged = [(e.part, reply[e.start : e.end]) for e in locate(pieces(request), reply) if e.part]
    assert judged == [("thinking", "Hm."), ("arguments", "Oslo 奥斯陆")]


@given(st.text("ab 龍鬱\n.", min_size=1).map(str.strip).filter(bool))
def test_a_reply_is_found_though_tokens_garble_characters_and_lose_spaces(text):
    spelled = text.replace("龍", "\ufffd\ufffd").replace(" ", "")
    [span] = locate([("text", text)], f"<user>龍?<assistant>{spelled}")
    assert (span.start, span.end) == (19, 19 + len(spelled))
    assert locate([("text", "鬱鬱")], "<user>龍?<assistant>") is None


def scores(texts, written, *, unlikely=(), rival="x", prompt="?", **fields):
    def token(text):
        own = Token(text, b"", -9.0 if text in unlikely else -0.1)
        return Token(text, b"", own.logprob, (own, Token(rival, b"", -3.0)))

    request = ChatRequest(messages=saying(prompt), max_tokens=1, written=written, **fields)
    body = condensed(request, Reply(text="", scored_prompt=tuple(map(token, texts))))
    return read_reply("openai", 200, body).scores


def test_tokens_are_not_judged_where_the_host_would_have_hidden_another_choice():
    texts, written = ["<user>", "?", "<assistant>", "It", " is", " dry"], Written(text="It is dry")
    found = scores(texts, written)
    assert (found.parts, found.prompt_tokens) == (["", "text", "text"], (4, 4))
    assert scores(texts, written, rival="<|end|>").parts == [""] * 3
    assert scores(texts, written, rival=".\n", stop=("\nUser",)).parts == [""] * 3


def test_nothing_is_judged_after_a_part_of_the_template_that_the_model_would_not_write():
    texts = ["<assistant>", "Hm", ".", "<gap>", "It", " is"]
    written = Written(reasoning="Hm.", text="It is")
    assert scores(texts, written).parts == ["", "thinking", "", "", "text"]
    assert scores(texts, written, unlikely=["<gap>"]).parts == ["", "thinking", "", "", ""]


@pytest.mark.parametrize(("word", "tokens"), [(" rain", [" rain"]), ("鬱", ["\ufffd", ""])])
def test_a_prompt_that_the_server_shortened_gives_no_scores(word, tokens):
    def read(words):
        return scores([*tokens * words, "It", " is"], Written(text="It is"), prompt=word * 200)

    assert read(200)
    assert not read(60)


def test_a_reply_from_another_day_than_the_template_gives_is_in_doubt():
    now, past = datetime.now(UTC), datetime(2025, 1, 2, tzinfo=UTC)

    def is_in_doubt(at, prompt="?", *, is_log=True):
        texts = ["Date: ", f"{now:%d %b %Y}", "<assistant>", "It", " is"]
        found = scores(texts, Written(text="It is", at=at), prompt=prompt)
        request = ChatRequest(messages=saying(prompt), max_tokens=1)
        return bool(Reader(is_log=is_log).read(request, Reply(text="It is"), at, found).doubt)

    assert [is_in_doubt(each) for each in (past, None, now)] == [True, True, False]
    assert not is_in_doubt(None, is_log=False)
    assert not is_in_doubt(past, f"Date: {now:%d %b %Y}")
