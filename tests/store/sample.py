"""Writes a sample of the store: a real gateway's, stopped in the middle of a canary stage.

Run `python -m tests.store.sample` once for each new schema, and leave the older samples alone.
"""

import asyncio
import json
import sqlite3
from contextlib import AsyncExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from modelvouch.store.schema import VERSION
from tests.gateway.stage import Stage, until

SAMPLES = Path(__file__).with_name("samples")
REPLY_KEY = "the-key-of-the-replies-in-this-sample"
_GATES = {"errors": "40pp", "pii": "40pp", "latency_p95": "5s", "bias": "off", "bleu": "off"}
_GATES |= {"unrelated": "off", "judge": "off"}  # The endpoints answer with their names.


async def _run(stage):
    async def status():
        return (await stage.admin("GET", "rollout")).json

    async def ask(times):
        for number in range(times):
            await stage.chat(f"订单 {number}？手机 138 0013 8000")

    await stage.open()
    for name in ("orion", "mercury"):
        stage.add(name, max_context=8000, price={"input": 1, "output": 2})
    stage.config["store"] = {"replies": {"keys": [REPLY_KEY], "retention": "36500d"}}
    stage.config["rollout"] = {
        "reference": "orion",
        "candidate": "mercury",
        "requires": [],
        "keep_replies": 0.2,
        "gates": _GATES,
        "stages": [
            {"shadow": {"percent": 100}},
            {"canary": {"percent": 100, "mirror_percent": 100, "hold": "1h"}},
        ],
    }
    await stage.start(health={"enabled": False})
    await stage.admin("POST", "rollout/start", json={})
    for action in ("approve", None):
        await until(lambda: stage.worker.rollouts["default"].state.standing.controller)
        await asyncio.sleep(2)
        await ask(8)
        await asyncio.sleep(3)
        if action:
            await stage.admin("POST", f"rollout/{action}", json={"override": "for a sample"})
    assert (await status())["phase"] == "canary"
    # These are still waiting for the controller when it stops.
    with patch("modelvouch.rollout.controller.take_observations", return_value=[]):
        await ask(3)
        await asyncio.sleep(1)
        await stage.running.aclose()


async def main():
    with TemporaryDirectory() as folder, patch("socket.gethostname", return_value="gateway"):
        async with AsyncExitStack() as stack:
            await _run(stage := Stage(Path(folder), stack))
        with closing(sqlite3.connect(Path(folder, ".modelvouch/gateway.db"))) as database:
            dump = "\n".join(database.iterdump())
    SAMPLES.mkdir(exist_ok=True)
    (SAMPLES / f"{VERSION}.sql").write_text(f"{dump}\n", encoding="utf-8")
    (SAMPLES / f"{VERSION}.json").write_text(f"{json.dumps(stage.config, indent=2)}\n")


if __name__ == "__main__":
    asyncio.run(main())
