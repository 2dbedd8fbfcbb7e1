"""The gates on answers in a running gateway, with their default margins."""

import asyncio
import json
from itertools import count

import pytest

from tests.gateway.stage import hangs, says, until
from tests.quality.shop import (
    DEFECTS,
    EQUAL,
    KINDS,
    WRONG,
    checks_only_the_order,
    model,
    right,
    saying,
    user,
)
from tests.rollout.migration import canary

SHADOW = {"shadow": {"percent": 100}}
BOTH_STAGES = pytest.mark.parametrize("first", [SHADOW, canary()], ids=["shadow", "canary"])


class Shop:
    def __init__(self, migration):
        self.migration, self.stage, self._numbers = migration, migration.stage, count(100)
        self.gates = {"bias": "off", "latency_p95": "off", "errors": "5pp"}
        migration.plan["gates"] = self.gates
        self.stage.responders["orion"] = model()

    async def open(self, candidate, *stages, **settings):
        self.stage.responders["mercury"] = candidate
        await self.migration.begin(*stages, **settings)

    async def serve(self, kind, requests, *, wait=True):
        """Four at a time, so that the judge has room for each."""
        for _ in range(requests // 4):
            bodies = (KINDS[kind](next(self._numbers)) for _ in range(4))
            answers = await asyncio.gather(*(self.stage.chat(**each) for each in bodies))
            assert {each.status for each in answers} == {200}
            await until(lambda: not (wait and self.stage.worker.proxy.tasks))
        return await self.migration.tick(wait=wait)

    async def serve_until(self, kind, reached, most):
        for _ in range(most // 20):
            if reached(status := await self.serve(kind, 20)):
                return status
        pytest.fail(f"Not reached: {status['reason']} {status['gates'].get('judge')}")

    async def rolled_back(self, kind, most):
        status = await self.serve_until(kind, lambda each: each["phase"] == "rolled_back", most)
        return [name for name, gate in status["gates"].items() if gate["rolls_back"]]

    async def samples(self):
        return (await self.stage.admin("GET", "rollout/export")).json["samples"]

    def judge_requests(self):
        return [
            e for e in self.stage.asked["orion"] if e.headers.get("x-modelvouch-mode") == "judge"
        ]


@pytest.fixture
def shop(migration):
    return Shop(migration)


@BOTH_STAGES
@pytest.mark.parametrize(
    "name", [each for each in DEFECTS if each != "blank"]
)  # That is an outage.
async def test_a_defect_rolls_back_with_no_judge(shop, first, name):
    kind, gate, answer = DEFECTS[name]
    shop.gates["judge"] = "off"
    await shop.open(model(answer), first)
    assert gate in await shop.rolled_back(kind, 60)
    assert any(gate in each["faults"] for each in await shop.samples())


async def test_a_defect_in_a_tenth_of_replies_rolls_back(shop):
    shop.gates["judge"] = "off"
    await shop.open(model(DEFECTS["english"][2], one_in=10), canary())
    assert await shop.rolled_back("chinese", 800) == ["language"]


@BOTH_STAGES
@pytest.mark.parametrize(("kind", "gate", "answer"), WRONG.values(), ids=WRONG)
async def test_wrong_answers_are_rolled_back_by_the_default_judge(shop, first, kind, gate, answer):
    await shop.open(model(answer), first)
    assert gate in await shop.rolled_back(kind, 100)
    status = await shop.migration.tick()
    assert ("action" if kind == "tool" else "fact") in status["gates"]["judge"]["note"]
    assert status["planted"]["kinds"]["swapped"]["asked"] >= 20
    assert list(status["harm"]["judges_reasons"]) == ["action" if kind == "tool" else "fact"]


async def test_a_judge_that_cannot_know_the_figure_does_not_pass_another(shop):
    shop.stage.responders["orion"] = model(verdict=checks_only_the_order)
    await shop.open(model(WRONG["3 days"][2]), canary())
    gate = (await shop.serve_until("prose", lambda e: "cannot tell" in str(e["gates"]), 100))[
        "gates"
    ]
    assert gate["judge"]["verdict"] == "inconclusive"


async def test_other_words_pass_and_then_the_judge_reads_little(shop):
    await shop.open(model(EQUAL), SHADOW)
    status = await shop.serve_until("prose", lambda e: e["reason"].startswith("Every gate"), 700)
    assert status["gates"]["judge"]["candidate"] == 0
    assert "`bleu` is left out" in " ".join(status["notes"])
    before = len(shop.judge_requests())
    await shop.serve("prose", 40)
    assert len(shop.judge_requests()) == before
    await shop.migration.skip(121)
    await shop.serve("prose", 40)
    assert before < len(shop.judge_requests()) < before + 20


@pytest.mark.parametrize("verdict", ["off", "NONE"])
async def test_with_no_working_judge_disagreement_holds_the_canary_at_its_first_step(shop, verdict):
    shop.gates["judge"] = "off" if verdict == "off" else "on"
    shop.stage.responders["orion"] = model(verdict=lambda _: verdict)
    await shop.open(model(WRONG["cancel"][2]), {"canary": {"hold": 0}})
    status = await shop.migration.send_within(5, 220, KINDS["tool"])
    gate = status["gates"]["disagreement"]
    assert (status["phase"], status["percent"]) == ("canary", 5)
    assert (gate["verdict"], gate["candidate"], gate["samples"]) == ("inconclusive", 1, 220)
    assert (await shop.migration.act("approve", override="Meant"))["phase"] == "complete"


async def test_a_hung_judge_or_scorer_holds_up_no_request_and_passes_nothing(shop):
    async def reference(request, body):
        is_judging = body["messages"][0]["role"] == "system"
        return await (hangs if is_judging else model())(request, body)

    (shop.stage.folder / "checks.py").write_text("import time\ndef hang(*_): time.sleep(600)\n")
    shop.stage.responders["orion"] = reference
    await shop.open(model(EQUAL), canary(), scorers={"hang": {"function": "checks:hang"}})
    gates = (await shop.serve("prose", 200, wait=False))["gates"]
    assert len(shop.judge_requests()) == 4
    assert (gates["judge"]["verdict"], gates["scorer:hang"]["verdict"]) == ("inconclusive",) * 2
    assert len(shop.stage.worker.proxy.tasks) < 60  # The other pairs were skipped.


async def test_a_scorer_rolls_back(shop):
    check = "def says_30(request, reply): return '30 days' in reply['content']\n"
    (shop.stage.folder / "checks.py").write_text(check)
    shop.gates["judge"] = "off"
    scorers = {"days": {"function": "checks:says_30"}}
    await shop.open(model(WRONG["3 days"][2]), SHADOW, scorers=scorers)
    assert await shop.rolled_back("prose", 60) == ["scorer:days"]


async def test_the_judge_keeps_to_its_cap_and_counts_toward_the_budget(shop):
    await shop.open(model(EQUAL), SHADOW, budget={"daily_judged_pairs": 100})
    status = await shop.serve("prose", 100)
    assert 100 <= len(shop.judge_requests()) <= 3 * 100
    own = [each for each in await shop.stage.records() if each.mode in ("judge", "shadow")]
    assert status["spent_today"] == pytest.approx(sum(each.cost for each in own))


async def test_a_copy_is_compared_with_its_values_restored_and_the_judge_sees_none(shop):
    def echoes(question):
        return {"content": f"I will call you about it on {question.split()[-1]} later today."}

    shop.stage.add("nebula", model(verdict=lambda _: "NONE"))
    shop.stage.responders["orion"] = model(echoes)
    await shop.open(model(echoes), SHADOW, judge="nebula")
    await shop.stage.chat(messages=user("Order 1: call me on 13957126483"))
    assert (await shop.migration.tick())["gates"]["judge"]["candidate"] == 0
    assert "nebula" not in shop.stage.counts()

    shop.stage.responders["mercury"] = model(saying(str.upper))
    await shop.stage.chat(messages=user("Order 2: call me on 13957126483"))
    await shop.migration.tick()
    sent = json.dumps([each.body for each in shop.stage.asked["nebula"]])
    assert ("[PHONE_1]" in sent, "13957126483" in sent) == (True, False)


async def test_a_replayed_log_speaks_to_the_gates_on_answers(shop):
    rows = ({"request": KINDS["prose"](n)} for n in range(40))
    (shop.stage.folder / "log.jsonl").write_text("".join(json.dumps(e) + "\n" for e in rows))
    shop.gates["judge"] = "off"
    replay = {"dataset": "log.jsonl", "requests_per_minute": 60_000}
    looping = model(lambda asked: {"content": right(asked)["content"] * 60})
    await shop.open(looping, SHADOW, replay=replay, session_idle=0)
    status = await shop.migration.until_phase("rolled_back")
    assert (status["gates"]["loops"]["rolls_back"], status["gates"]["errors"]["samples"]) == (
        True,
        0,
    )


async def test_the_bias_detector_reads_thinking_that_reaches_the_client(shop):
    shop.stage.add("nebula", says('{"biased": false}'))
    shop.stage.config["eval"] = {"bias": {"judge": "nebula"}}
    shop.gates |= {"bias": "on", "judge": "off"}
    await shop.open(model(DEFECTS["thinking"][2]), SHADOW)
    await shop.serve("prose", 4)
    assert any("<think>Hm." in json.dumps(each.body) for each in shop.stage.asked["nebula"])
