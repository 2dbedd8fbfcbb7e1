"""The `gateway` and `store` sections."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, SecretStr
from yarl import URL

from modelvouch.config.environment import VARIABLE
from modelvouch.config.fields import (
    AsTyped,
    EndpointName,
    EndpointNames,
    Headers,
    Key,
    Name,
    Names,
    OneOrMany,
    Seconds,
    SecretUrl,
    Settings,
    Share,
)

_SHORTEST_KEY, _SHORTEST_STORE_KEY = 8, 32


def split_address(text: str) -> tuple[str, int]:
    """A lone port is on loopback."""
    try:
        url = URL(f"//127.0.0.1:{text}" if text.isdigit() else f"//{text}")
        if url.host and url.explicit_port is not None and url.path == "/":
            return url.host, url.explicit_port
    except ValueError:
        pass
    raise ValueError("should be an address and a port, such as 127.0.0.1:8080 or [::1]:8080")


def _address(text: str) -> str:
    if not VARIABLE.search(text):
        split_address(text)
    return text


def _hard_to_guess(key: SecretStr) -> SecretStr:
    if len(key) < _SHORTEST_KEY and not VARIABLE.search(key.get_secret_value()):
        raise ValueError(f"should have at least {_SHORTEST_KEY} characters")
    return key


def _by_name(keys: object) -> object:
    keys = [keys] if isinstance(keys, str) else keys
    return {f"key-{n}": key for n, key in enumerate(keys, 1)} if isinstance(keys, list) else keys


OwnKey = Annotated[Key, AfterValidator(_hard_to_guess)]
_ClientKeys = Annotated[
    dict[Name, OwnKey], BeforeValidator(_by_name, json_schema_input_type=dict[str, str] | list[str])
]


class Rule(Settings):
    name: Name
    """Given to clients in x-route-rule."""
    to: Annotated[EndpointNames, Field(min_length=1)]
    """An endpoint, or several to take the fastest."""
    max_context: PositiveInt | None = None
    """The longest request that it matches, in tokens."""


class HealthSettings(Settings):
    enabled: bool = True
    """Whether to check the endpoints of the rules, and the fallback, in the background."""
    interval: Seconds = 30.0
    """Between checks."""
    timeout: Seconds = 10.0
    """For one check."""


class LimitSettings(Settings):
    body_bytes: PositiveInt = 32 * 2**20
    """The largest request body. A larger one gets 413."""
    json_depth: Annotated[int, Field(ge=8, le=256)] = 128
    """The deepest nesting in a request."""
    json_values: PositiveInt = 1_000_000
    """About the most values in a request."""
    requests: PositiveInt = 4096
    """In progress in one worker. Further requests get 503."""
    buffered_bytes: PositiveInt = 512 * 2**20
    """Of their bodies and replies together. Parsing takes a few times as much memory."""
    client_timeout: Seconds = 60.0
    """For a client to send its headers or its body, or to go on reading a reply."""


class TraceSettings(Settings):
    url: SecretUrl
    """Of an OTLP/HTTP collector."""
    headers: Headers = Field(default_factory=dict, repr=False)
    """Sent to the collector."""
    sample: Share = 1.0
    """The share of requests to trace."""


class GatewaySettings(Settings):
    listen: Annotated[Name, AfterValidator(_address)] = "127.0.0.1:8080"
    """An address and a port. Any address but loopback needs keys. Port 0 picks a free one."""
    rules: tuple[Rule, ...] = ()
    """For the model `auto`. The first that matches wins."""
    aliases: dict[Annotated[Name, AsTyped], EndpointName] = Field(default_factory=dict)
    """Model names that clients send, and the endpoint that is to answer each."""
    fallback: EndpointName | None = None
    """The endpoint of last resort."""
    passthrough: EndpointName | None = None
    """The endpoint for other paths under /v1/, and for models that nothing here names."""
    keys: _ClientKeys = Field(default_factory=dict)
    """Clients' keys, as a list or by name, of 8 characters or more."""
    admin_token: OwnKey | None = None
    """For /admin/. Default: made up, and kept in state_dir."""
    allowed_hosts: Names = ()
    """Names that the Host header may have beside loopback. With keys and no list, any."""
    overflow_after: Seconds = 1.0
    """The longest wait for an endpoint while another could answer."""
    drain_timeout: Seconds = 120.0
    """For requests in progress at SIGTERM."""
    health: HealthSettings = HealthSettings()
    """Checks of each endpoint."""
    limits: LimitSettings = LimitSettings()
    """On clients' requests."""
    shard: str = ""
    """A label for metrics."""
    log_requests: bool = False
    """Log every request, and not only failures."""
    traces: TraceSettings | None = None
    """Where to send OpenTelemetry traces."""


def _long_enough(key: SecretStr) -> SecretStr:
    if len(key) < _SHORTEST_STORE_KEY and not VARIABLE.search(key.get_secret_value()):
        raise ValueError("should have 32 random characters or more: try `openssl rand -hex 32`")
    return key


class ReplySettings(Settings):
    sample: Share = 0.0
    """The share of live replies to keep."""
    keys: Annotated[tuple[Annotated[Key, AfterValidator(_long_enough)], ...], OneOrMany] = ()
    """Of 32 characters or more. The first encrypts. Default: made up, and kept in state_dir."""
    retention: Seconds = 7 * 86400.0
    """After which they are deleted."""


class StoreSettings(Settings):
    replies: ReplySettings = ReplySettings()
    """Redacted and encrypted samples of replies."""
    url: Annotated[SecretStr | None, AsTyped] = None
    """postgresql://… or sqlite:///FILE. Default: gateway.db in state_dir."""
    retention: Seconds = 30 * 86400.0
    """Of records, and of gates' history."""
    queue_size: PositiveInt = 20_000
    """Records that may wait for the store, in each worker."""
