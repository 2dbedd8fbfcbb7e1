"""`POST /v1/chat/completions`."""

import asyncio

from aiohttp import web

from modelvouch.gateway.books import ids_of
from modelvouch.gateway.call import Call, Ids, read_call
from modelvouch.gateway.client import Client, overloaded
from modelvouch.gateway.dispatch import Dispatch
from modelvouch.gateway.refusals import Refusal
from modelvouch.gateway.sinks import Gone
from modelvouch.gateway.worker import Generation, Worker
from modelvouch.telemetry.logs import log, log_bug

PATH = "/v1/chat/completions"
_HUNG_UP = 499  # nginx's status for it
_LONG_BODY_BYTES = 2**21


class _Chat:
    def __init__(self, worker: Worker, request: web.BaseRequest) -> None:
        self.worker, self.generation, self.request = worker, worker.current, request
        self.ids = Ids.from_headers(request.headers)
        limits = self.generation.setup.settings.limits
        self.client = Client(request, self.ids.request, limits, worker.load)
        self.call: Call | None = None

    async def answer(self) -> Refusal | None:
        try:
            await self._answer(self.worker, self.generation)
        except Refusal as refusal:
            return refusal
        except Gone:
            raise
        except Exception:
            log_bug(request_id=self.ids.request)
            return Refusal(500, "internal_error", "This is a bug in modelvouch. See its log.")
        return None

    async def _answer(self, worker: Worker, generation: Generation) -> None:
        settings, headers, ids = generation.setup.settings, self.request.headers, self.ids
        generation.access.check_sender(headers)
        ids.client = generation.access.client(headers)
        if worker.load.requests > settings.limits.requests:
            raise overloaded("requests")
        data = await self.client.read()
        if len(data) > _LONG_BODY_BYTES:
            call = await asyncio.to_thread(read_call, data, ids, settings.limits)
        else:
            call = read_call(data, ids, settings.limits)
        del data
        self.call, routing = call, generation.routing
        if worker.tracer:
            call.trace = worker.tracer.serving(f"POST {PATH}", ids.traceparent)
            ids.traceparent = call.trace.traceparent
        dispatch = Dispatch(call, self.client, worker.books, worker.clock, settings.overflow_after)
        await dispatch.run(routing.routes(call), routing.fallback)

    def account(self, status: int) -> None:
        call = self.call
        last = call.attempts[-1] if call and call.attempts else None
        rule, route, endpoint = (last.rule, last.route, last.endpoint) if last else ("", "", "")
        self.worker.metrics.requests(rule, route, endpoint, status).inc()
        if call and call.trace:
            attributes: dict[str, str | float] = {
                "http.request.method": "POST",
                "http.route": PATH,
                "http.response.status_code": status,
                "modelvouch.request_id": call.ids.request,
            }
            call.trace.end(attributes, str(status) if status >= 500 else "")
        if self.generation.setup.settings.log_requests:
            ids = ids_of(call) if call else {"request_id": self.ids.request}
            attempts = len(call.attempts) if call else 0
            log("request", **ids, status=status, rule=rule, endpoint=endpoint, attempts=attempts)


async def chat(worker: Worker, request: web.BaseRequest) -> web.StreamResponse:
    work, status = _Chat(worker, request), _HUNG_UP
    worker.load.requests += 1
    work.generation.requests += 1
    try:
        refusal = await work.answer()
        response = await work.client.end(refusal)
        status = refusal.status if refusal else 200
        return response
    except Gone:
        return work.client.abandon()
    finally:
        worker.load.requests -= 1
        work.generation.requests -= 1
        work.client.release()
        work.account(status)
