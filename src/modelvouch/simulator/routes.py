"""The HTTP application: hand each request to the host that its `model` names."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from modelvouch.simulator.anthropic_messages import AnthropicMessages
from modelvouch.simulator.exchange import HostRefusal, StreamEvent
from modelvouch.simulator.host import BaseHost
from modelvouch.simulator.openai_chat import OpenAIChat, OpenAICompletions
from modelvouch.simulator.openai_responses import OpenAIResponses
from modelvouch.simulator.providers.catalogue import PROVIDERS
from modelvouch.simulator.providers.provider import Provider

SOURCE_HEADER = "x-modelvouch-source"

_MAX_BODY_BYTES = 32 * 2**20
_AZURE_PATHS = ("/openai/v1/chat/completions", "/openai/deployments/{name}/chat/completions")
_PROXY_PAGE = (
    "<html>\n<head><title>502 Bad Gateway</title></head>\n"
    "<body>\n<h1>502 Bad Gateway</h1>\n<hr>simulated proxy\n</body>\n</html>\n"
)

_Protocol = OpenAIChat | AnthropicMessages


@dataclass(frozen=True, kw_only=True)
class ReceivedRequest:
    model: str
    body: dict[str, Any]
    headers: Mapping[str, str]  # case-insensitive
    time: float  # time.monotonic() on arrival


def build_app(hosts: Mapping[str, BaseHost], log: deque[ReceivedRequest]) -> web.Application:
    async def chat(protocol: _Protocol, request: web.Request) -> web.Response:
        host = None
        try:
            received = await _receive(request)
            log.append(received)
            host = _find(hosts, received.model)
            response = await _answer(host, protocol, received)
        except HostRefusal as refusal:
            provider = PROVIDERS.get(host.faults.profile) if host else None
            response = _refuse(protocol, refusal, provider)
        if host is not None:
            response.headers[SOURCE_HEADER] = host.source
        return response

    async def models(request: web.Request) -> web.Response:
        data = [
            {"id": name, "object": "model", "created": 0, "owned_by": host.source}
            for name, host in hosts.items()
        ]
        return _json(200, {"object": "list", "data": data})

    async def label(request: web.Request, response: web.StreamResponse) -> None:
        """Label the replies that no one host gave, aiohttp's own errors among them."""
        if SOURCE_HEADER not in response.headers:
            sources = {host.source for host in hosts.values()}
            response.headers[SOURCE_HEADER] = sources.pop() if len(sources) == 1 else "simulated"

    app = web.Application(client_max_size=_MAX_BODY_BYTES)
    for path in ("/v1/chat/completions", "/beta/chat/completions", *_AZURE_PATHS):
        app.router.add_post(path, partial(chat, OpenAIChat()))
    app.router.add_post("/v1/completions", partial(chat, OpenAICompletions()))
    app.router.add_post("/v1/messages", partial(chat, AnthropicMessages()))
    app.router.add_post("/v1/responses", partial(chat, OpenAIResponses()))
    app.router.add_get("/v1/models", models)
    app.on_response_prepare.append(label)
    return app


async def _receive(request: web.Request) -> ReceivedRequest:
    try:
        body = msgspec.json.decode(await request.read(), type=dict[str, Any])
    except web.HTTPRequestEntityTooLarge:
        raise HostRefusal(413, f"The request body is over {_MAX_BODY_BYTES >> 20} MiB.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HostRefusal(400, f"The request body is not a JSON object: {error}.") from None
    model = body.get("model")
    if not isinstance(model, str):
        raise HostRefusal(400, "You must provide a model parameter.", param="model")
    return ReceivedRequest(model=model, body=body, headers=request.headers, time=time.monotonic())


def _find(hosts: Mapping[str, BaseHost], model: str) -> BaseHost:
    if model not in hosts:
        raise HostRefusal(
            404,
            f"The model `{model}` does not exist. This simulator serves: {', '.join(hosts)}.",
            code="model_not_found",
            param="model",
        )
    return hosts[model]


async def _answer(host: BaseHost, protocol: _Protocol, received: ReceivedRequest) -> web.Response:
    if host.faults.latency_seconds:
        await asyncio.sleep(host.faults.latency_seconds)
    faults, key = host.faults, protocol.read_key(received.headers)
    provider = PROVIDERS.get(faults.profile)
    if provider and provider.key_header:
        key = received.headers.get(provider.key_header, "")
    # A header may hold bytes that are not UTF-8, which JSON could not echo.
    host.check_key(key.encode(errors="replace").decode())
    if name := next(filter(received.body.get, faults.refuse.split("+")), None):
        raise HostRefusal(400, f"Unsupported parameter: '{name}'.", param=name)
    body = {
        key: value for key, value in received.body.items() if key not in faults.ignore.split("+")
    }
    model = faults.model_name or received.model
    if provider:
        return _answer_like(provider, host, protocol, received, body, model)
    query = protocol.read_query(body, received.headers)
    answer = host.answer(query)
    if not query.stream:
        return _json(200, protocol.write_answer(answer, model))
    return _stream(host, *protocol.write_events(answer, model))


def _answer_like(
    provider: Provider,
    host: BaseHost,
    protocol: _Protocol,
    received: ReceivedRequest,
    body: dict[str, Any],
    model: str,
) -> web.Response:
    body = provider.admit(body, dropped=received.body.keys() - body.keys())
    query = protocol.read_query(body, received.headers)
    try:
        answer = host.answer(replace(query, thinking_off=not provider.thinks_on(body)))
    except HostRefusal as refusal:
        answer = provider.answer_in_place_of(refusal)
    charge = host.bill.charge(body, answer, provider.caching)
    if provider.out_of_tokens and answer.reasoning_tokens >= max(1, answer.completion_tokens):
        raise replace(provider.out_of_tokens)
    if not query.stream:
        return _json(200, provider.reword_reply(protocol.write_answer(answer, model), charge))
    parts = protocol.write_events(answer, model)
    return _stream(host, *(provider.reword_events(each, charge, body) for each in parts))


def _stream(
    host: BaseHost, carrying: list[StreamEvent], closing: list[StreamEvent]
) -> web.Response:
    faults = host.faults
    events = carrying[:-1] if faults.stream == "lossy" else carrying
    if faults.stream != "unfinished":
        events += closing
    return web.Response(body=b"".join(map(_frame, events)), content_type="text/event-stream")


def _frame(event: StreamEvent) -> bytes:
    name, data = event
    text = data.encode() if isinstance(data, str) else msgspec.json.encode(data)
    return (f"event: {name}\n" if name else "").encode() + b"data: " + text + b"\n\n"


def _refuse(protocol: _Protocol, refusal: HostRefusal, provider: Provider | None) -> web.Response:
    if provider and (wording := provider.wordings.get(refusal.code or "")):
        refusal = replace(wording, retry_after_seconds=refusal.retry_after_seconds)
    if refusal.html:
        response = web.Response(status=refusal.status, text=_PROXY_PAGE, content_type="text/html")
    elif provider and provider.error_body:
        response = _json(refusal.status, provider.error_body(refusal))
    else:
        response = _json(*protocol.write_refusal(refusal))
    if refusal.retry_after_seconds is not None:
        response.headers["Retry-After"] = f"{refusal.retry_after_seconds:.10g}"
    return response


def _json(status: int, document: object) -> web.Response:
    body = msgspec.json.encode(document)
    return web.Response(status=status, body=body, content_type="application/json")
