"""Error rates of the method score, on replies drawn afresh from known chances. Needs no weights.

python -m benchmarks.scoring.promises [AUDITS]
"""

import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np

from modelvouch.audit.methods.score.readings import Reader
from modelvouch.audit.methods.score.trial import Rules, Trial
from modelvouch.wire.chat import ChatRequest, Reply, Scores, saying

_WIDTH, _VOCABULARY = 20, 40


@dataclass(frozen=True, kw_only=True)
class Case:
    temperature: float = 0.0  # as it is asked for
    noise: float = 0.0  # the scale of Gumbel noise on each logit, if greedy; else its variance
    swapped: float = 0.0  # the share of replies with a noise of 2
    scale: float = 1.0  # on the temperature
    top_k: int = _VOCABULARY
    top_p: float = 1.0
    replies: int = 100


CASES = {
    "greedy, honest": Case(noise=0.05),
    "greedy, at the tolerance": Case(noise=0.08),
    "greedy, at the limit": Case(noise=0.113),
    "greedy, 10% swapped": Case(noise=0.05, swapped=0.1),
    "greedy, another model": Case(swapped=1),
    "sampled, honest": Case(temperature=1, noise=0.004, replies=400),
    "sampled, honest, long log": Case(temperature=1, noise=0.004, replies=2000),
    "sampled, at the tolerance": Case(temperature=1, noise=0.015, replies=1000),
    "sampled, at the limit": Case(temperature=1, noise=0.06, replies=1000),
    "sampled, another model": Case(temperature=1, swapped=1),
    "top-k and top-p": Case(temperature=0.7, noise=0.004, top_k=20, top_p=0.8, replies=400),
    "temperature 0.2": Case(temperature=0.2, noise=0.004),
}


def _reply(case: Case, tokens: int, random: np.random.Generator, name: str) -> Scores:
    sharpness = random.choice([0.9, 1.5, 2.2, 4.0], size=(tokens, 1))
    logits = -np.sort(-random.exponential(size=(tokens, _VOCABULARY)) * sharpness)
    logprobs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    noise = 2.0 if random.random() < case.swapped else case.noise
    if case.temperature:
        own = (logits + random.normal(0, noise**0.5, logits.shape)) / case.temperature / case.scale
        order = np.argsort(-own, axis=1)
        chances = np.exp(np.take_along_axis(own, order, 1) - own.max(axis=1, keepdims=True))
        chances[:, case.top_k :] = 0
        chances *= chances.cumsum(axis=1) - chances < case.top_p * chances.sum(1, keepdims=True)
        mass = chances.cumsum(axis=1)
        drawn = (mass < random.random((tokens, 1)) * mass[:, -1:]).sum(axis=1)
        chosen = order[np.arange(tokens), drawn]
    else:
        chosen = (logits + noise * random.gumbel(size=logits.shape)).argmax(axis=1)
    table = np.column_stack([logprobs[:, :_WIDTH], logprobs[np.arange(tokens), chosen]])
    seen = random.integers(2**_WIDTH, size=tokens).tolist()
    return Scores(
        tokens=[f" {name}.{n}" for n in range(tokens)],
        best=["?"] * tokens,
        ranks=np.minimum(chosen, _WIDTH).tolist(),
        width=_WIDTH,
        logprobs=np.minimum(-1000 * table, 65535).round().astype("<u2").tobytes(),
        in_reply=seen,
        in_context=seen,
        parts=["text"] * tokens,
        prompt_tokens=(9, 9),
        reply_tokens=tokens,
    )


def play(
    case: Case, replies: int, seed: int, *, tokens: int = 128, level_asked: bool = False
) -> Trial:
    random, reader = np.random.default_rng(seed), Reader()
    request = ChatRequest(messages=saying("?"), max_tokens=tokens, temperature=case.temperature)
    readings = [
        reader.read(request, Reply(text=""), None, _reply(case, tokens, random, str(n)))
        for n in range(replies)
    ]
    return Trial(
        readings, Rules(level="same-precision", level_asked=level_asked, risk=0.05, groups=1)
    )


if __name__ == "__main__":
    audits = int(sys.argv[1]) if sys.argv[1:] else 100
    for name, case in CASES.items():
        trials = (play(case, case.replies, seed) for seed in range(audits))
        ends = Counter(
            f"pass ({e.passed[0][1]})" if e.verdict == "pass" else str(e.verdict) for e in trials
        )
        print(f"{name}, {case.replies:,} replies: {dict(ends)}", flush=True)
