"""One request and reply shape for every protocol."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

Message: TypeAlias = dict[str, Any]
Body: TypeAlias = dict[str, Any]
SYSTEM_ROLES = ("system", "developer")
# Ways to have an answer continued: vLLM's two switches, a bare last message, that message marked
# `partial` (Kimi) or `prefix` (DeepSeek), or a top-level field (SiliconFlow).
PrefixStyle: TypeAlias = Literal["continue", "plain", "partial", "prefix", "field"]
# The bounds are checked when a count is read from a file.
_Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Http(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Changes to how a request travels, for probing. The raw response is kept."""

    get: str = ""  # fetch this path instead of chatting; a relative one starts from the base URL
    auth: Literal["usual", "none", "swapped"] = "usual"  # swapped: the other protocol's header
    model: str = ""  # in place of the endpoint's
    idempotency_key: str = ""
    padding_bytes: int = 0  # of white space after the JSON, which costs no tokens


class ToolCall(msgspec.Struct, frozen=True):
    name: str
    arguments: str  # meant to be JSON


class Written(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A reply that a host wrote, for another to score."""

    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    at: datetime | None = None  # Some chat templates tell the model the date.


class ChatRequest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What to ask. Messages have OpenAI's shape; `None` leaves a setting to the provider."""

    messages: list[Message]
    max_tokens: int
    temperature: float | None = None
    top_p: float | None = None
    top_logprobs: int | None = None
    allow_thinking: bool = False
    prefix: str = ""  # the start of the answer, to be continued
    prefix_style: PrefixStyle = "plain"
    score_prompt: bool = False  # ask for the logprobs of the prompt's own tokens too
    written: Written | None = None  # the reply to score, in place of answering
    tentative: bool = False  # it tries out a feature, so a refusal is an answer and not an outage
    stop: tuple[str, ...] = ()
    seed: int | None = None
    stream: bool = False
    tools: tuple[Body, ...] = ()  # each has a name, a description and a schema as `parameters`
    forbid_tools: bool = False
    response_format: Body | None = None
    plain: bool = False  # as one prompt with no chat template, whatever the endpoint's protocol
    http: Http | None = None
    parameters: Body = {}  # any other fields of a user's request, in OpenAI's shape
    as_sent: bool = False  # what it leaves unset is left to the host, even where that bends replies
    unlimited: bool = False  # `max_tokens` is for budgets, and is sent only where one is required


class Usage(msgspec.Struct, frozen=True, kw_only=True):
    """Token counts. Input includes cache reads and writes, and output includes the reasoning."""

    input_tokens: _Count = 0
    cached_tokens: _Count = 0
    output_tokens: _Count = 0
    reasoning_tokens: _Count = 0
    cache_write_tokens: _Count = 0
    cache_write_1h_tokens: _Count = 0  # of the writes, those that are kept for an hour
    apart_tokens: _Count = 0  # of the output, what the host counts outside its completion

    @property
    def is_plausible(self) -> bool:
        """Counts that cannot be true are no counts: they would corrupt the quota and the cost.

        A host that does not count may give zeros, but no prompt has none.
        """
        counts: tuple[int, ...] = msgspec.structs.astuple(self)
        return min(counts) >= 0 and 0 < max(counts) < 2**40


class Token(msgspec.Struct, frozen=True, gc=False):
    """A token with its logprob. `data` can hold part of a character, which `text` cannot."""

    text: str
    data: bytes
    logprob: float
    alternatives: tuple["Token", ...] = ()


class Scores(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a reference makes of each token of a `Written`. Lists have an entry for each."""

    tokens: list[str]
    best: list[str]  # the reference's likeliest token
    ranks: list[int]  # among the listed alternatives, or `width` for a token that is not listed
    width: int
    # A row for each token, of little-endian 16-bit thousandths of a nat below 0: the listed
    # alternatives' logprobs, best first, and then its own.
    logprobs: bytes
    # Bit n is set if the reply so far, or the reply or the prompt, has alternative n.
    in_reply: list[int]
    in_context: list[int]
    parts: list[str]  # "thinking", "text" or "arguments", or "" where it is not to be judged
    prompt_tokens: tuple[int, int]  # the fewest and the most that the host should have counted
    reply_tokens: int

    odd_opening: bool = False  # the reference would not have begun a reply as it was rebuilt
    can_think: bool = False  # as far as the chat template shows
    date: str = ""  # that the chat template told the model

    def __post_init__(self) -> None:
        count, columns = len(self.tokens), (self.best, self.in_reply, self.in_context, self.parts)
        fits = len(self.logprobs) == 2 * count * (self.width + 1) and 2 <= self.width <= 20
        masks = (*self.in_reply, *self.in_context)
        if not fits or any(len(each) != count for each in (*columns, self.ranks)):
            raise ValueError("the scores do not fit their tokens")
        if not all(0 <= r <= self.width for r in self.ranks) or any(m >> 20 for m in masks):
            raise ValueError("a score is out of range")


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    """What came back. Finish reasons use OpenAI's words."""

    text: str
    finish_reason: str | None = None
    reasoning: str = ""
    model: str | None = None
    usage: Usage | None = None
    tokens: tuple[Token, ...] = ()
    scored_prompt: tuple[Token, ...] = ()
    scores: Scores | None = None  # of the request's `written`
    served_by: str | None = None  # the host behind a router, if the router says
    tool_calls: tuple[ToolCall, ...] = ()
    stream_end: str | None = None  # what closed its stream: "" for nothing, None if it was not one


class Untranslatable(ValueError):
    """The request would mean something else without what cannot be carried."""

    def __init__(self, parameter: str, what: str) -> None:
        super().__init__(what)
        self.parameter = parameter


@dataclass(slots=True)
class Changes:
    """The names of the parameters that had to give way when a request was reworded."""

    dropped: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)


def request_from(body: Body, reserved_tokens: int) -> ChatRequest:
    """A user's request, to be sent as it is. It reserves that many tokens if it sets no limit."""
    rest = dict(body)
    limit, stop = rest.pop("max_tokens", None), rest.pop("stop", ())
    if rest.get("stream"):
        rest["stream_options"] = {"include_usage": True}  # Or its cost would be a guess.
    return ChatRequest(
        messages=rest.pop("messages"),
        max_tokens=limit or reserved_tokens,
        unlimited=not limit,
        temperature=rest.pop("temperature", None),
        top_p=rest.pop("top_p", None),
        seed=rest.pop("seed", None),
        stop=(stop,) if isinstance(stop, str) else tuple(stop),
        stream=rest.pop("stream", False),
        tools=tuple(each["function"] for each in rest.pop("tools", ())),
        response_format=rest.pop("response_format", None),
        allow_thinking=True,  # The model is to behave as it would on live traffic.
        parameters=rest,
        as_sent=True,
    )


def saying(prompt: str) -> list[Message]:
    return [{"role": "user", "content": prompt}]


def as_message(written: Written) -> Message:
    """Chat templates and servers have three names for thinking."""
    message: Message = {"role": "assistant", "content": written.text}
    if written.reasoning:
        message |= dict.fromkeys(("reasoning_content", "reasoning", "thinking"), written.reasoning)
    if written.tool_calls:
        message["tool_calls"] = [
            {"id": f"call{n:05}", "type": "function", "function": msgspec.structs.asdict(each)}
            for n, each in enumerate(written.tool_calls)
        ]
    return message


def arguments_text(arguments: object) -> str:
    """Some hosts give a call's arguments as an object, and not as JSON in a string."""
    if isinstance(arguments, dict):
        return msgspec.json.encode(arguments).decode()
    return str(arguments or "")


def message_text(message: Message) -> str:
    """The text of a message whose content is a string or a list of parts."""
    content = message.get("content")
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def _with_system_prompt(messages: list[Message], text: str) -> list[Message]:
    """A mark for caching stays, or the new prompt would look dearer than the old."""
    if (first := messages[0])["role"] not in SYSTEM_ROLES:
        return instructed(messages, text)
    parts = first["content"] if isinstance(first.get("content"), list) else []
    marks = [each["cache_control"] for each in parts if "cache_control" in each]
    content = [{"type": "text", "text": text, "cache_control": marks[-1]}] if marks else text
    return [first | {"content": content}, *messages[1:]]


def instructed(messages: list[Message], text: str, replacement: str = "") -> list[Message]:
    """With an instruction added. Many chat templates take one system message, at the start.

    A `replacement` first takes the place of what that message said.
    """
    if replacement:
        messages = _with_system_prompt(messages, replacement)
    if not text:
        return messages
    first, *rest = messages
    if first["role"] not in SYSTEM_ROLES:
        return [{"role": "system", "content": text}, *messages]
    content = first.get("content") or ""
    if isinstance(content, str):
        return [first | {"content": f"{content}\n\n{text}"}, *rest]
    return [first | {"content": [*content, {"type": "text", "text": text}]}, *rest]
