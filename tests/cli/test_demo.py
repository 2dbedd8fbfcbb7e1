import json
import subprocess
import sys


def test_the_demo_replays_an_audit_and_leaves_only_its_page(tmp_path):
    command = [sys.executable, "-m", "modelvouch", "demo", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    result = json.loads(done.stdout)
    verdicts = {each["name"]: each["verdict"] for each in result["candidates"]}
    assert verdicts == {"bf16": "pass", "q8_0": "pass", "fp8": "fail", "q4_0": "fail"}
    assert {each["source"] for each in result["candidates"]} == {"replayed"}
    [page] = tmp_path.iterdir()
    assert page.name == "modelvouch-demo.html"
    assert "This demo is a replay" in page.read_text(encoding="utf-8")


def test_the_log_demo_finds_each_fault_that_real_weights_had(tmp_path):
    command = [sys.executable, "-m", "modelvouch", "demo", "log", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    found = {each["name"]: each for each in json.loads(done.stdout)["candidates"]}
    assert {n: (e["verdict"], *(f["kind"] for f in e["findings"])) for n, e in found.items()} == {
        "faithful.example": ("pass",),
        "fp8-cache.example": ("fail", "lower_precision"),
        "changed.example": ("fail", "lower_precision"),
        "other-model.example": ("fail", "different_model"),
    }
    splits = found["changed.example"]["methods"]["score"]["details"]["splits"]
    assert [each["verdict"] for each in splits] == ["pass", "fail"]
    [page] = tmp_path.iterdir()
    assert "This demo is a replay" in page.read_text(encoding="utf-8")
