"""Write a SmolLM2 checkpoint as an F16 GGUF file, without PyTorch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray

ARCHITECTURE = gguf.MODEL_ARCH.LLAMA


def write_f16_gguf(checkpoint: Path, target: Path) -> None:
    config = _read_json(checkpoint / "config.json")
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    try:
        _add_shape(writer, config)
        _add_tokenizer(writer, checkpoint, config)
        _add_weights(writer, checkpoint, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    tokenizer = _read_json(checkpoint / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    # llama.cpp calls every byte-level BPE "gpt2", and picks the splitting rules by name.
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    # The chat template writes the opening token itself.
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read_json(checkpoint / "tokenizer_config.json")["chat_template"])


def _add_weights(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    for name, weight in _read_weights(checkpoint / "model.safetensors"):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = _interleave_rotary_pairs(weight, _head_size(config))
        # llama.cpp needs the one-dimensional norm weights in F32.
        stored = weight.astype(np.float16) if weight.ndim == 2 else weight
        writer.add_tensor(names[name.removesuffix(".weight")] + ".weight", stored)


def _read_weights(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    tensors = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    for name, tensor in sorted(tensors):
        if tensor["dtype"] != "BF16":
            raise ValueError(f"{name} is stored as {tensor['dtype']}; only BF16 is supported.")
        # NumPy has no bfloat16, so safetensors cannot load these as arrays.
        raw = np.frombuffer(tensor["data"], dtype=np.uint8)
        yield name, gguf.dequantize(raw, gguf.GGMLQuantizationType.BF16).reshape(tensor["shape"])


def _interleave_rotary_pairs(weight: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Transformers rotates a head's row i with row i + half; llama.cpp rotates adjacent rows."""
    head, row = np.divmod(np.arange(len(weight)), head_size)
    return np.take(weight, head * head_size + row // 2 + row % 2 * (head_size // 2), axis=0)
