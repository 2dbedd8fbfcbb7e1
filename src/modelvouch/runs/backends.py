"""Answering a run's requests from something other than an HTTP endpoint."""

from pathlib import Path
from typing import Protocol

from modelvouch.runs.evidence import read_evidence
from modelvouch.runs.records import AttemptOutcome, Recalled, Record, Sent, Target
from modelvouch.wire.chat import ChatRequest
from modelvouch.wire.failures import Failure


class Backend(Protocol):
    """Takes an endpoint's place in a run. Its answers cost nothing, and count toward no limit."""

    @property
    def target(self) -> Target:
        """How the evidence describes it. Its answers' bodies are read in this protocol."""

    async def answer(self, endpoint: str, item: str, request: ChatRequest) -> Recalled:
        """The answer as the evidence will hold it. Raises `Stopped` if there is none."""


def own_target(model: str, source: str) -> Target:
    """For a backend whose answers are made by `recalled`."""
    return Target(
        base_url=source,
        model=model,
        protocol="openai",
        profile="generic",
        extra_body={},
        headers={},
        query={},
    )


def recalled(
    endpoint: str,
    item: str,
    request: ChatRequest,
    answer: str | Failure,
    headers: dict[str, str] | None = None,
) -> Recalled:
    """From a reply's body, or what stands in its way."""
    outcome = AttemptOutcome(
        attempt=0,
        latency_seconds=0,
        status=200 if isinstance(answer, str) else None,
        headers=headers or {},
        body=answer if isinstance(answer, str) else None,
        failure=None if isinstance(answer, str) else answer,
        usage=None,
        last=True,
    )
    return Recalled(endpoint=endpoint, item=item, request=request, outcome=outcome)


class Recording:
    """The answers in another run's evidence."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.answers: dict[tuple[str, str], Recalled] = {}
        self._sent: dict[int, Sent] = {}
        self.ledger = read_evidence(path, self._note)

    def _note(self, record: Record) -> None:
        if isinstance(record, Sent):
            self._sent[record.attempt] = record
        elif isinstance(record, AttemptOutcome) and record.last:
            asked = self._sent.pop(record.attempt)
            self.answers[asked.endpoint, asked.item] = Recalled(
                endpoint=asked.endpoint, item=asked.item, request=asked.request, outcome=record
            )
