import aiohttp
import pytest
from yarl import URL

from modelvouch.errors import RunError
from modelvouch.simulator import serve_in_thread


def test_a_port_in_use_is_explained_and_is_free_afterwards(host):
    with serve_in_thread({"toy": host}) as first:
        port = URL(first.base_url).port
        with pytest.raises(RunError, match="Choose another port"), serve_in_thread({}, port=port):
            pass
    with serve_in_thread({"toy": host}, port=port) as second:
        assert second.base_url == first.base_url


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/chat/completions", b"{", 400),
        ("/chat/completions", b"[]", 400),
        ("/chat/completions", b"{}", 400),
        ("/messages", b'{"model": "\xff"}', 400),
        ("/elsewhere", b"{}", 404),
    ],
)
async def test_nonsense_is_refused_and_still_labelled(server, path, body, status):
    async with aiohttp.ClientSession() as http:
        reply = await http.post(server.base_url + path, data=body)
    assert (reply.status, reply.headers["x-modelvouch-source"]) == (status, "simulated")
