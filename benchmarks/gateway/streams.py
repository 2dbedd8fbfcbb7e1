"""Streams through a proxy. This process is both their upstream and their client."""

import asyncio
import json
import socket
import time
from statistics import median

import aiohttp
from aiohttp import web

from benchmarks.gateway.load import chunk, request_body
from benchmarks.gateway.proxies import Running

OPEN_STREAMS = 2000
_FIRST = chunk({"role": "assistant", "content": "It"})
_WORDS = [chunk({"content": f" word{n}"}) for n in range(200)]
_LAST = chunk({}, "stop") + b"data: [DONE]\n\n"


class Streams:
    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/v1"

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "GET":
            return web.Response(status=404)
        asked = json.loads(await request.read())
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(_FIRST)
        await self._go_on.wait()
        for word in _WORDS[1 : asked["max_tokens"]]:
            await response.write(word)
            await asyncio.sleep(0)
        await response.write_eof(_LAST)
        return response

    async def measure(self, proxy: Running, *, crowd: bool) -> tuple[float, float, float | None]:
        """Milliseconds added before a first chunk, chunks a second, and MB with many streams."""
        runner = web.ServerRunner(web.Server(self._serve, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, self._listener.dup(), backlog=4096).start()
        self._go_on, self._begun = asyncio.Event(), asyncio.Semaphore(0)
        self._go_on.set()
        headers = proxy.headers | {"Content-Type": "application/json"}
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector, headers=headers) as self._session:
            pairs = [
                (await self._one(proxy.url, 1), await self._one(self.url, 1)) for _ in range(60)
            ]
            added = 1000 * median(through - direct for through, direct in pairs[10:])
            started, chunks = time.perf_counter(), 0
            while time.perf_counter() - started < 3:
                await asyncio.gather(*(self._one(proxy.url, 200) for _ in range(50)))
                chunks += 50 * 200
            rate = chunks / (time.perf_counter() - started)
            megabytes = await self._crowd(proxy) if crowd else None
        await runner.cleanup()
        return added, rate, megabytes

    async def _crowd(self, proxy: Running) -> float:
        self._go_on.clear()
        self._begun = asyncio.Semaphore(0)
        async with asyncio.timeout(120), asyncio.TaskGroup() as group:
            for _ in range(OPEN_STREAMS):
                group.create_task(self._one(proxy.url, 5))
                await self._begun.acquire()
            self._go_on.set()
        return proxy.peak_megabytes

    async def _one(self, url: str, chunks: int) -> float:
        """Seconds to its first chunk. It must arrive whole."""
        body, started = request_body(stream=True, max_tokens=chunks), time.perf_counter()
        async with self._session.post(f"{url}/chat/completions", data=body) as response:
            text = await response.content.readany()
            seconds = time.perf_counter() - started
            self._begun.release()
            text += await response.read()
        if text.count(b" word") != chunks - 1 or b"[DONE]" not in text:
            raise RuntimeError(f"A stream was damaged: {text[-300:]!r}")
        return seconds
