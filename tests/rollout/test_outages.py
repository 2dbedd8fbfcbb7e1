"""A candidate that stops answering meets few customers, and a reference that stops loses none."""

import asyncio

import pytest

from tests.gateway.stage import HANG, OPENING, chunk, fails, hangs, replies, says, streams, until
from tests.rollout.migration import canary, slow, sometimes

FAULTS = {
    "dead": fails(503),
    "refuses": fails(400),
    "blank": says(""),
    "hung": hangs,
    "stalls": streams(OPENING, chunk("Well"), HANG),
}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("modelvouch.rollout.states.Standing.patience", 1.5)


@pytest.mark.parametrize("at_once", [1, 150], ids=["one by one", "flood"])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("mirror_percent", [10, 100])
async def test_at_most_twenty_customers_meet_a_candidate_that_does_not_answer(
    stage, migration, impatient, fault, at_once, mirror_percent
):
    stage.endpoints["mercury"]["backoff"] = 0.001
    await migration.begin(canary(mirror_percent=mirror_percent))
    await migration.traffic(40)
    stage.responders["mercury"], calls = FAULTS[fault], []
    while (await migration.tick(wait=False))["phase"] == "canary":
        assert len(calls) < 3000
        numbers = range(len(calls), len(calls) + at_once)
        calls += [asyncio.create_task(stage.chat(f"{n}", stream=True)) for n in numbers]
        await asyncio.wait(calls[-at_once:], timeout=0.05 if at_once == 1 else 1.0)
    assert migration.met() - 40 <= 20
    if fault == "stalls":  # Their output has begun, so they cannot be moved.
        for call in calls:
            call.cancel()
    else:
        assert {each.status for each in await asyncio.gather(*calls)} == {200}


async def test_at_most_twenty_customers_meet_a_hung_candidate_after_completion(
    stage, migration, impatient
):
    await migration.complete()
    stage.responders["mercury"] = hangs
    calls = [asyncio.create_task(stage.chat(f"{number}")) for number in range(60)]
    await migration.until_phase("rolled_back")
    assert ({each.content for each in await asyncio.gather(*calls)}, migration.met()) == (
        {"orion"},
        20,
    )


async def test_a_burst_after_completion_is_answered_though_the_reference_has_gone(stage, migration):
    stage.gateway["overflow_after"] = 0.01
    await migration.complete()
    stage.responders.update(orion=fails(404), mercury=slow(0.3))
    answers = await asyncio.gather(*(stage.chat(f"{number}") for number in range(60)))
    assert {each.content for each in answers} == {"slow"}


async def test_at_most_twenty_customers_meet_a_candidate_that_only_throttles(stage, migration):
    stage.responders["mercury"] = fails(429)
    stage.endpoints["mercury"]["retries"] = 0
    await migration.begin(canary(mirror_percent=30))
    for _ in range(20):
        if (status := await migration.traffic(20))["phase"] != "canary":
            break
    assert (status["reason"], migration.met()) == ("These gates failed: throttled.", 20)


async def test_a_candidate_that_throttled_for_a_while_gets_customers_again(stage, migration):
    stage.responders["mercury"] = fails(429)
    stage.endpoints["mercury"]["retries"] = 0
    await migration.begin(canary(mirror_percent=1))
    await migration.traffic(40)
    stage.responders["mercury"] = says("Fine")
    await migration.skip(11)
    for _ in range(2):
        await migration.traffic(1)
    assert set(await migration.send(10)) == {"mercury"}


async def test_a_hung_candidate_is_rolled_back_though_its_customers_hang_up(stage, migration):
    stage.responders["mercury"] = hangs
    await migration.begin(canary(mirror_percent=1))
    calls = [asyncio.create_task(stage.chat(f"{number}")) for number in range(20)]
    await asyncio.wait(calls, timeout=2)
    for call in calls:
        call.cancel()
    await migration.until_phase("rolled_back")


async def test_a_dead_candidate_is_rolled_back_on_one_sessions_requests(stage, migration):
    stage.responders["mercury"] = says("")
    await migration.begin(canary())
    for _ in range(15):
        status = await migration.traffic(1, headers={"x-session-id": "only"})
    assert status["phase"] == "rolled_back"


async def test_one_session_that_fails_again_and_again_is_no_outage(stage, migration):
    def respond(request, body):
        return says("" if "odd" in str(body["messages"]) else "Fine")(request, body)

    stage.responders["mercury"] = respond
    await migration.begin(canary())
    for _ in range(30):
        await stage.chat("odd", headers={"x-session-id": "odd"})
        status = await migration.tick()
    assert (status["phase"], set(await migration.send(5))) == ("canary", {"mercury"})


async def test_models_that_are_both_slow_are_not_taken_for_hung(stage, migration, impatient):
    stage.responders.update(orion=slow(2.0), mercury=slow(2.0))
    await migration.begin(canary(mirror_percent=10))
    assert set(await migration.send(20)) == {"mercury"}
    assert (await migration.tick())["phase"] == "canary"


