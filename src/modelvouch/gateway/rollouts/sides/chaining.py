"""Clients of Responses that name earlier replies, and so need a host that stores them.

A first turn does not show that the next will name its reply. Its sender's habit does. A worker
knows a habit once it has seen it, and the rollout keeps it for other workers and for restarts.
"""

from collections.abc import Iterable

from modelvouch.gateway.proxy.call import Call, label
from modelvouch.gateway.rollouts.state import LocalState
from modelvouch.rollout.observations import MOST_CHAINING


class Chaining:
    def __init__(self) -> None:
        self._seen: set[str] = set()

    def note(self, call: Call, states: Iterable[LocalState]) -> None:
        """Marks the call as stored, if its sender has the habit."""
        if not (native := call.native) or native.protocol != "responses":
            return
        client, model = call.ids.client, call.model
        sender = f"{client or ''} {label(model)}"
        if native.state.needs and len(self._seen) < MOST_CHAINING:
            self._seen.add(sender)
        chains = sender in self._seen
        for state in states:
            if sender in (standing := state.standing).chaining:
                chains = True
            elif chains and standing.is_controlled(state.now):
                state.outbox.tally(standing.epoch).chaining.add(sender)
        native.state.is_stored |= chains and native.body.get("store") is not False
