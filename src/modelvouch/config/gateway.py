"""The `gateway` and `store` sections."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, SecretStr
from yarl import URL

from modelvouch.config.documents import VARIABLE
from modelvouch.config.fields import (
    AsTyped,
    Headers,
    Key,
    Name,
    Names,
    OneOrMany,
    Seconds,
    SecretUrl,
    Settings,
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


class Rule(Settings):
    name: Name
    to: Annotated[Names, Field(min_length=1)]
    max_context: PositiveInt | None = None


class HealthSettings(Settings):
    enabled: bool = True
    interval: Seconds = 30.0
    timeout: Seconds = 10.0


class LimitSettings(Settings):
    body_bytes: PositiveInt = 32 * 2**20
    json_depth: Annotated[int, Field(ge=8, le=256)] = 128
    json_values: PositiveInt = 1_000_000
    requests: PositiveInt = 4096  # in progress in one worker
    buffered_bytes: PositiveInt = 512 * 2**20  # of their bodies and replies together
    client_timeout: Seconds = 60.0  # to send a body, or to take a whole reply


class TraceSettings(Settings):
    url: SecretUrl
    headers: Headers = Field(default_factory=dict, repr=False)
    sample: Annotated[float, Field(ge=0, le=1)] = 1.0


class GatewaySettings(Settings):
    listen: Annotated[str, AfterValidator(_address)] = "127.0.0.1:8080"
    rules: tuple[Rule, ...] = ()
    fallback: Name | None = None
    keys: Annotated[dict[Name, OwnKey], BeforeValidator(_by_name)] = Field(default_factory=dict)
    admin_token: OwnKey | None = None
    allowed_hosts: Names = ()
    overflow_after: Seconds = 1.0
    drain_timeout: Seconds = 120.0
    health: HealthSettings = HealthSettings()
    limits: LimitSettings = LimitSettings()
    shard: str = ""
    log_requests: bool = False
    traces: TraceSettings | None = None


def _long_enough(key: SecretStr) -> SecretStr:
    if len(key) < _SHORTEST_STORE_KEY and not VARIABLE.search(key.get_secret_value()):
        raise ValueError("should have 32 random characters or more: try `openssl rand -hex 32`")
    return key


class ReplySettings(Settings):
    sample: Annotated[float, Field(ge=0, le=1)] = 0.0  # of live replies
    # The first encrypts, and any decrypts.
    keys: Annotated[tuple[Annotated[Key, AfterValidator(_long_enough)], ...], OneOrMany] = ()
    retention: Seconds = 7 * 86400.0


class StoreSettings(Settings):
    replies: ReplySettings = ReplySettings()
    url: Annotated[SecretStr | None, AsTyped] = None
    retention: Seconds = 30 * 86400.0
    queue_size: PositiveInt = 20_000
