"""A gateway on this test's event loop, in front of scripted upstreams on real sockets."""

import asyncio
import json
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import timedelta

import aiohttp
import openai
import sqlalchemy as sa
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from modelvouch.clock import Clock
from modelvouch.config.loading import load_config
from modelvouch.gateway.server.serving import listen, serving
from modelvouch.gateway.server.setup import make_setup
from modelvouch.gateway.server.worker import Worker
from modelvouch.store.schema import ATTEMPTS

USAGE = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
HEAD = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
HANG = object()  # in a stream's script: stay open and silent


def saying(text):
    return [{"role": "user", "content": text}]


def completion(text="Hello", usage=USAGE, **message):
    finish = "tool_calls" if "tool_calls" in message else "stop"
    message = {"role": "assistant", "content": text, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    head = {"id": "c1", "object": "chat.completion", "created": 1, "model": "m"}
    return head | {"choices": [choice], "usage": usage}


def event(document):
    return f"data: {json.dumps(document, ensure_ascii=False)}\n\n".encode()


def chunk(text=None, finish=None, **delta):
    delta |= {} if text is None else {"content": text}
    return event(HEAD | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


OPENING = chunk("", role="assistant")
ENDING = chunk(finish="stop") + event(HEAD | {"choices": [], "usage": USAGE}) + b"data: [DONE]\n\n"


def streams(*script):
    """Bytes are sent apart from each other. A number is a pause, and an event is waited for."""

    async def respond(request, body):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for step in script:
            if isinstance(step, bytes):
                await response.write(step)
                await asyncio.sleep(0.001)
            elif isinstance(step, float):
                await asyncio.sleep(step)
            else:
                await (asyncio.Event() if step is HANG else step).wait()
        return response

    return respond


def replies(document, status=200, **headers):
    async def respond(request, body):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return web.json_response(document, status=status, headers=named)

    return respond


def fails(status=500, message="It broke.", **headers):
    return replies({"error": {"message": message}}, status, **headers)


def says(text):
    async def respond(request, body):
        whole, streamed = replies(completion(text)), streams(OPENING + chunk(text) + ENDING)
        return await (streamed if body.get("stream") else whole)(request, body)

    return respond


async def hangs(request, body):
    await asyncio.Event().wait()


def in_turn(*responders):
    """The last one goes on for ever."""
    left = list(responders)
    return lambda *asked: (left.pop(0) if len(left) > 1 else left[0])(*asked)


async def until(condition):
    async with asyncio.timeout(40):
        while True:
            result = condition()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            await asyncio.sleep(0.01)


class JumpingClock(Clock):
    """Sleeping takes no time, but is remembered and moves the clock."""

    def __init__(self):
        self.ahead, self.slept = 0.0, []

    def now(self):
        return super().now() + timedelta(seconds=self.ahead)

    def monotonic(self):
        return super().monotonic() + self.ahead

    async def sleep(self, seconds):
        self.slept.append(seconds)
        self.ahead += seconds
        await asyncio.sleep(0)


@dataclass
class Asked:
    body: dict
    headers: dict
    hung_up: bool = False
    line: str = ""


@dataclass
class Answer:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def content(self):
        return self.json["choices"][0]["message"]["content"]

    @property
    def code(self):
        assert set(self.json["error"]) == {"message", "type", "param", "code"}
        return self.status, self.json["error"]["code"]


class Stage:
    """By default each endpoint answers with its own name."""

    def __init__(self, folder, stack: AsyncExitStack):
        self.folder, self.stack, self.clock = folder, stack, JumpingClock()
        self.endpoints, self.gateway = {}, {"listen": "127.0.0.1:0"}
        self.config = {"endpoints": self.endpoints, "gateway": self.gateway}
        self.responders, self.asked = {}, defaultdict(list)
        self.pings = defaultdict(lambda: 200)

    async def open(self):
        async def handle(request):
            name = request.path.split("/")[1]
            if request.method == "GET" and request.path.endswith("/models"):
                return web.Response(status=self.pings[name])
            data = await request.content.read()
            is_json = data and "json" in request.content_type
            asked = Asked(json.loads(data) if is_json else data, request.headers)
            asked.line = f"{request.method} {request.raw_path}"
            self.asked[name].append(asked)
            try:
                return await self.responders[name](request, asked.body)
            except (asyncio.CancelledError, ConnectionError):
                asked.hung_up = True
                raise asyncio.CancelledError from None

        server = web.Server(handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        self.stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.upstream_url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        self.http = await self.stack.enter_async_context(session)

    def add(self, name, responder=None, **settings):
        self.responders[name] = responder or says(name)
        url = f"{self.upstream_url}/{name}/v1"
        self.endpoints[name] = {"base_url": url, "model": f"{name}-model", **settings}

    def save(self):
        path = self.folder / "modelvouch.yaml"
        path.write_text(json.dumps(self.config), encoding="utf-8")
        return path

    def setup(self):
        return make_setup(load_config(self.save()))

    async def start(self, **gateway):
        async def reload():
            worker.apply(self.setup())

        self.gateway.update(gateway)
        self.worker = worker = Worker(self.setup(), self.clock, reload)
        worker.database.migrate()
        listener = listen("127.0.0.1:0")
        self.port = listener.getsockname()[1]
        self.running = await self.stack.enter_async_context(AsyncExitStack())
        await self.running.enter_async_context(serving(worker, listener))

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def sdk(self):
        client = openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key="client-key-1234")
        self.stack.push_async_callback(client.close)
        return client

    def counts(self):
        return {name: len(asked) for name, asked in self.asked.items() if asked}

    async def send(self, method, path, **options):
        async with self.http.request(method, self.url + path, **options) as response:
            return Answer(response.status, response.headers, await response.text())

    async def chat(self, text="hi", headers=None, **fields):
        body = {"model": "auto", "messages": saying(text), **fields}
        return await self.send("POST", "/v1/chat/completions", json=body, headers=headers)

    async def stream(self, text="hi", **fields):
        """What the official SDK makes of a stream."""
        asking = {"model": "auto", "messages": saying(text), **fields}
        async with self.sdk.chat.completions.stream(**asking) as stream:
            await stream.until_done()
            return stream.current_completion_snapshot

    async def admin(self, method, path, **options):
        token = {"Authorization": f"Bearer {self.worker.proxy.config.setup.admin_token}"}
        return await self.send(method, f"/admin/{path}", headers=token, **options)

    async def rows(self, table):
        query = sa.select(table).order_by(*table.primary_key)
        return await self.worker.database.run(lambda connection: connection.execute(query).all())

    async def records(self):
        await until(lambda: not self.worker.status.load.requests)
        await self.worker.proxy.accounting.recorder.flush()
        return await self.rows(ATTEMPTS)

    async def metric(self, name, **labels):
        page = await self.send("GET", "/metrics")
        return sum(
            sample.value
            for family in text_string_to_metric_families(page.text)
            for sample in family.samples
            if sample.name == f"modelvouch_{name}" and labels.items() <= sample.labels.items()
        )
