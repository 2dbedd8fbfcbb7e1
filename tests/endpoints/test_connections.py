"""A host that closes a kept connection under a request has not failed."""

import asyncio
import re
import socket
import struct

import pytest

from modelvouch.config.settings import Endpoint
from modelvouch.endpoints import connections
from modelvouch.endpoints.transport import NETWORK_ERRORS, Response, Transport

OK = b"HTTP/1.1 200 OK\r\nKeep-Alive: timeout=5\r\nContent-Length: 2\r\n\r\nok"


async def sent(transport):
    return isinstance(await transport.send(transport.chat_path, {}, 10), Response)


async def relayed(transport):
    try:
        async with await transport.open_chat(b"{}", {}) as response:
            return await response.content.read() == b"ok"
    except NETWORK_ERRORS:
        return False


@pytest.fixture(params=[sent, relayed])
def play(request):
    """Whether each call was answered, and how many requests came, when the host acts as listed."""

    async def played(calls, *acts):
        left = list(acts)

        async def serve(reader, writer):
            act = "answer"
            while act == "answer" and await reader.read(1):
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
                act = left.pop(0)
                writer.write({"answer": OK, "cut": OK[:-1]}.get(act, b""))
                if act == "reset":
                    own = writer.get_extra_info("socket")
                    own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            writer.close()

        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            transport = Transport(Endpoint(base_url=url, model="m"), {}, ())
            answered = [await request.param(transport) for _ in range(calls)]
            await transport.close()
        return answered, len(acts) - len(left)

    return played


@pytest.mark.parametrize("act", ["close", "reset"])
async def test_a_request_that_meets_the_close_of_a_kept_connection_is_answered(play, act):
    assert await play(3, "answer", act, "answer", act, "answer") == ([True] * 3, 5)


async def test_a_new_connection_that_is_dropped_is_the_hosts_failure(play):
    assert await play(1, "close", "answer") == ([False], 1)
    assert await play(2, "answer", "close", "close", "answer") == ([True, False], 3)


async def test_a_reply_that_had_begun_is_not_asked_for_again(play):
    assert await play(2, "answer", "cut", "answer") == ([True, False], 2)


async def test_a_connection_that_closes_late_is_the_hosts_failure(play, monkeypatch):
    monkeypatch.setattr(connections, "monotonic", iter(range(0, 100, 2)).__next__)
    assert await play(2, "answer", "close", "answer") == ([True, False], 2)
