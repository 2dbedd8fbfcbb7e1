"""Logs that simulated hosts really wrote, and audits of them through a simulated reference."""

import json
from datetime import UTC, datetime, timedelta

from modelvouch.audit.run import audit
from modelvouch.simulator import Faults, SimulatedHost
from modelvouch.simulator.openai_chat import OpenAIChat

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
HONEST = {"jitter": 0.06}
THINKS = {"thinking": "forced", "thinking_obeys": True}


def rows(count, *, faults=HONEST, host="a.example", day=0, seed=0, prompt="Ticket {}", **fields):
    server, protocol = SimulatedHost(Faults(**faults), seed=seed), OpenAIChat()
    for n in range(count):
        messages = [{"role": "user", "content": prompt.format(f"{seed}-{day}-{n}")}]
        request = {"model": "toy", "messages": messages, "max_tokens": 64} | fields
        yield {
            "url": f"https://{host}/v1/chat/completions",
            "timestamp": (MONDAY + timedelta(days=day, seconds=n)).isoformat(),
            "request": request,
            "response": protocol.write_answer(
                server.answer(protocol.read_query(request, {})), "toy"
            ),
        }


class Desk:
    def __init__(self, folder, server, hosts):
        self.folder, self.server, self.hosts = folder, server, hosts
        self.log = folder / "log.jsonl"
        self.config = {
            "state_dir": str(folder / "state"),
            "endpoints": {"truth": self.endpoint("truth")},
            "audit": {"reference": "truth"},
        }

    def endpoint(self, name):
        return {"base_url": self.server.base_url, "model": name}

    def write(self, *parts):
        self.log.write_text("".join(f"{json.dumps(row)}\n" for part in parts for row in part))

    def audit(self, *parts, **options):
        if parts:
            self.write(*parts)
        self.result = audit(config=self.config, traffic=self.log, **{"seed": 1} | options)
        return {each.name: each for each in self.result.candidates}

    def judge(self, *parts, **options):
        [candidate] = self.audit(*parts, **options).values()
        return candidate

    @property
    def evidence(self):
        return self.folder / "state" / "runs" / self.result.run / "evidence.jsonl"
