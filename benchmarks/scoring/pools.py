"""Pools of replies in `.cache/scoring`, scored through the backend that audits use.

python -m benchmarks.scoring.pools 360M 360M_fp8_1:256 135M_bf16_0.7:64

That is the reference's size, and then SIZE_HOST_SETTINGS:REPLIES for each pool.
"""

import asyncio
import sys
import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.engine.binaries import CACHE_DIR
from modelvouch.datasets.files import Dataset
from modelvouch.scoring.local import LocalWeights
from modelvouch.scoring.servers import scoring_request
from modelvouch.scoring.traffic import obstacle_in, written_of
from modelvouch.wire.chat import ChatRequest, Reply, Scores, request_from
from modelvouch.wire.replies import read_reply

FOLDER = CACHE_DIR / "scoring"
_AT_ONCE = 32


class Scored(NamedTuple):
    request: ChatRequest
    reply: Reply
    scores: Scores


def model_name(size: str) -> str:
    return f"HuggingFaceTB/SmolLM2-{size}-Instruct"


def scores_path(size: str, pool: str) -> Path:
    return FOLDER / f"by-{size}" / f"{pool}.jsonl"


def logged(pool: str) -> list[tuple[ChatRequest, Reply]]:
    turns = Dataset(FOLDER / f"{pool}.jsonl").turns()
    pairs = ((request_from(each.body, 1), each.logged.reply) for each in turns if each.logged.reply)
    return [(request, reply) for request, reply in pairs if not obstacle_in(request)]


def read_pool(size: str, pool: str) -> list[Scored]:
    """As far as it has been scored. An empty reply has no scores."""
    path = scores_path(size, pool)
    lines = path.read_bytes().splitlines() if path.exists() else []
    scores = [msgspec.json.decode(each, type=Scores | None) for each in lines]
    pairs = zip(logged(pool) if scores else (), scores, strict=False)
    return [Scored(*pair, each) for pair, each in pairs if each]


@lru_cache(maxsize=1)
def _weights(size: str) -> LocalWeights:
    return LocalWeights(model_name(size))


def ensure_pool(size: str, pool: str, count: int) -> None:
    """Generates and scores what is missing."""
    path = scores_path(size, pool)
    if (done := len(path.read_bytes().splitlines()) if path.exists() else 0) >= count:
        return
    from benchmarks.scoring import generate, llama

    if "llama-server" in pool:
        llama.record(size, count)
    else:
        generate.generate(pool, count)

    async def score(request: ChatRequest, reply: Reply) -> Scores | None:
        asked = scoring_request(request, written_of(reply, None), "weights")
        body = (await _weights(size).answer("", "", asked)).outcome.body
        return read_reply("openai", 200, body).scores if body else None

    async def score_all(batch: list[tuple[ChatRequest, Reply]]) -> list[Scores | None]:
        return await asyncio.gather(*(score(*each) for each in batch))

    path.parent.mkdir(exist_ok=True)
    rest, began = logged(pool)[done:count], time.process_time()
    for start in range(0, len(rest), _AT_ONCE):
        scores = asyncio.run(score_all(rest[start : start + _AT_ONCE]))
        with path.open("ab") as file:
            file.writelines(msgspec.json.encode(each) + b"\n" for each in scores)
    if rest:
        print(f"{pool}: scored {len(rest)} in {time.process_time() - began:.0f} s", flush=True)


if __name__ == "__main__":
    size, *pools = sys.argv[1:]
    for pool, _, count in (each.partition(":") for each in pools):
        ensure_pool(size, pool, int(count))
