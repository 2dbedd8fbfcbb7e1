"""The rollout's part of `/admin/`: its page, its status and its actions."""

import asyncio
from dataclasses import dataclass
from functools import partial

import msgspec
from aiohttp import web

from modelvouch.errors import InputError, RunError
from modelvouch.gateway.api.access import Access
from modelvouch.gateway.api.connection import ClientConnection, Load, json_response
from modelvouch.gateway.api.openai_chat import ChatApi
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.rollouts.registry import Rollouts
from modelvouch.report.rollout import dashboard_shell, rollout_view
from modelvouch.rollout.actions import STOPS, Operator
from modelvouch.rollout.control_files import Order
from modelvouch.rollout.scope import choose_name
from modelvouch.rollout.states import Event
from modelvouch.rollout.status import Status, read_status, recent_traffic
from modelvouch.rollout.stopping import stop
from modelvouch.store.database import Database

_ON_THE_PAGE = 8
_PRIVATE = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class _Action(msgspec.Struct, forbid_unknown_fields=True):
    reason: str = ""  # for pause, rollback and kill
    override: str = ""  # for start, approve and resume
    stage: int | None = None  # that is being approved


@dataclass(frozen=True)
class Dashboard:
    proxy: Proxy
    rollouts: Rollouts
    database: Database

    async def page(self, access: Access, request: web.BaseRequest) -> web.Response:
        """It holds no data. Its script asks for the token, and sends that with every request."""
        try:
            access.check_admin(request.headers)
        except GatewayError:
            return _html(dashboard_shell(), 401)
        return _html(dashboard_shell())

    async def view(self, request: web.BaseRequest) -> web.Response:
        status = await self._read(self._name(request), _ON_THE_PAGE)
        traffic = await self.database.run(partial(recent_traffic, now=self.proxy.clock.now()))
        return _html(await asyncio.to_thread(rollout_view, status, traffic))

    async def status(self, request: web.BaseRequest, samples: int = 0) -> web.Response:
        status = await self._read(self._name(request), samples)
        return json_response(200, msgspec.json.encode(status), _PRIVATE)

    async def act(self, name: str, request: web.BaseRequest) -> web.Response:
        setup, rollout = self.proxy.config.setup, self.rollouts[self._name(request)]
        state = rollout.state
        client = ClientConnection(request, ChatApi(), "", setup.settings.limits, Load())
        try:
            body = await client.read() if request.body_exists else b"{}"
            action = msgspec.json.decode(body, type=_Action)
        except (ValueError, RecursionError) as error:
            message = f"The body is not an action. {error}."
            raise GatewayError(400, "invalid_request", message) from None
        actor = f"admin API, from {request.remote}"
        operator = Operator(
            setup.config, self.database, actor, self.proxy.clock, state.plan, state.name
        )
        try:
            if name in STOPS:
                return await _stop(Order.new(Event(name), actor, _cut(action.reason)), operator)
            approve = partial(operator.approve, stage=action.stage)
            act = approve if name == "approve" else getattr(operator, name)
            await asyncio.to_thread(act, _cut(action.override))
            await rollout.control.follow()
            state.outbox.urgent.set()  # The candidate is sent nothing until a controller is there.
        except InputError as error:
            raise GatewayError(409, "not_possible", str(error)) from None
        except RunError as error:
            raise GatewayError(503, "store_unavailable", str(error)) from None
        return await self.status(request)

    def _name(self, request: web.BaseRequest) -> str:
        known = [each.name for each in self.rollouts]
        try:
            return choose_name(request.query.get("name"), self.rollouts.plans, known)
        except InputError as error:
            message = str(error).replace("--name", "?name=NAME")
            raise GatewayError(400, "invalid_request", message, param="name") from None

    async def _read(self, name: str, samples: int) -> Status:
        vault = self.proxy.config.vault if samples else None
        now = self.proxy.clock.now().timestamp()
        try:
            return await self.database.run(
                partial(read_status, now=now, name=name, vault=vault, samples=samples)
            )
        except RunError as error:
            raise GatewayError(503, "store_unavailable", str(error)) from None


def _html(text: str, status: int = 200) -> web.Response:
    return web.Response(status=status, text=text, content_type="text/html", headers=_PRIVATE)


def _cut(said: str) -> str:
    return said.strip()[:1000]


async def _stop(order: Order, operator: Operator) -> web.Response:
    stopped = await asyncio.to_thread(
        stop, order, operator.name, [operator.config.state_dir], operator
    )
    try:
        return json_response(200, msgspec.json.encode(stopped.status), _PRIVATE)
    except RunError as error:
        raise GatewayError(503, "not_confirmed", str(error)) from None
