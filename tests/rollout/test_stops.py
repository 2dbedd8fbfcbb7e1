"""A stop stops, whatever state the config and the store are in."""

import asyncio
import json
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.gateway.process import Served
from tests.gateway.stage import ENDING, OPENING, chunk, fails, hangs, says, streams, until
from tests.rollout.migration import canary

RULES = [{"name": "new", "to": "mercury"}, {"name": "old", "to": "orion"}]


@pytest.fixture
def store(stage):
    return stage.folder / ".modelvouch/gateway.db"


@pytest.mark.parametrize("action", ["pause", "rollback"])
async def test_a_stop_takes_the_candidate_out_of_rules_aliases_and_fallback(
    stage, migration, action
):
    stage.gateway.update(rules=RULES, aliases={"old": "mercury"}, fallback="mercury")
    await migration.begin(canary())
    await migration.act(action)
    models = ("auto", "old", "orion", "mercury")
    assert [await migration.who(model=each) for each in models] == [*["orion"] * 3, "mercury"]


@pytest.mark.parametrize("model", ["auto", "mercury"])
@pytest.mark.parametrize("state", ["hung", "queued", "retrying"])
async def test_a_kill_moves_calls_with_no_output_to_the_reference(stage, migration, state, model):
    stage.clock.sleep = asyncio.sleep
    stage.responders["mercury"] = fails(503, retry_after="20") if state == "retrying" else hangs
    stage.endpoints["mercury"] |= {
        "queue_timeout": 60,
        "concurrency": 1 if state == "queued" else 9,
    }
    stage.gateway["overflow_after"] = 60
    await migration.begin(canary())
    calls = [asyncio.create_task(stage.chat(f"{n}", model=model, stream=n > 1)) for n in range(4)]
    await until(lambda: len(stage.asked["mercury"]) == (1 if state == "queued" else 4))
    assert (await stage.admin("POST", "rollout/kill")).json["phase"] == "killed"
    asked = len(stage.asked["mercury"])
    async with asyncio.timeout(15):
        assert {e.headers["x-routed-endpoint"] for e in await asyncio.gather(*calls)} == {"orion"}
    assert len(stage.asked["mercury"]) == asked


async def test_a_kill_lets_a_stream_finish_and_ends_copies_and_health_checks(stage, migration):
    go_on = asyncio.Event()
    stage.responders["mercury"] = streams(OPENING, chunk("One"), go_on, chunk(" two"), ENDING)
    stage.gateway["rules"] = RULES
    await migration.begin(canary())
    call = asyncio.create_task(stage.stream())
    await until(lambda: stage.worker.status.load.requests and stage.asked["mercury"])
    await asyncio.sleep(0.2)
    await stage.admin("POST", "rollout/kill")
    go_on.set()
    assert (await call).choices[0].message.content == "One two"
    await migration.skip(60)
    await stage.worker.jobs.check_health()
    assert (len(stage.asked["mercury"]), (await stage.send("GET", "/health")).json["status"]) == (
        1,
        "ok",
    )


async def test_only_an_automatic_rollback_is_followed_by_diagnosis(stage, migration):
    await migration.begin(canary())
    status = await migration.act("rollback")
    assert (status["diagnosis"], await migration.copies(100)) == (None, 0)

    await migration.act("start", override="Again")
    stage.responders["mercury"] = says("")
    status = await migration.traffic(20)
    assert status["diagnosis"]["until"] == status["decisions"][-1]["details"]["diagnosing_until"]
    assert await migration.copies(100) > 0
    assert (await migration.act("rollback"))["diagnosis"]["until"] is None
    assert await migration.copies(100) == 0


