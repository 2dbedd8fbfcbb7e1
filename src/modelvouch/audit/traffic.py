"""Logged requests and replies, which take their host's place in an audit."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from modelvouch.audit.plan import A_LOG, LOGGED_AT
from modelvouch.datasets.files import Dataset, skipped_rows
from modelvouch.errors import InputError
from modelvouch.guard.detection import Detector
from modelvouch.guard.redaction import holds_personal_data
from modelvouch.runs.asking import Stopped
from modelvouch.runs.backends import own_target, recalled
from modelvouch.runs.records import Recalled
from modelvouch.scoring.traffic import obstacle_in, written_of
from modelvouch.wire.chat import ChatRequest, Reply, as_message, request_from
from modelvouch.wire.scores import body_of

_MOST_HOSTS = 50
_UNNAMED = "log"


class Served(NamedTuple):
    """One request, and the reply that a host gave it."""

    host: str
    model: str
    request: ChatRequest
    reply: Reply
    at: datetime | None = None
    lost: tuple[str, ...] = ()  # fields of the request that `request` lacks


class LoggedHost:
    """A `Backend`. Its items are `score/0`, `score/1` and so on, in random order."""

    def __init__(self, replies: list[Served], model: str, skipped: Counter[str]) -> None:
        self.replies, self.model, self.skipped = replies, model, dict(skipped)
        self.target = own_target(model or "unnamed", A_LOG)

    async def answer(self, endpoint: str, item: str, request: ChatRequest) -> Recalled:
        number = item.removeprefix("score/")
        if not (number.isdecimal() and int(number) < len(self.replies)):
            raise Stopped("The log has no more replies.")
        served = self.replies[int(number)]
        headers = {LOGGED_AT: served.at.isoformat()} if served.at else {}
        return recalled(endpoint, item, served.request, body_of(served.reply), headers)


@dataclass(frozen=True, kw_only=True)
class Traffic:
    hosts: dict[str, LoggedHost]
    rows: int
    digest: str


@dataclass
class _Sample:
    """A uniform sample of requests, with one reply to each."""

    most: int
    drawn: dict[bytes, tuple[bytes, Served]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, served: Served, lot: bytes) -> None:
        request = served.request
        # One seed gives every reply the same random numbers, so only one of them is evidence.
        is_seeded = request.seed is not None and request.seed >= 0 and request.temperature != 0
        same = request.seed if is_seeded else (request.messages, request.tools)
        key = hashlib.sha256(msgspec.json.encode(same)).digest()
        if key in self.drawn and is_seeded:
            self.skipped["they share a seed"] += 1
        if key not in self.drawn or lot < self.drawn[key][0]:
            self.drawn[key] = lot, served
        if len(self.drawn) > 2 * self.most:
            self.drawn = dict(sorted(self.drawn.items(), key=lambda each: each[1][0])[: self.most])

    def replies(self) -> list[Served]:
        return [each for _, each in sorted(self.drawn.values(), key=lambda e: e[0])[: self.most]]


def sample_traffic(rows: Iterable[Served], seed: int, most: int, guard: Detector | None) -> Traffic:
    """Up to `most` replies for each host and model. `guard` finds what must not be sent on."""
    samples: dict[tuple[str, str], _Sample] = {}
    digest, count = hashlib.sha256(), 0
    for count, served in enumerate(rows, start=1):
        digest.update(msgspec.json.encode((served.host, served.request, served.reply)))
        sample = samples.setdefault((served.host, served.model), _Sample(most))
        if len(samples) > _MOST_HOSTS:
            raise InputError(f"The log names over {_MOST_HOSTS} hosts and models. Split it up.")
        if obstacle := obstacle_in(served.request, served.lost):
            sample.skipped[obstacle] += 1
        else:
            sample.add(served, hashlib.sha256(f"{seed} {count}".encode()).digest())
    models, hosts = Counter(host for host, _ in samples), {}
    for (host, model), sample in sorted(samples.items()):
        drawn = sample.replies()
        kept = [each for each in drawn if not (guard and _is_private(each, guard))]
        sample.skipped += {"they hold personal data": len(drawn) - len(kept)}
        name = "/".join(filter(None, [host, model])) if models[host] > 1 else host
        hosts[name or _UNNAMED] = LoggedHost(kept, model, sample.skipped)
    return Traffic(hosts=hosts, rows=count, digest=digest.hexdigest()[:16])


def _is_private(served: Served, detector: Detector) -> bool:
    """A reply to redacted text is another reply, so such traffic cannot be scored elsewhere."""
    request = served.request
    body = request.parameters | {
        "messages": [*request.messages, as_message(written_of(served.reply, None))],
        "tools": [{"type": "function", "function": each} for each in request.tools],
        "stop": request.stop,
    }
    return holds_personal_data(body, detector)


def read_traffic(path: Path, seed: int, most: int, guard: Detector | None) -> tuple[Traffic, str]:
    """With a sentence on the rows that were skipped."""
    dataset, unanswered = Dataset(path, answers_are_logged=True), Counter[str]()

    def rows() -> Iterable[Served]:
        for turn in dataset.turns():
            if not ((logged := turn.logged) and (reply := logged.reply)):
                unanswered["holding no reply"] += 1
                continue
            if logged.is_cached:
                unanswered["replayed from a cache"] += 1
                continue
            # A reply's word on who served it must not put it among another host's.
            host = "/".join(filter(None, [logged.host, reply.served_by]))
            request = request_from(turn.body, reserved_tokens=1)
            if logged.is_temperature_guessed:
                request = msgspec.structs.replace(request, temperature=None)
            yield Served(host, logged.model, request, reply, logged.at, logged.lost)

    traffic = sample_traffic(rows(), seed, most, guard)
    note = skipped_rows(path, dataset.skipped + unanswered)
    if not traffic.hosts:
        raise InputError(
            f"{path} has no reply to audit. To send its requests to a host, give it as --prompts."
        )
    return traffic, note
