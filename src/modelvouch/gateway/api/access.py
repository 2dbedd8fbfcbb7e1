"""Who may ask. A web page in the operator's browser may not, and cannot forge a token header."""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256

from yarl import URL

from modelvouch.credentials import is_loopback
from modelvouch.gateway.proxy.config import ProxySetup
from modelvouch.gateway.proxy.errors import GatewayError


def _digest(key: str) -> bytes:
    """Looking up a digest takes a time that says nothing of the key."""
    return sha256(key.encode(errors="replace")).digest()


@lru_cache(256)
def _host_name(header: str) -> str | None:
    try:
        return URL(f"//{header}").host
    except ValueError:
        return None


class Access:
    def __init__(self, setup: ProxySetup) -> None:
        self.apply(setup)

    def apply(self, setup: ProxySetup) -> None:
        keys = setup.settings.keys
        self._clients = {_digest(key.get_secret_value()): name for name, key in keys.items()}
        self._admin = _digest(setup.admin_token)
        self._hosts = {_host_name(each) for each in setup.settings.allowed_hosts}

    def check_sender(self, headers: Mapping[str, str]) -> None:
        host, origin = headers.get("Host", ""), headers.get("Origin")
        # Without keys, a page whose own name resolves to loopback could read the answers.
        if self._hosts or not self._clients:
            name = _host_name(host)
            if not (is_loopback(name) or (name and name in self._hosts)):
                message = "The Host header names neither loopback nor gateway.allowed_hosts."
                raise GatewayError(403, "forbidden_host", message)
        if origin is not None and origin.partition("://")[2] != host:
            raise GatewayError(
                403, "forbidden_origin", "Other sites' pages cannot use the gateway."
            )

    def client(self, headers: Mapping[str, str]) -> str | None:
        """The name of its key, if there are keys."""
        if not self._clients:
            return None
        if name := self._clients.get(_presented(headers)):
            return name
        if name := self._clients.get(_digest(headers.get("x-api-key", "").strip())):
            return name
        raise _unauthorised("one of gateway.keys as `x-api-key`, or")

    def check_admin(self, headers: Mapping[str, str]) -> None:
        if _presented(headers) != self._admin:
            raise _unauthorised("the admin token")

    def check_client_or_admin(self, headers: Mapping[str, str]) -> None:
        if _presented(headers) != self._admin:
            self.client(headers)


def _presented(headers: Mapping[str, str]) -> bytes:
    scheme, _, key = headers.get("Authorization", "").partition(" ")
    return _digest(key.strip() if scheme.lower() == "bearer" else "")


def _unauthorised(what: str) -> GatewayError:
    error = GatewayError(401, "invalid_api_key", f"Send {what} as `Authorization: Bearer …`.")
    error.headers["WWW-Authenticate"] = "Bearer"
    return error
