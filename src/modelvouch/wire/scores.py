"""Finding a written reply among a scored prompt's tokens, and keeping only what a test reads.

A server lists twenty alternatives for every token of the prompt, which is too much to keep.
"""

import json
import math
import re
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from statistics import median_low
from typing import NamedTuple

import msgspec

from modelvouch.wire.chat import Body, ChatRequest, Reply, Scores, Token, Written, as_message
from modelvouch.wire.scored_prompts import date_told, is_cut

THINKING, TEXT, ARGUMENTS = "thinking", "text", "arguments"
MOST_ALTERNATIVES = 20
_MARKER = re.compile(r"<[|｜][^<>]*[|｜]>|</?[a-z_:]+>|\[[A-Z_/]+\]|")
_RUN = re.compile(r"[^\x00-\x7f](?:\s*+[^\x00-\x7f])*+|\S")
_LIKELY_ENDING = 0.005
_ODD_LOGPROB = -5.0
_MOST_OPENING_TOKENS = 8  # that a template puts before thinking, or before a tool's name
_LOWEST, _FLOOR = -65.0, 2**16 - 1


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
    spans, end = [], len(text)
    for part, piece in reversed(wanted):
        start = text.rfind(piece, 0, end)
        exact = (start, start + len(piece)) if start >= 0 else None
        if not (place := _loosely(piece, text, exact[1] if exact else 0, end) or exact):
            return None
        spans.append(Span(part, *place))
        end = place[0]
    return spans[::-1]


def _loosely(piece: str, text: str, start: int, end: int) -> tuple[int, int] | None:
    runs, outline = list(_RUN.finditer(text, start, end)), _outline(_RUN.findall(piece))
    if (first := _outline([each[0] for each in runs]).rfind(outline)) < 0:
        return None
    start, end = runs[first].start(), runs[first + len(outline) - 1].end()
    return (start, end) if _is_part_of(text[start:end], piece) else None


def _outline(runs: list[str]) -> str:
    return "".join(each if each.isascii() else "\ufffd" for each in runs)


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
    ends = cache(lambda text: bool(_MARKER.fullmatch(text)) or not stops.isdisjoint(text))
    names = "tokens", "best", "ranks", "in_reply", "in_context", "parts"
    rows, table, said, ahead = [], [], set[str](), list(reversed(spans))
    written = request.written or Written()
    is_garbled = "\ufffd" in written.reasoning + written.text  # So the host's tokens are lost.
    odd_opening = derailed = False
    for token, start in zip(tokens, starts, strict=True):
        while ahead and start >= ahead[-1].end + (ahead[-1].part == ARGUMENTS):
            ahead.pop()
        if not ahead:
            break
        span, own = ahead[-1], (token.logprob, token.text)
        listed = sorted([(each.logprob, each.text) for each in token.alternatives], reverse=True)
        del listed[width:]
        if start + len(token.text) <= span.start and token.logprob < _ODD_LOGPROB:
            # The template's own text is unlikely, so it may not be what the model read.
            odd_opening |= span is spans[0]
            derailed |= span is not spans[0]
        derailed |= is_garbled and "\ufffd" in token.text
        # A host trims the start of a part, and never shows a token that ends one.
        ending = sum([math.exp(logprob) for logprob, text in listed if ends(text)])
        is_judged = start > span.start and ending < _LIKELY_ENDING and not derailed and listed
        in_reply = _mask(listed, said)
        best, rank = listed[0][1] if listed else "", listed.index(own) if own in listed else width
        part = span.part if is_judged else ""
        rows.append((token.text, best, rank, in_reply, in_reply | _mask(listed, before), part))
        table += [each[0] for each in listed] + [-math.inf] * (width - len(listed)) + [own[0]]
        said.add(token.text)
    columns = {name: [row[n] for row in rows] for n, name in enumerate(names)}
    units = [round(abs(each) * 1000) if each > _LOWEST else _FLOOR for each in table]
    fields = {
        "width": width,
        "logprobs": struct.pack(f"<{len(units)}H", *units),
        "odd_opening": odd_opening,
    }
    counts = {"prompt_tokens": prompt_tokens, "reply_tokens": len(tokens)}
    return msgspec.convert(columns | fields | counts, Scores)


def _mask(listed: list[tuple[float, str]], texts: Collection[str]) -> int:
    return sum([1 << n for n, (_, text) in enumerate(listed) if text in texts])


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
        prompt = [each.text for each in tokens[:first]]
        if width >= 2 and not is_cut(request, prompt):
            scores = scores_of(
                request,
                tokens[first:],
                starts[first:-1],
                spans,
                before=set(prompt),
                prompt_tokens=(read - opening, read),
                width=min(width, MOST_ALTERNATIVES),
            )
            scores = msgspec.structs.replace(scores, date=date_told(request, "".join(prompt)))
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