async def test_a_burst_reaches_a_candidate_that_answers(stage, migration):
    stage.gateway["overflow_after"] = 30
    await migration.begin(canary())
    answers = await asyncio.gather(*(stage.chat(f"{number}") for number in range(100)))
    assert {each.content for each in answers} == {"mercury"}


@pytest.mark.parametrize("share", [0.7, 1.0])
async def test_a_canary_outlives_an_outage_of_both_endpoints(stage, migration, share):
    for seed, name in enumerate(("orion", "mercury")):
        stage.responders[name] = sometimes(share, fails(), says(name), seed)
        stage.endpoints[name]["backoff"] = 0.001
    await migration.begin(canary())
    for _ in range(10):
        await asyncio.gather(*(stage.chat(f"{number}") for number in range(20)))
        await migration.skip(3)
    stage.responders.update(orion=says("orion"), mercury=says("mercury"))
    for _ in range(4):
        await asyncio.gather(*(stage.chat(f"{number}") for number in range(20)))
        status = await migration.skip(11)
    assert (status["phase"], set(await migration.send(20))) == ("canary", {"mercury"})


RETIRED = {"error": {"message": "Retired.", "code": "model_decommissioned"}}


@pytest.mark.parametrize("gone", [fails(404), fails(410), fails(503), replies(RETIRED, 400)])
async def test_customers_are_answered_when_the_old_model_is_switched_off(stage, migration, gone):
    stage.endpoints["orion"]["backoff"] = 0.001
    await migration.begin(canary(percent=10))
    stage.responders["orion"] = gone
    assert set(await migration.send(60, model="orion-model")) == {"mercury"}
    await migration.act("pause")
    assert await migration.who() == "mercury"
    await migration.act("rollback")
    assert (await stage.chat()).status >= 500


async def test_no_customer_gets_a_candidate_that_has_only_been_shadowed(stage, migration):
    await migration.begin({"shadow": {"percent": 100}})
    stage.responders["orion"] = fails(404)
    assert ((await stage.chat()).status, migration.met()) == (502, 0)


async def test_an_edited_prompt_after_completion_strands_no_customer(stage, migration):
    migration.plan["stages"] = [{"shadow": {"percent": 100}}, canary()]
    await migration.begin(*migration.plan["stages"])
    for _ in range(2):
        await migration.act("approve", override="Test")
    stage.responders["orion"] = fails(404)
    stage.endpoints["mercury"]["system_prompt"] = "Be brief."
    assert (await migration.restart())["phase"] == "paused"
    assert set(await migration.send(20)) == {"mercury"}
    assert (await migration.act("resume"))["phase"] == "shadow"
    assert set(await migration.send(20)) == {"mercury"}


@pytest.mark.parametrize("gone", [fails(404), hangs])
async def test_a_leak_after_completion_does_not_roll_back_to_a_model_that_has_gone(
    stage, migration, impatient, gone
):
    await migration.complete()
    stage.responders.update(orion=gone, mercury=says("他的手机是13957126483"))
    status = await migration.traffic(3)
    assert (status["phase"], status["decisions"][-1]["event"]) == ("complete", "leak")


async def test_a_finished_candidate_that_dies_in_the_rules_is_rolled_back(stage, migration):
    stage.gateway["rules"] = [{"name": "default", "to": "mercury"}]
    await migration.complete()
    stage.responders["mercury"] = fails(404)
    assert set(await migration.send(40)) == {"orion"}
    assert (await migration.tick())["phase"] == "rolled_back"


@pytest.mark.parametrize("model", ["auto", "orion", "orion-model"])
@pytest.mark.parametrize("way", ["aliases", "rules", "nothing", "old endpoint deleted"])
async def test_a_finished_migration_outlives_its_section(stage, migration, way, model):
    await migration.complete()
    del stage.config["rollout"]
    if way in ("aliases", "rules"):
        stage.gateway["rules"] = [{"name": "default", "to": "mercury"}]
    if way == "aliases":
        stage.gateway["aliases"] = {"orion": "mercury", "orion-model": "mercury"}
        stage.config["state_dir"] = "elsewhere"  # They need nothing from the store.
    if way == "old endpoint deleted":
        del stage.endpoints["orion"]
    await stage.running.aclose()
    await stage.start()
    assert await migration.who(model=model) == "mercury"


async def test_an_alias_or_a_rollback_leads_back_to_the_old_model(stage, migration):
    await migration.complete()
    del stage.config["rollout"]
    stage.gateway["aliases"] = {"orion": "orion", "gpt-old": "mercury"}
    await migration.restart()
    assert "gpt-old" in (await stage.send("GET", "/v1/models")).text
    models = ("orion", "orion-model", "gpt-old")
    assert [await migration.who(model=each) for each in models] == ["orion", "mercury", "mercury"]
    await migration.act("rollback")
    await until(lambda: not stage.worker.rollouts["default"].state.standing.moves)
    assert await migration.who(model="orion-model") == "orion"
