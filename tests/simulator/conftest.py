import openai
import pytest

from modelvouch.simulator import SimulatedHost, serve


@pytest.fixture
def host():
    return SimulatedHost()


@pytest.fixture
async def server(host):
    async with serve({"toy": host}) as running:
        yield running


@pytest.fixture
async def client(server):
    async with openai.AsyncOpenAI(base_url=server.base_url, api_key="key", max_retries=0) as sdk:
        yield sdk
