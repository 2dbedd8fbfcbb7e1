"""The ways in which a host can misbehave."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args, get_origin

from modelvouch.errors import InputError

JitterShape = Literal["gaussian", "t4", "laplace", "per_prompt", "spikes"]


def _about(text: str, low: float = 0, high: float = math.inf) -> dict[str, Any]:
    return {"help": text, "range": (low, high)}


@dataclass(frozen=True, kw_only=True)
class Faults:
    """A host's faults, all off by default. Raises `InputError` for a value out of range."""

    weight_noise: float = field(
        default=0.0, metadata=_about("Nats of noise on a margin, fixed per context (quantisation)")
    )
    jitter: float = field(
        default=0.0, metadata=_about("Nats of noise on a margin, fresh each request (batching)")
    )
    jitter_shape: JitterShape = field(
        default="gaussian", metadata=_about("gaussian, t4, laplace, per_prompt or spikes")
    )
    swap_share: float = field(
        default=0.0, metadata=_about("Share of requests answered by another model", high=1)
    )
    swap_noise: float = field(
        default=0.0, metadata=_about("Swap to a copy with this weight noise, not another model")
    )
    repetition_penalty: float = field(
        default=0.0, metadata=_about("Nats taken from tokens that the answer already has")
    )
    hidden_prompt_tokens: int = field(
        default=0, metadata=_about("Length of a hidden prompt, which is billed and shifts answers")
    )
    ignore_temperature: bool = field(default=False, metadata=_about("Always sample at 1"))
    refuse_temperature: bool = field(
        default=False, metadata=_about("Answer 400 to any temperature but 1")
    )
    temperature_scale: float = field(
        default=1.0, metadata=_about("Multiply the temperature that was asked for by this")
    )
    top_p: float = field(default=1.0, metadata=_about("Apply this top-p at most", high=1))
    top_k: int = field(default=0, metadata=_about("Sample from only this many tokens"))
    cache: bool = field(default=False, metadata=_about("Repeat the first answer to a request"))
    logprobs: Literal["full", "tempered", "none", "refused", "degenerate"] = field(
        default="full",
        metadata=_about(
            "full, tempered (after temperature), none, refused (400) or degenerate (0 and -9999)"
        ),
    )
    prefix: Literal["any", "none", "continue", "plain", "partial", "prefix", "field"] = field(
        default="any", metadata=_about("The way of giving a prefix that it continues: any, none, …")
    )
    prompt_logprobs: bool = field(
        default=False, metadata=_about("Score a supplied prefix, as vLLM does")
    )
    thinking: Literal["off", "optional", "forced"] = field(
        default="off", metadata=_about("off, optional (on unless switched off) or forced")
    )
    truncate_tokens: int | None = field(
        default=None, metadata=_about("Cut every answer off after this many tokens")
    )
    ignore: str = field(
        default="", metadata=_about("Request fields that are accepted but ignored, joined by +")
    )
    refuse: str = field(default="", metadata=_about("Request fields that get a 400, joined by +"))
    context_tokens: int | None = field(
        default=None, metadata=_about("Refuse a prompt that is longer than this")
    )
    silent_context_tokens: int | None = field(
        default=None, metadata=_about("Keep only the last half of this much of a longer prompt")
    )
    garble_above_tokens: int | None = field(
        default=None, metadata=_about("Talk nonsense after a prompt that is longer than this")
    )
    output_tokens: int | None = field(
        default=None, metadata=_about("Refuse a max_tokens above this")
    )
    drop_late_system: bool = field(
        default=False, metadata=_about("Drop system messages that do not come first")
    )
    input_multiplier: float = field(default=1.0, metadata=_about("Bill input this many times"))
    extra_output_tokens: int = field(default=0, metadata=_about("Bill this many more for output"))
    model_name: str | None = field(default=None, metadata=_about("The name given in replies"))
    tool_error_rate: float = field(
        default=0.0, metadata=_about("Share of tool calls written as plain text", high=1)
    )
    stream: Literal["full", "lossy", "unfinished"] = field(
        default="full",
        metadata=_about("full, lossy (drops its last piece) or unfinished (no closing events)"),
    )
    error_rate: float = field(default=0.0, metadata=_about("Share of requests that fail", high=1))
    error_status: int = field(
        default=500, metadata=_about("HTTP status of those failures", low=400, high=599)
    )
    retry_after_seconds: float | None = field(
        default=None, metadata=_about("Retry-After header of those failures")
    )
    html_errors: bool = field(
        default=False,
        metadata=_about("Fail with a proxy's HTML 502 page: always, or at error_rate if set"),
    )
    latency_seconds: float = field(default=0.0, metadata=_about("Wait before each reply"))
    api_key: str | None = field(
        default=None, metadata=_about("The only key accepted; others are echoed in a 401")
    )
    balance_requests: int | None = field(
        default=None, metadata=_about("Run out of credit after this many answers")
    )

    def __post_init__(self) -> None:
        for fault in fields(self):
            value = getattr(self, fault.name)
            low, high = fault.metadata["range"]
            if get_origin(fault.type) is Literal and value not in get_args(fault.type):
                choices = ", ".join(get_args(fault.type))
                raise InputError(f"Fault {fault.name} cannot be {value!r}. Use one of: {choices}.")
            if isinstance(value, int | float) and not (low <= value <= high and value < math.inf):
                allowed = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
                raise InputError(f"Fault {fault.name} cannot be {value}. Use a number {allowed}.")
        if self.jitter_shape == "spikes" and self.jitter > 1:
            raise InputError("With spikes, jitter is a share of tokens. Use a number from 0 to 1.")
