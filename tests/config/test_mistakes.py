"""Each mistake gets one message with its line, and never shows a key."""

import traceback

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from modelvouch.config.loading import load_config
from modelvouch.errors import InputError

KEY = "sk_Secret0123456789abcdef"


def message_of(action, *arguments, **options):
    with pytest.raises(InputError) as caught:
        action(*arguments, **options)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (f"apikey: {KEY}", "unknown key 'endpoints.orion.apikey'. Did you mean 'api_key'?"),
        ("quota: {request_per_minute: 5}", "Did you mean 'requests_per_minute'?"),
        ("price: {input: 1, outptu: 2}", "Did you mean 'output'?"),
        ("price: {input: 1}", "price.output is missing"),
        ("price: {input: -1, output: 2}", "greater than or equal to 0"),
        ("price: {input: .inf, output: 2}", "finite number"),
        ("quota: 600", "should hold `name: value` settings"),
        (f"quota: {{api_key:{KEY}}}", "Put a colon and a space"),
        (f"quota: {{api_key={KEY}}}", "Put a colon and a space"),
        (f"quota: {{api_key {KEY}}}", "Put a colon and a space"),
        ("protocol: grpc", "'completions' or 'responses'"),
        ("timeout: soon", "duration such as"),
        ("timeout: 0", "greater than 0"),
        ("concurrency: 0", "greater than 0"),
        ("concurrency: ${UNSET_SLOTS}", "needs the variable UNSET_SLOTS"),
        (f"api_key: Bearer {KEY}", "copy the key again"),
        (f"api_key: “{KEY}”", "curly quotes"),
        (f"api_key: {KEY};", "ends with a semicolon"),
        ("api_key: '%ORION_KEY%'", "as ${NAME}"),
        ("price: {input: 1，output: 2}", "full-width comma"),
        ("unsupported: [seed，top_p]", "full-width comma"),
        (r'tokenizer: "C:\Users\me"', "Windows path or a regular expression in 'single quotes'"),
        (r'tokenizer: "D:\new\tokenizer.json"', "in 'single quotes'"),
        ("api_key: 0123", "put it in quotes"),
        ("api_key: $ORION_KEY", "as ${NAME}"),
        (f"api_key: ${{ORION_KEY:-{KEY}}}", "as ${NAME}"),
        ("headers: {X-Version: 1.10}", "put it in quotes"),
        (f'headers: {{X-Key: "{KEY}\\nX: y"}}', "one-line values"),
        ("extra_body: {a: !custom b}", "should hold only text, numbers"),
        (f"model: {KEY}", 'duplicate key "model"'),
        (f"api_key: {KEY}: x", "not valid YAML"),
        ("\tretries: 1", "Indent with spaces"),
    ],
)
def test_a_bad_setting_is_found_by_its_line(load, line, advice):
    message = message_of(load, line)
    assert message.startswith("modelvouch.yaml, line 5")
    assert advice in message


@pytest.mark.parametrize(
    "url",
    [
        f"example.com/v1?key={KEY}",
        f"http://example.com:port/?key={KEY}",
        "ftp://example.com",
        "https://",
        "https://api..example.com/v1",
        "https://example.com/v1 model",
    ],
)
def test_a_bad_url(url):
    message = message_of(load_config, {"endpoints": {"a": {"base_url": url, "model": "m"}}})
    assert "endpoints.a.base_url should be a URL such as" in message


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "holds no `name: value` settings"),
        ("- a\n- b", "holds no `name: value` settings"),
        ("endpionts:", "Did you mean 'endpoints'?"),
        ("endpoints:\n  a:\n    model: m", "line 2: endpoints.a.base_url is missing"),
        ("endpoints:\n  a: {base_url: 'http://a', model: 3.10}", "put it in quotes"),
        ("endpoints:\n  a: {base_url: '${URL:-x}', model: m}", "as ${NAME}"),
        ("audit:\n  reference:\xa0a\n  control: b", "Line 2 holds a no-break"),
        ("state_dir: !!bool x", "YAML cannot read"),
        ("state_dir: \x01", "YAML cannot read"),
        ("s\0t\0", "as UTF-16 does. Save it as UTF-8"),
        ("```yaml\naudit:\n```", "Line 1 holds a code fence"),
        ("audit:\neval：\nguard:", "Line 2 holds a full-width colon"),
        ("audit:\n---\neval:", "Remove the ---"),
        ("audit:\n\u3000reference: a", "line 2 holds a no-break or full-width space"),
        ("audit:\n  reference：a", "Type a plain colon and a space"),
        ("audit:\nAudit:", "has the key 'audit' twice"),
        ("eval: {seed: 1, Seed: 2}", "line 1: eval has the key 'seed' twice"),
        ("Eval:\n  Seed: x", "line 2: eval.seed should be a valid integer"),
        ("guard:\n  ban: 赌博，毒品", "line 2: guard.ban holds a separator but is no list"),
        ("guard:\n  allow: a@example.com; b@example.com", "is no list"),
        ("guard:\n  ban: [“赌博”]", "line 2 holds curly quotes"),
        ('guard:\n  ban: ["\\bbet"]', "holds a backspace"),
        ("gateway:\n  rules: {name: a, to: b}", "line 2: gateway.rules should be a list"),
        ("rollout: {reference: a, candidate: b, stages: [shadow: false]}", "shadow should hold"),
        ("a: " + "[" * 1000, "nested too deeply"),
        ("#" * (2**20 + 1), "over the limit of 1 MiB"),
        (f"a: &a {'x' * 2000}\nb: &b [{'*a, ' * 30}]\nc: [{'*b, ' * 30}]", "aliases are expanded"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_file(load, text, advice):
    assert advice in message_of(load, start=text)


@pytest.mark.parametrize("ending", [";", "。", "\u200b"])
def test_a_url_that_was_pasted_with_something_after_it(ending):
    endpoint = {"base_url": f"https://example.com/v1{ending}", "model": "m"}
    assert "Retype it" in message_of(load_config, {"endpoints": {"a": endpoint}})


def test_a_config_under_a_name_that_is_nearly_right(folder):
    (folder / "modelvouch.yaml.txt").touch()
    assert "Rename modelvouch.yaml.txt" in message_of(load_config)


def test_a_file_that_cannot_be_read(folder):
    assert "modelvouch init" in message_of(load_config)
    assert "Cannot read the config file" in message_of(load_config, folder)
    (folder / "modelvouch.yaml").write_text("audit:", encoding="utf-16")
    assert "Save it as UTF-8" in message_of(load_config)


def test_a_mistyped_endpoint_name(load):
    assert "Did you mean 'orion'?" in message_of(load().endpoint, "Orian")


def test_a_key_pasted_as_a_variables_name_is_not_shown(load):
    assert "variable sk_S…" in message_of(load(f"api_key: ${{{KEY}}}").endpoint, "orion")


FIELDS = ["api_key", "headers", "extra_body", "price", "quota", "timeout", "profile", "<<"]
PIECES = [*"{}[],:?&*!|'\"-", ": ", "a", "1.5", "${A}", "!!int ", "!!set ", "null", "2026-13-01"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(FIELDS), st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
@example(field="api_key", value="!!set ")
def test_any_value_loads_or_is_explained(load, field, value):
    try:
        result = load(f"{field}: {value}").settings.endpoints["orion"].model
    except InputError as error:
        result = str(error)
    assert result == "m" or result.startswith("modelvouch.yaml")
