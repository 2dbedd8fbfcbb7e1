"""What a check is given, and what it hands back."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from modelvouch.audit.results import Check, Effect, Example, Finding, Kind
from modelvouch.probe.subject import Subject
from modelvouch.runs.asking import Stopped
from modelvouch.wire.chat import Reply
from modelvouch.wire.failures import Failure


class NotTested(Exception):
    """The message says why."""


@dataclass(frozen=True)
class CheckOutcome:
    check: Check
    findings: Sequence[Finding] = ()
    stopped: Stopped | None = None  # what left it undecided


@dataclass(frozen=True, kw_only=True)
class CheckContext:
    candidate: Subject
    reference: Subject | None
    risk: float  # of one comparison of rates being wrong
    max_context: int
    listed_context: float = float("inf")  # the shorter side's, in a router's catalogue
    recording: bool = False  # the reference stands on both sides, and is asked for spare answers
    from_recording: bool = False  # so the reference has only those answers
    seed: int = 0
    # What the reference and the candidate are sent with every request, in place of temperature 0.
    sampling: tuple[Mapping[str, Any], Mapping[str, Any]] | None = None

    def _settings(self, side: int, settings: dict[str, Any]) -> dict[str, Any]:
        return {**settings, **self.sampling[side]} if self.sampling else settings

    async def trusted(self, item: str, *arguments: Any, **settings: Any) -> Reply:
        if self.reference is None:
            raise NotTested("it needs a reference")
        if self.sampling and not (self.recording or self.from_recording):
            # How the reference is asked depends on the candidate. Under one name, the first
            # candidate to ask would decide it for all.
            item += f"/room/{self.reference.room_to_think}"
        outcome = await self.reference.ask(
            f"checks/{item}", *arguments, **self._settings(0, settings)
        )
        if isinstance(outcome, Failure):
            raise NotTested(f"the reference gave no answer ({outcome.detail})")
        return outcome

    async def tested(self, item: str, *arguments: Any, **settings: Any) -> Reply:
        outcome = await self.candidate.ask(
            f"checks/{item}", *arguments, **self._settings(1, settings)
        )
        if isinstance(outcome, Reply):
            return outcome
        if outcome.is_a_refusal:
            raise NotTested(f"it refused ({outcome.detail})")
        raise Stopped.by(outcome, self.candidate.name)

    async def both(self, item: str, *arguments: Any, **settings: Any) -> tuple[Reply | None, Reply]:
        """The reference goes first, so that the candidate is not paid for a useless answer."""
        reference = await self.trusted(item, *arguments, **settings) if self.reference else None
        return reference, await self.tested(item, *arguments, **settings)


def passed(name: str, summary: str) -> CheckOutcome:
    return CheckOutcome(Check(name=name, verdict="pass", summary=summary))


def failed(
    name: str, kind: Kind, summary: str, example: Example | None = None, size: Effect | None = None
) -> CheckOutcome:
    finding = Finding(kind=kind, summary=summary, size=size, examples=[example] if example else [])
    return CheckOutcome(Check(name=name, verdict="fail", summary=summary), [finding])


def not_tested(name: str, why: str) -> CheckOutcome:
    return CheckOutcome(
        Check(name=name, verdict="not_tested", summary=f"{why[:1].upper()}{why[1:]}.")
    )


def unsettled(name: str, problem: NotTested | Stopped) -> CheckOutcome:
    if isinstance(problem, NotTested):
        return not_tested(name, str(problem))
    check = Check(name=name, verdict="inconclusive", summary=str(problem))
    return CheckOutcome(check, stopped=problem)


async def attempt(name: str, work: Awaitable[CheckOutcome]) -> CheckOutcome:
    try:
        return await work
    except (NotTested, Stopped) as problem:
        return unsettled(name, problem)
