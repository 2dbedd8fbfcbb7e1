"""Files that must load, and what they mean."""

import re
from pathlib import Path

import msgspec
import pytest

from modelvouch.config.gateway import (
    GatewaySettings,
    LimitSettings,
    Rule,
    StoreSettings,
    TraceSettings,
)
from modelvouch.config.loading import load_config
from modelvouch.config.rollout import (
    Canary,
    Fidelity,
    GateSettings,
    MirrorBudget,
    Replay,
    RolloutSettings,
    Shadow,
)
from modelvouch.config.settings import (
    AuditSettings,
    Endpoint,
    FileSettings,
    Price,
    Quota,
    WatchSettings,
    Weights,
)
from modelvouch.endpoints.profiles import PROFILES
from modelvouch.wire.failures import FailureKind
from tests.config.texts import SWITCHED_ON, TEMPLATE

PAGE = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")


def test_the_template_loads_with_every_example_switched_on(load):
    config = load(start=SWITCHED_ON)
    assert len(config.settings.rollout.stages) == 3
    assert config.settings.endpoints["reseller"].extra_body == {"enable_thinking": False}
    assert config.settings.audit.candidates == ("reseller",)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEMPLATE,
        TEMPLATE.replace("\n", "\r\n"),
        TEMPLATE.replace("\n", "  \n"),
        TEMPLATE.replace("  ", "    "),
        f"---\n# 模型 café\n{TEMPLATE.rstrip()}",
    ],
    ids=["bom", "crlf", "trailing spaces", "wide indent", "marker and no final newline"],
)
def test_the_way_a_file_is_saved_does_not_matter(load, text):
    assert load(start=text).settings == load(start=TEMPLATE).settings


def test_every_setting_is_listed_with_its_default(run):
    listed = run("settings").stdout
    models = (FileSettings, Endpoint, Price, Quota, AuditSettings, WatchSettings, Weights)
    models += (GatewaySettings, LimitSettings, StoreSettings, TraceSettings, Rule)
    models += (RolloutSettings, Shadow, Canary, Replay, Fidelity, MirrorBudget, GateSettings)
    names = [name for model in models for name in model.model_fields]
    assert [name for name in names if not re.search(rf"^(\S+\.)?{name}:", listed, re.M)] == []
    assert [name for name in PROFILES if name not in listed] == []
    assert run("settings", "Watch.Interval").stdout == "watch.interval: 6h\n    Between audits.\n"
    assert "Did you mean 'timeout'?" in run("settings", "timeot").stderr


def test_the_manual_names_every_kind_of_failure():
    assert [name for name in FailureKind if f"`{name}`" not in PAGE] == []


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("8s", 8), ("8", 8), ("1.5 min", 90), ("2H", 7200)]
)
def test_durations(load, text, seconds):
    assert load(f"timeout: {text}").endpoint("orion").timeout == seconds


def test_the_default_deadline_fits_every_attempt(load):
    assert load("timeout: 8s", "retries: 3").endpoint("orion").deadline_seconds == 4 * 8 + 120


def test_keywords_take_any_case(load):
    price = "price: {input: 1, output: 2.50, currency: cny}"
    orion = load("protocol: Anthropic", "profile: vLLM", price).endpoint("orion")
    assert (orion.protocol, orion.profile, orion.price.currency) == ("anthropic", "vllm", "CNY")


def test_a_setting_with_no_value_is_absent(load):
    assert load("quota:", "headers:", "api_key:", "retries:").settings == load().settings
    assert load(start="endpoints:\naudit:\n  candidates:\n").settings == FileSettings()


def test_extra_body_can_be_sent_as_json(load):
    orion = load("extra_body: {a: 0.90, b: [1_000, &on true], c: {d: null}}").endpoint("orion")
    assert msgspec.json.encode(orion.extra_body) == b'{"a":0.9,"b":[1000,true],"c":{"d":null}}'


def test_endpoints_can_share_settings(load):
    config = load(
        start="endpoints:\n"
        "  a: &a {base_url: 'http://127.0.0.1/v1', model: m, api_key: '${UNSET_KEY}'}\n"
        "  7: {<<: *a, model: 70}\n"
        "audit: {candidates: '7', tolerance: 0.05}\n"
    )
    assert config.settings.endpoints["7"].model == "70"
    assert config.unset["7"] == ["UNSET_KEY"]
    assert config.settings.audit == AuditSettings(candidates=("7",), tolerance="0.05")


def test_the_state_folder_is_beside_the_file(folder):
    (folder / "team").mkdir()
    (folder / "team/a.yaml").write_text("state_dir: state")
    assert load_config("team/a.yaml").state_dir == Path("team/state")
    assert load_config({}).state_dir == Path(".modelvouch")


def test_keys_are_known_wherever_they_sit_and_never_shown():
    endpoint = Endpoint(
        base_url="https://ada:hunter22@example.com/v1/?key=in+query&api-version=2026",
        model="m",
        api_key=" sk-in-setting\n",
        headers={"X-Auth": "Token in-header", "X-Team": "platform"},
    )
    assert endpoint.secrets() >= {"hunter22", "in+query", "sk-in-setting", "in-header"}
    assert not endpoint.secrets() & {"platform", "2026"}
    assert endpoint.public_url == "https://example.com/v1?key=[redacted]&api-version=2026"
    assert [secret for secret in endpoint.secrets() if secret in repr(endpoint)] == []
