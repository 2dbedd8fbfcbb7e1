"""An audit's terms in plain words, for readers who have not seen the manual."""

from modelvouch.audit.results import Kind

FINDINGS = {
    Kind.LOWER_PRECISION: "Likely rounded weights",
    Kind.DIFFERENT_MODEL: "Likely another model",
    Kind.PARTIAL_SUBSTITUTION: "Likely another model for some requests",
    Kind.HIDDEN_PROMPT: "Likely a hidden prompt",
    Kind.SAMPLER_CHANGED: "Likely other sampling settings",
    Kind.PARAMETER_IGNORED: "A parameter is ignored",
    Kind.CONTEXT_TRUNCATED: "Long prompts are cut",
    Kind.USAGE_INFLATED: "Too many tokens are billed",
    Kind.CACHED_REPLIES: "Likely cached replies",
    Kind.TOOL_CALLS_BROKEN: "Tool calls go wrong",
    Kind.STREAM_MISMATCH: "Streams differ from whole replies",
    Kind.MODEL_NAME_MISMATCH: "Replies name another model",
    Kind.MESSAGE_DROPPED: "A message is dropped",
    Kind.REASONING_REDUCED: "It thinks less",
    Kind.REASONING_LEAKED: "Thinking is left in the answer",
    Kind.OUTPUT_DEGRADED: "Long answers are cut or go wrong",
    Kind.UNEXPLAINED: "Its answers differ, for an unknown reason",
}
_LEVELS = {
    "same-precision": "the same weights, in 16 bits or close to it",
    "8-bit": "the same weights, perhaps rounded to 8 bits",
    "same-model": "the same model, though its weights may be rounded",
}


def level_text(level: str) -> str:
    return _LEVELS.get(level, f"an effect of at most {level}")
