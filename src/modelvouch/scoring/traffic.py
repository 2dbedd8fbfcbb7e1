"""Which requests and replies can be judged by scoring, and how they were sampled."""

from datetime import datetime

from modelvouch.endpoints.counting import attachments
from modelvouch.stats.choices import Sampler
from modelvouch.wire.chat import ChatRequest, Reply, Written

_PENALTIES = {"presence_penalty": 0, "frequency_penalty": 0, "repetition_penalty": 1}
# Fields that a log's reader does not carry over, and that change no token.
_HARMLESS = frozenset({"truncation", "cache_prompt", "provider", "usage", "cache_control"})
_BENDING = ("prediction", "enable_search", "thinking_budget", "functions", "logit_bias")


def obstacle_in(request: ChatRequest, lost: tuple[str, ...] = ()) -> str:
    """Why a faithful host's reply would not follow the model's chances. It can follow "as"."""
    given = request.parameters
    if request.response_format or given.get("tool_choice") not in (None, "auto"):
        return "their form was constrained"
    if attachments(request.messages):
        return "they hold an image or a file"
    if unknown := sorted({*lost, *filter(given.get, _BENDING)} - _HARMLESS):
        return f"they set {unknown[0][:40]}"
    if not (0 <= (request.temperature or 0) <= 2 and 0 <= (request.top_p or 0) <= 1):
        return "their temperature or top-p is out of range"
    return ""


def written_of(reply: Reply, at: datetime | None) -> Written:
    """A host with no parser for thinking leaves it in the text."""
    text, reasoning = reply.text, reply.reasoning
    if not reasoning.strip():
        reasoning = ""
        if "</think>" in text or text.lstrip().startswith("<think>"):
            reasoning, _, text = text.lstrip().removeprefix("<think>").partition("</think>")
            reasoning = reasoning if reasoning.strip() else ""
    return Written(text=text, reasoning=reasoning, tool_calls=reply.tool_calls, at=at)


def sampler_of(request: ChatRequest, temperature: float | None) -> Sampler | None:
    """`temperature` is the host's default. None if the reply's temperature is not known."""
    given = request.parameters
    top_k, min_p = (_number(given.get(name)) for name in ("top_k", "min_p"))
    if top_k == 1 or given.get("do_sample") is False:
        return Sampler(0.0)
    if request.temperature is not None:
        temperature = request.temperature
    if temperature is None:
        return None
    return Sampler(temperature, request.top_p, int(min(20, top_k)), min(0.8, min_p))


def is_penalised(request: ChatRequest) -> bool:
    given = request.parameters
    return any(given.get(name) not in (None, usual) for name, usual in _PENALTIES.items())


def _number(value: object) -> float:
    return max(0.0, value) if isinstance(value, int | float) else 0.0
