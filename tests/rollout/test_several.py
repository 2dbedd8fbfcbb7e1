"""Several rollouts at once, each for its own clients or models."""

import asyncio
import json
from itertools import count

import pytest

from modelvouch.config.loading import load_config
from modelvouch.errors import InputError
from modelvouch.rollout.control_files import ControlFiles
from tests.gateway.process import Served
from tests.gateway.stage import fails, replies, until
from tests.rollout.migration import PRICE, canary

KEYS = {name: f"{name}-key-1234" for name in ("shop", "desk", "blog")}
TOKEN = "admin-token-1234"


def key(client):
    return {"Authorization": f"Bearer {KEYS[client]}"}


@pytest.fixture
def both(stage, migration):
    """The shop and the desk each move from orion to mercury."""
    stage.gateway["keys"] = KEYS
    return [migration.named(name, clients=[name]) for name in ("shop", "desk")]


async def who(stage, **fields):
    """Who answers the shop, the desk and the blog."""
    answers = [await stage.chat(headers=key(each), **fields) for each in KEYS]
    return " ".join(each.content for each in answers)


async def gauge(stage, name, **labels):
    for each in stage.worker.rollouts:
        await each.prepare()
    stage.http.headers.update(key("blog"))
    try:
        return await stage.metric(name, **labels)
    finally:
        stage.http.headers.clear()


async def test_each_has_its_own_traffic_evidence_stop_and_messages(stage, both):
    shop, desk = both
    stage.add("hook", replies({}))
    del stage.endpoints["hook"]
    desk.plan["webhook"] = f"{stage.upstream_url}/hook/"
    await stage.start()
    await shop.act("start")
    assert await who(stage) == "mercury orion orion"
    await desk.act("start")
    await shop.send(20, headers=key("shop"))
    await desk.send(6, headers=key("desk"))
    statuses = [await each.tick() for each in both]
    assert [(e["id"], e["name"], e["gates"]["errors"]["samples"]) for e in statuses] == [
        (1, "shop", 21),
        (2, "desk", 6),
    ]

    await desk.act("kill")
    assert await who(stage) == "mercury orion orion"
    assert await who(stage, model="mercury") == "mercury orion mercury"
    assert (await shop.tick())["phase"] == "canary"
    files = [ControlFiles(stage.folder / ".modelvouch", each.name).orders() for each in both]
    assert list(map(len, files)) == [0, 1]
    for name, phase in (("shop", "canary"), ("desk", "killed")):
        assert await gauge(stage, "rollout_phase", rollout=name, phase=phase) == 1
    await until(lambda: len(stage.asked["hook"]) == 2)
    assert all("rollout 2 (desk)" in json.dumps(each.body) for each in stage.asked["hook"])


async def test_one_spends_its_budget_and_the_other_goes_on(stage, both):
    both[0].plan["budget"] = {"daily_cost": 1e-6}
    await stage.start()
    for each in both:
        await each.act("start")
        await each.traffic(3, headers=key(each.name))
    assert await who(stage) == "orion mercury orion"
    await stage.worker.jobs.share_quotas()
    assert [bool((await each.tick())["unmeasured"]) for each in both] == [True, False]


async def test_a_scope_of_models(stage, migration):
    stage.add("venus", price=PRICE, max_context=8000)
    stage.gateway["aliases"] = {"chat": "orion", "code": "orion"}
    rollouts = [
        migration.named("chat", models="chat"),
        migration.named("code", models="code, auto", candidate="venus"),
    ]
    await stage.start()
    for each in rollouts:
        await each.act("start")
    answers = [await migration.who(model=each) for each in ("chat", "code", "auto", "orion")]
    assert answers == ["mercury", "venus", "venus", "orion"]


