"""Load one model at a chosen numeric precision."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from gguf import GGMLQuantizationType, dequantize, quantize
from transformers import AutoModelForCausalLM, PreTrainedModel


def round_to_ggml(weight: torch.Tensor, kind: GGMLQuantizationType) -> torch.Tensor:
    return torch.from_numpy(dequantize(quantize(weight.numpy(), kind), kind))


def round_to_fp8(weight: torch.Tensor) -> torch.Tensor:
    """Round to e4m3 with one scale per output channel."""
    peak = weight.abs().amax(dim=1, keepdim=True).clamp(min=torch.finfo(weight.dtype).eps)
    scale = peak / torch.finfo(torch.float8_e4m3fn).max
    return (weight / scale).to(torch.float8_e4m3fn).to(weight.dtype) * scale


def _accumulate_in_fp32(layer: torch.nn.Linear) -> None:
    """Multiply as bf16 hardware does: exact products, summed in fp32, and rounded once.

    PyTorch's own kernel is many times slower on a processor with no bf16 instructions.
    """
    weight = layer.weight.float()
    layer.forward = lambda rows: torch.nn.functional.linear(rows.float(), weight).bfloat16()


COMPUTE_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
ROUNDINGS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "q8_0": partial(round_to_ggml, kind=GGMLQuantizationType.Q8_0),
    "fp8": round_to_fp8,
    "q4_0": partial(round_to_ggml, kind=GGMLQuantizationType.Q4_0),
}


def load_model(folder: Path, precision: str) -> PreTrainedModel:
    """Load at a compute type, or in fp32 with the blocks' linear layers rounded and restored."""
    if precision in COMPUTE_TYPES:
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=COMPUTE_TYPES[precision])
        model.requires_grad_(False)
        for layer in model.modules():
            if precision == "bf16" and isinstance(layer, torch.nn.Linear):
                _accumulate_in_fp32(layer)
        return model
    rounding = ROUNDINGS[precision]
    model = load_model(folder, "fp32")
    for layer in model.model.layers.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight.copy_(rounding(layer.weight))
    return model
