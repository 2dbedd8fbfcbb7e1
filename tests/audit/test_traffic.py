"""Faults that show only while a host thinks, samples, uses tools or runs long."""

import asyncio
import json
from pathlib import Path
from random import Random

import pytest

from benchmarks.simulation.asker import LocalAsker
from benchmarks.traffic import FAITHFUL, FAULTY, HOST, HYBRID, THINKER, audit, check_of, kinds
from modelvouch.audit.methods.checks import thinking
from modelvouch.audit.methods.checks.case import CheckContext
from modelvouch.audit.run import rebuild
from modelvouch.audit.watch.history import read_history
from modelvouch.config.capabilities import Manner
from modelvouch.config.loading import load_config
from modelvouch.probe.subject import Subject
from modelvouch.probe.tasks import TOOLS, tool_task
from modelvouch.rollout.gates.fidelity import audit_if_due
from modelvouch.rollout.plan import make_plan
from modelvouch.rollout.states import Standing
from modelvouch.wire.chat import Reply, Usage


@pytest.fixture
def hosts(world):
    del world.endpoints["reference"]["extra_body"]
    world.config["audit"] = {"reference": "reference", "max_context": 500}
    return world


def outcomes(result):
    return {e.name: (e.verdict, *{each.kind for each in e.findings}) for e in result.candidates}


@pytest.mark.slow
@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case.title)
def test_a_default_audit_fails_the_host_with_the_right_finding(case):
    done = audit(case, seed=1)
    assert (done.verdicts[HOST], kinds(done)) == ("fail", {case.kind})
    assert check_of(done, case.check).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("case", FAITHFUL, ids=lambda case: case.title)
def test_a_default_audit_passes_a_faithful_host(case):
    done = audit(case, seed=1)
    assert done.verdicts[HOST] == "pass"
    assert case.model or done.requests[HOST] <= 250
    matched = "two-sample" in done.judgements and done.judgements["two-sample"].results[HOST]
    assert not matched or matched.details["temperature"] == (0.6 if case.reference else 1)


def test_a_hybrid_is_audited_while_it_thinks_and_the_search_for_its_switch_is_no_error(hosts):
    model = HYBRID | {"thinking_tokens": 200, "wants_reasoning_back": True}
    hosts.hosts["reference"].change(**model)
    hosts.add("honest", **model)
    hosts.add("brief", **model | {"thinking_tokens": 20})
    result = hosts.audit()
    assert outcomes(result) == {"honest": ("pass",), "brief": ("fail", "reasoning_reduced")}
    assert {"answers while thinking", "reasoning effort", "tool loop"} <= {
        *result.candidates[0].tested
    }
    assert [each.failures for each in (result.reference, *result.candidates)] == [0, 0, 0]
    assert rebuild(hosts.evidence) == result


@pytest.mark.slow
def test_a_recording_a_watch_and_the_fidelity_gate_cover_the_same(hosts, run, monkeypatch):
    model = HYBRID | {"thinking_tokens": 200}
    hosts.hosts["reference"].change(**model)
    hosts.add("honest", **model)
    hosts.add("brief", **model | {"thinking_tokens": 20})
    hosts.add("tools", swap_share=1, swap_when="tools", **model)
    assert run("record", "official.jsonl", "--seed", 1).exit_code == 0
    asked = hosts.received()["reference"]
    result = hosts.audit(reference_file="official.jsonl", seed=None)
    assert outcomes(result) == {
        "honest": ("pass",),
        "brief": ("fail", "reasoning_reduced"),
        "tools": ("fail", "different_model"),
    }
    assert hosts.received()["reference"] == asked

    rollout = {"candidate": "honest", "stages": ["shadow"], "fidelity": {}}
    hosts.config["rollout"] = {"reference": "reference", **rollout}
    monkeypatch.setattr("modelvouch.audit.prepare.fresh_seed", lambda: 1)
    assert run("watch", "honest", "--once").exit_code == 0
    config = load_config(hosts.config)
    assert audit_if_due(config, make_plan(config), Standing()).passed
    recorded = result.candidates[0]
    assert {"thinking length", "answers while thinking", "tool loop"} <= {*recorded.tested}
    [gate] = config.state_dir.glob("rollouts/*/*/watch")
    for folder in (config.state_dir / "watch", gate):
        point = read_history(folder).rounds[0].points["honest"]
        assert (point.level, point.tested) == (recorded.level, recorded.tested)