async def test_reloads_add_and_remove_one_and_what_it_did_lasts_for_its_clients(stage, both):
    shop, desk = both
    del stage.config["rollouts"]["desk"]
    await shop.begin(canary())
    await shop.act("approve", override="Test")
    stage.config["rollouts"] = {"desk": desk.plan}
    await stage.admin("POST", "reload")
    assert await who(stage) == "mercury orion orion"
    assert await gauge(stage, "rollout_phase", rollout="shop") == 0
    await stage.admin("POST", "rollout/start")
    await until(lambda: stage.worker.rollouts["desk"].state.is_controller)  # by its own jobs
    assert await who(stage) == "mercury mercury orion"

    await desk.act("rollback")
    stage.config["rollouts"], stage.gateway["rules"] = {}, [{"name": "all", "to": "mercury"}]
    await desk.restart()
    assert await who(stage) == "mercury orion mercury"
    assert await who(stage, model="orion") == "mercury orion orion"
    moved = (await stage.admin("GET", "status")).json["rollouts"]
    assert {name: each["moved"] for name, each in moved.items()} == {
        "shop": {"orion": "mercury"},
        "desk": {"mercury": "orion"},
    }


async def test_a_new_name_does_not_lift_a_rollback_but_an_override_does(stage, migration):
    await migration.begin(canary())
    await migration.act("rollback", reason="Bad.")
    renamed = migration.named("again")
    await stage.admin("POST", "reload")
    assert "rolled back: Bad." in await renamed.act("start", 409)
    await renamed.act("start", override="Mended")
    await renamed.act("approve", override="Test")
    stage.config["rollouts"] = {}
    await renamed.restart()
    assert await migration.who() == "mercury"


async def test_a_finished_rollout_is_not_widened_to_clients_that_it_never_measured(stage, both):
    shop = both[0]
    await shop.begin(canary())
    await shop.act("approve", override="Test")
    shop.plan["clients"] = ["shop", "blog"]
    assert (await shop.restart())["phase"] == "paused"
    assert await who(stage) == "orion orion orion"


async def test_feedback_goes_to_the_rollout_of_its_request(stage, both):
    for each, metric in zip(both, ("bought", "solved"), strict=True):
        each.plan |= {"feedback": {metric: "5pp"}, "stages": [canary(percent=50)]}
    await stage.start()
    for each in both:
        await each.act("start")
    await stage.chat(headers=key("desk") | {"x-request-id": "r1"})
    await both[1].tick()

    async def rate(metric):
        body = {"request_id": "r1", "metric": metric, "value": True}
        return await stage.send("POST", "/v1/feedback", json=body, headers=key("desk"))

    assert (await rate("bought")).status == 400
    assert (await rate("solved")).json["counted"]
    gates = [(await each.tick())["gates"] for each in both]
    rated = [sum(e["samples"] for n, e in each.items() if "feedback" in n) for each in gates]
    assert rated == [0, 1]


def test_commands_take_a_name_even_with_a_broken_config(run, tmp_path):
    endpoints = {e: {"base_url": "http://127.0.0.1:9/v1", "model": e} for e in ("a", "b", "c", "d")}
    shared = {"requires": [], "stages": ["shadow"]}
    rollouts = {
        "shop": shared | {"reference": "a", "candidate": "b"},
        "客服": shared | {"reference": "c", "candidate": "d"},
    }
    path = tmp_path / "modelvouch.yaml"
    path.write_text(json.dumps({"endpoints": endpoints, "rollouts": rollouts}))

    def rollout(*words):
        return run("rollout", *words, "--config", str(path))

    for action in ("start", "kill", "export"):
        refused = rollout(action)
        assert (refused.exit_code, "shop, 客服. Give --name" in refused.stderr) == (2, True)
    assert "'shop'" in rollout("kill", "--name", "shpo").stderr
    assert "No rollout is named" in rollout("kill", "--name", "../shop").stderr
    for name in rollouts:
        assert json.loads(rollout("start", "--name", name, "--json").stdout)["name"] == name
    assert json.loads(rollout("export", "--name", "shop", "--json").stdout)["id"] == 1
    assert all(each in rollout("status").stdout for each in ("1 (shop)", "2 (客服)"))
    path.write_text("rollouts: [")
    assert rollout("kill").exit_code == 2
    assert json.loads(rollout("kill", "--name", "客服", "--json").stdout)["phase"] == "killed"


