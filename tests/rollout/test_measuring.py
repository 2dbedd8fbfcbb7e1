"""The gates measure what customers got, by one rule for both sides."""

import asyncio
import tracemalloc
from itertools import count

import pytest

from modelvouch.gateway.proxy.sinks import ReplyBuffer
from modelvouch.guard.detection import Detector
from modelvouch.rollout.sessions import Sessions
from tests.gateway.stage import (
    ENDING,
    OPENING,
    chunk,
    completion,
    fails,
    replies,
    saying,
    says,
    streams,
    until,
)
from tests.rollout.migration import canary, sometimes

SHADOW = {"shadow": {"percent": 100}}
EITHER_STAGE = pytest.mark.parametrize("first", [SHADOW, canary()], ids=["shadow", "canary"])
THINKING = chunk(reasoning_content="Let me think. ") * 8000  # over 1 MiB
LEAK = "他的手机是13957126483"


def thinks_then(text):
    async def respond(request, body):
        whole = replies(completion(text, reasoning_content="Let me think. " * 80_000))
        streamed = streams(OPENING, THINKING, chunk(text), ENDING)
        return await (streamed if body.get("stream") else whole)(request, body)

    return respond


def bills(tokens):
    return replies(completion(usage={"prompt_tokens": 50, "completion_tokens": tokens}))


@EITHER_STAGE
@pytest.mark.parametrize("seeds", [(1, 3), (3, 1)])
async def test_hosts_that_throttle_alike_pass_and_throttling_is_shown_apart(
    stage, migration, first, seeds
):
    for name, seed in zip(("orion", "mercury"), seeds, strict=True):
        stage.responders[name] = sometimes(0.05, fails(429), says("Fine"), seed)
        stage.endpoints[name]["backoff"] = 0.001
    await migration.begin(first)
    status = await migration.traffic(300)
    errors, throttled = status["gates"]["errors"], status["gates"]["throttled"]
    assert (errors["verdict"], errors["reference"], errors["candidate"]) == ("pass", 0, 0)
    assert 0.02 < throttled["reference"] < 0.09 > throttled["candidate"] > 0.02
    assert status["reason"].startswith("Every gate passes")


async def test_a_canary_that_alone_throttles_is_rolled_back(stage, migration):
    stage.responders["mercury"] = sometimes(0.6, fails(429), says("Fine"), 1)
    stage.endpoints["mercury"]["retries"] = 0
    await migration.begin(canary())
    assert (await migration.traffic(120))["reason"] == "These gates failed: throttled."


async def test_a_canary_with_no_room_for_its_traffic_is_not_promoted(stage, migration):
    stage.endpoints["mercury"]["quota"] = {"requests_per_minute": 60}
    await migration.begin(canary(hold=0, approve=True))
    status = await migration.traffic(200)
    assert (status["reason"], status["gates"]["overflow"]["candidate"]) == (
        "Waiting for these gates: overflow.",
        0.7,
    )


@EITHER_STAGE
async def test_long_streams_are_judged_to_their_end(stage, migration, first):
    stage.responders.update(orion=thinks_then("Done."), mercury=thinks_then("Done."))
    await migration.begin(first)
    gates = (await migration.traffic(2, stream=True))["gates"]
    assert [gates["errors"][key] for key in ("samples", "reference", "candidate")] == [2, 0, 0]
    assert gates["agreement"]["candidate"] == 1
    stage.responders.update(orion=says("Done."), mercury=thinks_then(LEAK))
    assert (await migration.traffic(1, stream=True))["reason"] == "These gates failed: leaks."


async def test_an_answer_of_any_length_is_searched_in_bounded_memory():
    kept, piece = ReplyBuffer(Detector()), [chunk("好" * 1000)[6:]] * 20
    tracemalloc.start()
    for _ in range(300):
        await kept.chunks(piece)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    await kept.chunks([chunk(each)[6:] for each in LEAK])
    assert (kept.transcript().numbers, peak < 3 * 2**20 < kept.size / 5) == ({"13957126483"}, True)


@pytest.mark.parametrize(
    "field", [{"user": "shop"}, {"prompt_cache_key": "v1"}, {"headers": {"x-session-id": "x"}}]
)
async def test_one_id_on_every_request_is_split_and_measured(stage, migration, field):
    await migration.begin(canary(percent=25))
    await migration.send(100, **field)
    assert 30 < (await migration.send(200, **field)).count("mercury") < 70
    stage.responders["mercury"] = says("")
    assert (await migration.traffic(160, **field))["phase"] == "rolled_back"


