"""A new prompt, or new parameters, on the same model."""

import pytest

from modelvouch.config.loading import load_config
from modelvouch.rollout.plan import make_plan
from modelvouch.wire.chat import instructed
from tests.gateway.stage import saying, says
from tests.rollout.migration import canary

OLD = [{"role": "system", "content": "Be thorough."}, *saying("hi")]
PHONE = "186 1273 4590"


@pytest.fixture
def terse(stage, migration):
    """It is listed first, and repeats the last line of its prompt."""
    orion = stage.endpoints.pop("orion")
    stage.endpoints["terse"] = orion | {"replace_system_prompt": "Be brief.", "max_context": 8000}
    stage.endpoints["orion"], migration.plan["candidate"] = orion, "terse"
    del stage.endpoints["mercury"]
    stage.responders["orion"] = lambda r, body: says(body["messages"][0]["content"])(r, body)
    return stage.endpoints["terse"]


async def said(stage):
    return (await stage.chat(model="orion-model", messages=OLD)).content


@pytest.mark.parametrize(
    "change", [{"replace_system_prompt": "Be kind."}, {"extra_body": {"temperature": 0.2}}]
)
async def test_a_rollback_bars_that_prompt_and_not_the_next(stage, migration, terse, change):
    await migration.begin(canary())
    assert await said(stage) == "Be brief."
    await migration.act("rollback")
    assert await said(stage) == "Be thorough."
    first = dict(terse)
    terse.update(change)
    await migration.restart()
    assert await said(stage) == "Be thorough."
    await migration.act("start")
    assert await said(stage) == terse["replace_system_prompt"]
    await migration.act("rollback")
    stage.endpoints["terse"] = first
    await migration.restart()
    assert "rolled back" in await migration.act("start", 409)
    del stage.config["rollout"]
    await migration.restart()
    assert await said(stage) == "Be thorough."


async def test_editing_the_prompt_of_a_finished_rollout_pauses_it(stage, migration, terse):
    await migration.complete()
    terse["replace_system_prompt"] = "Untested."
    assert (await migration.restart())["phase"] == "paused"
    assert await said(stage) == "Be thorough."


async def test_a_number_that_the_new_prompt_gives_is_no_leak(stage, migration, terse):
    terse["replace_system_prompt"] = f"客服电话 {PHONE}"
    migration.plan["gates"]["pii"] = "off"
    await migration.begin(canary())
    status = await migration.traffic(20)
    assert (status["phase"], status["gates"]["leaks"]["verdict"]) == ("canary", "pass")
    assert PHONE in await said(stage)


@pytest.mark.parametrize(
    ("change", "is_audited"),
    [
        ({"replace_system_prompt": "Be brief."}, False),
        ({"extra_body": {"temperature": 0.2}}, False),
        ({"extra_body": {"provider": {"only": ["other"]}}}, True),
        ({"base_url": "http://127.0.0.1:8/v1", "replace_system_prompt": "Be brief."}, True),
    ],
)
def test_fidelity_needs_two_hosts(change, is_audited):
    one = {"base_url": "http://127.0.0.1:9/v1", "model": "m"}
    rollout = {"reference": "a", "candidate": "b", "stages": ["shadow"], "fidelity": {}}
    plan = make_plan(load_config({"endpoints": {"a": one, "b": one | change}, "rollout": rollout}))
    assert bool(plan.settings.fidelity) == is_audited
    assert any("`fidelity` is left out" in each for each in plan.notes) != is_audited


def test_only_the_first_system_message_is_replaced_and_its_cache_mark_stays():
    mark = {"cache_control": {"type": "ephemeral"}}
    rest = [{"role": "system", "content": "Retrieved facts."}, *saying("hi")]
    first = {"role": "developer", "content": [{"type": "text", "text": "Old."} | mark]}
    new = {"role": "developer", "content": [{"type": "text", "text": "New."} | mark]}
    assert instructed([first, *rest], "", "New.") == [new, *rest]
    assert instructed(saying("hi"), "More.", "New.")[0]["content"] == "New.\n\nMore."
