"""An OpenAI chat request as one plain prompt."""

from modelvouch.wire.chat import Body, Changes, ChatRequest, Message, Untranslatable, message_text
from modelvouch.wire.protocols.openai import request as openai

_NEXT_TURN = "\nUser:"
_MOST_STOPS = 4
_SAME = (
    *("model", "max_tokens", "temperature", "top_p", "stream", "stream_options", "seed", "n"),
    *("presence_penalty", "frequency_penalty", "logit_bias", "user"),
)


def chat_path(base_path: str) -> str:
    root = base_path.rstrip("/").removesuffix("/chat/completions").removesuffix("/completions")
    return f"{root}/completions"


def encode(request: ChatRequest, model: str) -> Body:
    body = openai.encode(request, model)
    prompt, ends = _as_prompt(request.messages)
    if ends:
        body["stop"] = [*request.stop[: _MOST_STOPS - len(ends)], *ends]
    kept = (*_SAME, "stop")
    logprobs = {} if request.top_logprobs is None else {"logprobs": request.top_logprobs}
    if request.written:  # The prompt ends with it.
        logprobs["echo"] = True
        body.pop("stop", None)
    return {"prompt": prompt + request.prefix} | {k: body[k] for k in kept if k in body} | logprobs


def _as_prompt(messages: list[Message]) -> tuple[str, list[str]]:
    """The prompt, and what must stop its answer. A lone user message is the prompt as it is."""
    turns = [(each["role"], message_text(each)) for each in messages]
    if [role for role, _ in turns] == ["user"]:
        return turns[0][1], []
    lines = "".join(f"{role.title()}: {text}\n" for role, text in turns)
    return f"{lines}Assistant:", [_NEXT_TURN]


def translate(request: Body, changes: Changes) -> Body:
    for message in request["messages"]:
        parts = message.get("content")
        if isinstance(parts, list) and any(each.get("type") != "text" for each in parts):
            raise Untranslatable("messages", "content other than text")
        if message.get("tool_calls"):
            raise Untranslatable("messages", "tool calls")
    if request.get("tools"):
        raise Untranslatable("tools", "tools")
    prompt, ends = _as_prompt(request["messages"])
    body = {"prompt": prompt} | {name: request[name] for name in _SAME if name in request}
    stop = request.get("stop") or []
    stops = stop if isinstance(stop, list) else [stop]
    if len(stops + ends) > _MOST_STOPS:
        stops = stops[: _MOST_STOPS - len(ends)]
        changes.changed.add("stop")
    if stops or ends:
        body["stop"] = stops + ends
    sent = {name for name, value in request.items() if value is not None}
    changes.dropped |= sent - {*_SAME, "messages", "stop"}
    return body
