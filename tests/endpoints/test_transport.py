"""Odd servers, and keys in what they send back."""

import asyncio
import gzip
import socket

import pytest
from aiohttp import web

KEY = "sk-live/0123+456789"


async def test_keep_alive_bytes_do_not_defeat_the_timeout(script, connect):
    async def trickle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b"\n")
            await asyncio.sleep(0.005)

    script.queue += [trickle] * 2
    assert (await connect(timeout="50ms", retries=0)()).kind == "timeout"
    assert (await connect(deadline="50ms")()).detail == "no reply in 0.05 s"


async def test_a_reply_cut_short_is_retried(script, connect):
    async def cut(request):
        response = web.StreamResponse(headers={"Content-Length": "500"})
        await response.prepare(request)
        await response.write(b'{"choices"')
        request.transport.close()
        return response

    script.queue.append(cut)
    call = connect()
    assert (await call()).text == "Hello"
    assert call.attempts[0].outcome.kind == "disconnected"


async def test_a_closed_port_is_unreachable_and_its_url_keeps_its_key(connect):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        call = connect(base_url=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1?key={KEY}")
        assert (await call()).kind == "unreachable"
    assert "456789" not in repr(call.attempts)


@pytest.mark.parametrize("status", [301, 307])
async def test_a_redirect_is_not_followed(script, connect, status):
    script.fail(status, headers={"Location": f"{script.url}/elsewhere"})
    failure = await connect(api_key=KEY)()
    assert (failure.kind, len(script.requests)) == ("wrong_url", 1)
    assert "redirect" in failure.detail


async def test_the_size_limit_applies_after_decompression(script, connect):
    body = gzip.compress(b" " * 100_000)
    script.queue.append(web.Response(body=body, headers={"Content-Encoding": "gzip"}))
    call = connect(max_reply_bytes=1000)
    assert "max_reply_bytes" in (await call()).detail
    assert (await call()).text == "Hello"


async def test_a_byte_order_mark_and_a_cut_character_are_read(script, connect):
    body = b'\xef\xbb\xbf{"choices": [{"message": {"content": "a\xe9\xb2"}}]}'
    script.queue.append(web.Response(body=body))
    assert (await connect()()).text == "a\ufffd"


async def test_the_query_and_own_headers_are_sent_and_cookies_are_not(script, connect):
    script.fail(500, headers={"Set-Cookie": "backend=1"})
    url = f"{script.url}/?api-version=2026"
    await connect(base_url=url, api_key=KEY, headers={"authorization": "Token mine"})()
    retry = script.requests[1]
    assert retry.path_qs == "/v1/chat/completions?api-version=2026"
    assert (retry.headers.getall("Authorization"), dict(retry.cookies)) == (["Token mine"], {})


async def test_loopback_is_never_sent_through_a_proxy(script, connect, monkeypatch):
    monkeypatch.setenv("http_proxy", script.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    await connect()()
    assert script.requests[0].raw_path == "/v1/chat/completions"


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("place", ["api_key", "header", "query", "password"])
async def test_a_key_that_is_echoed_is_masked(script, connect, place, status):
    async def echo(request):
        seen = f"{request.raw_path} {request.headers.get('Authorization')}"
        seen += f" {request.headers.get('X-Token')}"
        return web.json_response({"error": seen}, status=status, headers={"x-request-id": seen})

    script.queue.append(echo)
    settings = {
        "api_key": {"api_key": KEY},
        "header": {"headers": {"X-Token": KEY}},
        "query": {"base_url": f"{script.url}?key={KEY}"},
        "password": {"base_url": script.url.replace("//", "//ada:pw456789@")},
    }
    call = connect(retries=0, **settings[place])
    assert "[redacted]" in (await call()).detail
    assert "456789" not in repr(call.attempts)
    assert "YWRhOnB3NDU2Nzg5" not in repr(call.attempts)  # the password in Basic form


async def test_an_answer_is_scrubbed_of_other_endpoints_keys_too(script, connect):
    script.answer(f"Use {KEY}.")
    assert (await connect(secrets=[KEY])()).text == "Use [redacted]."


@pytest.mark.parametrize("key", ["none", "anything", "12345678"])
async def test_a_stand_in_key_is_masked_in_errors_but_never_changes_an_answer(script, connect, key):
    script.fail(200, f"Bad key {key}")
    script.answer(f"Say {key}.")
    call = connect(api_key=key)
    assert (await call()).text == f"Say {key}."
    assert call.attempts[0].outcome.detail == "HTTP 200: Bad key [redacted]"
