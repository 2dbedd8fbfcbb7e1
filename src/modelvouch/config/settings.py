"""What `modelvouch.yaml` may hold."""

import re
from base64 import b64encode
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)
from yarl import URL

from modelvouch.config.documents import VARIABLE, plain_json
from modelvouch.credentials import MASK, SECRET_NAME
from modelvouch.wire.replies import ProtocolName

ProfileName: TypeAlias = Literal[
    "generic",
    "openai",
    "anthropic",
    "deepseek",
    "kimi",
    "siliconflow",
    "openrouter",
    "vllm",
    "sglang",
    "llama.cpp",
    "ollama",
]
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_PUBLIC_QUERY_NAMES = {"api-version"}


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


def _http_url(text: str) -> str:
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


AsTyped = BeforeValidator(_as_typed)
Lowered = BeforeValidator(_lower)
Seconds = Annotated[float, BeforeValidator(to_seconds), Field(gt=0)]
Name = Annotated[str, Field(min_length=1)]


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


class Price(Settings):
    """Per million tokens. Cached input costs the same as other input unless it is set."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    currency: Name = "USD"

    @field_validator("currency")
    @classmethod
    def _upper(cls, currency: str) -> str:
        return currency.upper()


class Quota(Settings):
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None


class Endpoint(Settings):
    """One model at one URL."""

    base_url: Annotated[str, AsTyped] = Field(repr=False)
    exact_url: bool = False
    model: Annotated[Name, AsTyped]
    api_key: Annotated[SecretStr | None, AsTyped] = None
    protocol: Annotated[ProtocolName, Lowered] = "openai"
    profile: Annotated[ProfileName | None, Lowered] = None
    headers: dict[str, Annotated[str, AsTyped]] = Field(default_factory=dict, repr=False)
    extra_body: Annotated[dict[str, Any], AfterValidator(plain_json)] = Field(
        default_factory=dict, repr=False
    )
    served_by: Name | None = None
    price: Price | None = None
    quota: Quota = Quota()
    concurrency: PositiveInt = 8
    timeout: Seconds = 120.0
    deadline: Seconds | None = None
    retries: NonNegativeInt = 2
    backoff: Seconds = 0.5
    max_reply_bytes: PositiveInt = 64 * 2**20

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, text: str) -> str:
        return _http_url(text)

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not re.fullmatch(r"[!-~]*", VARIABLE.sub("", text)):
            raise ValueError("holds a space or a character that is not ASCII; copy the key again")
        return SecretStr(text) if text else None

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not value.isprintable():
                raise ValueError("should map plain header names to one-line values")
        return headers

    @property
    def deadline_seconds(self) -> float:
        """The limit on a whole call. By default every attempt fits, with two minutes of waits."""
        return self.deadline or self.timeout * (self.retries + 1) + 120

    @property
    def public_url(self) -> str:
        """The base URL without a password or query values."""
        url = URL(self.base_url).with_user(None)
        query = "&".join(
            f"{name}={value if name in _PUBLIC_QUERY_NAMES else MASK}"
            for name, value in url.query.items()
        )
        return str(url.with_query(None)).rstrip("/") + (f"?{query}" if query else "")

    def secrets(self) -> set[str]:
        url = URL(self.base_url)
        found = {value for name, value in url.query.items() if name not in _PUBLIC_QUERY_NAMES}
        # Decoding a query turns + into a space, and a host may echo either.
        found |= {value.replace(" ", "+") for value in found}
        if url.user:
            found.add(b64encode(f"{url.user}:{url.password or ''}".encode()).decode())
        for name, value in self.headers.items():
            if SECRET_NAME.search(name):
                found |= {value, value.rpartition(" ")[2]}
        key = self.api_key.get_secret_value() if self.api_key else None
        return {secret for secret in (*found, key, url.password or url.user) if secret}


class OpenRouterSettings(Settings):
    """Each defaults to the variable of its name, as in OPENROUTER_API_KEY."""

    base_url: Annotated[str | None, AsTyped] = Field(default=None, repr=False)
    api_key: Annotated[SecretStr | None, AsTyped] = None


class ContextSettings(Settings):
    id: Name | None = None
    prompt: Name
    labels: tuple[Annotated[Name, AsTyped], ...] = ()


class AuditSettings(Settings):
    reference: Name | None = None
    candidates: tuple[Name, ...] = ()
    control: Name | None = None
    tolerance: str = "same-precision"
    temperature: Annotated[float, Field(gt=0, le=2)] = 1.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    contexts: tuple[ContextSettings, ...] = ()
    methods: tuple[Name, ...] = ()
    accept: tuple[Name, ...] = ()
    max_context: int = 32_000

    @field_validator("candidates", "methods", "accept", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value


class WatchSettings(Settings):
    interval: Seconds = 6 * 3600.0
    daily_cost: Annotated[float, Field(gt=0)] | None = None
    daily_requests: Annotated[int, Field(ge=100)] = 3000
    false_alarms_per_month: Annotated[float, Field(ge=1e-4, le=10)] = 0.05
    webhook: Annotated[SecretStr | None, AsTyped] = None
    metrics_port: Annotated[int, Field(ge=0, le=65535)] | None = None

    @field_validator("webhook")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        return url and SecretStr(_http_url(url.get_secret_value()))


class FileSettings(Settings):
    state_dir: Path = Path(".modelvouch")
    endpoints: dict[Name, Endpoint] = Field(default_factory=dict)
    audit: AuditSettings = AuditSettings()
    watch: WatchSettings = WatchSettings()
    openrouter: OpenRouterSettings = OpenRouterSettings()
