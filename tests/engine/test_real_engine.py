from pathlib import Path

from benchmarks.real_engine import audit_servers

# The engine is slow, so answers are short, and open-ended prompts waste the fewest of them.
PROMPTS = Path(__file__).parents[2] / "examples" / "prompts.csv"


def test_a_q4_0_server_fails_against_f16(engine_models, tmp_path):
    flags = ("--seed=1", f"--prompts={PROMPTS}")
    result = audit_servers(["q4_0"], tmp_path, *flags, extra_body={"max_tokens": 16})
    [candidate] = result["candidates"]
    assert (candidate["verdict"], candidate["failures"]) == ("fail", 0)
    assert result["reference"]["methods"]["divergence"]["effect"]["estimate"] == 0
