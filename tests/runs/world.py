"""Simulated hosts on loopback, with a config that names them, in an empty working folder."""

import json
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import msgspec
import numpy as np

from modelvouch.audit import audit
from modelvouch.runs.evidence import find_evidence
from modelvouch.simulator import Faults, SimulatedHost, serve_in_thread

KEY = "sk-test-Q7w8E9r0T1y2U3i4"
FOREVER = 600  # seconds; a test that waited for this would be seen to hang


class Host(SimulatedHost):
    """Does what `after` holds for a count once it has been asked that many times.

    Its luck depends on the request and on how often that has come, not on the order of arrival.
    """

    def __init__(self, faults, seed):
        super().__init__(faults, seed=seed)
        self.asked, self.after = 0, {}
        self._seed, self._seen = seed, Counter()

    def change(self, **faults):
        self.faults = replace(self.faults, **faults)

    def answer(self, query):
        key = crc32(ascii(query).encode())
        self._seen[key] += 1
        self._random = np.random.default_rng([self._seed, key, self._seen[key]])
        try:
            return super().answer(query)
        finally:
            self.asked += 1
            self.after.pop(self.asked, lambda: None)()


class World:
    def __init__(self, hosts, server):
        self.hosts, self.server, self.endpoints = hosts, server, {}
        # A loose tolerance and short lists of logprobs make an audit a tenth of the work.
        self.config = {
            "endpoints": self.endpoints,
            "audit": {"reference": "reference", "tolerance": 0.2, "methods": ["divergence"]},
        }
        self.add("reference")["extra_body"] = {"logprobs": True, "top_logprobs": 8}

    def add(self, name, **faults):
        """Serve a host under this name, and give its endpoint's settings."""
        self.hosts[name] = Host(Faults(**faults), len(self.hosts))
        self.endpoints[name] = {"base_url": self.server.base_url, "model": name}
        return self.endpoints[name]

    def set_all(self, **settings):
        for endpoint in self.endpoints.values():
            endpoint.update(settings)

    def save(self):
        Path("modelvouch.yaml").write_text(json.dumps(self.config), encoding="utf-8")

    def audit(self, **options):
        return audit(self.config, **{"seed": 1} | options)

    def received(self):
        return Counter(request.model for request in list(self.server.requests))

    @property
    def evidence(self):
        return find_evidence(Path(".modelvouch"), "audit")

    def records(self, kind=None):
        lines = self.evidence.read_bytes().split(b"\n")[:-1]
        return [each for each in map(json.loads, lines) if kind in (None, each["record"])]

    def answered(self):
        """How many replies are recorded for each endpoint and item."""
        sent = self.records("sent")
        good = [sent[each["attempt"]] for each in self.records("outcome") if not each["failure"]]
        return Counter((each["endpoint"], each["item"]) for each in good)


@contextmanager
def open_world(folder, monkeypatch):
    monkeypatch.chdir(folder)
    hosts = {}
    with serve_in_thread(hosts) as server:
        yield World(hosts, server)


def findings(result):
    """What an audit concluded, without what it took. For a result or its JSON."""
    return {
        each["name"]: [each[key] for key in ("verdict", "reason", "findings", "rank", "methods")]
        for each in json.loads(msgspec.json.encode(result))["candidates"]
    }
