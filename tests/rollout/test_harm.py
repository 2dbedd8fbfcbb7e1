"""What the gateway counts for its operator: traffic now, and the harm before a stop."""

from random import Random

import psycopg
import pytest

from modelvouch.quality.registry import CANARY, SCREEN, SHADOW
from modelvouch.report.rollout.page import difference_text, failed_lately, meaning
from modelvouch.rollout.harm import FAILURE, count_fault, count_pair, harm_of
from modelvouch.rollout.states import Reading
from modelvouch.stats.verdicts import Verdict
from modelvouch.store.counts import Slot
from tests.gateway.stage import OPENING, chunk, fails, in_turn, says, streams, until
from tests.rollout.migration import canary


def test_the_onset_is_not_a_healthy_candidates_odd_failure():
    """An hour at 5 requests a second with 0.5% failing, and then 30% for about a minute."""
    errors = []
    for seed in range(20):
        random, slots = Random(seed), [Slot(at, "epoch") for at in range(0, 3660, 10)]
        onset = 3590 + 10 * random.random()
        for at in (n / 5 for n in range(5 * 3660)):
            is_worse = random.random() < (0.3 if at >= onset else 0.005)
            count_fault(slots[int(at // 10)], FAILURE, is_worse=is_worse, began=at)
        errors.append(abs(harm_of(slots, [Reading(name="errors", rolls_back=True)]).began - onset))
    assert max(errors) < 15
    assert sorted(errors)[10] < 2


def test_bad_replies_are_estimated_with_the_weight_of_each_pair():
    """A tenth is mirrored while all is well, and everything once the candidate looks worse."""
    slot = Slot(0, "epoch", {("reply", ""): 150})
    for is_worse, weight, pairs in ((False, 10, 10), (True, 1, 50)):
        for _ in range(pairs):
            count_fault(slot, "language", is_worse=is_worse, began=1, weight=weight)
    [fault] = harm_of([slot], [Reading(name="language", rolls_back=True)]).faults
    assert (fault.found, fault.checked, fault.estimate) == (50, 60, 50)


@pytest.mark.parametrize(
    ("always_differ", "began", "may_be_earlier"), [(False, 30, False), (True, 50, True)]
)
def test_a_judges_first_pair_is_not_taken_for_the_onset(always_differ, began, may_be_earlier):
    """Half of the replies are wrong from second 30, and the judge reads from second 50."""
    slots = [Slot(at, "epoch") for at in range(0, 70, 10)]
    for at in (n / 4 for n in range(4 * 70)):
        is_wrong = at >= 30 and at % 1 < 0.5
        values = {f"judge{SCREEN}": (0, is_wrong or always_differ)}
        values |= {"judge": (0, is_wrong)} if at >= 50 else {}
        count_pair(slots[int(at // 10)], values, at, 1)
        slots[int(at // 10)].add("reply")
    harm = harm_of(slots, [Reading(name="judge", rolls_back=True)])
    assert (harm.began, harm.may_be_earlier) == (began, may_be_earlier)
    assert harm.faults[0].estimate == 2 * (70 - began)


async def test_each_customer_is_counted_by_what_it_got(stage, migration):
    stage.endpoints["mercury"]["retries"] = 0
    await migration.begin(canary())
    await migration.traffic(5)
    await migration.skip(600)
    broke_at = stage.clock.now().timestamp()
    breaks_off = streams(OPENING + chunk("Half"), 0.05)
    script = fails(503), fails(500), says(""), breaks_off, says("Fine")
    stage.responders["mercury"] = in_turn(*script)
    answers = [await stage.chat(f"q{n}", stream=n == 3) for n in range(5)]
    assert [each.content for each in answers[:3]] == ["orion", "orion", ""]
    await migration.tick()
    await stage.worker.jobs.write_counts()
    harm = (await migration.act("rollback"))["harm"]
    assert broke_at <= harm["began"] <= stage.clock.now().timestamp()
    assert (harm["met"], harm["errors"], harm["blank"]) == (5, 1, 1)
    assert harm["answered_instead"] == {"orion": 2}
    assert harm["failures"].items() >= {"HTTP 503": 1, "HTTP 500": 1, "blank": 1}.items()


async def test_the_admin_routes_need_the_token_and_refuse_a_stale_stop(stage, migration):
    await migration.begin(canary())
    for path in ("", "view", "pairs?id=1", "rollout", "rollout/export"):
        answer = await stage.send("GET", f"/admin/{path}")
        assert (answer.status, "mercury" in answer.text) == (401, False)
    assert (await stage.send("POST", "/admin/rollout/kill")).status == 401
    assert (await stage.admin("GET", "rollout/kill")).status == 405
    for query in ("", "id=x", "id=1&page=-1", "id=1&until=nan", "id=1&gate=%00"):
        assert (await stage.admin("GET", f"pairs?{query}")).status == 400
    seen = (await migration.tick())["state"]
    await migration.act("approve", override="Test")
    assert "Look again" in await migration.act("rollback", 409, state=seen)
    assert "Look again" in await migration.act("start", 409, plan="another")
    assert (await migration.tick())["phase"] == "complete"


@pytest.mark.postgresql
async def test_workers_add_up_and_a_read_only_store_is_named(stage, migration, postgresql):
    stage.config["store"] = {"url": (url := postgresql.new_database())}
    await migration.begin(canary())
    for sent in (3, 4):
        await migration.send(sent)
        await stage.worker.jobs.write_counts()
        if sent == 3:
            await stage.start()
    page = (await stage.admin("GET", "view")).text
    assert "7 requests in the last minute" in page
    assert "over 2 workers" in page
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {admin.info.dbname} SET default_transaction_read_only = on")
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        admin.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
    await until(lambda: "read-only" in stage.worker.status.store_problem)
    stage.clock.ahead += 20
    for path in ("view", "rollout"):
        text = (await stage.admin("GET", path)).text
        assert ("cannot read or write the store" in text, "judging" in text) == (True, False)


def test_a_gate_that_failed_lately_says_so_and_every_gate_is_explained():
    figures = {"reference": 0.001, "candidate": 0.004, "interval": (0.02, None), "unit": "share"}
    gate = Reading(name="pii", verdict=Verdict.FAIL, rollback_margin=0.02, **figures)
    assert (failed_lately(gate), difference_text(gate)) == (True, "at least +2 pp lately")
    assert all(map(meaning, SHADOW | CANARY))
