"""A stage with a rollout on it, which a test moves along tick by tick."""

import asyncio
import sys
from copy import copy, deepcopy
from datetime import datetime
from itertools import count, islice
from random import Random

from modelvouch.gateway.rollouts.leak_check import ask_again_if_due
from modelvouch.gateway.server.reloading import notice_changes
from modelvouch.rollout.repository import LockedRollout
from modelvouch.rollout.sessions import Sessions
from tests.gateway.stage import saying, says, until

PRICE = {"input": 1, "output": 1}
# Margins that 40 pairs can settle.
WIDE = dict.fromkeys(("errors", "pii", "refusals", "tool_calls"), "20pp") | {"cost": "100%"}
WIDE |= dict.fromkeys(("latency_p95", "bleu", "bias"), "off")
# The two endpoints answer with their own names, which these would rightly object to.
ON_ANSWERS = ("cut_off", "loops", "thinking", "language", "unrelated", "json_replies")
ON_ANSWERS += ("judge", "disagreement")
WIDE |= dict.fromkeys(ON_ANSWERS, "off")


def sometimes(share, odd, usual, seed):
    """The odd responder answers this share of requests."""
    random = Random(seed)
    return lambda *asked: (odd if random.random() < share else usual)(*asked)


def canary(**settings):
    return {"canary": {"percent": 100, "mirror_percent": 100, "hold": "24h", **settings}}


def slow(seconds):
    async def respond(request, body):
        await asyncio.sleep(seconds)
        return await says("slow")(request, body)

    return respond


class Migration:
    name = "default"

    def __init__(self, stage):
        self.stage, self._numbers = stage, count()
        stage.add("orion", price=PRICE)
        stage.add("mercury", price=PRICE, max_context=8000)
        names = {"reference": "orion", "candidate": "mercury"}
        self.plan = stage.config["rollout"] = {**names, "requires": [], "gates": dict(WIDE)}

    def named(self, name, **settings):
        """Another rollout on the same stage. The first one's section goes."""
        other = copy(self)
        other.name, other.plan = name, deepcopy(self.plan) | {"stages": [canary()]} | settings
        self.stage.config.pop("rollout", None)
        self.stage.config.setdefault("rollouts", {})[name] = other.plan
        return other

    async def begin(self, *stages, **settings):
        self.plan.update(stages=list(stages), **settings)
        await self.stage.start()
        await self.act("start")

    async def act(self, name, status=200, **body):
        answer = await self.stage.admin("POST", f"rollout/{name}?name={self.name}", json=body)
        assert answer.status == status, answer.text
        await self.tick()
        return answer.json if status == 200 else answer.json["error"]["message"]

    async def tick(self, *, wait=True):
        """The status, once the copies have ended and the controller has counted them."""
        await until(lambda: not (wait and self.stage.worker.proxy.tasks))
        control = self.stage.worker.rollouts[self.name].control
        steps = control.take_stop_orders, control.follow, control.lead
        jobs = self.stage.worker.jobs
        for step in (*steps, jobs.write_records, jobs.write_counts):
            await step()
        status = (await self.stage.admin("GET", f"rollout?name={self.name}")).json
        return status | {"gates": {each["name"]: each for each in status["gates"]}}

    async def skip(self, seconds):
        """As if a controller had been there throughout."""

        def keep_the_lease(connection):
            ledger = LockedRollout(connection, 0, self.name)
            ledger.standing.lease += seconds
            if ledger.standing.id:
                ledger.save()

        await self.tick()
        await self.stage.worker.database.run(keep_the_lease)
        self.stage.clock.ahead += seconds
        await self.tick()
        return await self.tick()

    async def ask_again(self):
        """About a leak, once the reference's pause and the gateway's are over."""
        await self.skip(25)
        rollout = self.stage.worker.rollouts[self.name]
        await ask_again_if_due(rollout.state, rollout.mirror)
        return await self.tick()

    async def go_to(self, moment):
        await self.skip(0)
        self.stage.clock.ahead += (
            datetime.fromisoformat(moment) - self.stage.clock.now()
        ).total_seconds()
        return await self.tick()

    async def send(self, requests, **fields):
        """Each in a session of its own. Returns who answered."""
        answers = []
        for start in range(0, requests, 20):
            texts = [f"hi {next(self._numbers)}" for _ in range(min(20, requests - start))]
            answers += await asyncio.gather(*(self.stage.chat(each, **fields) for each in texts))
        assert {each.status for each in answers} == {200}
        return [each.headers["x-routed-endpoint"] for each in answers]

    async def send_within(self, percent, requests, make=lambda n: {"messages": saying(f"q {n}")}):
        """Only requests that a stage of this share takes."""
        sessions, bodies = Sessions(), map(make, self._numbers)
        taken = (each for each in bodies if sessions.of(None, each).place < percent)
        for _ in range(requests // 4):
            await asyncio.gather(*(self.stage.chat(**each) for each in islice(taken, 4)))
        return await self.tick()

    async def traffic(self, requests, **fields):
        await self.send(requests, **fields)
        return await self.tick()

    async def until_phase(self, phase):
        """For when some calls may never end."""

        async def reached():
            return (status := await self.tick(wait=False))["phase"] == phase and status

        return await until(reached)

    async def complete(self):
        await self.begin(canary(mirror_percent=10))
        assert (await self.act("approve", override="Test"))["phase"] == "complete"

    async def restart(self):
        """With the config as it is now, as `modelvouch serve` would."""
        await self.stage.running.aclose()
        notice_changes(self.stage.setup(), starting=True)
        await self.stage.start()
        return await self.tick()

    async def who(self, text="hi", **fields):
        return (await self.stage.chat(text, **fields)).headers.get("x-routed-endpoint")

    def met(self):
        """How many customers' requests have reached the candidate."""
        live = (e for e in self.stage.asked["mercury"] if "x-modelvouch-mode" not in e.headers)
        return len({each.headers["x-request-id"] for each in live})

    async def command(self, *words):
        """`modelvouch rollout …` as a process: its exit code, its output and its messages."""
        config = self.stage.folder / "modelvouch.yaml"
        arguments = (sys.executable, "-m", "modelvouch", "rollout", *words, "--config", config)
        process = await asyncio.create_subprocess_exec(*arguments, stdout=-1, stderr=-1)
        output, errors = await process.communicate()
        return process.returncode, output.decode(), errors.decode()

    async def copies(self, requests=1, **fields):
        """How many more requests the candidate gets."""
        before = len(self.stage.asked["mercury"])
        await self.traffic(requests, **fields)
        return len(self.stage.asked["mercury"]) - before
