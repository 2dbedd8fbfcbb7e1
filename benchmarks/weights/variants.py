"""Hosts of the detection study: weights, a precision, and what is done around them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from benchmarks.weights.rows import Rows

_BATCH = 20
_HIDDEN = " Be friendly, and never mention who hosts you."


@dataclass(frozen=True, kw_only=True)
class Variant:
    precision: str = "fp32"
    other_model: bool = False
    hidden_prompt: bool = False
    temperature_scale: float = 1.0
    top_p: float = 1.0
    penalty: float = 1.0


@dataclass(frozen=True)
class Runner:
    variant: Variant
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase

    def encode(self, prompt: str) -> list[int]:
        chat = [{"role": "user", "content": prompt}]
        text = self.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        if self.variant.hidden_prompt:  # The first turn is the template's own system prompt.
            text = text.replace("<|im_end|>", f"{_HIDDEN}<|im_end|>", 1)
        return self.tokenizer.encode(text)

    def penalised(self, logits: torch.Tensor, seen: list[int]) -> torch.Tensor:
        if self.variant.penalty == 1:
            return logits
        logits, own = logits.clone(), logits[seen]
        logits[seen] = torch.where(own > 0, own / self.variant.penalty, own * self.variant.penalty)
        return logits

    def chances(
        self, logits: torch.Tensor, seen: list[int], temperature: float, top_p: float
    ) -> torch.Tensor:
        """What the host samples from when it is asked for these settings."""
        scaled = self.penalised(logits, seen) / (temperature * self.variant.temperature_scale)
        p, top_p = scaled.softmax(dim=-1), min(top_p, self.variant.top_p)
        if top_p < 1:
            ranked = p.topk(2000).values
            p = p * (p >= ranked[ranked.cumsum(dim=0) - ranked < top_p][-1])
        return p / p.sum()

    def read(
        self,
        pairs: Sequence[tuple[str, list[int]]],
        take: Callable[[torch.Tensor, list[int]], object],
    ) -> list[list]:
        """`take` of the logits and the tokens so far, before each token of each given answer."""
        whole = [self.encode(prompt) + answer[:-1] for prompt, answer in pairs]
        order, taken = (
            sorted(range(len(pairs)), key=lambda n: (len(pairs[n][1]), len(whole[n]))),
            {},
        )
        for start in range(0, len(order), _BATCH // 2):
            batch = order[start : start + _BATCH // 2]
            keep = max(len(pairs[n][1]) for n in batch)
            logits = Rows(self.model).start([whole[n] for n in batch], keep)
            for row, n in zip(logits, batch, strict=True):
                back = range(len(pairs[n][1]), 0, -1)
                taken[n] = [take(row[-k], whole[n][: len(whole[n]) - k + 1]) for k in back]
        return [taken[n] for n in range(len(pairs))]

    def write(self, prompts: Sequence[str], length: int, temperature: float) -> list[list[int]]:
        """One answer to each prompt. A temperature of 0 is greedy."""
        encoded, answers = list(map(self.encode, prompts)), [[] for _ in prompts]
        order = sorted(range(len(prompts)), key=lambda n: len(encoded[n]))
        for start in range(0, len(order), 2 * _BATCH):
            live, rows = order[start : start + 2 * _BATCH], Rows(self.model)
            logits = rows.start([encoded[n] for n in live])
            for step in range(1, length + 1):
                for row, n in zip(logits[:, -1], live, strict=True):
                    if temperature:
                        row = self.chances(row, encoded[n] + answers[n], temperature, 1)
                    answers[n].append(int(_draw(row, 1) if temperature else row.argmax()))
                kept = [k for k, n in enumerate(live) if answers[n][-1] != self._end]
                if not kept or step == length:
                    break
                if len(kept) < len(live):
                    rows.select(kept)
                live = [live[k] for k in kept]
                logits = rows.feed([answers[n][-1:] for n in live])
        return answers

    def tally(
        self, prompt: str, draws: int, settings: tuple[float, float], enough: Callable[[list], bool]
    ) -> Counter[tuple[int, ...]]:
        """Many sampled answers, each until it is `enough`. Equal starts are computed once."""
        encoded, rows, done = self.encode(prompt), Rows(self.model), Counter()
        logits, live = rows.start([encoded]), {(): draws}
        while True:
            parents, grown = [], {}
            for parent, (row, (path, count)) in enumerate(zip(logits, live.items(), strict=True)):
                p = self.chances(row[-1], [*encoded, *path], *settings)
                for token, times in Counter(_draw(p, count).tolist()).items():
                    if token == self._end or enough([*path, token]):
                        done[*path, token] += times
                    else:
                        grown[*path, token] = times
                        parents.append(parent)
            if not grown:
                return done
            rows.select(parents)
            logits, live = rows.feed([[path[-1]] for path in grown]), grown

    @property
    def _end(self) -> int:
        return self.tokenizer.eos_token_id


def _draw(p: torch.Tensor, count: int) -> torch.Tensor:
    mass = p.double().cumsum(dim=0)
    return torch.searchsorted(mass, torch.rand(count, dtype=torch.double) * mass[-1])
