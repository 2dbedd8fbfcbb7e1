"""A small batching engine for Llama models in bf16, which shares no code with the reference."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

from benchmarks.weights.precision import ROUNDINGS

_FP8 = torch.float8_e4m3fn
_NUCLEUS = 2000


@dataclass(frozen=True, kw_only=True)
class Numerics:
    weights: str = ""  # one of `ROUNDINGS`
    fp8_activations: bool = False  # with a scale for each token
    fp8_cache: bool = False  # with a scale of 1


class Engine:
    def __init__(self, folder: Path, numerics: Numerics) -> None:
        self._config = json.loads((folder / "config.json").read_text())
        self._numerics = numerics
        self._weights = load_file(folder / "model.safetensors")
        for name, weight in self._weights.items():
            if numerics.weights and name.endswith("_proj.weight"):
                self._weights[name] = ROUNDINGS[numerics.weights](weight.float()).bfloat16()
        self._width = self._config["hidden_size"] // self._config["num_attention_heads"]

    @torch.inference_mode()
    def write(
        self, prompts: list[list[int]], length: int, temperature: float, top_p: float
    ) -> list[list[int]]:
        """A reply to each prompt, with its end-of-text token if it ended in time."""
        width, config = max(map(len, prompts)), self._config
        tokens = torch.tensor([[0] * (width - len(each)) + each for each in prompts])
        padding = torch.tensor([width - len(each) for each in prompts])
        shape = len(prompts), config["num_key_value_heads"], width + length, self._width
        cache = torch.zeros((config["num_hidden_layers"], 2, *shape), dtype=torch.bfloat16)
        replies: list[list[int]] = [[] for _ in prompts]
        rows, ended, start = list(range(len(prompts))), set(), 0
        for _ in range(length):
            logits = self._forward(tokens, padding, cache, start)
            start += tokens.shape[1]
            tokens = _choose(logits, temperature, top_p)
            for row, token in zip(rows, tokens[:, 0].tolist(), strict=True):
                if row not in ended:
                    replies[row].append(token)
                if token == config["eos_token_id"]:
                    ended.add(row)
            kept = [n for n, row in enumerate(rows) if row not in ended]
            if not kept:
                break
            if len(kept) < 0.85 * len(rows):
                rows = [rows[n] for n in kept]
                tokens, padding, cache = tokens[kept], padding[kept], cache[:, :, kept]
        return replies

    def _forward(
        self, tokens: torch.Tensor, padding: torch.Tensor, cache: torch.Tensor, start: int
    ) -> torch.Tensor:
        rows, count = tokens.shape
        end, groups = start + count, self._config["num_key_value_heads"]
        new, every = torch.arange(start, end), torch.arange(end)
        speeds = self._config["rope_theta"] ** -(torch.arange(0, self._width, 2) / self._width)
        angles = ((new - padding[:, None])[..., None] * speeds).repeat(1, 1, 2)[:, None]
        cos, sin = angles.cos().bfloat16(), angles.sin().bfloat16()
        visible = (every <= new[:, None]) & (every >= padding[:, None, None])
        visible |= every == new[:, None]
        # The heads that share a key are laid out as further queries of one head.
        mask = visible.repeat(1, self._config["num_attention_heads"] // groups, 1)[:, None]
        embeddings = self._weights["model.embed_tokens.weight"]
        state = embeddings[tokens]
        for index, (keys, values) in enumerate(cache):
            layer = f"model.layers.{index}"
            seen = self._activation(self._norm(state, f"{layer}.input_layernorm"))
            query, key, value = (
                self._project(seen, f"{layer}.self_attn.{each}")
                .view(rows, count, -1, self._width)
                .transpose(1, 2)
                for each in "qkv"
            )
            keys[:, :, start:end] = self._cached(_rotated(key, cos, sin))
            values[:, :, start:end] = self._cached(value)
            query = _rotated(query, cos, sin).reshape(rows, groups, -1, self._width)
            mixed = scaled_dot_product_attention(query, keys[:, :, :end], values[:, :, :end], mask)
            mixed = mixed.reshape(rows, -1, count, self._width).transpose(1, 2).flatten(2)
            state = state + self._project(self._activation(mixed), f"{layer}.self_attn.o")
            seen = self._activation(self._norm(state, f"{layer}.post_attention_layernorm"))
            gate, up = (self._project(seen, f"{layer}.mlp.{each}") for each in ("gate", "up"))
            state = state + self._project(self._activation(silu(gate) * up), f"{layer}.mlp.down")
        return linear(self._norm(state[:, -1], "model.norm"), embeddings).float()

    def _project(self, state: torch.Tensor, name: str) -> torch.Tensor:
        return linear(state, self._weights[f"{name}_proj.weight"])

    def _norm(self, state: torch.Tensor, name: str) -> torch.Tensor:
        normal = rms_norm(state.float(), state.shape[-1:], eps=self._config["rms_norm_eps"])
        return normal.bfloat16() * self._weights[f"{name}.weight"]

    def _activation(self, state: torch.Tensor) -> torch.Tensor:
        if not self._numerics.fp8_activations:
            return state
        scale = state.abs().amax(-1, keepdim=True).float().clamp(min=1e-9) / torch.finfo(_FP8).max
        return ((state / scale).to(_FP8).float() * scale).bfloat16()

    def _cached(self, state: torch.Tensor) -> torch.Tensor:
        return state.to(_FP8).bfloat16() if self._numerics.fp8_cache else state


def _rotated(heads: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second = heads.chunk(2, dim=-1)
    return heads * cos + torch.cat([-second, first], dim=-1) * sin


def _choose(logits: torch.Tensor, temperature: float, top_p: float) -> torch.Tensor:
    if not temperature:
        return logits.argmax(dim=-1, keepdim=True)
    chances = (logits / temperature).softmax(dim=-1)
    if top_p == 1:
        return _draw(chances)
    chances, tokens = chances.topk(_NUCLEUS)
    return tokens.gather(1, _draw(chances * (chances.cumsum(dim=-1) - chances < top_p)))


def _draw(chances: torch.Tensor) -> torch.Tensor:
    mass = chances.double().cumsum(dim=-1)
    return torch.searchsorted(mass, torch.rand(len(mass), 1, dtype=torch.double) * mass[:, -1:])
