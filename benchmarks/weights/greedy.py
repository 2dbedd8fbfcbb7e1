"""Batched greedy decoding that keeps the best alternatives at each step."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from transformers import PreTrainedModel

Ranking = list[tuple[int, float]]  # token and logprob, best first


@dataclass(frozen=True, kw_only=True)
class Answer:
    prompt_tokens: int
    steps: list[Ranking]

    @property
    def tokens(self) -> list[int]:
        return [ranking[0][0] for ranking in self.steps]


def answer_greedily(
    model: PreTrainedModel,
    prompts: Sequence[list[int]],
    *,
    end_of_text: int,
    max_tokens: int,
    alternatives: int,
    batch_size: int,
) -> list[Answer]:
    """Answer tokenised prompts, returning the answers in the same order."""
    # Batches of similar length waste little work on padding.
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    answers = {}
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        rows = _decode(model, [prompts[i] for i in batch], end_of_text, max_tokens, alternatives)
        for index, steps in zip(batch, rows, strict=True):
            answers[index] = Answer(prompt_tokens=len(prompts[index]), steps=steps)
    return [answers[index] for index in range(len(prompts))]


@torch.inference_mode()
def _decode(
    model: PreTrainedModel,
    prompts: list[list[int]],
    end_of_text: int,
    max_tokens: int,
    alternatives: int,
) -> list[list[Ranking]]:
    width = max(map(len, prompts))
    inputs = torch.tensor([[end_of_text] * (width - len(p)) + p for p in prompts])
    mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts])
    positions = (mask.cumsum(dim=1) - 1).clamp(min=0)
    cache = None
    rows: list[list[Ranking]] = [[] for _ in prompts]
    running = set(range(len(prompts)))
    for _ in range(max_tokens):
        output = model(
            input_ids=inputs,
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            logits_to_keep=1,
        )
        logprobs, tokens = output.logits[:, -1].float().log_softmax(dim=-1).topk(alternatives)
        for row in running:
            rows[row].append(list(zip(tokens[row].tolist(), logprobs[row].tolist(), strict=True)))
        running = {row for row in running if tokens[row, 0] != end_of_text}
        if not running:
            break
        cache, inputs, positions = output.cache, tokens[:, :1], positions[:, -1:] + 1
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
    return rows
