"""The `guard` section."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from modelvouch.config.fields import AsTyped, Lowered, Name, OneOrMany, Settings

PERSONAL_DATA = "personal_data"


def _compiles(pattern: str) -> str:
    try:
        if re.compile(pattern).fullmatch(""):
            raise ValueError("should not match the empty text")
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error.msg}") from None
    return pattern


def _named_for_placeholders(patterns: dict[str, str]) -> dict[str, str]:
    if not all(re.fullmatch("[A-Za-z][A-Za-z_]{0,23}", name) for name in patterns):
        raise ValueError("should have names of up to 24 letters and _, such as MEMBER_ID")
    return {name.upper(): pattern for name, pattern in patterns.items()}


Pattern = Annotated[str, AfterValidator(_compiles)]
OffIfFalse = BeforeValidator(lambda value: "off" if value is False else value)


class GuardSettings(Settings):
    pii: Annotated[Literal["off", "redact"], Lowered, OffIfFalse] = "off"
    patterns: Annotated[dict[str, Pattern], AfterValidator(_named_for_placeholders)] = Field(
        default_factory=dict
    )
    allow: Annotated[tuple[Annotated[Name, AsTyped], ...], OneOrMany] = ()
    safety: Annotated[Literal["off", "strict"], Lowered, OffIfFalse] = "off"
    ban: Annotated[tuple[Pattern, ...], OneOrMany] = (PERSONAL_DATA,)
    refusal: Name = "抱歉，我无法提供这类信息。Sorry, I can't help with that."
