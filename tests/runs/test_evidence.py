"""What a run leaves on disk."""

import os
import re
import shutil
from pathlib import Path
from typing import get_args

import pytest
from msgspec import Raw

from modelvouch.audit.run import rebuild
from modelvouch.errors import InputError, RunError
from modelvouch.runs.evidence import find_evidence
from modelvouch.runs.records import Record, Target
from modelvouch.simulator import openai_chat
from tests.runs.world import KEY

STATE = Path(".modelvouch")


def test_all_of_it_is_for_its_owner_alone_whatever_the_umask(world):
    world.add("honest")
    previous = os.umask(0)
    try:
        world.audit(max_requests=1)
    finally:
        os.umask(previous)
    assert {path.stat().st_mode & 0o077 for path in (STATE, *STATE.rglob("*"))} == {0}
    world.evidence.chmod(0o644)
    world.audit(resume=True)
    assert world.evidence.stat().st_mode & 0o777 == 0o600


def test_requests_and_replies_are_kept_as_they_were_on_the_wire(world, monkeypatch):
    world.add("honest")
    odd = '{ "choices":[{"message":{"content":"\\u001b[2J 天 a@b.co"}}],\r\n"extra": 1.50 }'
    monkeypatch.setattr(openai_chat.OpenAIChat, "write_answer", lambda *_: Raw(odd.encode()))
    world.audit()
    assert {each["body"] for each in world.records("outcome")} == {odd}
    assert [e["body"] for e in world.records("sent")] == [e.body for e in world.server.requests]


def test_no_key_is_kept_wherever_it_was_given_and_though_hosts_echo_it(world, monkeypatch):
    monkeypatch.setenv("BODY_SECRET", f"{KEY}-body")
    url = world.server.base_url
    world.add("bearer", api_key="right")["api_key"] = f"{KEY}-bearer"
    world.add("header", api_key="right")["headers"] = {"Authorization": f"Bearer {KEY}-header"}
    world.add("disguised")["headers"] = {"X-Customer": f"{KEY}-disguised"}
    world.add("query")["base_url"] = f"{url}?code={KEY}-query"
    world.add("password")["base_url"] = url.replace("//", f"//me:{KEY}-password@")
    world.add("body")["extra_body"] = {"credentials": "${BODY_SECRET}"}
    result = world.audit(max_requests=2)
    assert set(world.received()) == set(world.endpoints)
    kept = world.evidence.read_text(encoding="utf-8")
    assert kept.count("provided: [redacted]") >= 2
    assert KEY not in kept + repr(result)


def test_a_state_folder_that_cannot_be_made_stops_the_run_before_any_request(world):
    world.add("honest")
    STATE.touch()
    with pytest.raises(RunError, match=r"Cannot write evidence.*Set state_dir"):
        world.audit()
    assert not world.received()


def test_a_run_is_found_by_id_path_or_being_the_latest(world):
    world.add("honest")
    first, second = (world.audit(max_requests=1).run for _ in range(2))
    path = STATE / "runs" / first / "evidence.jsonl"
    for name in (first, str(path), str(path.parent)):
        assert find_evidence(STATE, "audit", name) == path
    shutil.copytree(path.parent, STATE / "runs" / "backup")
    assert rebuild(find_evidence(STATE, "audit")).run == second
    assert find_evidence(STATE, "audit", "back").parent.name == "backup"
    with pytest.raises(InputError, match=f"Several runs.*{first}"):
        find_evidence(STATE, "audit", "2")
    with pytest.raises(InputError, match=f"No runs.*{second}"):
        find_evidence(STATE, "audit", "1999")


def test_the_docs_name_every_field():
    page = (Path(__file__).parents[2] / "docs/evidence.md").read_text(encoding="utf-8")
    for kind in get_args(Record):
        section = re.search(rf"^- \*\*`{kind.__struct_config__.tag}`.*", page, re.MULTILINE)[0]
        assert [name for name in kind.__struct_fields__ if f"`{name}`" not in section] == []
    assert [name for name in Target.__struct_fields__ if f"`{name}`" not in page] == []