def test_candidates_with_unequal_room_do_not_share_the_references_thoughts():
    asker = LocalAsker({"r": lambda request: Reply(text=str(request.max_tokens))}, {"r": 9})
    for room in (4096, 8192):
        side = Subject(asker, "r", Manner(thinks=True), room=room)
        case = CheckContext(
            reference=side, candidate=side, risk=0.01, max_context=0, sampling=({}, {})
        )
        assert asyncio.run(case.trusted("thinking/0", "Why?", 4)).text == str(room + 4)


def test_a_long_answer_does_not_hide_a_short_thought():
    def host(thought, random):
        def respond(request):
            spent = round(thought * random.lognormvariate(0, 0.3))
            return Reply(text="123 " * 900, usage=Usage(input_tokens=9, output_tokens=spent + 900))

        return respond

    hosts = {"reference": host(600, Random(1)), "host": host(300, Random(2))}
    asker = LocalAsker(hosts, dict.fromkeys(hosts, 500))
    reference, candidate = (Subject(asker, name, Manner(thinks=True)) for name in hosts)
    case = CheckContext(reference=reference, candidate=candidate, risk=0.001, max_context=0)
    assert asyncio.run(thinking.length(case)).check.verdict == "fail"


def test_a_long_thinker_gets_room_and_the_dry_run_allows_for_it(hosts, run):
    model = THINKER | {"thinking_tokens": 5000, "thinking_shown": "hidden"}
    hosts.hosts["reference"].change(**model)
    hosts.add("honest", **model)
    hosts.set_all(price={"input": 2, "output": 8})
    limits = ("--method", "two-sample", "--max-requests", 30, "--seed", 1, "--json")
    planned = json.loads(run("audit", "--dry-run", *limits).stdout)
    assert planned["likely_cost_if_thinking"]["USD"] > 50 * planned["likely_cost"]["USD"]
    [host] = json.loads(run("audit", *limits).stdout)["candidates"]
    assert (host["failures"], host["methods"]["two-sample"]["unanswered"]) == (0, 0)
    allowed = max(each.body["max_tokens"] for each in hosts.server.requests)
    assert host["cost"] < 30 * allowed * 8e-6 <= planned["endpoints"][-1]["max_cost"]


def test_your_own_requests_are_sent_as_written_and_their_calls_compared(hosts):
    tools = [{"type": "function", "function": each} for each in TOOLS]
    earlier = [
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": "Hello.", "reasoning_content": "A greeting."},
    ]
    rows = [
        {"messages": earlier + tool_task(3 * n).messages, "tools": tools, "temperature": 0.4}
        for n in range(200)
    ]
    Path("own.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    hosts.add("honest")
    hosts.add("wrong", tool_fault="values")
    result = hosts.audit(methods="checks", prompts="own.jsonl")
    name = "your requests: tool arguments"
    found = {
        e.name: c for e in result.candidates for c in e.methods["checks"].checks if c.name == name
    }
    assert {host: each.verdict for host, each in found.items()} == {
        "honest": "pass",
        "wrong": "fail",
    }
    assert all(each.samples < 100 for each in found.values())
    sent = [each["body"] for each in hosts.records("sent") if "/own/" in each["item"]]
    assert sent
    assert all({key: each[key] for key in rows[0]} in rows for each in sent)
    assert not any("max_tokens" in each for each in sent)
    assert rebuild(hosts.evidence) == result


def test_a_cap_that_ends_every_thought_but_the_shortest_is_a_fail_and_no_outage(hosts):
    hosts.hosts["reference"].change(**HYBRID)
    hosts.add("capped", **HYBRID, truncate_tokens=1600)
    result = hosts.audit(methods="checks")
    assert outcomes(result) == {"capped": ("fail", "output_degraded")}
    assert not hosts.records("halt")
