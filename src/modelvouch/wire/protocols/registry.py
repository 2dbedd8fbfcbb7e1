"""The tables of protocols. A new one is a folder beside this file, and a row here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from modelvouch.wire.chat import Body, Changes, ChatRequest, Message, Reply
from modelvouch.wire.protocols.anthropic import native as anthropic_native
from modelvouch.wire.protocols.anthropic import reply as anthropic_reply
from modelvouch.wire.protocols.anthropic import request as anthropic_request
from modelvouch.wire.protocols.anthropic import stream as anthropic_stream
from modelvouch.wire.protocols.anthropic import to_chat as anthropic_to_chat
from modelvouch.wire.protocols.anthropic import writing as anthropic_writing
from modelvouch.wire.protocols.anthropic.filtering import MessagesFilter
from modelvouch.wire.protocols.clients.filtering import EventFilter
from modelvouch.wire.protocols.clients.state import HeldState
from modelvouch.wire.protocols.clients.translation import Translation
from modelvouch.wire.protocols.clients.writing import ReplyWriter
from modelvouch.wire.protocols.completions import reply as completions_reply
from modelvouch.wire.protocols.completions import request as completions_request
from modelvouch.wire.protocols.completions import stream as completions_stream
from modelvouch.wire.protocols.openai import reply as openai_reply
from modelvouch.wire.protocols.openai import request as openai_request
from modelvouch.wire.protocols.openai import stream as openai_stream
from modelvouch.wire.protocols.responses import native as responses_native
from modelvouch.wire.protocols.responses import reply as responses_reply
from modelvouch.wire.protocols.responses import request as responses_request
from modelvouch.wire.protocols.responses import stream as responses_stream
from modelvouch.wire.protocols.responses import to_chat as responses_to_chat
from modelvouch.wire.protocols.responses import writing as responses_writing
from modelvouch.wire.protocols.responses.filtering import ResponsesFilter

ProtocolName: TypeAlias = Literal["openai", "anthropic", "completions", "responses"]


@dataclass(frozen=True, kw_only=True)
class UpstreamProtocol:
    chat_path: Callable[[str], str]  # from the path of the base URL
    headers: Callable[[str | None], dict[str, str]]  # from the key
    # For our own requests, whose replies are read once they are complete.
    encode: Callable[[ChatRequest, str], Body]
    decode: Callable[[object], Reply]
    decode_stream: Callable[[list[Body]], Reply]
    # For the gateway, from and to OpenAI's chat protocol.
    translate: Callable[[Body, Changes], Body]
    relay: type[openai_stream.Relay]

    lacks: tuple[str, ...] = ()  # parameters that it has no field for, as `probe` names them
    takes_messages: bool = True  # and not one plain prompt
    # The only name for the limit on output, if one has to be sent: none is an error, or means 16.
    required_limit: str | None = None
    logprob_counts: tuple[str, ...] = ()  # fields that say how many alternatives to list
    key_style: Literal["bearer", "x-api-key"] = "bearer"
    last_events: tuple[str, ...] = ()  # the types of those that end a stream, in place of [DONE]
    optional_limit: str | None = None  # the only name for the limit, if none has to be sent
    thinking_switch: Callable[[Body], Body] = dict  # from a profile's, which is worded for chat
    profile: Literal["anthropic"] | None = None  # for its endpoints, whatever their host


PROTOCOLS: dict[str, UpstreamProtocol] = {
    "openai": UpstreamProtocol(
        chat_path=openai_request.chat_path,
        headers=openai_request.headers,
        encode=openai_request.encode,
        decode=openai_reply.decode,
        decode_stream=openai_stream.decode_stream,
        translate=openai_request.translate,
        relay=openai_stream.Relay,
        logprob_counts=("top_logprobs", "prompt_logprobs"),
    ),
    "anthropic": UpstreamProtocol(
        chat_path=anthropic_request.chat_path,
        headers=anthropic_request.headers,
        encode=anthropic_request.encode,
        decode=anthropic_reply.decode,
        decode_stream=anthropic_stream.decode_stream,
        translate=anthropic_request.translate,
        relay=anthropic_stream.AnthropicRelay,
        lacks=("seed", "json_mode", "logprobs"),
        required_limit="max_tokens",
        key_style="x-api-key",
        last_events=("message_stop",),
        profile="anthropic",
    ),
    "completions": UpstreamProtocol(
        chat_path=completions_request.chat_path,
        headers=openai_request.headers,
        encode=completions_request.encode,
        decode=completions_reply.decode,
        decode_stream=openai_stream.decode_stream,
        translate=completions_request.translate,
        relay=completions_stream.PlainRelay,
        lacks=("json_mode", "json_schema", "tools", "tool_choice"),
        takes_messages=False,
        required_limit="max_tokens",
        logprob_counts=("logprobs",),
    ),
    "responses": UpstreamProtocol(
        chat_path=responses_request.chat_path,
        headers=openai_request.headers,
        encode=responses_request.encode,
        decode=responses_reply.decode,
        decode_stream=responses_stream.decode_stream,
        translate=responses_request.translate,
        relay=responses_stream.ResponsesRelay,
        lacks=("seed", "stop"),
        logprob_counts=("top_logprobs",),
        last_events=responses_stream.LAST_EVENTS,
        optional_limit=responses_request.LIMIT,
        thinking_switch=responses_request.thinking_switch,
    ),
}


@dataclass(frozen=True, kw_only=True)
class ClientProtocol:
    """One that the gateway's clients may speak beside chat. It has a row in `PROTOCOLS` too."""

    conversation: str  # the field that holds it
    limit: str  # the field that limits the output
    paths: Mapping[str, tuple[str, ...]]  # where it has the parameters that chat names otherwise
    to_chat: Callable[[Body], Translation]
    replies_in: Callable[[Body], list[Message]]  # what may hold signatures, as chat's messages
    take_state: Callable[[Body], HeldState]
    for_endpoint: Callable[..., Body]
    instructed: Callable[..., Body]
    with_mark: Callable[[Body, str], Body]
    writer: type[ReplyWriter]
    as_events: Callable[[Body], list[Body]]
    filter: type[EventFilter[Any]]
    terminator: Body | None = None  # an event that says nothing but that the stream has ended


