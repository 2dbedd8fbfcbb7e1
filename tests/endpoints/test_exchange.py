"""Posting without aiohttp's session must do what the session did."""

import asyncio
import gzip
import re
from contextlib import asynccontextmanager

import aiohttp
import pytest
from yarl import URL

from modelvouch.endpoints.exchange import Poster

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@asynccontextmanager
async def posting(answer, *, reads=True, proxy_user=None):
    """A poster, and the heads of the requests on each connection that its host accepted."""
    seen, writers = [], []

    async def serve(reader, writer):
        writers.append(writer)
        seen.append(heads := [])
        while not heads or (reads and await reader.read(1)):
            heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
            if reads:
                await reader.readexactly(int(re.search(r"Content-Length: (\d+)", heads[-1])[1]))
            writer.write(answer)

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    proxy = proxy_user and f"http://{proxy_user}@{address}"
    async with aiohttp.TCPConnector() as connector:
        yield Poster(connector, URL(f"http://{address}/v1?a=b"), {"X-Own": "1"}, proxy), seen
    for each in (*writers, server):
        each.close()


async def said(poster, data=b"{}", **more):
    async with await poster.post(data, more) as response:
        return response.status, await response.content.read()


async def test_a_connection_is_used_again_with_only_that_requests_headers():
    async with posting(OK) as (poster, seen):
        assert await said(poster, **{"x-own": "2", "x-once": "3"}) == (200, b"ok")
        assert await said(poster, b"[1, 2]") == (200, b"ok")
    [[first, second]] = seen
    assert first.startswith("POST /v1?a=b HTTP/1.1\r\n")
    assert re.findall("(?i)x-o.*", first) == ["X-Own: 1\r", "x-once: 3\r"]
    assert "x-once" not in second


async def test_a_reply_that_is_left_unread_is_not_given_to_the_next_request():
    async with posting(OK.replace(b": 2", b": 9")) as (poster, seen):
        for _ in range(2):
            async with await poster.post(b"{}", {}) as response:
                assert await response.content.readany() == b"ok"
    assert list(map(len, seen)) == [1, 1]


async def test_interim_answers_are_passed_over_and_compression_is_undone():
    body = gzip.compress(b"ok")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(body)
    async with posting(b"HTTP/1.1 103 Early Hints\r\n\r\n" + head + body) as (poster, _):
        assert await said(poster) == (200, b"ok")


async def test_a_host_may_refuse_a_body_that_it_has_not_read():
    async with posting(OK.replace(b"200", b"413"), reads=False) as (poster, seen):
        assert [await said(poster, bytes(2**25)) for _ in range(2)] == [(413, b"ok")] * 2
    assert len(seen) == 2


async def test_a_proxy_gets_the_whole_url_and_its_own_password_every_time():
    async with posting(OK, proxy_user="me:pw") as (poster, seen):
        assert [await said(poster) for _ in range(2)] == [(200, b"ok")] * 2
    for head in seen[0]:
        assert re.match(r"P?OST http://127\.0\.0\.1:\d+/v1\?a=b ", head)
        assert "Proxy-Authorization: Basic bWU6cHc=" in head


async def test_a_header_cannot_hold_a_line_break():
    async with posting(OK) as (poster, _):
        with pytest.raises(ValueError, match="control character"):
            await said(poster, note="a\r\nb: c")
