"""A request in Messages or Responses, kept as its client wrote it."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from modelvouch.wire.chat import Body
from modelvouch.wire.protocols.clients.state import HeldState, mark_of
from modelvouch.wire.protocols.clients.translation import Translation
from modelvouch.wire.protocols.registry import CLIENT_PROTOCOLS, ClientProtocol

# These can name a session, which a chat host has no use for.
_LABELS = ("metadata", "session_id", "litellm_session_id", "conversation_id")


@dataclass(kw_only=True)
class NativeRequest:
    protocol: str
    body: Body
    state: HeldState
    headers: dict[str, str] = field(default_factory=dict)  # for an endpoint of its protocol
    home: str | None = None  # the endpoint whose state has no mark
    readers: Mapping[str, Set[str]] = field(default_factory=dict)  # of each mark's state

    @property
    def spoken(self) -> ClientProtocol:
        return CLIENT_PROTOCOLS[self.protocol]

    @cached_property
    def translation(self) -> Translation:
        return self.spoken.to_chat(self.body)

    @cached_property
    def as_chat(self) -> Body:
        """For reading, and not for sending."""
        return {key: self.body[key] for key in _LABELS if key in self.body} | self.translation.body

    def readers_of(self, mark: str | None) -> Set[str]:
        """The endpoints that hold that state."""
        if mark == "" and self.home:
            mark = mark_of(self.home)
        return self.readers.get(mark or "", frozenset())

    def can_move(self, reference: str, candidate: str, candidate_protocol: str) -> bool:
        """Whether either endpoint could take it, and its conversation go on there."""
        state, readers = self.state, self.readers_of(self.state.holder)
        if state.is_hosted or state.needs or (readers and not {reference, candidate} <= readers):
            return False
        return not state.is_stored or candidate_protocol == self.protocol
