"""What `modelvouch.yaml` may hold."""

from base64 import b64encode
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    field_validator,
)
from yarl import URL

from modelvouch.config.documents import plain_json
from modelvouch.config.evaluation import EvalSettings
from modelvouch.config.fields import (
    AsTyped,
    Headers,
    Key,
    Lowered,
    Name,
    Names,
    Seconds,
    SecretUrl,
    Settings,
    http_url,
)
from modelvouch.config.gateway import GatewaySettings, StoreSettings
from modelvouch.config.guard import GuardSettings
from modelvouch.config.rollout import RolloutSettings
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
_PUBLIC_QUERY_NAMES = {"api-version"}


class Price(Settings):
    """Per million tokens. Reading and writing the cache cost what other input does, unless set."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    currency: Name = "USD"

    @field_validator("currency")
    @classmethod
    def _upper(cls, currency: str) -> str:
        return currency.upper()


class Quota(Settings):
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None


class BreakerSettings(Settings):
    failures: PositiveInt = 5  # in a row
    cooldown: Seconds = 10.0


class Endpoint(Settings):
    """One model at one URL."""

    base_url: Annotated[str, AsTyped] = Field(repr=False)
    exact_url: bool = False
    model: Annotated[Name, AsTyped]
    api_key: Key | None = None
    protocol: Annotated[ProtocolName, Lowered] = "openai"
    profile: Annotated[ProfileName | None, Lowered] = None
    headers: Headers = Field(default_factory=dict, repr=False)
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
    # Only the gateway reads the rest.
    version: Annotated[str, AsTyped] = ""
    max_context: PositiveInt | None = None
    max_output: PositiveInt | None = None
    tokenizer: Name | None = None
    system_prompt: str = Field(default="", repr=False)
    unsupported: Names = ()
    first_chunk_timeout: Seconds | None = None
    idle_timeout: Seconds = 300.0
    stream_timeout: Seconds = 3600.0
    max_event_bytes: PositiveInt = 4 * 2**20
    queue_size: NonNegativeInt = 1000
    queue_timeout: Seconds = 60.0
    breaker: BreakerSettings = BreakerSettings()

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, text: str) -> str:
        return http_url(text)

    @field_validator("api_key")
    @classmethod
    def _blank_is_none(cls, key: SecretStr | None) -> SecretStr | None:
        return key or None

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
    candidates: Names = ()
    control: Name | None = None
    tolerance: str = "same-precision"
    temperature: Annotated[float, Field(gt=0, le=2)] = 1.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    contexts: tuple[ContextSettings, ...] = ()
    methods: Names = ()
    accept: Names = ()
    max_context: int = 32_000


class WatchSettings(Settings):
    interval: Seconds = 6 * 3600.0
    daily_cost: Annotated[float, Field(gt=0)] | None = None
    daily_requests: Annotated[int, Field(ge=100)] = 3000
    false_alarms_per_month: Annotated[float, Field(ge=1e-4, le=10)] = 0.05
    webhook: SecretUrl | None = None
    metrics_port: Annotated[int, Field(ge=0, le=65535)] | None = None


class FileSettings(Settings):
    state_dir: Path = Path(".modelvouch")
    endpoints: dict[Name, Endpoint] = Field(default_factory=dict)
    audit: AuditSettings = AuditSettings()
    watch: WatchSettings = WatchSettings()
    guard: GuardSettings = GuardSettings()
    eval: EvalSettings = EvalSettings()
    rollout: RolloutSettings | None = None
    gateway: GatewaySettings = GatewaySettings()
    store: StoreSettings = StoreSettings()
    openrouter: OpenRouterSettings = OpenRouterSettings()
