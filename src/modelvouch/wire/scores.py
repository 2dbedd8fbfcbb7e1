"""Finding a written reply among a scored prompt's tokens, and keeping only what a test reads.

A server lists twenty alternatives for every token of the prompt, which is too much to keep.
"""

import json
import math
import re
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from statistics import median_low
from typing import NamedTuple

import msgspec

from modelvouch.wire.chat import Body, ChatRequest, Reply, Scores, Token, Written, as_message

THINKING, TEXT, ARGUMENTS = "thinking", "text", "arguments"
MOST_ALTERNATIVES = 20
_MARKER = re.compile(r"<[|｜][^<>]*[|｜]>|</?[a-z_:]+>|\[[A-Z_/]+\]|")
_RUN = re.compile(r"[^\x00-\x7f][^\x21-\x7f]*|\s+|.", re.S)
_LIKELY_ENDING = 0.005
_ODD_LOGPROB = -5.0
_MOST_OPENING_TOKENS = 8  # that a template puts before thinking, or before a tool's name
_FLOOR = 2**16 - 1


class Span(NamedTuple):
    """Text that the model itself chose, with its place in the rebuilt reply."""

    part: str
    start: int
    end: int


def pieces(request: ChatRequest) -> list[tuple[str, str]]:
    """The parts of the written reply in order, as a template writes them.

    A host may reformat a call's JSON or hold it to a schema, so only its free strings count.
    """
    written = request.written or Written()
    found = [(THINKING, written.reasoning.strip()), (TEXT, written.text.strip())]
    for call in written.tool_calls:
        found.append(("", call.name))
        tool = next((each for each in request.tools if each.get("name") == call.name), {})
        with suppress(ValueError, RecursionError):
            fixed = {*_strings(tool.get("parameters"))}
            values = () if tool.get("strict") else _strings(json.loads(call.arguments))
            found += [(ARGUMENTS, _unescaped_start(each)) for each in values if each not in fixed]
    return [(part, text) for part, text in found if text]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _unescaped_start(value: str) -> str:
    """Up to the first character that templates spell in different ways."""
    return re.split(r'["\\\x00-\x1f]', value, maxsplit=1)[0].strip()


def locate(wanted: Sequence[tuple[str, str]], text: str) -> list[Span] | None:
    """The last place of each, in order. Tokens' texts can lack spaces and parts of characters."""
    spans, backwards, at = [], text[::-1], 0
    for part, piece in reversed(wanted):
        if (start := backwards.find(piece[::-1], at)) >= 0:
            at = start + len(piece)
        else:
            match = re.compile(_RUN.sub(_loosely, piece[::-1])).search(backwards, at)
            if not (match and _is_part_of(match[0], piece[::-1])):
                return None
            start, at = match.span()
        spans.append(Span(part, len(text) - at, len(text) - start))
    return spans[::-1]


def _loosely(run: re.Match[str]) -> str:
    if run[0].isspace():
        return r"\s*+"
    if run[0].isascii():
        return re.escape(run[0])
    return r"[^\x00-\x7f](?:\s*+[^\x00-\x7f])*+" + r"\s*+" * run[0][-1].isspace()


def _is_part_of(spelled: str, piece: str) -> bool:
    rest = iter(piece)
    return all(each in rest for each in "".join(spelled.replace("\ufffd", "").split()))


