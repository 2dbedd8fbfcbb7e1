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

from modelvouch.config.evaluation import EvalSettings
from modelvouch.config.fields import (
    AsTyped,
    EndpointName,
    EndpointNames,
    FilePath,
    Headers,
    Key,
    Listed,
    Lowered,
    Name,
    Names,
    Seconds,
    SecretUrl,
    Settings,
    Text,
    Tolerance,
    Unescaped,
    http_url,
    shorthand,
)
from modelvouch.config.files import plain_json
from modelvouch.config.gateway import GatewaySettings, StoreSettings
from modelvouch.config.guard import GuardSettings
from modelvouch.config.rollout import DEFAULT, RolloutName, RolloutSettings
from modelvouch.config.scorers import ScorerSettings
from modelvouch.credentials import MASK, SECRET_NAME
from modelvouch.wire.protocols.registry import ProtocolName

FORMAT = 1
ProfileName: TypeAlias = Literal[
    "generic",
    "openai",
    "azure",
    "anthropic",
    "gemini",
    "xai",
    "dashscope",
    "volcengine",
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
    input: NonNegativeFloat
    """Per million input tokens."""
    output: NonNegativeFloat
    """Per million output tokens, reasoning included."""
    cached_input: NonNegativeFloat | None = None
    """Per million input tokens read from the host's cache. Default: the input price."""
    cache_write: NonNegativeFloat | None = None
    """Per million input tokens written to the host's cache. Default: the input price."""
    cache_write_1h: NonNegativeFloat | None = None
    """The same for a cache that lasts an hour. Default: twice the input price."""
    currency: Annotated[Name, AfterValidator(lambda name: name.upper())] = "USD"
    """A label; nothing is converted."""


class Quota(Settings):
    requests_per_minute: PositiveInt | None = None
    """Over any 60 seconds, retries included."""
    tokens_per_minute: PositiveInt | None = None
    """Input and output together, over any 60 seconds."""


class BreakerSettings(Settings):
    failures: PositiveInt = 5
    """Failures in a row that open the breaker."""
    cooldown: Seconds = 10.0
    """The time between trials while it is open."""


class Endpoint(Settings):
    """One model at one URL."""

    base_url: Annotated[str, AsTyped, AfterValidator(http_url)] = Field(repr=False)
    """As the provider's SDK takes it, or the full chat URL. It may hold a query or a password."""
    exact_url: bool = False
    """Post to base_url as it is, adding no path."""
    model: Annotated[Name, AsTyped]
    """The model's name at this host."""
    api_key: Key | None = None
    """Best written as ${NAME}, to come from the environment or .env."""
    protocol: Annotated[ProtocolName, Lowered] = "openai"
    """The API that the host speaks. `completions` sends plain prompts."""
    profile: Annotated[ProfileName | None, Lowered] = None
    """What this provider needs beyond its protocol. Default: from the protocol and URL."""
    headers: Headers = Field(default_factory=dict, repr=False)
    """Added to every request. They replace built-in headers of the same name."""
    extra_body: Annotated[dict[str, Any], AfterValidator(plain_json)] = Field(
        default_factory=dict, repr=False
    )
    """Top-level fields for every request. They replace an audit's own, even its temperature."""
    served_by: Name | None = None
    """Behind a router, the host that must answer."""
    price: Price | None = None
    """Per million tokens. Default: the list price, if it is known."""
    quota: Quota = Quota()
    """The host's rate limits, which are then never exceeded."""
    concurrency: PositiveInt = 8
    """Calls in progress at once. In the gateway, the default is no limit."""
    timeout: Seconds = 120.0
    """For one attempt, unless it is a flowing stream. In the gateway, the default is 600s."""
    deadline: Seconds | None = None
    """For a call's attempts and the waits between them. Default: every timeout, and 120s more."""
    retries: NonNegativeInt = 2
    """Further attempts after a retryable failure."""
    backoff: Seconds = 0.5
    """The first wait between attempts."""
    max_reply_bytes: PositiveInt = 64 * 2**20
    """The largest reply accepted, after decompression."""
    version: Annotated[str, AsTyped] = ""
    """Gateway: a label for records and metrics."""
    max_context: PositiveInt | None = None
    """The usable length in tokens. Default: what `probe` found."""
    max_output: PositiveInt | None = None
    """The longest reply in tokens. Default: what `probe` found."""
    tokenizer: Annotated[Name, Unescaped] | None = None
    """A tokenizer.json, its folder, or a name on the Hugging Face hub. Default: an estimate."""
    system_prompt: str = Field(default="", repr=False)
    """Gateway and eval: added to the first system message."""
    replace_system_prompt: Text | None = Field(default=None, repr=False)
    """Gateway and eval: sent in place of the first system message."""
    unsupported: Annotated[tuple[Annotated[Name, Lowered], ...], Listed] = ()
    """Parameters that it lacks, also json_mode and json_schema."""
    first_chunk_timeout: Seconds | None = None
    """Gateway: for a stream's first output. Default: timeout."""
    idle_timeout: Seconds = 300.0
    """Gateway: between a stream's outputs."""
    stream_timeout: Seconds = 3600.0
    """Gateway: for a whole stream."""
    max_event_bytes: PositiveInt = 4 * 2**20
    """Gateway: the largest event in a stream."""
    queue_size: NonNegativeInt = 1000
    """Gateway: calls that may wait for its quota or concurrency."""
    queue_timeout: Seconds = 60.0
    """Gateway: how long they may wait."""
    breaker: BreakerSettings = BreakerSettings()
    """Gateway: when to stop sending to an endpoint that is failing."""

    @field_validator("api_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key and key.get_secret_value().endswith((";", ",")):
            raise ValueError("ends with a semicolon or a comma. Remove it")
        return key or None

    @property
    def prompts(self) -> tuple[str, str]:
        """What is added to a request's system prompt, and what replaces it."""
        return self.system_prompt, self.replace_system_prompt or ""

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


class Weights(Settings):
    """A model on this machine, as a reference that scores."""

    weights: Annotated[Name, AsTyped, Unescaped]
    """A folder, or a name on the Hugging Face hub. Needs the `local` extra."""


class OpenRouterSettings(Settings):
    base_url: Annotated[str | None, AsTyped] = Field(default=None, repr=False)
    """Default: the variable OPENROUTER_BASE_URL, else OpenRouter's own."""
    api_key: Annotated[SecretStr | None, AsTyped] = None
    """Default: the variable OPENROUTER_API_KEY."""


class ContextSettings(Settings):
    id: Name | None = None
    """Its name in results. Default: context-N."""
    prompt: Text
    """A question with a one-token answer."""
    labels: Annotated[tuple[Annotated[Text, AsTyped], ...], Listed] = ()
    """The answers to count. Default: the reference's likeliest."""


class AuditSettings(Settings):
    reference: EndpointName | None = None
    """The endpoint you trust."""
    candidates: EndpointNames = ()
    """The endpoints to judge. Default: every other one."""
    control: EndpointName | None = None
    """A second host that you know to be honest."""
    tolerance: Tolerance | None = None
    """same-precision, 8-bit, same-model or a number. Default: the sharpest that can be tested."""
    temperature: Annotated[float, Field(gt=0, le=2)] = 1.0
    """For two-sample, afl and efl."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    """For two-sample, afl and efl."""
    contexts: tuple[ContextSettings, ...] = ()
    """Your own prompts for afl. Default: built in."""
    methods: Annotated[Names, Field(examples=["divergence", "two-sample", "checks"])] = ()
    """score, divergence, two-sample, afl, efl or checks. Default: what the endpoints support."""
    accept: Names = ()
    """Kinds of finding that fail no one, such as model_name_mismatch."""
    max_context: int = 32_000
    """The longest prompt that the checks send, in tokens."""


class WatchSettings(Settings):
    interval: Seconds = 6 * 3600.0
    """Between audits."""
    daily_cost: Annotated[float, Field(gt=0)] | None = None
    """For all endpoints in a UTC day. Needs prices."""
    daily_requests: Annotated[int, Field(ge=100)] = 3000
    """For each candidate in a UTC day."""
    traffic: bool = True
    """With this section written, the gateway keeps replies for a reference that can score."""
    false_alarms_per_month: Annotated[float, Field(ge=1e-4, le=10)] = 0.05
    """On average, over all candidates."""
    webhook: SecretUrl | None = None
    """Where alerts are posted."""
    metrics_port: Annotated[int, Field(ge=0, le=65535)] | None = None
    """Serves Prometheus metrics on loopback."""


class FileSettings(Settings):
    format: Annotated[int, Field(ge=1, le=FORMAT)] = 1
    """The version of this file's format."""
    state_dir: FilePath = Path(".modelvouch")
    """Where evidence is kept. A relative path starts from this file's folder."""
    endpoints: dict[Name, Annotated[Endpoint, shorthand(Weights)]] = Field(default_factory=dict)
    """Each is one model at one URL, under a name of your choice."""
    audit: AuditSettings = AuditSettings()
    """Defaults for `audit`, `record` and `watch`."""
    watch: WatchSettings = WatchSettings()
    """The schedule and budget of `modelvouch watch`."""
    guard: GuardSettings = GuardSettings()
    """Personal data and banned topics."""
    eval: EvalSettings = EvalSettings()
    """The offline gate, `modelvouch eval`."""
    rollout: RolloutSettings | None = None
    """A migration of the gateway's traffic from one endpoint to another."""
    rollouts: dict[RolloutName, RolloutSettings] = Field(default_factory=dict)
    """Several migrations at once, by name, each for its own clients or models."""
    gateway: GatewaySettings = GatewaySettings()
    """For `modelvouch serve`."""
    store: StoreSettings = StoreSettings()
    """The gateway's database."""
    openrouter: OpenRouterSettings = OpenRouterSettings()
    """For `audit --openrouter`."""

    @property
    def scores_traffic(self) -> bool:
        """A gateway cannot tell whether anyone runs `watch`, except by its section."""
        return "watch" in self.model_fields_set and self.watch.traffic

    @property
    def named_rollouts(self) -> dict[str, RolloutSettings]:
        """From both sections."""
        return ({DEFAULT: self.rollout} if self.rollout else {}) | self.rollouts

    def rollouts_between(
        self, reference: str | None, candidate: str | None
    ) -> list[RolloutSettings]:
        """Those that `eval` takes its defaults from: the only one, or those with these sides."""
        every = list(self.named_rollouts.values())
        return [
            each
            for each in every
            if len(every) == 1
            or (reference in (None, each.reference) and candidate in (None, each.candidate))
        ]

    def scorers(self, *rollouts: RolloutSettings) -> dict[str, ScorerSettings]:
        """Wherever they are written, they serve `eval` and the rollout alike."""
        return self.eval.scorers | {k: v for each in rollouts for k, v in each.scorers.items()}
