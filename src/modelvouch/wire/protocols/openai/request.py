"""Requests in OpenAI's chat protocol."""

from modelvouch.wire.chat import Body, Changes, ChatRequest, as_message


def chat_path(base_path: str) -> str:
    return base_path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"


def headers(api_key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {api_key}"} if api_key else {}


def translate(request: Body, changes: Changes) -> Body:
    """Clients speak this protocol already."""
    return request


def encode(request: ChatRequest, model: str) -> Body:
    body: Body = {
        "model": model,
        "messages": request.messages,
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "logprobs": None if request.top_logprobs is None else True,
        "top_logprobs": request.top_logprobs,
        "prompt_logprobs": request.top_logprobs if request.score_prompt else None,
        "stream": request.stream,
        "stop": list(request.stop) or None,
        "seed": request.seed,
        "tools": [{"type": "function", "function": tool} for tool in request.tools] or None,
        "tool_choice": "none" if request.forbid_tools else None,
        "response_format": request.response_format,
    }
    body |= _continuation(request)
    return request.parameters | {name: value for name, value in body.items() if value is not None}


def _continuation(request: ChatRequest) -> Body:
    style = request.prefix_style
    if written := request.written:
        # Continuing cuts a message off after its text, which would lose a tool call.
        goes_on = bool(written.text) and not written.tool_calls
        return {
            "messages": [*request.messages, as_message(written)],
            "continue_final_message": goes_on,
            "add_generation_prompt": False,
        }
    if not request.prefix:
        return {}
    if style == "field":
        return {"prefix": request.prefix}
    mark: Body = {style: True} if style in ("partial", "prefix") else {}
    last = {"role": "assistant", "content": request.prefix, **mark}
    switches = {"continue_final_message": True, "add_generation_prompt": False}
    body: Body = {"messages": [*request.messages, last]}
    return body | switches if style == "continue" else body
