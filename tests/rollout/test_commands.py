"""`modelvouch rollout`, the example plans and the demo."""

import json
import shutil
from pathlib import Path

import pytest

from modelvouch.config.loading import load_config
from modelvouch.config.rollout import (
    GateSettings,
)
from modelvouch.errors import InputError
from modelvouch.quality.registry import CANARY, SHADOW
from modelvouch.rollout.margins import gates_of
from modelvouch.rollout.plan import make_plan

ROOT = Path(__file__).parents[2]


@pytest.fixture
def rollout(world):
    world.add("candidate")["max_context"] = 8000
    settings = {"reference": "reference", "candidate": "candidate", "stages": ["shadow", "canary"]}
    world.config["rollout"] = settings
    return settings


def phase(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["phase"]


@pytest.mark.slow
def test_start_needs_results_for_these_endpoints_and_this_policy(world, run, rollout):
    def refusal(*flags):
        result = run("rollout", "start", *flags)
        assert result.exit_code == 2
        return result.stderr

    rollout["requires"] = ["audit", "eval"]
    assert phase(run("rollout", "status", "--json")) == "idle"
    assert "no finished audit" in refusal("--override", "Hurry")
    assert run("audit", "--seed", 1).exit_code == 0
    assert run("eval", ROOT / "examples/turns.jsonl").exit_code == 3
    assert "is inconclusive" in refusal()
    world.config["guard"] = {"pii": "redact"}
    assert "no finished eval of these endpoints and this guard policy" in refusal(
        "--override", "Few"
    )
    del world.config["guard"]
    world.endpoints["candidate"]["extra_body"] = {"top_k": 1}
    assert "no finished audit" in refusal("--override", "Few")
    del world.endpoints["candidate"]["extra_body"]
    world.endpoints["candidate"]["system_prompt"] = "Answer in verse."
    assert "no finished eval" in refusal("--override", "Few")
    del world.endpoints["candidate"]["system_prompt"]

    shutil.rmtree(".modelvouch/runs")  # As on another machine with the same store.
    assert phase(run("rollout", "start", "--override", "Few", "--json")) == "shadow"
    assert "Is `modelvouch serve` running" in run("rollout", "status").stdout
    assert phase(run("rollout", "rollback", "--json")) == "rolled_back"
    world.hosts["candidate"].change(weight_noise=2)
    assert run("audit", "--seed", 1).exit_code == 1
    assert "nothing overrides" in refusal("--override", "Please")


def test_kill_needs_no_gateway_no_keys_and_only_the_stores_settings(world, run, rollout):
    rollout["requires"] = []
    assert phase(run("rollout", "start", "--json")) == "shadow"
    world.endpoints["candidate"]["api_key"] = "${NOT_SET_ANYWHERE}"
    world.config["gatway"] = {"x": 1}
    assert phase(run("rollout", "kill", "--reason", "<b>\x1b[2J", "--json")) == "killed"
    del world.config["gatway"]
    assert "\x1b" not in run("rollout", "status").stdout
    assert run("rollout", "export", "out").exit_code == 0
    assert "&lt;b&gt;" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stages": [{"shadow": {"window": "14:00-17:00"}}]}, "needs a timezone"),
        ({"stages": [{"shadow": {"timezone": "Shanghai"}}]}, "such as Asia/Shanghai"),
        ({"stages": [{"shadow": {"timezone": "UTC", "holidays": "China!"}}]}, "country's code"),
        ({"stages": [{"canary": {"percnt": 5}}]}, "Did you mean 'percent'"),
        ({"stages": [{"canary": {"hold": "30d"}}]}, "shorter than its max_duration"),
        ({"stages": [{"shadow": None, "percent": 5}]}, "one `shadow:` or `canary:`"),
        ({"gates": {"latency": "50ms"}}, "Did you mean 'latency_p95'"),
        ({"gates": {"errors": 0.5}}, "as in 0.5pp"),
        ({"gates": {"errors": {"margin": "2pp", "rollback": "1pp"}}}, "no smaller"),
        ({"reference": "candidate", "candidate": "reference"}, "never guessed"),
    ],
)
def test_a_bad_plan_says_why(world, rollout, change, message):
    rollout.update(change)
    with pytest.raises(InputError, match=message):
        make_plan(load_config(world.config))


@pytest.mark.parametrize(("name", "stages"), [("shadow", 1), ("canary", 3)])
def test_the_example_plans_load(monkeypatch, name, stages):
    for variable in ("ORION_API_KEY", "AURORA_API_KEY"):
        monkeypatch.setenv(variable, "unused")
    assert len(make_plan(load_config(ROOT / f"examples/{name}-plan.yaml")).stages) == stages


def test_the_manual_names_every_gate():
    page = (ROOT / "docs/gates.md").read_text(encoding="utf-8")
    assert [name for name in SHADOW | CANARY if f"`{name}`" not in page] == []


@pytest.mark.slow
def test_the_demo_ends_in_a_rollback_for_quality(world, run):
    result = run("demo", "rollout", "--json")
    assert phase(result) == "rolled_back"
    assert [each["after"] for each in json.loads(result.stdout)["decisions"]] == [
        "shadow",
        "canary",
        "rolled_back",
    ]
    assert [e["name"] for e in json.loads(result.stdout)["gates"] if e["rolls_back"]] == [
        "language"
    ]
    assert "138 0013" not in Path("modelvouch-demo-rollout.html").read_text(encoding="utf-8")


def test_a_margin_alone_is_never_above_its_own_rollback_limit():
    for points in range(1, 40):
        given = dict.fromkeys(("pii", "judge"), GateSettings(margin=f"{points}pp"))
        gates = gates_of(SHADOW, given, {})
        assert gates["pii"].rollback == gates["judge"].rollback == pytest.approx(points / 100)
