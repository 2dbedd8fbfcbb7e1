"""Making both sides sample alike. Hosts fix some values, and differ in their defaults."""

from dataclasses import replace

from modelvouch.audit.methods.base import MethodContext
from modelvouch.audit.methods.checks.case import CheckContext
from modelvouch.audit.methods.checks.replies import STORY
from modelvouch.probe.subject import Subject
from modelvouch.wire.chat import Reply
from modelvouch.wire.failures import Failure

Values = dict[str, float | None]
# Kimi fixes both values, and some reasoning models take neither.
_FALLBACKS: dict[str, tuple[float | None, ...]] = {
    "temperature": (0.6, 1.0, None),
    "top_p": (0.95, None),
}
_SILENT_TEMPERATURE = 0.6


async def accepted(subject: Subject, wanted: Values, item: str) -> Values | Failure:
    """The values that are wanted, or the usual fixed ones in place of those that it refuses."""
    values = dict(wanted)
    untried = {name: [v for v in each if v != wanted[name]] for name, each in _FALLBACKS.items()}
    while True:
        name = f"{item}/settings/{values['temperature']}/{values['top_p']}"
        outcome = await subject.ask(name, STORY, 4, **values)
        if isinstance(outcome, Reply):
            return values
        refused = next((name for name in values if outcome.refuses(name) and untried[name]), None)
        if refused is None:
            return outcome
        values[refused] = untried[refused].pop(0)


async def _nearest(subject: Subject, wanted: Values) -> Values:
    found = await accepted(subject, wanted, "checks" + "/thinking" * subject.manner.thinks)
    return {"temperature": subject.hot, "top_p": None} if isinstance(found, Failure) else found


async def _for_candidate(candidate: Subject, wanted: Values) -> Values:
    return wanted if candidate.can_repeat else await _nearest(candidate, wanted)


async def alike(audit: MethodContext, case: CheckContext) -> CheckContext:
    """Sampling with the reference's values, or at the temperature that two-sample fitted."""
    design, candidate = audit.plan.sampling, case.candidate
    asked: Values = {"temperature": design.temperature, "top_p": design.top_p}
    trusted = await _nearest(case.reference or candidate, asked)
    own = {name: candidate.hot if value is None else value for name, value in trusted.items()}
    judged = audit.earlier.get("two-sample")
    if judged and (result := judged.results.get(candidate.name)) and result.details.get("fitted"):
        own["temperature"] = result.details["temperature"]
    return replace(case, sampling=(trusted, await _for_candidate(candidate, own)))


async def cooled(case: CheckContext) -> CheckContext:
    """A reference may silently sample colder in some mode, which makes its anchors commoner."""
    if not case.sampling:
        return case
    trusted, own = case.sampling
    if (own["temperature"] or 0) <= _SILENT_TEMPERATURE or not case.candidate.manner.greedy:
        return case
    wanted = {"temperature": _SILENT_TEMPERATURE, "top_p": own["top_p"]}
    return replace(
        case, sampling=(trusted, {**own, **await _for_candidate(case.candidate, wanted)})
    )
