from benchmarks.real_engine import audit_servers


def test_a_q4_0_server_fails_against_f16(engine_models, tmp_path):
    result = audit_servers(["q4_0"], tmp_path, "--seed", "1", "--max-requests", "20")
    [candidate] = result["candidates"]
    assert (candidate["verdict"], candidate["failures"]) == ("fail", 0)
    assert result["reference"]["methods"]["divergence"]["effect"]["estimate"] == 0
