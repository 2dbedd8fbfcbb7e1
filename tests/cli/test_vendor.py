"""`report --candidate`: what one host's vendor is sent."""

import gzip
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from modelvouch.audit.run import rebuild
from modelvouch.audit.vendor import vendor_copy
from modelvouch.report.curl import curl
from tests.report.layout import assert_fits
from tests.runs.world import KEY

EVIDENCE = Path("modelvouch-faulty.evidence.jsonl.gz")


@pytest.fixture
def audited(world, run):
    world.add("rival", jitter=0.05)["price"] = {"input": 7.77, "output": 7.77}
    faults = {"stream": "lossy", "silent_context_tokens": 1000, "model_name": "other-9b"}
    world.add("faulty", api_key=KEY, ignore="stop+response_format", **faults)["api_key"] = KEY
    world.endpoints["reference"]["price"] = {"input": 6.66, "output": 6.66}
    result = world.audit(methods="checks", max_context=2000)
    assert run("report", "--candidate", "faulty").exit_code == 1
    return result


@pytest.fixture
def rebuilt(audited):
    copy = vendor_copy(EVIDENCE, "faulty")
    return rebuild(EVIDENCE), copy


def test_a_vendor_gets_its_own_verdict_and_whole_requests_alone(world, audited, rebuilt, page):
    (result, copy), written = rebuilt, Path("modelvouch-faulty.html")
    [host] = result.candidates
    assert host.findings == audited.candidates[-1].findings
    assert len({each.kind for each in host.findings}) == 4
    assert all(copy.behind(each.examples[0]) for each in host.findings)
    for text in (written.read_text("utf-8"), gzip.decompress(EVIDENCE.read_bytes()).decode()):
        assert not [each for each in ("rival", KEY, ":7.77", ":6.66", "6.66 in") if each in text]

    page.goto(written.resolve().as_uri())
    assert page.inner_text("h1") == "faulty failed"
    assert page.locator(".own").count() == 0
    streams = page.locator(".finding", has_text="stream_mismatch")
    assert streams.locator(".pair small").all_inner_texts() == ["unstreamed", "streamed"]
    for line in streams.locator(".request small").all_inner_texts():
        assert re.fullmatch(r"Sent [\d-]{10} [\d:]{8} UTC · id .*chatcmpl-\w+", line)
    assert_fits(page)

    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    command = page.locator(".finding", has_text="context_truncated").locator("pre").inner_text()
    earlier = [each.body for each in world.server.requests]
    environment = {"PATH": os.environ["PATH"], "API_KEY": KEY}
    done = subprocess.run(["sh", "-c", command], env=environment, capture_output=True, check=True)
    assert json.loads(done.stdout)["choices"]
    assert world.server.requests[-1].body in earlier
    assert len(command) > 4000


@pytest.fixture
def thought(world, run):
    del world.endpoints["reference"]["extra_body"]
    world.hosts["reference"].change(thinking="optional", thinking_tokens=200)
    world.add("brief", thinking="optional", thinking_tokens=20)
    world.audit(methods=["divergence", "checks"], max_context=500)
    assert run("report", "--candidate", "brief").exit_code == 1


def test_a_host_that_thinks_less_is_told_so_and_not_that_it_passed(thought, page):
    page.goto(Path("modelvouch-brief.html").resolve().as_uri())
    assert page.inner_text("h1") == "brief failed"
    assert "digits that add up to" in page.locator(".finding pre").first.inner_text()
    assert "in all: fail" in page.inner_text(".verdicts")
    assert "other grounds" in page.inner_text(".part")


def test_it_says_when_the_files_hold_your_prompts(world, run):
    prompts = [{"prompt": f"$(touch ran) 'JSON\nJSON\n`touch ran` {n}"} for n in range(60)]
    Path("own.jsonl").write_text("\n".join(map(json.dumps, prompts)), encoding="utf-8")
    world.add("a/b", weight_noise=2)
    world.add("rival", weight_noise=2)
    world.audit(prompts="own.jsonl")
    done = run("report", "--candidate", "a/b")
    assert "your own prompts" in done.stderr
    text = Path("modelvouch-a_b.html").read_text("utf-8")
    assert "own prompts, whole and unmasked" in text
    copy = vendor_copy(world.evidence, "a/b")
    assert text.count("curl ") >= len(copy.attempts) > 3
    if shutil.which("curl"):
        body = copy.attempts[0].sent.body
        subprocess.run(["sh", "-c", curl(copy.target, body)], capture_output=True, check=True)
        assert world.server.requests[-1].body == body
        assert not Path("ran").exists()
    unknown = run("report", "--candidate", "reference")
    assert (unknown.exit_code, "no candidate 'reference'" in unknown.stderr) == (2, True)
