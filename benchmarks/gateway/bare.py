"""The least that aiohttp can do as a proxy: no parsing, routing, metrics or records."""

import sys

import aiohttp
import uvloop
from aiohttp import web


async def application(upstream: str) -> web.Application:
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def chat(request: web.Request) -> web.StreamResponse:
        headers = {"Content-Type": "application/json"}
        async with session.post(upstream, data=await request.read(), headers=headers) as theirs:
            if theirs.content_type == "application/json":
                return web.Response(body=await theirs.read(), headers=headers)
            ours = web.StreamResponse(headers={"Content-Type": theirs.content_type})
            await ours.prepare(request)
            async for data in theirs.content.iter_any():
                await ours.write(data)
            return ours

    app = web.Application(client_max_size=2**25)
    app.router.add_post("/v1/chat/completions", chat)
    return app


if __name__ == "__main__":
    app, port = application(f"{sys.argv[2]}/chat/completions"), int(sys.argv[1])
    loop = uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, backlog=4096, loop=loop)
