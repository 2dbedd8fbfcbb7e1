"""The routes about one worker: its health, metrics and status, and reloading its config."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from modelvouch import __version__
from modelvouch.config.rollout import DEFAULT
from modelvouch.errors import ModelvouchError
from modelvouch.gateway.api.connection import Load, json_response
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.rollouts.registry import Rollouts
from modelvouch.rollout.status import UNMEASURED


@dataclass(slots=True)
class WorkerStatus:
    member: str  # its name among the workers that share the store
    load: Load = field(default_factory=Load)
    store_problem: str = ""
    draining: bool = False


@dataclass(frozen=True)
class Admin:
    worker: WorkerStatus
    proxy: Proxy
    rollouts: Rollouts
    ask_for_reload: Callable[[], Awaitable[None]]

    async def health(self, request: web.BaseRequest) -> web.Response:
        """Failing endpoints leave it at 200: another gateway would meet the same ones."""
        if self.worker.draining:
            return json_response(503, b'{"status":"draining"}')
        sound = all(each.healthy and not each.breaker.is_open for each in self.rollouts.in_use())
        health = {"status": "ok" if sound and not self.worker.store_problem else "degraded"}
        if cause := self.rollouts.unmeasured:
            health = {"status": "degraded", "unmeasured": UNMEASURED[cause]}
        return json_response(200, msgspec.json.encode(health))

    async def metrics(self, request: web.BaseRequest) -> web.Response:
        body = await asyncio.to_thread(self.proxy.accounting.metrics.render)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def status(self, request: web.BaseRequest) -> web.Response:
        endpoints = [
            {
                "name": name,
                "model": each.endpoint.model,
                "healthy": each.healthy,
                "breaker_open": each.breaker.is_open,
                "queued": each.queued,
                "max_context": each.target.max_context,
            }
            for name, each in self.proxy.config.routing.upstreams.items()
        ]
        moved = self.rollouts.moved()
        status = {
            "format": 1,
            "version": __version__,
            "member": self.worker.member,
            "requests_in_progress": self.worker.load.requests,
            "records_waiting": len(self.proxy.accounting.recorder.waiting),
            "records_dropped": self.proxy.accounting.dropped,
            "store_problem": self.worker.store_problem or None,
            "unmeasured": UNMEASURED.get(self.rollouts.unmeasured),
            "moved": moved.get(DEFAULT, {}),
            "rollouts": {
                each.name: {
                    "unmeasured": UNMEASURED.get(each.unmeasured),
                    "moved": moved[each.name],
                }
                for each in self.rollouts
            },
            "endpoints": endpoints,
        }
        return json_response(200, msgspec.json.encode(status))

    async def reload(self, request: web.BaseRequest) -> web.Response:
        try:
            await self.ask_for_reload()
        except ModelvouchError as error:
            raise GatewayError(400, "invalid_config", f"The old config stays. {error}") from None
        return json_response(200, b'{"status":"reloaded"}')
