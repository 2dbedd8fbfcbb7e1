"""The kinds of value that settings hold, and what every group of settings shares."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)
from yarl import URL

from modelvouch.config.documents import VARIABLE

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def to_seconds(value: object) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in _UNIT_SECONDS:
        raise ValueError("should be a duration such as 500ms, 8s or 2m")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _as_typed(value: object) -> object:
    # YAML reads 3.10 as 3.1 and 0123 as 123. Only a plain whole number keeps its spelling.
    if isinstance(value, int | float) and type(value) is not int:
        raise ValueError("is not read as text; put it in quotes")
    if isinstance(value, str) and re.search(r"\$\{|^\$[A-Z_][A-Z0-9_]*$", VARIABLE.sub("", value)):
        raise ValueError("should name a variable as ${NAME}, with letters, digits and _ only")
    return value


def http_url(text: str) -> str:
    text = text.strip()
    if VARIABLE.search(text):  # An unset variable, reported only if the endpoint is used.
        return text
    try:
        url = URL(text)
        (url.raw_host or "").encode("idna")  # Refuses an empty label, as in example..com.
    except ValueError:  # Its message would repeat the URL, which can hold a key.
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or " " in text:
        raise ValueError("should be a URL such as https://api.example.com/v1")
    return text


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _secret_url(url: SecretStr) -> SecretStr:
    return SecretStr(http_url(url.get_secret_value()))


def _fits_a_header(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]*", VARIABLE.sub("", text)):
        raise ValueError("holds a space or a character that is not ASCII; copy the key again")
    return SecretStr(text)


def _are_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not value.isprintable():
            raise ValueError("should map plain header names to one-line values")
    return headers


AsTyped = BeforeValidator(_as_typed)
Lowered = BeforeValidator(_lower)
Seconds = Annotated[float, BeforeValidator(to_seconds), Field(gt=0)]
Name = Annotated[str, Field(min_length=1)]
OneOrMany = BeforeValidator(_one_or_many)
Names = Annotated[tuple[Name, ...], OneOrMany]
SecretUrl = Annotated[SecretStr, AsTyped, AfterValidator(_secret_url)]
Key = Annotated[SecretStr, AsTyped, AfterValidator(_fits_a_header)]
Headers = Annotated[dict[str, Annotated[str, AsTyped]], AfterValidator(_are_headers)]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, values: object) -> object:
        """A setting with no value, such as one whose lines are all commented out, is left out."""
        if not isinstance(values, dict):
            return values
        return {k: v for k, v in values.items() if v is not None or k not in cls.model_fields}