@pytest.mark.parametrize(
    ("one", "other", "problem"),
    [
        ({}, {"clients": "desk"}, "requests of 'desk' for the endpoint 'a'"),
        ({"clients": "shop, desk"}, {"clients": "desk", "candidate": "c"}, "of 'desk'"),
        ({"models": "x, y"}, {"models": "y"}, "for the model 'y'"),
        ({"clients": "shop"}, {"models": "a"}, "overlap"),
        ({}, {"reference": "b", "candidate": "c"}, "the endpoint 'b'"),
        ({}, {"reference": "c", "candidate": "d"}, "the model 'auto'"),
        ({"clients": "shpo"}, {"clients": "desk"}, "clients has 'shpo'.*'shop'"),
        ({"models": "a"}, {"reference": "c", "candidate": "d"}, None),
        ({"clients": "shop", "models": "a"}, {"clients": "desk", "models": "a"}, None),
    ],
)
def test_scopes_may_not_overlap(one, other, problem):
    sides = {"reference": "a", "candidate": "b"}
    rules = [{"name": "short", "max_context": 9, "to": "c"}, {"name": "rest", "to": "a"}]
    config = {"gateway": {"keys": KEYS, "rules": rules}}
    config["rollouts"] = {"one": sides | one, "other": sides | other}
    if problem:
        with pytest.raises(InputError, match=problem):
            load_config(config)
    else:
        assert len(load_config(config).settings.named_rollouts) == 2


@pytest.mark.parametrize("names", [("../up", "b"), ("shop", "Shop"), ("default", "b")])
def test_names_that_would_clash_are_refused(names):
    pairs = [{"reference": f"{n}", "candidate": f"new {n}"} for n in range(3)]
    with pytest.raises(InputError, match=r"64 letters|letter case|short for"):
        load_config({"rollout": pairs[2], "rollouts": dict(zip(names, pairs, strict=False))})


@pytest.mark.postgresql
async def test_on_two_workers_one_completes_while_another_is_rolled_back(stage, both, postgresql):
    stage.add("venus", fails(500), price=PRICE, max_context=8000)
    stage.config["store"] = {"url": postgresql.new_database()}
    stage.gateway |= {"admin_token": TOKEN, "health": {"enabled": False}}
    both[0].plan["stages"], both[1].plan["candidate"] = [canary(hold=0)], "venus"
    await Served(stage).start("--workers", "2")
    answers, numbers = {name: [] for name in KEYS}, count()

    async def admin(method, path, name):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return (await stage.send(method, f"/admin/{path}?name={name}", headers=headers)).json

    async def have_ended():
        for name, got in answers.items():
            headers = key(name) | {"Connection": "close"}  # so that both workers get some
            got += await asyncio.gather(*(stage.chat(f"{next(numbers)}", headers) for _ in "ab"))
        await asyncio.sleep(0.05)
        phases = [(await admin("GET", "rollout", each.name))["phase"] for each in both]
        return phases == ["complete", "rolled_back"]

    started = await asyncio.gather(*(admin("POST", "rollout/start", each.name) for each in both))
    assert {each["id"] for each in started} == {1, 2}
    await until(have_ended)
    assert {each.status for got in answers.values() for each in got} == {200}
    assert {each.content for each in answers["desk"] + answers["blog"]} == {"orion"}
    assert await who(stage) == "mercury orion orion"
    await until(lambda: len(list(stage.folder.glob(".modelvouch/rollouts/*/rollout.json"))) == 2)
    killed = await admin("POST", "rollout/kill", "shop")  # It answers once both have obeyed.
    assert (killed["phase"], await who(stage)) == ("killed", "orion orion orion")
