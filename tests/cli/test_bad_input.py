"""Each mistake gets one message with its cause and remedy, and shows no key."""

import re
import socket
from pathlib import Path

import pytest

from tests.runs.world import KEY

ROLES = ["reference", "candidate"]


@pytest.fixture(autouse=True)
def endpoints(world):
    world.add("candidate")
    world.set_all(api_key=KEY, retries=0)


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # Bound but not listening, so that no one else can be there.
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def assert_told_once(done, code, message):
    assert done.exit_code == code
    if code in (2, 4):
        assert re.fullmatch(f"Error: .*{message}.*\n", done.stderr)
        assert done.stdout == ""
    else:
        assert len(re.findall(message, " ".join(done.output.split()))) == 1
    assert "Traceback" not in done.output
    assert KEY not in done.output


def assert_outage_told_once(done, role, message):
    assert_told_once(done, 4 if role == "reference" else 3, f"Endpoint '{role}' {message}")
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*.jsonl"))


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api_key": "${UNSET_KEY}"}, "'{}' needs the variable UNSET_KEY.*Export it"),
        ({"apikey": KEY}, "unknown key 'endpoints.{}.apikey'. Did you mean 'api_key'"),
        ({"api_key": f"{KEY} x"}, "{}.api_key holds a space.*copy the key again"),
        ({"base_url": f"localhost/v1?key={KEY}"}, "{}.base_url should be a URL such as"),
    ],
    ids=["unset variable", "mistyped setting", "badly pasted key", "not a URL"],
)
def test_a_bad_setting(world, run, role, settings, message):
    world.endpoints[role].update(settings)
    assert_told_once(run("audit"), 2, message.format(role))
    assert not world.received()


@pytest.mark.parametrize("role", ROLES)
def test_a_mistyped_api_key(world, run, role):
    world.hosts[role].change(api_key=KEY[:-1])
    message = r"rejected the key \(HTTP 401: .*\[redacted\].*Check its api_key"
    assert_outage_told_once(run("audit"), role, message)
    assert world.received()[role] == 1


@pytest.mark.parametrize("role", ROLES)
def test_a_url_with_the_wrong_path(world, run, role):
    world.endpoints[role]["base_url"] = world.server.base_url.replace("/v1", f"?key={KEY}")
    assert_outage_told_once(run("audit"), role, "has no such URL or model.*Check its base_url")


@pytest.mark.parametrize("role", ROLES)
def test_a_url_where_nothing_listens(world, run, role, closed_port):
    world.endpoints[role]["base_url"] = f"http://me:{KEY}@127.0.0.1:{closed_port}/v1"
    assert_outage_told_once(run("audit"), role, "cannot be reached.*Check its base_url")


@pytest.mark.parametrize("role", ROLES)
def test_https_to_a_server_that_speaks_http(world, run, role):
    world.endpoints[role]["base_url"] = world.server.base_url.replace("http", "https")
    assert_outage_told_once(run("audit"), role, "cannot be reached.*Check its base_url")


@pytest.mark.parametrize("role", ROLES)
def test_an_html_error_page(world, run, role):
    world.hosts[role].change(html_errors=True)
    done = run("audit")
    assert_outage_told_once(done, role, "has a server error.*HTML page.*502 Bad Gateway.*Try again")
    assert "<h1>" not in done.output


@pytest.mark.parametrize("name", ["prompts.jsonl", "prompts.csv"])
def test_an_empty_prompt_file(world, run, name):
    Path(name).touch()
    assert_told_once(run("audit", "--prompts", name), 2, f"{name} is empty.*(Each line|Put one)")
    assert not world.received()


def test_evidence_truncated_midway_is_reported_as_far_as_it_goes(world, run):
    world.audit()
    kept = b"".join(world.evidence.read_bytes().splitlines(keepends=True)[:20])
    world.evidence.write_bytes(kept[:-30])
    assert_told_once(run("report"), 3, "truncated: line 20 is incomplete.*?--resume asks for")
    assert world.evidence.read_bytes() == kept[:-30]


@pytest.mark.parametrize("command", [["report"], ["audit", "--resume"]])
@pytest.mark.parametrize("size", [0, 40, 200])
def test_evidence_truncated_at_its_start(world, run, command, size):
    world.audit(max_requests=1)
    world.evidence.write_bytes(world.evidence.read_bytes()[:size])
    assert_told_once(run(*command), 2, "truncated.*tart a new run")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["report"], 2, "There is no run.*Start one with `modelvouch audit`"),
        (["audit", "--resume"], 2, "There is no run"),
        (["report", "modelvouch.yaml"], 2, "is not an evidence file"),
        (["audit", "--config", "other.yaml"], 2, "no config file other.yaml.*modelvouch init"),
        (["audit", "--prompts", "missing.csv"], 2, "Cannot read missing.csv.*Check the path"),
        (["audit", "candidat"], 2, "Did you mean 'candidate'"),
        (["audit", "--html", "modelvouch.yaml"], 2, "would overwrite modelvouch.yaml"),
        (["audit", "--config", "x" * 300], 4, "Cannot use x+: File name too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_name_that_leads_nowhere(world, run, arguments, code, message):
    assert_told_once(run(*arguments), code, message)
    assert not world.received()
