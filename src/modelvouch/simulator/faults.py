"""The ways in which a host can misbehave."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args, get_origin

from modelvouch.errors import InputError, suggest

JitterShape = Literal["gaussian", "t4", "laplace", "per_prompt", "spikes"]
ProviderName = Literal[
    "none",
    "openai",
    "azure",
    "anthropic",
    "gemini",
    "xai",
    "deepseek",
    "kimi",
    "glm",
    "dashscope",
    "openrouter",
    "vllm",
    "llama.cpp",
]


def _fault(default: object, about: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"help": about, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Faults:
    """A host's faults, all off by default. Raises `InputError` for a value out of range."""

    weight_noise: float = _fault(0.0, "Nats of noise on a margin, fixed per context (quantisation)")
    jitter: float = _fault(0.0, "Nats of noise on a margin, fresh each request (batching)")
    jitter_shape: JitterShape = _fault("gaussian", "gaussian, t4, laplace, per_prompt or spikes")  # noqa: RUF009
    swap_share: float = _fault(0.0, "Share of requests answered by another model", high=1)
    swap_noise: float = _fault(0.0, "Swap to a copy with this weight noise, not another model")
    swap_when: Literal["always", "thinking", "sampling", "tools", "long"] = _fault(
        "always",
        "always, or only when thinking, sampling, given tools, or long (over 4,000 tokens)",
    )
    repetition_penalty: float = _fault(0.0, "Nats taken from tokens that the answer already has")
    hidden_prompt_tokens: int = _fault(
        0, "Length of a hidden prompt, which is billed and shifts answers"
    )
    ignore_temperature: bool = _fault(False, "Always sample at 1")
    fixed_temperature: float | None = _fault(None, "Silently sample at this temperature", high=2)
    refuse_temperature: bool = _fault(False, "Answer 400 to any temperature but 1")
    temperature_scale: float = _fault(1.0, "Multiply the temperature that was asked for by this")
    top_p: float = _fault(1.0, "Apply this top-p at most", high=1)
    top_k: int = _fault(0, "Sample from only this many tokens")
    cache: bool = _fault(False, "Repeat the first answer to a request")
    logprobs: Literal["full", "tempered", "none", "refused", "degenerate"] = _fault(
        "full",
        "full, tempered (after temperature), none, refused (400) or degenerate (0 and -9999)",
    )
    prefix: Literal["any", "none", "continue", "plain", "partial", "prefix", "field"] = _fault(
        "any", "The way of giving a prefix that it continues: any, none, …"
    )
    prompt_logprobs: bool = _fault(False, "Score a supplied reply, by prompt_logprobs or echo")
    thinking: Literal["off", "optional", "forced"] = _fault(
        "off", "off, optional (on unless switched off) or forced"
    )
    thinking_tokens: int | None = _fault(
        None, "Think for about this long, which varies by prompt, request and reasoning_effort"
    )
    thinking_obeys: bool = _fault(False, "Think at the request's temperature, not always at 1")
    thinking_shown: Literal["apart", "hidden", "leaked"] = _fault(
        "apart", "apart, hidden (only counted) or leaked (in the content, between think tags)"
    )
    thinking_multiplier: float = _fault(1.0, "Bill thinking this many times")
    wants_reasoning_back: bool = _fault(
        False, "While thinking, refuse an earlier tool call that has no reasoning_content"
    )
    degrade_after_tokens: int | None = _fault(None, "Repeat one phrase from this token on")
    truncate_tokens: int | None = _fault(None, "Cut every answer off after this many tokens")
    ignore: str = _fault("", "Request fields that are accepted but ignored, joined by +")
    refuse: str = _fault("", "Request fields that get a 400, joined by +")
    context_tokens: int | None = _fault(None, "Refuse a prompt that is longer than this")
    silent_context_tokens: int | None = _fault(
        None, "Keep only the last half of this much of a longer prompt"
    )
    garble_above_tokens: int | None = _fault(
        None, "Talk nonsense after a prompt that is longer than this"
    )
    output_tokens: int | None = _fault(None, "Refuse a max_tokens above this")
    drop_late_system: bool = _fault(False, "Drop system messages that do not come first")
    input_multiplier: float = _fault(1.0, "Bill input this many times")
    extra_output_tokens: int = _fault(0, "Bill this many more for output")
    model_name: str | None = _fault(None, "The name given in replies")
    tool_error_rate: float = _fault(0.0, "Share of tool calls written as plain text", high=1)
    tool_fault: Literal["none", "values", "streamed", "result"] = _fault(
        "none", "none, values (wrong ones), streamed (loses arguments) or result (does not read it)"
    )
    stream: Literal["full", "lossy", "unfinished"] = _fault(
        "full", "full, lossy (drops its last piece) or unfinished (no closing events)"
    )
    error_rate: float = _fault(0.0, "Share of requests that fail", high=1)
    error_status: int = _fault(500, "HTTP status of those failures", low=400, high=599)
    retry_after_seconds: float | None = _fault(None, "Retry-After header of those failures")
    html_errors: bool = _fault(
        False, "Fail with a proxy's HTML 502 page: always, or at error_rate if set"
    )
    latency_seconds: float = _fault(0.0, "Wait before each reply")
    profile: ProviderName = _fault("none", "Refuse, think, bill and fail like this provider")  # noqa: RUF009
    api_key: str | None = _fault(None, "The only key accepted; others are echoed in a 401")
    balance_requests: int | None = _fault(None, "Run out of credit after this many answers")

    def __post_init__(self) -> None:
        for fault in fields(self):
            value = getattr(self, fault.name)
            low, high = fault.metadata["range"]
            if get_origin(fault.type) is Literal and value not in get_args(fault.type):
                advice = suggest(str(value), get_args(fault.type))
                raise InputError(f"Fault {fault.name} cannot be {value!r}. {advice}")
            if isinstance(value, int | float) and not (low <= value <= high and value < math.inf):
                allowed = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
                raise InputError(f"Fault {fault.name} cannot be {value}. Use a number {allowed}.")
        if self.jitter_shape == "spikes" and self.jitter > 1:
            raise InputError("With spikes, jitter is a share of tokens. Use a number from 0 to 1.")
