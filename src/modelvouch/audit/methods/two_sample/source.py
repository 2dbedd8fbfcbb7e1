"""Asking both sides for answers, with sampling values that the reference accepts."""

import math
from dataclasses import dataclass, replace
from statistics import fmean

from modelvouch.audit.methods.base import Inapplicable, MethodContext
from modelvouch.audit.methods.checks.replies import repeats_itself
from modelvouch.audit.methods.checks.sampler import Values, accepted
from modelvouch.audit.methods.words import openings
from modelvouch.audit.plan import AuditPlan
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.prompts.stream import short_prompts
from modelvouch.probe.subject import Subject
from modelvouch.runs.asking import Exchange, together
from modelvouch.stats.distance import collision_rate
from modelvouch.wire.chat import Message, Reply, saying
from modelvouch.wire.failures import Failure

PROMPTS = 12
MAX_TOKENS = 16
_COLD, _COLD_ROUNDS = 0.05, 4


@dataclass(frozen=True)
class AnswerSource:
    """Each answer of the reference is shared by all candidates."""

    reference: Subject
    prompts: list[list[Message]]
    values: Values
    notes: list[str]
    ignores_temperature: bool = False

    async def draw(
        self,
        subject: Subject,
        prompt: int,
        number: int,
        messages: list[Message],
        temperature: float | None = None,
    ) -> Exchange:
        # A host's own default can differ from the reference's, which is taken to be 1.
        unset = None if subject is self.reference else subject.hot
        values = {name: unset if value is None else value for name, value in self.values.items()}
        item = f"two-sample/{prompt}/{number}"
        if temperature is not None:
            item, values["temperature"] = f"{item}/at/{temperature:g}", temperature
        return await subject.exchange(item, messages, MAX_TOKENS, tentative=False, **values)

    async def trusted(self, prompt: int, number: int) -> Exchange:
        return await self.draw(self.reference, prompt, number, self.prompts[prompt])


def prompts_of(plan: AuditPlan, prompts: PromptSource) -> list[list[Message]]:
    if plan.prompts.count:
        return [prompts.get("audit", n) for n in range(min(PROMPTS, plan.prompts.count))]
    return list(map(saying, short_prompts(plan.seed, PROMPTS)))


async def open_source(audit: MethodContext, reference: Subject) -> AnswerSource:
    design = audit.plan.sampling
    wanted: Values = {"temperature": design.temperature, "top_p": design.top_p}
    values = await accepted(reference, wanted, "two-sample")
    if isinstance(values, Failure):
        raise Inapplicable("two-sample", values.explain(reference.name))
    if await repeats_itself(reference, 2):
        raise Inapplicable(
            "two-sample", f"The reference {reference.name!r} repeats itself when asked to sample."
        )
    shown = " and ".join(f"{name} {value or 'unset'}" for name, value in values.items())
    note = f"The reference {reference.name!r} fixes its sampling settings, at {shown}."
    prompts = prompts_of(audit.plan, audit.prompts)
    source = AnswerSource(reference, prompts, values, [] if values == wanted else [note])
    chosen = reference.manner.greedy and values["temperature"] == design.temperature
    if audit.plan.edition > 1 and chosen and await _ignores_temperature(source):
        note = (
            f"The reference {reference.name!r} seems to ignore the temperature that it is sent, so "
            "each candidate was compared at the one that fitted it best."
        )
        return replace(source, ignores_temperature=True, notes=[*source.notes, note])
    return source


async def _ignores_temperature(source: AnswerSource) -> bool:
    """Whether two answers agree hardly more often when they are asked for at nearly 0."""

    async def agreement(prompt: int, round_: int, temperature: float | None) -> float:
        pair = await together(
            source.draw(source.reference, prompt, n, source.prompts[prompt], temperature)
            for n in (2 * round_, 2 * round_ + 1)
        )
        answers = [openings(e.outcome.text) for e in pair if isinstance(e.outcome, Reply)]
        return collision_rate(answers) if len(answers) == 2 else 0.0

    cold: list[float] = []
    usual: list[float] = []
    for round_ in range(_COLD_ROUNDS):
        for seen, temperature in ((cold, _COLD), (usual, None)):
            seen += await together(
                agreement(prompt, round_, temperature) for prompt in range(len(source.prompts))
            )
        # Two and a half standard errors, or answers so steady that the temperature cannot matter.
        if (fmean(cold) - fmean(usual)) * math.sqrt(len(cold)) > 1.25 or fmean(usual) > 0.9:
            return False
    return True
