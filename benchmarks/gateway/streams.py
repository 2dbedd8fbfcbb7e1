"""Streams through a proxy: as fast as it can relay them, and at the pace of a model."""

import asyncio
import json
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median

import aiohttp
from aiohttp import web

from benchmarks.gateway.load import chunk, request_body, wrk
from benchmarks.gateway.proxies import Running

OPEN_STREAMS = 2000
_FIRST = chunk({"role": "assistant", "content": "It"})
_WORDS = [chunk({"content": f" word{n}"}) for n in range(200)]
_LAST = chunk({}, "stop") + b"data: [DONE]\n\n"
WHOLE_STREAM = b"".join([_FIRST, *_WORDS[1:], _LAST]).decode()
_PACED_STREAMS, _PAUSE_SECONDS = 100, 0.02


def chunks_a_second(proxy: Running, seconds: int) -> float:
    """In front of nginx, which answers with `WHOLE_STREAM` at once."""
    body = request_body(stream=True, model=proxy.model)
    return wrk(proxy, body, 50, seconds).per_second * len(_WORDS)


class Streams:
    """This process is both their upstream and their client, at a pace that it can keep."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/v1"

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "GET":
            return web.json_response({})
        asked = json.loads(await request.read())
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(_FIRST)
        await self._go_on.wait()
        for word in _WORDS[1 : asked.get("max_tokens", 1)]:
            await response.write(word)
            await asyncio.sleep(_PAUSE_SECONDS)
        await response.write_eof(_LAST)
        return response

    async def measure(self, start: Callable, *, crowd: bool) -> tuple[float, float, float | None]:
        """Ms added before a first chunk, µs of CPU a chunk, and MB with many streams."""
        runner = web.ServerRunner(web.Server(self._serve, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, self._listener.dup(), backlog=4096).start()
        self._go_on, self._begun = asyncio.Event(), asyncio.Semaphore(0)
        self._go_on.set()
        with ExitStack() as stack:  # A proxy may ask its upstream things as it starts.
            proxy = await asyncio.to_thread(stack.enter_context, start(self.url))
            figures = await self._measure(proxy, crowd)
        await runner.cleanup()
        return figures

    async def _measure(self, proxy: Running, crowd: bool) -> tuple[float, float, float | None]:
        self._model = proxy.model
        headers = proxy.headers | {"Content-Type": "application/json"}
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector, headers=headers) as self._session:
            pairs = [
                (await self._one(proxy.url, 1), await self._one(self.url, 1)) for _ in range(60)
            ]
            added = 1000 * median(through - direct for through, direct in pairs[10:])
            before = proxy.cpu_seconds
            await asyncio.gather(*(self._one(proxy.url, 200) for _ in range(_PACED_STREAMS)))
            cost = 1e6 * (proxy.cpu_seconds - before) / (200 * _PACED_STREAMS)
            megabytes = await self._crowd(proxy) if crowd else None
        return added, cost, megabytes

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
        body = request_body(stream=True, max_tokens=chunks, model=self._model)
        started = time.perf_counter()
        async with self._session.post(f"{url}/chat/completions", data=body) as response:
            text = await response.content.readany()
            seconds = time.perf_counter() - started
            self._begun.release()
            text += await response.read()
        if text.count(b" word") != chunks - 1 or b"[DONE]" not in text:
            raise RuntimeError(f"A stream was damaged: {text[-300:]!r}")
        return seconds