CLIENT_PROTOCOLS: dict[str, ClientProtocol] = {
    "anthropic": ClientProtocol(
        conversation="messages",
        limit="max_tokens",
        paths={
            "stop": ("stop_sequences",),
            "reasoning_effort": ("output_config", "effort"),
            "response_format": ("output_config", "format"),
        },
        to_chat=anthropic_to_chat.to_chat,
        replies_in=anthropic_native.replies_in,
        take_state=anthropic_native.take_state,
        for_endpoint=anthropic_native.for_endpoint,
        instructed=anthropic_native.instructed,
        with_mark=anthropic_native.with_mark,
        writer=anthropic_writing.MessagesWriter,
        as_events=anthropic_writing.as_events,
        filter=MessagesFilter,
        terminator={"type": "message_stop"},
    ),
    "responses": ClientProtocol(
        conversation="input",
        limit=responses_request.LIMIT,
        paths={
            "reasoning_effort": ("reasoning", "effort"),
            "response_format": ("text", "format"),
            "verbosity": ("text", "verbosity"),
        },
        to_chat=responses_to_chat.to_chat,
        replies_in=responses_native.replies_in,
        take_state=responses_native.take_state,
        for_endpoint=responses_native.for_endpoint,
        instructed=responses_native.instructed,
        with_mark=responses_native.with_mark,
        writer=responses_writing.ResponsesWriter,
        as_events=responses_writing.as_events,
        filter=ResponsesFilter,
    ),
}


def protocol_for(name: str, request: ChatRequest | None) -> UpstreamProtocol:
    """The endpoint's protocol, unless the request asks to go as a plain prompt."""
    return PROTOCOLS["completions" if request and request.plain else name]
