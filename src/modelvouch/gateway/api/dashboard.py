"""The dashboard's and the rollouts' routes under `/admin/`."""

from dataclasses import dataclass

from aiohttp import web

from modelvouch.gateway.api.access import Access
from modelvouch.gateway.api.connection import ClientConnection, Load, json_response
from modelvouch.gateway.api.openai_chat import ChatApi
from modelvouch.gateway.console import Console
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.report.rollout.dashboard import dashboard_shell

_PRIVATE = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True)
class Dashboard:
    console: Console

    async def page(self, access: Access, request: web.BaseRequest) -> web.Response:
        """It holds no data. Its script asks for the token, and sends that with every request."""
        try:
            access.check_admin(request.headers)
        except GatewayError:
            return _html(dashboard_shell(), 401)
        return _html(dashboard_shell())

    async def view(self, request: web.BaseRequest) -> web.Response:
        return _html(await self.console.view())

    async def pairs(self, request: web.BaseRequest) -> web.Response:
        return _html(await self.console.pairs(request.query))

    async def status(self, request: web.BaseRequest, samples: int = 0) -> web.Response:
        return json_response(200, await self.console.status(request.query, samples), _PRIVATE)

    async def act(self, verb: str, request: web.BaseRequest) -> web.Response:
        limits = self.console.proxy.config.setup.settings.limits
        client = ClientConnection(request, ChatApi(), "", limits, Load())
        body = await client.read() if request.body_exists else b""
        done = await self.console.act(verb, request.query, body, str(request.remote))
        return json_response(200, done, _PRIVATE)


def _html(text: str, status: int = 200) -> web.Response:
    return web.Response(status=status, text=text, content_type="text/html", headers=_PRIVATE)
