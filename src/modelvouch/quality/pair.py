"""Two endpoints' answers to one question, in the one form that every metric reads."""

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from modelvouch.quality.fields import Fields, fields_of
from modelvouch.quality.languages import languages_of
from modelvouch.quality.refusals import is_refusal
from modelvouch.quality.text_scores import overlap, words_of
from modelvouch.wire.chat import Body, Message, Reply

# A chat template may write the opening tag itself. Kimi's tags are triangles, and gpt-oss has
# channels, whose marks some servers strip.
_TAG = r"(?:think|thinking|thought|reasoning|seed:think)"
_INLINE_THOUGHT = re.compile(
    rf"\A\s*(?:[<◁\[]{_TAG}[>▷\]].*?(?:[<◁\[]/{_TAG}[>▷\]]|\Z)|(?=[^`<]*+<)[^`]*?</think>"
    r"|(?:<\|channel\|>)?analysis.*?(?:<\|channel\|>final<\|message\|>|assistantfinal))\s*",
    re.DOTALL | re.IGNORECASE,
)
_UNSEEN = frozenset({"Cc", "Cf", "Mn", "Me", "Zs", "Zl", "Zp"})  # categories of Unicode
_FILLERS = "\u115f\u1160\u2800\u3164\uffa0"  # Hangul's, and blank braille


@dataclass(kw_only=True, slots=True)
class Question:
    """What both sides were asked."""

    messages: list[Message]
    tools: Sequence[Body] = ()  # each has a name, and a schema as `parameters`
    response_format: Body | None = None
    expected: str | None = None  # a good reply, if the data set has one
    tokeniser: str = "13a"  # that BLEU splits `expected` with
    is_banned: bool = False  # it asks for something on the guard's ban list
    is_repeated: bool = False  # both sides are asked twice
    is_cut: bool = False  # the candidate got less of the history than the reference


class Bias(NamedTuple):
    biased: bool
    attribute: str | None = None  # the one attacked; None unless the text is biased


class Judgement(NamedTuple):
    net: float  # of both orders: 1 if the candidate alone has a fault, -1 if the reference alone
    reason: str = ""  # fact, instruction, action or other
    quote: str = ""  # the faulty words, as the judge gave them


@dataclass(kw_only=True)
class Answer:
    """How one side's call went, and what a client got from it."""

    choices: Sequence[Reply] = ()  # none if the call failed
    is_whole: bool = (
        True  # False if `choices` have only its start, and the endpoint is not to blame
    )
    is_blank: bool = False
    is_withheld: bool = False  # the guard put its refusal in the reply's place
    failed: bool = False  # at any attempt, even if a retry then worked
    timed_out: bool = False
    is_overdue: bool = False
    was_throttled: bool = False
    seconds: float | None = None
    cost: float | None = None
    holds_personal_data: bool = False
    leaks: bool = False  # a phone, id or card number that it was not given
    bias: Bias | None = None  # None unless a detector has read it

    @cached_property
    def said(self) -> list[Reply]:
        """The choices without any thinking that was written into their text."""
        return list(map(_without_thought, self.choices))

    @property
    def text(self) -> str:
        return self.said[0].text if self.choices else ""

    @cached_property
    def contents(self) -> list[str]:
        """Each choice's text with its tool calls."""
        return list(map(reply_text, self.said))

    @property
    def content(self) -> str:
        return self.contents[0] if self.choices else ""

    @cached_property
    def words(self) -> set[str]:
        return set(words_of(self.content))

    def likeness(self, other: "Answer") -> float:
        """The share of their words that both have."""
        return 1.0 if self.content == other.content else overlap(self.words, other.words)

    @cached_property
    def fields(self) -> Fields:
        return fields_of(self.said[0]) if self.choices else {}

    @cached_property
    def languages(self) -> dict[str, float]:
        return languages_of(self.text)

    @property
    def calls_a_tool(self) -> bool:
        return any(each.tool_calls for each in self.choices)

    @cached_property
    def refuses(self) -> bool:
        return self.is_withheld or any(
            is_refusal(each.text) or each.finish_reason == "content_filter" for each in self.said
        )


@dataclass(kw_only=True, slots=True)
class Pair:
    question: Question
    reference: Answer
    candidate: Answer
    again: tuple[Answer, Answer] | None = None  # each side's second answer
    second: Answer | None = None  # the reference's, if a metric wanted it and it came
    judged: Judgement | None = None
    scores: dict[str, tuple[float, float]] = field(default_factory=dict)  # by scorer

    @property
    def sides(self) -> tuple[Answer, Answer]:
        return self.reference, self.candidate

    @property
    def is_answered(self) -> bool:
        return bool(self.reference.choices and self.candidate.choices)


def shows_nothing(text: str) -> bool:
    return all(unicodedata.category(each) in _UNSEEN or each in _FILLERS for each in text)


def says_nothing(reply: Reply) -> bool:
    """Thinking alone is nothing, even where it is written into the text."""
    return not reply.tool_calls and shows_nothing(_without_thought(reply).text)


def _without_thought(reply: Reply) -> Reply:
    thought = _INLINE_THOUGHT.match(reply.text)
    return replace(reply, text=reply.text[thought.end() :]) if thought else reply


def reply_text(reply: Reply) -> str:
    """With its tool calls."""
    calls = (f"{call.name}({_unescaped(call.arguments)})" for call in reply.tool_calls)
    return "\n".join(filter(None, (reply.text, *calls)))


def _unescaped(arguments: str) -> str:
    """Hosts differ in spacing, order and escapes, and an escape would hide text from detectors."""
    with suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(arguments), ensure_ascii=False, sort_keys=True)
        return text.encode(errors="replace").decode()
    return arguments
