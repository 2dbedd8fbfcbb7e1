"""Local weights against a bare batched forward pass, and their memory on a long prompt.

python -m benchmarks.scoring.speed [135M|360M]
"""

import asyncio
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch
from transformers import AutoModelForCausalLM

from benchmarks.hub import download_model
from benchmarks.scoring.pools import ensure_pool, logged, model_name
from modelvouch.scoring.local import LocalWeights
from modelvouch.scoring.servers import scoring_request
from modelvouch.scoring.traffic import written_of
from modelvouch.wire.chat import ChatRequest, Written, saying

REPLIES, ROUNDS, LONG_PROMPT = 32, 5, 32_000


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _score(weights: LocalWeights, requests: list[ChatRequest]) -> None:
    async def score() -> None:
        answers = await asyncio.gather(*(weights.answer("", "", each) for each in requests))
        if failures := [each.outcome.failure for each in answers if each.outcome.failure]:
            raise RuntimeError(failures[0].detail)

    asyncio.run(score())


def speed(size: str, padding: int) -> str:
    """The bare pass gets token ids in batches of like length, and its logits are thrown away."""
    weights, pool = LocalWeights(model_name(size)), f"{size}_bf16_1"
    ensure_pool(size, pool, REPLIES)
    system = [{"role": "system", "content": "Be helpful. " * (1 + padding // 3)}]
    requests = [
        scoring_request(
            ChatRequest(messages=system + request.messages[1:], max_tokens=1),
            written_of(reply, None),
            "weights",
        )
        for request, reply in logged(pool)[: REPLIES // (8 if padding else 1)]
    ]
    network = weights.load()
    bare = AutoModelForCausalLM.from_pretrained(model_name(size), dtype=network.model.dtype)
    rows = sorted((job.prompt + job.reply for job in map(weights.prepare, requests)), key=len)
    step = max(2, network.room // len(rows[-1]))
    batches = [rows[start : start + step] for start in range(0, len(rows), step)]
    padded = [[row + [0] * (len(each[-1]) - len(row)) for row in each] for each in batches]

    @torch.inference_mode()
    def forward() -> None:
        for each in padded:
            bare(input_ids=torch.tensor(each), use_cache=False)

    times = [
        (_seconds(forward), _seconds(lambda: _score(weights, requests))) for _ in range(ROUNDS + 1)
    ][1:]
    shares, tokens = sorted(theirs / ours for theirs, ours in times), sum(map(len, rows))
    return (
        f"{tokens // len(rows):,} tokens a row: {tokens / median(e[1] for e in times):,.0f} tokens "
        f"a second, {median(shares):.0%} of the bare pass ({shares[0]:.0%} to {shares[-1]:.0%})"
    )


def memory(size: str, layers: int = 2) -> str:
    """Logits do not depend on depth, so a few layers do, with their context stretched."""
    source = download_model(model_name(size))
    config = json.loads((source / "config.json").read_text())
    config |= {"num_hidden_layers": layers, "max_position_embeddings": 2 * LONG_PROMPT}
    with TemporaryDirectory() as folder:
        for path in source.iterdir():
            if path.name != "config.json":
                Path(folder, path.name).symlink_to(path)
        Path(folder, "config.json").write_text(json.dumps(config))
        weights = LocalWeights(folder)
        weights.load()
        asked = ChatRequest(messages=saying(" word" * LONG_PROMPT), max_tokens=1)
        request = scoring_request(asked, Written(text="A word" + " more" * 126), "weights")
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        _score(weights, [request])
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 2**20
    tokens = len(weights.prepare(request))
    return (
        f"{tokens:,} tokens through {layers} layers: the peak rose by {grown:.2f} GiB. "
        f"All their logits would take {tokens * config['vocab_size'] * 4 / 2**30:.1f} GiB"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    size = sys.argv[1] if sys.argv[1:] else "360M"
    print(memory(size), flush=True)  # First, as a peak is never forgotten.
    for padding in (0, 900):
        print(speed(size, padding), flush=True)
