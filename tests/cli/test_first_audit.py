"""Getting started: with `init`, or with flags and no file."""

import json
import shlex
from pathlib import Path

import pytest

from tests.runs.world import KEY


@pytest.fixture
def flags(world, run):
    """Audit the given candidates by flags, with no config file."""

    def flags(models, *more):
        world.endpoints.clear()
        url = world.server.base_url
        words = f"audit --tolerance 0.2 --seed 1 --reference-url {url} --reference-model reference"
        for model in models:
            words += f" --candidate-url {url} --candidate-model {model}"
        return run(*words.split(), *more)

    return flags


def test_init_suggests_a_command_that_works_once_the_keys_are_set(run, monkeypatch):
    for name in ("OFFICIAL_API_KEY", "RESELLER_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    done = run("init", "--config", "my audits/hosts.yaml")
    _, *suggested = shlex.split(done.stdout.split("`")[1])
    assert "needs the variable OFFICIAL_API_KEY" in run(*suggested).stderr
    Path("my audits/.env").write_text(f"OFFICIAL_API_KEY={KEY}\nRESELLER_API_KEY={KEY}\n")
    assert "nothing was sent" in run(*suggested).stdout


def test_init_never_overwrites(run):
    assert run("init").exit_code == 0
    Path("modelvouch.yaml").write_text("mine")
    again = run("init")
    assert (again.exit_code, Path("modelvouch.yaml").read_text()) == (2, "mine")
    assert "already exists" in again.stderr
    assert "Not a directory" in run("init", "--config", "modelvouch.yaml/inner.yaml").stderr


def test_flags_alone_give_an_audit_and_a_suggested_command_that_works(world, flags, run):
    world.add("honest")
    done = flags(["honest"])
    assert done.exit_code == 0
    _, *suggested = done.stderr.partition("For a page to share: ")[2].split()
    assert run(*suggested).stdout == done.stdout
    assert {path.name for path in Path().iterdir()} == {".modelvouch", "report.html"}


def test_each_key_goes_to_its_own_host_only(world, flags, monkeypatch):
    monkeypatch.setenv("FIRST", KEY)
    Path(".env").write_text("SECOND=sk-second-12345")
    world.add("keyed")
    world.add("open")
    keys = (
        "--reference-key-env",
        "FIRST",
        "--candidate-key-env",
        "SECOND",
        "--candidate-key-env",
        "",
    )
    done = flags(["keyed", "open"], "--max-requests", 1, "--json", *keys)
    assert {each["name"] for each in json.loads(done.stdout)["candidates"]} == {"keyed", "open"}
    assert {(each.model, each.headers.get("authorization")) for each in world.server.requests} == {
        ("reference", f"Bearer {KEY}"),
        ("keyed", "Bearer sk-second-12345"),
        ("open", None),
    }


@pytest.mark.parametrize(
    ("models", "more", "message"),
    [
        ([], [], "at least one --candidate-url"),
        (["a", "b"], ["--candidate-key-env", "HOME"], "Give one for each URL"),
        (["a"], ["--candidate-key-env", KEY], "--candidate-key-env names no variable that is set"),
        (["a"], ["--reference-key-env", "NOT_SET_KEY"], "needs the variable NOT_SET_KEY"),
        ([], ["--candidate-url", f"localhost/v1?key={KEY}"], "--candidate-url: base_url should be"),
        (["a"], ["--reference-protocol", "grpc"], "--reference-protocol: protocol should be"),
    ],
)
def test_a_mistaken_flag_is_named_and_no_key_is_repeated(world, flags, models, more, message):
    done = flags(models, *more)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert KEY not in done.stderr
    assert not world.received()
