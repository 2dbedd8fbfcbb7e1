import pytest

from modelvouch.simulator import Faults, SimulatedHost, serve_in_thread
from tests.audit.score.logs import Desk


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hosts = {"truth": SimulatedHost(Faults(prompt_logprobs=True)), "host": SimulatedHost(seed=1)}
    with serve_in_thread(hosts) as server:
        yield Desk(tmp_path, server, hosts)
