"""Local weights, for real. PyTorch is large, so `make test-local` runs this by name."""

import asyncio
import gzip
import json

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaConfig
from typer.testing import CliRunner

from benchmarks.hub import download_model
from modelvouch.audit.run import audit, rebuild
from modelvouch.cli import app
from modelvouch.scoring.local import LocalWeights
from modelvouch.scoring.network import Network, Row
from modelvouch.scoring.servers import scoring_request
from modelvouch.simulator.scored_log import LOG, WEIGHTS, read_scores
from modelvouch.wire.chat import ChatRequest, Written
from modelvouch.wire.replies import read_reply

CONTEXT = 4096


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tiny(tmp_path):
    """Random weights, with the real tokenizer."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = LlamaConfig(
        vocab_size=49152,
        num_hidden_layers=2,
        max_position_embeddings=CONTEXT,
        initializer_range=0.3,
        **sizes,
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder := tmp_path / "tiny")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).symlink_to(download_model() / name)
    return folder


def logged(host, count):
    rows = map(json.loads, gzip.decompress(LOG.read_bytes()).splitlines())
    return [each for each in rows if f"//{host}." in each["url"]][:count]


def write(path, rows):
    path.write_text("".join(f"{json.dumps(each)}\n" for each in rows))
    return path


def test_a_log_is_audited_with_no_config_and_reported_with_no_weights(tmp_path):
    log = write(tmp_path / "log.jsonl", logged("faithful", 4) + logged("other-model", 8))
    flags = ["--traffic", str(log), "--reference-weights", WEIGHTS, "--json", "--seed=0"]
    done = CliRunner().invoke(app, ["audit", *flags])
    verdicts = {each["name"]: each["verdict"] for each in json.loads(done.stdout)["candidates"]}
    assert verdicts == {"faithful.example": "inconclusive", "other-model.example": "fail"}
    assert done.exit_code == 1
    [evidence] = tmp_path.rglob("evidence.jsonl")
    assert {each.name: each.verdict for each in rebuild(evidence).candidates} == verdicts


def test_the_demos_scores_are_those_of_the_weights():
    recorded, weights = read_scores()[0], LocalWeights(WEIGHTS)
    asked = ChatRequest(messages=recorded.messages, max_tokens=1)
    request = scoring_request(asked, Written(text=recorded.text), "weights")
    body = asyncio.run(weights.answer("", "", request)).outcome.body
    fresh = read_reply("openai", 200, body).scores
    assert fresh.tokens == recorded.scores.tokens
    own = [np.frombuffer(e.logprobs, "<u2")[20::21] / 1000 for e in (fresh, recorded.scores)]
    assert abs(own[0] - own[1]).mean() < 0.05


def test_windows_and_padding_change_no_score_and_bound_the_logits(tiny, monkeypatch):
    monkeypatch.setattr("modelvouch.scoring.network._hardware", lambda: ("cpu", torch.float32))
    network, bare = Network(str(tiny)), AutoModelForCausalLM.from_pretrained(tiny)
    network.room, held = 64, []
    network.model.lm_head.register_forward_hook(lambda *made: held.append(made[2][..., 0].numel()))
    rows = [Row(torch.randint(49152, (n,)).tolist(), first) for n, first in ((300, 190), (70, 60))]
    for row, places in zip(rows, network.score(rows, 20), strict=True):
        with torch.inference_mode():
            logprobs = (
                bare(torch.tensor([row.tokens])).logits[0, row.first - 1 : -1].log_softmax(-1)
            )
        own = logprobs.gather(1, torch.tensor(row.tokens[row.first :])[:, None])[:, 0]
        assert [each.logprob for each in places] == pytest.approx(own.tolist(), abs=1e-3)
        listed = np.array([each.logprobs for each in places])
        assert listed == pytest.approx(logprobs.topk(20).values.numpy(), abs=1e-3)
    assert 0 < max(held) <= 64


def test_in_16_bits_the_likeliest_logits_are_not_rounded(tiny, monkeypatch):
    monkeypatch.setattr("modelvouch.scoring.network._hardware", lambda: ("cpu", torch.bfloat16))
    network, seen = Network(str(tiny)), []
    head = network.model.lm_head
    head.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    [places] = network.score([Row(torch.randint(49152, (50,)).tolist(), 1)], 20)
    with torch.inference_mode():
        exact = (seen[0][0].float() @ head.weight.float().T).log_softmax(-1).topk(20).values
    assert np.array([each.logprobs for each in places]) == pytest.approx(exact.numpy(), abs=1e-3)


def test_what_the_weights_cannot_read_fails_no_one(tiny, tmp_path):
    rows = logged("faithful", 3)
    for row in rows:
        row["request"]["messages"][-1]["content"] += " again" * CONTEXT
    log = write(tmp_path / "log.jsonl", rows)
    [found] = audit(traffic=log, reference_weights=tiny).candidates
    assert found.verdict == "inconclusive"
    assert "longer than the weights' context: 3" in found.reason

    (tiny / "model.safetensors").write_text("cut off")
    [found] = audit(traffic=log, reference_weights=tiny).candidates
    assert found.verdict == "inconclusive"
    assert "could not be run" in found.reason