@pytest.mark.parametrize(
    "opening",
    [
        [("system", "You work for a shop."), ("assistant", "How can I help?")],
        [("system", "Answer like this."), ("user", "A sample?"), ("assistant", "A reply.")],
        [(role, f"Example {number}") for number in range(40) for role in ("user", "assistant")],
    ],
    ids=["greeting", "worked example", "forty examples"],
)
@pytest.mark.parametrize("user", [{}, {"user": "shop"}], ids=["no id", "one user"])
async def test_conversations_that_open_alike_are_split_and_each_stays_together(
    migration, opening, user
):
    await migration.begin(canary(percent=10))
    start = [{"role": role, "content": text} for role, text in opening]
    first = [[*start, *saying(f"Where is order {number}?")] for number in range(150)]
    second = [[*each, {"role": "assistant", "content": "Here."}, *saying("OK")] for each in first]
    sides = [
        [await migration.who(messages=each, **user) for each in turn] for turn in (first, second)
    ]
    assert sides[0] == sides[1]
    assert 6 <= sides[0].count("mercury") <= 30


@pytest.mark.parametrize("user", [{}, {"user": "shop"}], ids=["no id", "one user"])
async def test_requests_that_differ_only_in_a_tools_result_are_split(migration, user):
    await migration.begin(canary(percent=50))
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    start, sides = saying("Sum up the ticket."), []
    for number in range(70):
        await migration.who(messages=start, **user)
        result = {"role": "tool", "tool_call_id": "c", "content": f"Ticket {number}"}
        messages = [*start, {"role": "assistant", "tool_calls": [call]}, result]
        sides.append(await migration.who(messages=messages, **user))
    assert 15 < sides[10:].count("mercury") < 45


@pytest.mark.parametrize("user", [{}, {"user": "u"}], ids=["no id", "a user"])
def test_a_long_conversation_with_retries_edits_and_added_context_is_one_session(user):
    sessions, history, places = Sessions(), saying("Plan my trip."), set()
    for turn in range(60):
        history = [*history, {"role": "assistant", "content": f"A{turn}"}]
        for question in (f"Q{turn}", f"Q{turn}", f"Q{turn}, edited", f"Context. Q{turn}"):
            places.add(sessions.of(None, {"messages": history + saying(question), **user}).place)
        history += saying(f"Q{turn}")
    assert len(places) == 1


PICTURE = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]


@pytest.mark.parametrize(
    ("first", "fields", "cause"),
    [
        ({"shadow": {"percent": 1}}, {"messages": saying("A human, please")}, "x-session-id"),
        (SHADOW, {"messages": saying(PICTURE)}, "attachments"),
        (canary(max_context=100), {"messages": saying("字" * 500)}, "max_context"),
    ],
)
async def test_status_says_why_much_traffic_gives_no_pairs(migration, first, fields, cause):
    await migration.begin(first)
    reason = (await migration.traffic(200, **fields))["reason"]
    assert ("200 requests gave no pair" in reason, cause in reason) == (True, True)


@pytest.mark.parametrize(
    ("text", "usage"),
    [
        ("OK", {"total_tokens": 2080, "completion_tokens_details": {"reasoning_tokens": 2000}}),
        ("OK", {"total_tokens": 2080}),
        ("OK", {"completion_tokens_details": {"reasoning_tokens": 2000}}),
        ("word " * 2000, {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}),
    ],
    ids=["reasoning apart", "only in the total", "no total", "zeros"],
)
async def test_tokens_outside_completion_tokens_are_paid_for(stage, migration, text, usage):
    usage = {"prompt_tokens": 50, "completion_tokens": 30} | usage
    stage.responders.update(orion=bills(30), mercury=replies(completion(text, usage=usage)))
    await migration.begin(canary(hold=0))
    cost = (await migration.traffic(60))["gates"]["cost"]
    assert cost["verdict"] == "fail"
    assert cost["candidate"] / cost["reference"] == pytest.approx(26, rel=0.25 * (text != "OK"))


@pytest.mark.parametrize(
    "name",
    [
        *("x-litellm-session-id", "x-litellm-trace-id", "X-Claude-Code-Session-Id", "session-id"),
        *("x-session-affinity", "X-OpenWebUI-Chat-Id", "Helicone-Session-Id"),
        *(".litellm_session_id", ".session_id", ".metadata", ".prompt_cache_key"),
    ],
)
async def test_the_session_ids_of_common_clients_keep_a_session_together(migration, name):
    def naming(session):
        value = {"session_id": session} if name == ".metadata" else session
        return {name[1:]: value} if name[0] == "." else {"headers": {name: session}}

    await migration.begin(canary(percent=50))
    sides = [
        {await migration.who(f"{number} {turn}", **naming(f"s{number}")) for turn in range(3)}
        for number in range(10)
    ]
    assert ({len(each) for each in sides}, set().union(*sides)) == ({1}, {"orion", "mercury"})


