"""A language model in PyTorch, which gives its logprobs along texts. Needs the `local` extra."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM

# Tokens in one pass, over all its rows. It bounds the logits that are held at once.
_CPU_TOKENS, _GPU_TOKENS = 1024, 2048
_REFINED, _BLOCK, _AT_ONCE = 32, 32, 32


class Row(NamedTuple):
    tokens: list[int]
    first: int  # the first token to score, which cannot be the text's first


class Place(NamedTuple):
    logprob: float
    listed: list[int]  # the likeliest tokens, best first
    logprobs: list[float]


class Network:
    def __init__(self, source: str) -> None:
        self.device, dtype = _hardware()
        model: Any = AutoModelForCausalLM.from_pretrained(
            source, dtype=dtype, trust_remote_code=False, use_safetensors=True
        )
        self.model = model.to(self.device).eval()
        self.context: int = getattr(model.config.get_text_config(), "max_position_embeddings", 0)
        self.room = _CPU_TOKENS if self.device == "cpu" else _GPU_TOKENS
        if dtype is not torch.float32:
            head = model.get_output_embeddings()
            head.forward = partial(_fine_logits, head)

    def score(self, rows: Sequence[Row], width: int) -> list[list[Place]]:
        """In one batch. A long text is read in windows, through the attention cache."""
        with torch.inference_mode():
            return self._score(rows, width)

    def _score(self, rows: Sequence[Row], width: int) -> list[list[Place]]:
        length = max(len(row.tokens) for row in rows)
        # Padding comes after a row's tokens, so they never attend to it.
        padded = [row.tokens + [0] * (length - len(row.tokens)) for row in rows]
        tokens = torch.tensor(padded, device=self.device)
        window, first = max(1, self.room // len(rows)), min(row.first for row in rows)
        cache, places = None, []
        for start in range(0, length - 1, window):
            end = min(start + window, length - 1)
            kept = end - max(start, first - 1)
            output = self.model(
                input_ids=tokens[:, start:end],
                cache=cache,
                use_cache=length - 1 > window,
                logits_to_keep=max(1, kept),
            )
            cache = output.cache
            if kept > 0:
                logits, following = output.logits, tokens[:, end + 1 - kept : end + 1, None]
                own, (best, listed) = logits.gather(-1, following), _highest(logits, width)
                peak = best[..., :1]
                total = peak + logits.sub_(peak).exp_().sum(dim=-1, keepdim=True).log()
                places.append((own - total, listed, best - total))
        own, listed, logprobs = (torch.cat(each, dim=1) for each in zip(*places, strict=True))
        columns = zip(own[..., 0].tolist(), listed.tolist(), logprobs.tolist(), strict=True)
        return [
            list(map(Place, *each))[row.first - first : len(row.tokens) - first]
            for row, each in zip(rows, columns, strict=True)
        ]


def _fine_logits(head: Any, states: torch.Tensor) -> torch.Tensor:
    """In 16 bits a logit is rounded to an eighth of a nat, which is more than all other noise.

    So the highest are computed again in 32. To do so for all would take half as long again.
    """
    logits = torch.nn.functional.linear(states, head.weight, head.bias).float()
    rows = (each.flatten(0, -2).split(_AT_ONCE) for each in (logits, states.float()))
    for coarse, state in zip(*rows, strict=True):
        tokens = _highest(coarse, _REFINED)[1]
        fine = (head.weight[tokens].float() @ state[..., None])[..., 0]
        coarse.scatter_(-1, tokens, fine if head.bias is None else fine + head.bias[tokens])
    return logits


def _highest(logits: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """As `topk`, but it searches only the blocks with the highest peaks, which is faster."""
    size = logits.shape[-1]
    block = math.gcd(size, _BLOCK) if size >= count * _BLOCK else 1
    blocks = logits.unflatten(-1, (-1, block)).amax(dim=-1).topk(count).indices
    tokens = (blocks[..., None] * block + torch.arange(block, device=logits.device)).flatten(-2)
    best, places = logits.gather(-1, tokens).topk(count)
    return best, tokens.gather(-1, places)


def _hardware() -> tuple[str, torch.dtype]:
    """bfloat16 wherever there are instructions for it."""
    if torch.cuda.is_available():
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "cuda", torch.bfloat16 if is_native else torch.float32
    if torch.backends.mps.is_available():
        return "mps", torch.bfloat16
    is_native = torch.cpu.get_capabilities().get("avx512_bf16")
    return "cpu", torch.bfloat16 if is_native else torch.float32
