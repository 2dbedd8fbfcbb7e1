import asyncio
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from playwright.async_api import async_playwright, expect

from tests.conftest import CHROMIUM_ARGS, find_chromium


@pytest.fixture
async def tab():
    """A page on this test's event loop. An error in its script fails the test."""
    expect.set_options(timeout=20_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=find_chromium(), args=CHROMIUM_ARGS
        )
        page, errors = await browser.new_page(ignore_https_errors=True), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        await browser.close()
    assert errors == []


def _self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


class TlsProxy:
    """Under a path of its own, and it rewrites Host, as nginx does by default."""

    def __init__(self, stage):
        self._stage, self.gateway_is = stage, "up"

    async def handle(self, request):
        if self.gateway_is == "hung":
            await asyncio.Event().wait()
        if self.gateway_is == "down":
            return web.Response(status=502, text="<h1>Bad Gateway</h1>", content_type="text/html")
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        path, body = request.path_qs.removeprefix("/llm"), await request.read()
        answer = await self._stage.send(request.method, path, headers=headers, data=body or None)
        kind = {"Content-Type": answer.headers["Content-Type"]}
        return web.Response(status=answer.status, body=answer.text.encode(), headers=kind)


@pytest.fixture
async def proxy(stage):
    proxy = TlsProxy(stage)
    server = web.Server(proxy.handle, handler_cancellation=True, access_log=None)
    await (runner := web.ServerRunner(server, shutdown_timeout=0.01)).setup()
    context = _self_signed(stage.folder / "proxy.pem")
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    proxy.url = f"https://127.0.0.1:{runner.addresses[0][1]}/llm"
    yield proxy
    await runner.cleanup()