async def test_a_user_whose_client_drops_old_turns_stays_on_one_side(migration):
    await migration.begin(canary(percent=50))
    turns = [[*saying(f"Q{n}"), {"role": "assistant", "content": "A"}] for n in range(30)]
    windows = ([*turns[n], *turns[n + 1], turns[n + 2][0]] for n in range(28))
    assert len({await migration.who(messages=each, user="u") for each in windows}) == 1


async def test_a_cheap_token_does_not_hide_a_dear_reply(stage, migration):
    stage.endpoints["mercury"]["price"] = {"input": 0.25, "output": 0.25}
    stage.responders.update(orion=bills(30), mercury=bills(2030))
    del migration.plan["gates"]["cost"]
    await migration.begin(canary(hold=0))
    cost = (await migration.traffic(60))["gates"]["cost"]
    assert (cost["verdict"], cost["candidate"] / cost["reference"]) == ("fail", pytest.approx(6.5))


@pytest.mark.parametrize(("dear_side", "phase"), [("mercury", "canary"), ("orion", "complete")])
async def test_a_few_dear_requests_count_for_what_they_cost(stage, migration, dear_side, phase):
    numbers = count()
    stage.responders.update(orion=bills(50), mercury=bills(50))
    stage.responders[dear_side] = lambda *a: bills(30 if next(numbers) % 5 else 350)(*a)
    del migration.plan["gates"]["cost"]
    await migration.begin(canary(hold=0))
    for _ in range(10):
        status = await migration.traffic(40)
    assert status["phase"] == phase
    if phase == "canary":
        cost = status["gates"]["cost"]
        low, high = cost["interval"]
        assert cost["candidate"] / cost["reference"] - 1 == pytest.approx(0.44)
        assert (low or -1) <= 0.44 <= (high or 1)


@pytest.mark.parametrize("mirror_percent", [100, 1])
async def test_one_long_session_that_always_fails_bars_promotion(stage, migration, mirror_percent):
    def respond(request, body):
        return (fails(400) if "long" in str(body["messages"]) else says("Fine"))(request, body)

    stage.responders["mercury"] = respond
    migration.plan["gates"]["errors"] = "5pp"
    await migration.begin(canary(hold="1h", mirror_percent=mirror_percent))
    for _ in range(10):
        await migration.send(30)
        for _ in range(5):
            await stage.chat("long", headers={"x-session-id": "long"})
    await migration.skip(3600)
    status = await migration.skip(600)
    assert (status["phase"], status["gates"]["all_replies"]["candidate"]) == ("canary", 50 / 350)
    assert status["gates"]["errors"]["verdict"] != "pass" or mirror_percent == 1


async def test_a_rollbacks_figures_are_frozen_and_diagnosis_is_shown_apart(stage, migration):
    stage.responders["mercury"] = sometimes(0.6, says(""), says("Fine"), 1)
    await migration.begin(canary(), keep_replies=1)
    for _ in range(20):
        if (await migration.traffic(10))["phase"] == "rolled_back":
            break
    before = (await stage.admin("GET", "rollout/export")).json
    stage.responders["mercury"] = says("Mended")
    await migration.traffic(200)
    await migration.skip(180)
    after = (await stage.admin("GET", "rollout/export")).json
    for part in ("gates", "history", "samples", "incident"):
        assert after[part] == before[part] != []
    assert after["gates"] == after["decisions"][-1]["gates"]
    diagnosis = after["diagnosis"]
    assert next(e["candidate"] for e in diagnosis["gates"] if e["name"] == "errors") == 0
    assert {each["replies"]["mercury"] for each in diagnosis["samples"]} == {"Mended"}
    assert "diagnosis" in (await migration.command("status"))[1]


async def test_an_archive_holds_no_samples(stage, migration):
    stage.responders["mercury"] = says("A private matter")
    await migration.begin(canary(), keep_replies=1)
    await migration.traffic(3)
    await migration.act("rollback")
    page = stage.folder / ".modelvouch/rollouts/1/report.html"
    await until(page.exists)
    assert not any("private matter" in each.read_text() for each in page.parent.iterdir())
    assert "private matter" in (await stage.admin("GET", "rollout/export")).text


def _second_choice(text):
    reply = completion("Fine")
    reply["choices"].append(completion(text)["choices"][0] | {"index": 1})
    return replies(reply)


