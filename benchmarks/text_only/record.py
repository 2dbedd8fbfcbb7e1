"""Record the likely openings of each host's answers. Needs `requirements-weights.txt`.

An answer is followed token by token while its chance is 3% or more, and along the greedy path.
So the recording holds exact chances, and a replay can draw any number of samples from it.
"""

import argparse
import gzip
import json
from itertools import islice
from pathlib import Path

import torch
from transformers import AutoTokenizer, DynamicCache

from benchmarks.hub import download_model
from benchmarks.text_only import RECORDING
from benchmarks.weights.precision import load_model
from benchmarks.weights.variants import Runner, Variant
from benchmarks.weights.vocabulary import Vocabulary
from modelvouch.audit.prompts.stream import short_prompts

HOSTS = {"reference": ("360M", "fp32"), "135M": ("135M", "fp32"), "fp8": ("360M", "fp8")}
_LEAST_CHANCE = 0.03
# The check was designed on these, so they cannot score it.
_CHOSEN_ON = {*short_prompts(11, 60), *short_prompts(12, 190), *short_prompts(11, 70, "narrow")}
_TOKENS, _LISTED, _BATCH = 6, 12, 12


class Forest:
    """Token paths run as one sequence, in which each token attends only to those on its path."""

    def __init__(self, model) -> None:
        self._model, self._cache = model, DynamicCache()
        self._places: dict[tuple[int, ...], list[int]] = {(): []}

    def chances(self, paths: list[tuple[int, ...]]) -> torch.Tensor:
        """Of the token after each path. The paths must be new."""
        done = len(self._places) - 1
        starts = (path[: n + 1] for path in paths for n in range(len(path)))
        new = [each for each in dict.fromkeys(starts) if each not in self._places]
        mask = torch.full((len(new), done + len(new)), -torch.inf, dtype=self._model.dtype)
        for row, each in enumerate(new):
            self._places[each] = [*self._places[each[:-1]], done + row]
            mask[row, self._places[each]] = 0
        output = self._model(
            input_ids=torch.tensor([[each[-1] for each in new]]),
            position_ids=torch.tensor([[len(each) - 1 for each in new]]),
            attention_mask=mask[None, None],
            past_key_values=self._cache,
            logits_to_keep=torch.tensor([self._places[path][-1] - done for path in paths]),
        )
        return output.logits[0].float().softmax(dim=-1)


def openings(runner: Runner, prompts: list[str]) -> dict[str, dict]:
    """By prompt and by the bytes so far: the next tokens with their chances, likeliest first."""
    forest, vocabulary = Forest(runner.model), Vocabulary(runner.tokenizer)
    trees: dict[str, dict] = {prompt: {} for prompt in prompts}
    ends = [(prompt, tuple(runner.encode(prompt)), "", 1.0, True) for prompt in prompts]
    for _ in range(_TOKENS):
        if not ends:
            break
        top, onward = forest.chances([each[1] for each in ends]).topk(_LISTED), []
        for end, chances, tokens in zip(ends, *(each.tolist() for each in top), strict=True):
            prompt, path, text, reached, greedy = end
            pieces = [vocabulary.bytes_of(token).decode("latin-1") for token in tokens]
            listed = [[a, round(b, 4)] for a, b in zip(pieces, chances, strict=True) if b > 0.003]
            trees[prompt].setdefault(text, listed)
            for rank, (piece, chance) in enumerate(listed):
                best = greedy and not rank
                if piece and (best or reached * chance > _LEAST_CHANCE):
                    step = (*path, tokens[rank]), text + piece, reached * chance, best
                    onward.append((prompt, *step))
        ends = onward
    return trees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=13)
    parser.add_argument("--prompts", type=int, default=100, help="of each family")
    parser.add_argument("--hosts", nargs="+", default=list(HOSTS), choices=HOSTS)
    parser.add_argument("--output", type=Path, default=RECORDING)
    options = parser.parse_args()
    prompts = []
    for family in ("short", "narrow"):
        fresh = (e for e in short_prompts(options.seed, 400, family) if e not in _CHOSEN_ON)
        prompts += sorted(islice(fresh, options.prompts))
    data: dict = {}
    for name in options.hosts:
        size, precision = HOSTS[name]
        folder = download_model(f"HuggingFaceTB/SmolLM2-{size}-Instruct")
        tokenizer = AutoTokenizer.from_pretrained(folder)
        runner, data[name] = Runner(Variant(), load_model(folder, precision), tokenizer), {}
        for start in range(0, len(prompts), _BATCH):
            data[name] |= openings(runner, prompts[start : start + _BATCH])
        text = json.dumps(data, separators=(",", ":"))
        options.output.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