@pytest.mark.parametrize("form", ["yaml", "json"])
async def test_a_kill_gets_past_a_stray_brace(stage, migration, form):
    stage.config |= {"state_dir": "kept", "store": {"url": "sqlite:///other.db"}}
    await migration.begin(canary())
    await stage.running.aclose()
    as_yaml = "".join(f"{key}: {json.dumps(value)}\n" for key, value in stage.config.items())
    text = as_yaml if form == "yaml" else json.dumps(stage.config)
    stage.save().write_text(text.replace('"listen"', '}"listen"'))
    code, output, said = await migration.command("kill", "--json")
    assert (code, json.loads(output)["phase"], "not valid YAML" in said) == (0, "killed", True)
    shutil.rmtree(stage.folder / "kept/control")  # As on another replica: the store has it too.
    await stage.start()
    assert await migration.who(model="mercury") == "orion"


@pytest.mark.slow
async def test_a_kill_finds_its_gateway_when_nothing_in_the_config_can_be_read(stage, migration):
    stage.config["state_dir"], migration.plan["stages"] = "kept", [canary()]
    await Served(stage).start()
    assert (await migration.command("start"))[0] == 0

    async def is_canary():
        return await migration.who() == "mercury"

    await until(is_canary)
    stage.save().write_text("{{{ state_dir: ???")
    code, output, _ = await migration.command("kill", "--json")
    assert (code, json.loads(output)["phase"]) == (0, "killed")
    assert await migration.who(model="mercury") == "orion"


