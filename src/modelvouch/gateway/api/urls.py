"""Which path leads where, and who may go there."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

import msgspec
from aiohttp import web

from modelvouch.gateway.api.access import Access
from modelvouch.gateway.api.admin import Admin
from modelvouch.gateway.api.connection import json_response
from modelvouch.gateway.api.dashboard import Dashboard
from modelvouch.gateway.api.feedback import FeedbackHandler
from modelvouch.gateway.api.handler import ModelHandler
from modelvouch.gateway.api.native_apis import MessagesApi, ResponsesApi
from modelvouch.gateway.api.openai_chat import ChatApi
from modelvouch.gateway.api.passthrough import COUNT_TOKENS, METHODS, Asked, PlainApi, no_such_path
from modelvouch.gateway.api.protocol import Api
from modelvouch.gateway.proxy.call import Ids, label
from modelvouch.gateway.proxy.config import AUTO
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.rollout.actions import ACTIONS
from modelvouch.rollout.status import EXPORTED_SAMPLES

_CHAT, _MODELS = "/v1/chat/completions", "/v1/models"
APIS: dict[str, Callable[[], Api]] = {
    _CHAT: ChatApi,
    "/v1/messages": MessagesApi,
    "/v1/responses": ResponsesApi,
}
_AS_ANTHROPIC: dict[str, object] = {
    "type": "model",
    "created_at": "1970-01-01T00:00:00Z",
    "lifecycle": "active",
}
_Check = Callable[[Mapping[str, str]], object]  # raises if these headers give no access
_Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Urls:
    def __init__(
        self,
        proxy: Proxy,
        access: Access,
        models: ModelHandler,
        feedback: FeedbackHandler,
        admin: Admin,
        dashboard: Dashboard,
    ) -> None:
        self._proxy, self._access, self._models, self._worker = proxy, access, models, admin.worker
        token = access.check_admin
        self._routes: dict[str, tuple[str, _Check | None, _Handler]] = {
            **dict.fromkeys([*APIS, COUNT_TOKENS], ("POST", None, _with_a_slash)),
            _MODELS: ("GET", access.client, self._list_models),
            "/v1/feedback": ("POST", None, feedback.handle),
            "/v1/ping": ("GET", None, _ping),
            "/health": ("GET", None, admin.health),
            "/metrics": ("GET", access.check_client_or_admin, admin.metrics),
            "/admin/status": ("GET", token, admin.status),
            "/admin/reload": ("POST", token, admin.reload),
            "/admin": ("GET", None, partial(dashboard.page, access)),
            "/admin/view": ("GET", token, dashboard.view),
            "/admin/rollout": ("GET", token, dashboard.status),
            "/admin/rollout/status": ("GET", token, dashboard.status),
            "/admin/rollout/export": (
                ("GET", token, partial(dashboard.status, samples=EXPORTED_SAMPLES))
            ),
            **{f"/admin/rollout/{e}": ("POST", token, partial(dashboard.act, e)) for e in ACTIONS},
        }

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "POST" and (api := APIS.get(request.path)):
            response = await self._models.handle(api(), request)
        elif (request.method, request.path) == ("POST", COUNT_TOKENS):
            counting = partial(self._models.passthrough.count_tokens, _asked(request))
            response = await self._models.handle(MessagesApi(), request, counting)
        elif self._is_unclaimed(request):
            sending = partial(self._models.passthrough.send, _asked(request))
            response = await self._models.handle(PlainApi(), request, sending)
        else:
            try:
                response = await self._find(request)(request)
            except GatewayError as error:
                words = MessagesApi() if "anthropic-version" in request.headers else ChatApi()
                response = json_response(error.status, words.error(error), error.headers)
            response.headers["x-request-id"] = Ids.from_headers(request.headers).request
        if self._worker.draining:
            response.force_close()
        return response

    def _is_unclaimed(self, request: web.BaseRequest) -> bool:
        path = request.path.rstrip("/")
        is_own = path in self._routes or path.startswith(f"{_MODELS}/")
        is_open = self._proxy.config.routing.passthrough and request.method in METHODS
        return bool(is_open) and path.startswith("/v1/") and not is_own

    def _find(self, request: web.BaseRequest) -> _Handler:
        self._access.check_sender(request.headers)
        path = request.path.rstrip("/")
        path = _MODELS if path.startswith(f"{_MODELS}/") else path
        if path not in self._routes:
            raise no_such_path(path)
        method, check, handler = self._routes[path]
        if request.method.replace("HEAD", "GET") != method:
            error = GatewayError(405, "method_not_allowed", f"{path} takes {method}.")
            error.headers["Allow"] = method
            raise error
        if check:
            check(request.headers)
        return handler

    async def _list_models(self, request: web.BaseRequest) -> web.Response:
        listed: dict[str, dict[str, object]] = {
            name: {"id": name, "object": "model", "created": 0, "owned_by": "modelvouch"}
            for name in (AUTO, *self._proxy.config.setup.models)
        }
        if "anthropic-version" in request.headers:
            listed = {name: _AS_ANTHROPIC | {"id": name, "display_name": name} for name in listed}
        wanted = request.path.removeprefix(_MODELS).strip("/")
        if wanted and wanted not in listed:
            raise GatewayError(404, "model_not_found", f"There is no model {label(wanted)!r}.")
        document = listed[wanted] if wanted else {"object": "list", "data": list(listed.values())}
        return json_response(200, msgspec.json.encode(document))


def _asked(request: web.BaseRequest) -> Asked:
    query = request.rel_url.raw_query_string
    return Asked(method=request.method, path=request.path, query=query, headers=request.headers)


async def _ping(request: web.BaseRequest) -> web.Response:
    return json_response(200, b'{"status":"ok"}')


async def _with_a_slash(request: web.BaseRequest) -> web.Response:
    message = f"It is at {request.path.rstrip('/')}, with no slash after it."
    raise GatewayError(404, "not_found", message)
