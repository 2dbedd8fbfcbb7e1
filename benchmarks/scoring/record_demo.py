"""Write the log that `modelvouch demo log` audits, and the reference's scores of it.

python -m benchmarks.scoring.record_demo
"""

import gzip
import json
from datetime import UTC, datetime, timedelta

import msgspec

from benchmarks.scoring.pools import FOLDER, ensure_pool, read_pool
from modelvouch.simulator.scored_log import LOG, SCORES, ScoredReply

_MONDAY = datetime(2026, 3, 2, 9, tzinfo=UTC)
# A host, the day after Monday, a pool, and how many of its first replies.
_PARTS = (
    ("faithful", 0, "135M_bf16_greedy", 64),
    ("fp8-cache", 0, "135M_fp8-cache_greedy", 24),
    ("changed", 0, "135M_bf16_greedy", 64),
    ("changed", 3, "135M_fp8-weights_greedy", 12),
    ("other-model", 0, "360M_bf16_1", 16),
)


def record() -> None:
    rows, scored = [], {}
    for host, day, pool, count in _PARTS:
        ensure_pool("135M", pool, count)
        lines = (FOLDER / f"{pool}.jsonl").read_text().splitlines()[:count]
        for n, row in enumerate(map(json.loads, lines)):
            at = _MONDAY + timedelta(days=day, seconds=40 * n)
            where = {"url": f"https://{host}.example/v1/chat/completions", "timestamp": at}
            rows.append(where | {"request": row["request"], "response": row["response"]})
        scored[pool] = [
            ScoredReply(messages=each.request.messages, text=each.reply.text, scores=each.scores)
            for each in read_pool("135M", pool)[:count]
        ]
    for path, lines in ((LOG, rows), (SCORES, [e for pool in scored.values() for e in pool])):
        path.write_bytes(gzip.compress(msgspec.json.Encoder().encode_lines(lines), mtime=0))


if __name__ == "__main__":
    record()