def scores_of(
    request: ChatRequest,
    tokens: Sequence[Token],
    starts: Sequence[int],
    spans: Sequence[Span],
    *,
    before: Collection[str],
    prompt_tokens: tuple[int, int],
    width: int,
) -> Scores:
    """`tokens` are the reply's, each at its `starts`. `before` has the texts of the prompt's.

    Whether a token is judged depends only on what came before it, which keeps bets fair.
    """
    stops = {each[0] for each in request.stop if each}
    columns: dict[str, list[object]] = {
        name: [] for name in ("tokens", "best", "ranks", "in_reply", "in_context", "parts")
    }
    rows, said, ahead = bytearray(), set[str](), list(reversed(spans))
    odd_opening = derailed = False
    for token, start in zip(tokens, starts, strict=True):
        while ahead and start >= ahead[-1].end + (ahead[-1].part == ARGUMENTS):
            ahead.pop()
        if not ahead:
            break
        listed = sorted(token.alternatives, key=lambda each: -each.logprob)[:width]
        span = ahead[-1]
        if start + len(token.text) <= span.start and token.logprob < _ODD_LOGPROB:
            # The template's own text is unlikely, so it may not be what the model read.
            odd_opening |= span is spans[0]
            derailed |= span is not spans[0]
        derailed |= "\ufffd" in token.text and "\ufffd" in _all_text(request)
        # A host trims the start of a part, and never shows a token that ends one.
        ending = sum(math.exp(e.logprob) for e in listed if _ends(e.text, stops))
        is_judged = start > span.start and ending < _LIKELY_ENDING and not derailed and listed
        own = token.text, token.logprob
        same = (n for n, each in enumerate(listed) if (each.text, each.logprob) == own)
        values = (
            token.text,
            listed[0].text if listed else "",
            next(same, width),
            _mask(listed, said),
            _mask(listed, said) | _mask(listed, before),
            span.part if is_judged else "",
        )
        for column, value in zip(columns.values(), values, strict=True):
            column.append(value)
        logprobs = [each.logprob for each in listed] + [-math.inf] * (width - len(listed))
        row = (round(min(_FLOOR, max(0.0, -1000 * each))) for each in (*logprobs, token.logprob))
        rows += struct.pack(f"<{width + 1}H", *row)
        said.add(token.text)
    fields = {"width": width, "logprobs": bytes(rows), "odd_opening": odd_opening}
    counts = {"prompt_tokens": prompt_tokens, "reply_tokens": len(tokens)}
    return msgspec.convert(columns | fields | counts, Scores)


def _all_text(request: ChatRequest) -> str:
    return request.written.reasoning + request.written.text if request.written else ""


def _ends(token: str, stops: Collection[str]) -> bool:
    return bool(_MARKER.fullmatch(token)) or any(each in token for each in stops)


def _mask(listed: Sequence[Token], texts: Collection[str]) -> int:
    return sum(1 << n for n, each in enumerate(listed) if each.text in texts)


def condensed(request: ChatRequest, reply: Reply) -> str:
    """A server's answer as the evidence keeps it. It has no scores if the reply is not in it."""
    tokens = reply.scored_prompt
    if request.plain:  # An echo ends with the token that was generated.
        tokens = reply.tokens[
            : len(reply.tokens) - (reply.usage.output_tokens if reply.usage else 1)
        ]
    starts = [0, *accumulate(len(each.text) for each in tokens)]
    wanted = pieces(request)
    spans = locate(wanted, "".join(each.text for each in tokens))
    scores = None
    if spans:
        first = next(n for n, end in enumerate(starts[1:]) if end > spans[0].start)
        width = median_low(len(each.alternatives) for each in tokens[first:])
        read = first + bool(reply.scored_prompt)  # Its first token has no score, and is not listed.
        opening = 0 if wanted[0][0] == TEXT else _MOST_OPENING_TOKENS
        if width >= 2:
            scores = scores_of(
                request,
                tokens[first:],
                starts[first:-1],
                spans,
                before={each.text for each in tokens[:first]},
                prompt_tokens=(read - opening, read),
                width=min(width, MOST_ALTERNATIVES),
            )
    return body_of(Reply(text="", model=reply.model, usage=reply.usage, scores=scores))


def body_of(reply: Reply) -> str:
    """In OpenAI's chat protocol."""
    message = as_message(Written(text=reply.text, tool_calls=reply.tool_calls))
    message |= {"reasoning_content": reply.reasoning} if reply.reasoning else {}
    choice = {"message": message, "finish_reason": reply.finish_reason or "stop"}
    body: Body = {"model": reply.model, "choices": [choice]}
    if usage := reply.usage:
        body["usage"] = {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }
    if reply.scores:
        body["modelvouch_scores"] = reply.scores
    return msgspec.json.encode(body).decode()
