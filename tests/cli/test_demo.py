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
