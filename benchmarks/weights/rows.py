"""A batch of sequences that share one cache and can branch."""

from collections.abc import Sequence
from os.path import commonprefix

import torch
from transformers import PreTrainedModel


class Rows:
    def __init__(self, model: PreTrainedModel) -> None:
        self._model, self._cache = model, None
        self._mask = torch.zeros((1, 0), dtype=torch.long)

    def start(self, prompts: Sequence[list[int]], keep: int = 1) -> torch.Tensor:
        """Like `feed`, but a start that all share, such as a system prompt, is read only once."""
        shared = commonprefix([prompt[: len(prompt) - keep] for prompt in prompts])
        if shared:
            self.feed([shared])
        self.select([0] * len(prompts))
        return self.feed([prompt[len(shared) :] for prompt in prompts], keep)

    @torch.inference_mode()
    def feed(self, chunks: Sequence[list[int]], keep: int = 1) -> torch.Tensor:
        """The logits after each of every row's last `keep` tokens."""
        width = max(map(len, chunks))
        added = torch.tensor([[0] * (width - len(each)) + [1] * len(each) for each in chunks])
        self._mask = torch.cat([self._mask, added], dim=1)
        output = self._model(
            input_ids=torch.tensor([[0] * (width - len(each)) + each for each in chunks]),
            attention_mask=self._mask,
            position_ids=(self._mask.cumsum(dim=1) - 1).clamp(min=0)[:, -width:],
            cache=self._cache,
            logits_to_keep=keep,
        )
        self._cache = output.cache
        return output.logits.float()

    @torch.inference_mode()
    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows, which may repeat."""
        indices = torch.tensor(rows)
        self._mask = self._mask[indices]
        if self._cache is not None:
            self._cache.batch_select_indices(indices)
