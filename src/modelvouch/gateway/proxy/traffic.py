"""Keeping a sample of whole requests and replies for `watch` and the fidelity gate to score."""

from datetime import datetime
from random import random

import msgspec

from modelvouch.clock import Clock
from modelvouch.datasets.logs.calls import Unusable
from modelvouch.datasets.logs.requests import chat_body
from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.config import ProxySetup
from modelvouch.gateway.proxy.offloading import run_sized
from modelvouch.gateway.proxy.rewrite import adapt
from modelvouch.gateway.proxy.sinks import ReplyBuffer
from modelvouch.guard.redaction import holds_personal_data
from modelvouch.store.recording import Recorder
from modelvouch.store.replies import Vault
from modelvouch.store.traffic import SealedTraffic, TrafficSample
from modelvouch.wire.chat import Usage, Written, as_message

_DAY_SECONDS = 86400
_BURST_SHARE = 0.1  # of a day's replies
_LARGEST_REQUEST_BYTES = 2**18
_CHANCE = 0.8  # so that a host cannot count on any one request being passed over


class TrafficSampler:
    """It spreads each endpoint's daily number over the day."""

    def __init__(self, rows: Recorder, clock: Clock) -> None:
        self.rows, self._clock = rows, clock
        self._due: dict[str, float] = {}  # when each endpoint's next reply is, with none in hand

    def wants(self, call: Call, endpoint: str, setup: ProxySetup) -> bool:
        if not (daily := setup.scored.get(endpoint)) or call.size > _LARGEST_REQUEST_BYTES:
            return False
        now = self._clock.monotonic()
        earliest = now - _BURST_SHARE * _DAY_SECONDS
        due = max(self._due.get(endpoint, earliest), earliest)
        if due > now or random() > _CHANCE:
            return False
        self._due[endpoint] = due + _DAY_SECONDS / daily
        return True

    async def keep(self, call: Call, kept: ReplyBuffer, setup: ProxySetup, vault: Vault) -> None:
        """Once the call has ended."""
        now = self._clock.now()

        def seal() -> bytes | None:
            sample = _sample(call, kept, setup, now)
            return vault.encrypt(msgspec.json.encode(sample)) if sample else None

        if sealed := await run_sized(call.size + kept.size, seal):
            endpoint = call.attempts[-1].endpoint
            self.rows.add(SealedTraffic(created=now, endpoint=endpoint, sealed=sealed))


def _sample(
    call: Call, kept: ReplyBuffer, setup: ProxySetup, now: datetime
) -> TrafficSample | None:
    """The request is the one that left, after the guard, and the reply the one that came back.

    Text cannot be redacted afterwards and still be scored, so none with personal data is kept.
    """
    if len(call.attempts) != 1 or "banned" in call.flags:  # A second try may have been reworded.
        return None
    [attempt] = call.attempts
    reply = kept.transcript().whole_reply
    if not (reply and attempt.outcome == "ok" and attempt.endpoint in setup.scored):
        return None
    try:
        sent = adapt(call, setup.targets[attempt.endpoint], max_tokens=0, refused=set())[0]
        body, lost = chat_body(sent)
    except Unusable:
        return None
    said = Written(text=reply.text, reasoning=reply.reasoning, tool_calls=reply.tool_calls)
    whole = body | {"messages": [*body["messages"], as_message(said)]}
    text = msgspec.json.encode(whole).decode()
    if holds_personal_data(whole, setup.policy.detector) or setup.mask(text) != text:
        return None
    if not attempt.estimated:
        usage = Usage(
            input_tokens=attempt.input_tokens,
            output_tokens=attempt.output_tokens,
            reasoning_tokens=attempt.reasoning_tokens,
        )
        reply = msgspec.structs.replace(reply, usage=usage)
    return TrafficSample(created=now, body=body, lost=lost, reply=reply)
