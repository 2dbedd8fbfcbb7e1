from pathlib import Path

from benchmarks.real_engine import audit_servers

# The engine is slow, and open-ended prompts waste the fewest of the reference's answers.
PROMPTS = Path(__file__).parents[2] / "examples" / "prompts.csv"


def test_a_q4_0_server_fails_against_f16(engine_models, tmp_path):
    result = audit_servers(["q4_0"], tmp_path, "--seed=1", f"--prompts={PROMPTS}")
    [candidate] = result["candidates"]
    assert (candidate["verdict"], candidate["failures"]) == ("fail", 0)
    assert result["reference"]["methods"]["divergence"]["effect"]["estimate"] == 0
