"""What a host is asked and what it gives back, whichever protocol carries it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Messages = Sequence[Mapping[str, str]]
Schema = Mapping[str, Any]
StreamEvent = tuple[str, object]  # a name, which may be empty, and data
FinishReason = Literal[
    "stop", "length", "tool_calls", "network_error", "insufficient_system_resource"
]

END_OF_TEXT = b""


@dataclass(frozen=True, kw_only=True)
class Query:
    """One chat request. Each message has a `role` and a text `content`."""

    messages: Messages
    temperature: float = 1.0
    top_p: float = 1.0
    max_tokens: int | None = None
    stop: Sequence[str] = ()
    seed: int | None = None
    top_logprobs: int | None = None  # None asks for no logprobs; 0 for the chosen token's alone
    thinking_off: bool = False
    effort: str | None = None
    lacks_reasoning: bool = False  # an earlier tool call came back without it
    top_k: int = 0
    prefix: str = ""  # the start of the answer, if the host is to continue one
    prefix_thought: str = ""  # the thinking that came before it
    prefix_style: str = "plain"
    prompt_logprobs: int | None = None
    tools: Sequence[tuple[str, Schema]] = ()  # that may be called: names and parameters
    schema: Schema | None = None  # that the answer must fit
    stream: bool = False


class GeneratedToken(NamedTuple):
    """A generated token. Its bytes may be part of a character, and are empty for end-of-text."""

    data: bytes
    logprob: float
    alternatives: tuple[tuple[bytes, float], ...]  # (bytes, logprob), likeliest first


@dataclass(frozen=True, kw_only=True)
class HostAnswer:
    """One completion. `completion_tokens` counts reasoning and end-of-text too."""

    text: str
    finish_reason: FinishReason
    prompt_tokens: int
    completion_tokens: int
    tokens: tuple[GeneratedToken, ...] | None = None
    scored_prefix: tuple[GeneratedToken, ...] | None = None
    before_prefix: int = 0  # the prompt's tokens, which the toy model has no scores for
    stop_sequence: str | None = None
    reasoning: str | None = None
    reasoning_tokens: int = 0
    tool_call: tuple[str, str] | None = None  # a name, and arguments as JSON


@dataclass(eq=False)
class HostRefusal(Exception):
    """A request that the host answers with an HTTP error."""

    status: int
    message: str
    code: str | None = None
    param: str | None = None
    retry_after_seconds: float | None = None
    html: bool = False

    def __str__(self) -> str:
        return self.message