@pytest.mark.parametrize("is_complete", [False, True], ids=["canary", "complete"])
@pytest.mark.parametrize(
    ("responder", "gate"),
    [
        (_second_choice(LEAK), "leaks"),
        (replies(completion("Fine", reasoning_content=LEAK)), "leaks"),
        (_second_choice(" "), "unanswered"),
        (replies(completion("", reasoning_content="Hm.")), "unanswered"),
        (says("\u200b \ufeff\u3164"), "unanswered"),
        (sometimes(0.5, says(""), says("Fine"), 1), "unanswered"),
    ],
    ids=[
        "choice leaks",
        "reasoning leaks",
        "choice is blank",
        "only thinks",
        "invisible",
        "half are blank",
    ],
)
async def test_replies_that_are_not_mirrored_are_checked_too(
    stage, migration, responder, gate, is_complete
):
    await (migration.complete() if is_complete else migration.begin(canary(mirror_percent=0.001)))
    stage.responders["mercury"] = responder
    for _ in range(12):
        if (status := await migration.traffic(1 if gate == "leaks" else 20))[
            "phase"
        ] == "rolled_back":
            break
    assert status["reason"] == f"These gates failed: {gate}."
    assert gate != "leaks" or migration.met() == 1


async def test_a_clock_that_was_hours_fast_blinds_nothing_for_long(stage, migration):
    stage.clock.ahead = 8 * 3600
    await migration.begin(canary())
    await migration.traffic(5)
    stage.worker.rollouts["default"].control.resign = lambda: asyncio.sleep(
        0
    )  # It dies holding its lease.
    await stage.running.aclose()
    stage.clock.ahead = 0
    await stage.start()
    status = await migration.tick()
    assert (set(await migration.send(5)), status["controller"]) == ({"orion"}, None)
    health = (await stage.send("GET", "/health")).json
    assert (health["status"], health["unmeasured"]) == ("degraded", status["unmeasured"])
    await stage.worker.jobs.tidy()
    assert await stage.metric("rollout_unmeasured", reason="controller") == 1

    stage.clock.ahead += 5
    await migration.tick()
    status = await migration.traffic(40)
    assert (status["unmeasured"], status["gates"]["errors"]["samples"]) == (None, 45)
    assert status["seconds_left"] == pytest.approx(86_400, abs=60)


async def test_a_canary_whose_budget_is_spent_gets_no_customers(stage, migration):
    await migration.begin(canary(), budget={"daily_cost": 50e-6})
    await migration.traffic(5)
    await stage.worker.jobs.share_quotas()
    assert "daily_cost" in (await migration.tick())["unmeasured"]
    assert set(await migration.send(5)) == {"orion"}


async def test_a_candidate_that_is_first_in_the_rules_gets_only_its_stages_share(stage, migration):
    stage.gateway["rules"] = [{"name": "new", "to": "mercury"}, {"name": "old", "to": "orion"}]
    await migration.begin(canary(percent=30))
    share = (await migration.send(100)).count("mercury")
    assert 15 < share == (await migration.tick())["gates"]["errors"]["samples"] < 45


async def test_a_canary_with_no_percent_opens_in_steps(migration):
    stages = [{"canary": {"max_context": each, "hold": 0}} for each in (2000, "max")]
    await migration.begin(*stages)
    shares = {}
    while (status := await migration.tick())["stage"] == 1:
        shares.setdefault(status["percent"], []).extend(await migration.send(60))
    seen = {step: sides.count("mercury") / len(sides) for step, sides in shares.items()}
    assert seen == {5: pytest.approx(0.05, abs=0.03), 25: pytest.approx(0.25, abs=0.08), 100: 1}

    assert (status["percent"], set(await migration.send(20))) == (5, {"mercury"})
    long = [await migration.who(f"{number}{'字' * 3000}") for number in range(40)]
    assert long.count("mercury") < 8


async def test_a_canary_that_looks_worse_stays_at_its_first_step(stage, migration):
    stage.responders["mercury"] = sometimes(0.05, says(""), says("Fine"), 1)
    migration.plan["gates"]["errors"] = "0.5pp"
    await migration.begin("canary")
    sessions = (f"s{number}" for number in count())
    inside = (e for e in sessions if Sessions().of(e, {"messages": saying("hi")}).place < 5)
    for _ in range(250):
        await stage.chat(headers={"x-session-id": next(inside)})
    status = await migration.tick()
    assert (status["percent"], status["gates"]["errors"]["samples"]) == (5, 250)


async def test_status_estimates_the_time_left(stage, migration):
    migration.plan["gates"]["errors"] = "1pp"
    await migration.begin({"shadow": {"percent": 100}}, canary())
    await migration.send(100)
    status = await migration.skip(3600)
    assert 3 < status["stage_seconds_left"] / 3600 < 5  # About 470 pairs are needed.
    assert status["seconds_left"] == pytest.approx(status["stage_seconds_left"] + 86_400)
    assert "needs about 4 hours more" in (await stage.admin("GET", "view")).text
