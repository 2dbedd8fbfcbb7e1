"""Which requests a rollout is for, and which rollout a command is for."""

from collections.abc import Collection

import msgspec

from modelvouch.config.rollout import DEFAULT, RolloutSettings
from modelvouch.errors import InputError, suggest


class Scope(msgspec.Struct, frozen=True, omit_defaults=True):
    """Names of keys, and of models as clients send them. With no names, it is all of them."""

    clients: tuple[str, ...] = ()
    models: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: RolloutSettings) -> "Scope":
        return cls(tuple(sorted(set(settings.clients))), tuple(sorted(set(settings.models))))

    @property
    def is_narrow(self) -> bool:
        return bool(self.clients or self.models)

    def covers_client(self, client: str | None) -> bool:
        return not self.clients or client in self.clients

    def covers(self, client: str | None, model: str) -> bool:
        return self.covers_client(client) and (not self.models or model in self.models)

    def overlaps(self, other: "Scope") -> bool:
        sides = (self.clients, other.clients), (self.models, other.models)
        return all(not (ours and theirs) or set(ours) & set(theirs) for ours, theirs in sides)


def choose_name(given: str | None, configured: Collection[str], others: Collection[str]) -> str:
    """`others` are rollouts that are known of, though their sections may have gone."""
    known = sorted({*configured, *others}) or [DEFAULT]
    if given is not None:
        if given not in known:
            raise InputError(f"No rollout is named {given!r}. {suggest(given, known)}")
        return given
    if len(names := list(configured) or known) > 1:
        raise InputError(f"There are several rollouts: {', '.join(names)}. Give --name.")
    return names[0]
