"""Audits, probes and evaluations of an endpoint that speaks Responses."""

import json

from tests.evaluation.trial import Trial, orders


def test_an_audit_passes_a_faithful_host_and_fails_another_model(world):
    del world.endpoints["reference"]["extra_body"]
    world.add("faithful")["protocol"] = "responses"
    world.add("other", swap_share=1)["protocol"] = "responses"
    world.config["audit"]["methods"] = []
    result = world.audit()
    assert {each.name: each.verdict for each in result.candidates} == {
        "faithful": "pass",
        "other": "fail",
    }
    assert "stop" in [e.condition for e in result.candidates[0].not_tested]
    sent = [each.body for each in world.server.requests if each.model == "faithful"]
    assert all(each["store"] is False and "input" in each for each in sent)


def test_a_probe_finds_what_the_protocol_has_and_lacks(world, run):
    world.add("orion")["protocol"] = "responses"
    done = run("probe", "orion", "--json")
    [found] = json.loads(done.stdout)["endpoints"]
    lacking = {name: each for name, each in found["parameters"].items() if each != "honoured"}
    assert lacking == {"seed": "refused", "stop": "refused"}
    assert found["details"]["routes"]["/models"]


def test_an_evaluation_reads_its_answers(world, run):
    trial = Trial(world, run)
    world.endpoints["new"]["protocol"] = "responses"
    trial.only("bleu", "errors")
    gates = trial(orders(12))
    assert gates["bleu"]["candidate"] == gates["bleu"]["reference"] > 0
    assert all("input" in each and "max_tokens" not in each for each in trial.sent("new"))