@pytest.mark.slow
@pytest.mark.parametrize("action", ["kill", "pause"])
async def test_a_stop_takes_effect_while_the_store_is_locked_and_lasts(
    stage, migration, store, action
):
    await migration.begin(canary())
    with closing(sqlite3.connect(store, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        command = asyncio.create_task(migration.command(action, "--json", "--reason", "Now"))
        await until(lambda: stage.worker.rollouts["default"].state.standing.phase != "canary")
        assert not command.done()
        assert await migration.who() == "orion"
        code, output, said = await command
    phase = {"kill": "killed", "pause": "paused"}[action]
    assert (code, json.loads(output)["phase"], "locked" in said) == (0, phase, True)
    status = await migration.restart()
    assert (status["phase"], status["decisions"][-1]["reason"]) == (phase, "Now")
    await migration.act("start" if action == "kill" else "resume", override="Mended")
    assert await migration.who() == "mercury"


async def test_a_kill_outlives_a_restored_backup(stage, migration, store):
    await migration.begin(canary())
    with (
        closing(sqlite3.connect(store)) as live,
        closing(sqlite3.connect(f"{store}.bak")) as backup,
    ):
        live.backup(backup)
    shutil.move(store, f"{store}.old")
    for side in ("-wal", "-shm"):
        shutil.move(f"{store}{side}", f"{store}.old{side}")
    shutil.copy(f"{store}.bak", store)
    assert (await migration.command("kill"))[0] == 0
    assert await migration.who(model="mercury") == "orion"

    await stage.running.aclose()
    for each in store.parent.glob("gateway.db-*"):
        each.unlink()
    shutil.copy(f"{store}.bak", store)
    await stage.start()
    assert await migration.who(model="mercury") == "orion"
    assert (await migration.tick())["phase"] == "killed"


async def test_a_kill_reaches_a_gateway_whose_store_is_commented_out(stage, migration, store):
    stage.config["store"] = {"url": "sqlite:///real.db"}
    await migration.begin(canary())
    del stage.config["store"]
    stage.save()
    code, _, said = await migration.command("kill")
    assert (code, "real.db" in said, store.exists()) == (0, True, False)
    assert await migration.who(model="mercury") == "orion"
    assert (await migration.tick())["phase"] == "killed"


@pytest.mark.slow
@pytest.mark.postgresql
async def test_a_kill_waits_for_replicas_and_names_those_it_cannot_reach(
    stage, migration, postgresql
):
    stage.config["store"] = {"url": postgresql.new_database()}
    migration.plan["stages"], stage.config["state_dir"] = [canary()], "other-machine"
    replica = await Served(stage).start()
    del stage.config["state_dir"]
    shutil.rmtree(stage.folder / ".modelvouch")  # It would lead the command to that machine.
    await migration.begin(canary())
    assert (await migration.command("pause"))[::2] == (0, "Gateway workers that have obeyed: 2.\n")
    await migration.act("resume")

    await asyncio.to_thread(postgresql.stop)
    try:
        code, _, said = await migration.command("kill")
        assert await migration.who(model="mercury") == "orion"
    finally:
        await asyncio.to_thread(postgresql.start)
    assert (code, f"-{replica.process.pid}-" in said) == (4, True)
    stage.port = replica.port

    async def has_obeyed():
        return await migration.who(model="mercury") == "orion"

    await until(has_obeyed)


@pytest.mark.slow
async def test_a_gateway_that_does_not_obey_makes_a_kill_fail(stage, migration):
    migration.plan["stages"] = [canary()]
    served = await Served(stage).start()
    await migration.command("start")
    served.process.send_signal(signal.SIGSTOP)
    code, output, said = await migration.command("kill")
    assert (code, output, f"-{served.process.pid}-" in said) == (4, "", True)


async def test_a_kill_in_a_store_that_no_gateway_ever_used_is_no_success(stage, migration):
    migration.plan["stages"] = [canary()]
    stage.save()
    assert (await migration.command("kill"))[:2] == (4, "")
    assert (await migration.command("start"))[0] == 2


async def test_a_stop_that_is_not_possible_is_refused_and_forgotten(migration):
    migration.plan["stages"] = [canary()]
    await migration.stage.start()
    assert (await migration.command("rollback"))[0] == 2
    await migration.act("start")
    assert await migration.who() == "mercury"


async def make_it_permanent(stage, migration):
    await migration.complete()
    del stage.config["rollout"]
    stage.gateway.update(rules=RULES[:1], aliases={"orion-model": "mercury"})
    await migration.restart()


@pytest.mark.parametrize(("action", "named"), [("rollback", "mercury"), ("kill", "orion")])
async def test_a_stop_moves_the_traffic_of_a_migration_made_permanent(
    stage, migration, action, named
):
    await make_it_permanent(stage, migration)
    stage.responders["mercury"] = hangs
    waiting = asyncio.create_task(migration.who())
    await until(lambda: stage.asked["mercury"])
    assert ((await migration.command(action))[0], await waiting) == (0, "orion")
    stage.responders["mercury"] = says("Fine")
    await migration.restart()
    models = ("auto", "orion-model", "mercury")
    assert [await migration.who(model=each) for each in models] == ["orion", "orion", named]
    assert (await stage.admin("GET", "status")).json["moved"] == {"mercury": "orion"}

    stage.endpoints["mercury"]["model"] = "a-later-model"
    await migration.restart()
    assert await migration.who() == "mercury"


@pytest.mark.parametrize("action", ["pause", "rollback"])
async def test_a_stop_that_cannot_move_the_traffic_fails_and_names_its_routes(
    stage, migration, action, monkeypatch
):
    monkeypatch.setattr("modelvouch.rollout.stopping._SECONDS_TO_OBEY", 1.5)
    await make_it_permanent(stage, migration)
    if action == "rollback":
        del stage.endpoints["orion"]
        await migration.restart()
    said = await migration.act(action, status=503)
    assert "the rule 'new', the alias 'orion-model'" in said


async def test_a_kill_outlives_its_section(stage, migration):
    stage.gateway["rules"] = RULES
    await migration.begin(canary())
    await migration.act("kill")
    del stage.config["rollout"]
    await migration.restart()
    assert await migration.who() == "orion"


async def test_a_reason_that_is_not_utf_8_becomes_clean_text(stage, migration, store):
    await migration.begin(canary())
    code, _, said = await migration.command("pause", "--reason", "ticket 7 暂停".encode("gbk"))
    assert (code, "not UTF-8" in said) == (0, True)
    assert (await migration.tick())["reason"].startswith("ticket 7 ")
    with closing(sqlite3.connect(store)) as file, file:  # as the first release stored it
        file.execute(r"UPDATE decisions SET decision = replace(decision, 'ticket', '\udcd4')")
    export = await stage.admin("GET", "rollout/export")
    assert export.json["decisions"][-1]["reason"].startswith("\ufffd 7")
