"""`POST /v1/feedback`: a client says how one of its requests or sessions turned out."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from modelvouch.errors import suggest
from modelvouch.gateway.api.access import Access
from modelvouch.gateway.api.connection import ClientConnection, Load, json_response
from modelvouch.gateway.api.openai_chat import ChatApi
from modelvouch.gateway.proxy.call import label
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.rollouts.registry import Rollouts
from modelvouch.rollout.ratings import find_assignments, key_of, rate
from modelvouch.store.database import Database, StoreError

# Another worker may have answered the request, and not yet have stored that.
_PAUSES_SECONDS = (0.0, 0.6, 0.9, 1.5)
_LARGEST_BODY = 2**14
_UNKNOWN = {
    "request": "No request of this client has that id. Send its response's x-request-id header.",
    "session": "No request of this client had that session id.",
}
_NOT_COMPARED = "No canary was comparing two groups of sessions with this request."
_ALREADY = "This session has already been rated for this metric."


class _Feedback(msgspec.Struct, forbid_unknown_fields=True):
    metric: str
    value: bool | float
    request_id: str | None = None
    session_id: str | int | None = None


def _invalid(message: str, param: str | None = None) -> GatewayError:
    return GatewayError(400, "invalid_request", message, param=param)


@dataclass(frozen=True)
class FeedbackHandler:
    proxy: Proxy
    rollouts: Rollouts
    access: Access
    database: Database

    async def handle(self, request: web.BaseRequest) -> web.Response:
        client, given = self.access.client(request.headers), await self._read(request)
        names = self._rollouts_with(given.metric, client)
        column = "request" if given.request_id else "session"
        key = key_of(client, label(given.request_id or str(given.session_id)))
        try:
            if (found := await self._find(column, key, names)) is None:
                raise GatewayError(404, f"unknown_{column}", _UNKNOWN[column], param=f"{column}_id")
            reason = _NOT_COMPARED
            if found:
                now, value = self.proxy.clock.now(), float(given.value)
                are_first = await self.database.run(
                    lambda link: [
                        rate(link, self.database, e, given.metric, value, now) for e in found
                    ]
                )
                reason = "" if any(are_first) else _ALREADY
        except StoreError:
            message = "The store cannot be used, so the feedback was not kept. Send it again."
            raise GatewayError(503, "store_unavailable", message, retry_after_seconds=5) from None
        return json_response(200, msgspec.json.encode({"counted": not reason, "reason": reason}))

    async def _read(self, request: web.BaseRequest) -> _Feedback:
        limits = self.proxy.config.setup.settings.limits
        limits = limits.model_copy(update={"body_bytes": _LARGEST_BODY})
        body = await ClientConnection(request, ChatApi(), "", limits, Load()).read()
        try:
            given = msgspec.json.decode(body, type=_Feedback)
        except (ValueError, RecursionError) as error:
            raise _invalid(f"The body is not feedback. {label(str(error))}.") from None
        if bool(given.request_id) == (given.session_id not in (None, "")):
            raise _invalid("Give either request_id or session_id.")
        if not 0 <= given.value <= 1:
            raise _invalid("The value must be true, false, or from 0 to 1.", "value")
        return given

    def _rollouts_with(self, metric: str, client: str | None) -> list[str]:
        """Of those that are for this client."""
        plans = [e for e in self.rollouts.plans.values() if e.scope.covers_client(client)]
        if names := [each.name for each in plans if metric in each.settings.feedback]:
            return names
        name, known = label(metric), [name for each in plans for name in each.settings.feedback]
        advice = suggest(name, known) if known else "It names none for this client."
        raise _invalid(f"rollout.feedback has no metric {name!r}. {advice}", "metric")

    async def _find(self, column: str, key: str, names: list[str]) -> list[Any] | None:
        await self.rollouts.assignments.flush()
        finding = partial(find_assignments, column=column, key=key, names=names)
        for seconds in _PAUSES_SECONDS:
            await asyncio.sleep(seconds)
            if (found := await self.database.run(finding)) is not None:
                return found
        return None
