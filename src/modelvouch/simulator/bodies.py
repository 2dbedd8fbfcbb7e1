"""Request fields that the protocols share."""

import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from modelvouch.simulator.exchange import HostRefusal

Positive = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class TextPart(msgspec.Struct):
    type: Literal["text"]
    text: str


Content = str | list[TextPart]


class CommonFields(msgspec.Struct, kw_only=True):
    """Unknown fields are ignored, as most hosts ignore them."""

    model: str
    top_p: Share | None = None
    stream: bool | None = None


BodyT = TypeVar("BodyT", bound=CommonFields)


def validate(document: object, shape: type[BodyT]) -> BodyT:
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        raise HostRefusal(400, f"Invalid request: {error}.") from None


def turn(role: str, content: Content) -> dict[str, str]:
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    return {"role": role, "content": text}


def pieces(text: str) -> list[str]:
    """What a stream sends one at a time."""
    return re.findall(r".{1,4}", text, re.DOTALL)


def switches_thinking_off(document: dict[str, Any]) -> bool:
    """Whether the request uses any provider's switch for turning thinking off."""

    def nested(outer: str, inner: str) -> object:
        value = document.get(outer)
        return value.get(inner) if isinstance(value, dict) else None

    return (
        document.get("reasoning_effort") == "none"
        or document.get("enable_thinking") is False
        or document.get("think") is False
        or nested("thinking", "type") == "disabled"
        or nested("reasoning", "effort") == "none"
        or nested("chat_template_kwargs", "enable_thinking") is False
        or nested("chat_template_kwargs", "thinking") is False
    )
