"""The AFL test for all of an audit's candidates at once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from modelvouch.audit.methods.afl.contexts import (
    BUILT_IN,
    CONTEXTS,
    MOST_TRIED,
    Measured,
    measure_contexts,
)
from modelvouch.audit.methods.afl.first_tokens import FirstTokens
from modelvouch.audit.methods.base import Method, MethodContext, Workload, fixed_budget
from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.methods.sampling import reference, verdicts
from modelvouch.audit.methods.sampling.driver import SamplingTest, run_test, top_up
from modelvouch.audit.methods.sampling.reference import Sampling, establish
from modelvouch.audit.methods.sampling.verdicts import (
    BASELINE_RISKS,
    Band,
    Ruling,
    band_for,
)
from modelvouch.audit.plan import AuditPlan
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.results import Effect, Example, Finding, Kind, MethodResult, Verdict
from modelvouch.runs.asking import Stopped
from modelvouch.stats.afl import OTHER, ContextLoss, RouteLoss
from modelvouch.stats.verdicts import holm
from modelvouch.wire.chat import ChatRequest, saying

# In nats of KL. Noise of s nats on logits costs about s²/4, and 8-bit weights give s up to 0.4.
BANDS = {"same-precision": Band(0.01, 0.05), "8-bit": Band(0.05, 0.1)}
_SAMPLES_PER_CONTEXT = 50
_DEFAULT_REQUESTS = 1400
_EXAMPLES = 3


@dataclass(frozen=True)
class _Look:
    """Draws for each context, and the shares of the two risks that are spent on looking then."""

    size: int
    fail_share: float
    pass_share: float


_LOOKS = (
    _Look(15, 0.1, 0.01),
    _Look(_SAMPLES_PER_CONTEXT, 0.5, 0.5),
    _Look(100, 0.25, 0.35),
    _Look(200, 0.08, 0.08),
    _Look(400, 0.04, 0.04),
    _Look(1000, 0.03, 0.02),
)


class AflTest(SamplingTest):
    def __init__(
        self,
        audit: MethodContext,
        sampling: Sampling,
        contexts: list[Measured],
        warnings: list[str],
    ) -> None:
        plan = audit.plan
        self.sampling, self.contexts = sampling, contexts
        self.notes = [*sampling.notes, *warnings]
        self.routes = {
            name: FirstTokens(audit, sampling, contexts, name) for name in plan.endpoints
        }
        self.holm_p: dict[str, float] = {}
        self._audit = audit
        self._band = band_for(plan.tolerance, BANDS)
        self._control = self.routes[plan.control or plan.reference]
        self._risks = dict.fromkeys(plan.endpoints, BASELINE_RISKS)  # of each one's last look
        fixed = plan.samples.get("afl")
        most = (audit.allowance or math.inf) / len(contexts)
        affordable = [_LOOKS[0], *(look for look in _LOOKS[1:] if look.size <= most)]
        self._looks = [_Look(fixed, 1, 1)] if fixed else affordable

    async def decide(self, name: str) -> Ruling:
        alpha = self._audit.alpha / len(self._audit.plan.candidates)
        for look in self._looks:
            self._risks[name] = alpha * look.fail_share, verdicts.PASS_RISK * look.pass_share
            ruling = await self._look(self.routes[name], look)
            if ruling.verdict is not Verdict.INCONCLUSIVE:
                break
        return ruling

    async def _look(self, route: FirstTokens, look: _Look) -> Ruling:
        """The ruling so far. Raises `Stopped` if more draws cannot bring a verdict."""
        await route.extend(look.size)
        if route.stopped and not route.is_complete(look.size):
            raise route.stopped
        loss, failures = route.loss(look.size), route.failures(look.size)
        unanswered = len(failures) / len(route.draws(look.size))
        if loss is None or unanswered > 2 * verdicts.MAX_UNANSWERED_SHARE:
            raise Stopped.by(failures[-1], route.name).prefixed(
                f"{unanswered:.0%} went unanswered."
            )
        effect = _effect_of(loss, self._risks[route.name])
        if self._band.is_beyond(effect):
            return await self._check_control(route.name, effect, look)
        if unanswered > verdicts.MAX_UNANSWERED_SHARE:
            return Ruling(obstacle=f"{unanswered:.0%} went unanswered, enough to hide a fault.")
        if self._band.is_within(effect, loss.p_value):
            return Ruling(Verdict.PASS)
        return Ruling(obstacle="More samples would settle it.")

    async def _check_control(self, accused: str, effect: Effect, look: _Look) -> Ruling:
        control = self._control
        self._audit.show(accused, "AFL: checking the control")
        await control.extend(look.size)
        honest = control.loss(look.size)
        if honest is None or not control.is_complete(look.size):
            stopped = control.stopped or Stopped.by(control.failures()[-1], control.name)
            raise stopped.prefixed(verdicts.CONTROL_NEEDED)
        if self._band.stands_out(effect, _effect_of(honest, BASELINE_RISKS)):
            return Ruling(Verdict.FAIL)
        strays = self._band.is_beyond(_effect_of(honest, self._risks[accused]))
        return verdicts.control_strays(control.name, clearly=strays and look is not _LOOKS[0])

    async def results(self, rulings: Mapping[str, Ruling]) -> dict[str, MethodResult]:
        for name, ruling in rulings.items():
            self.routes[name].verdict = ruling.verdict
        await top_up(self._audit.plan, self.routes, _planned_draws(self._audit.plan))
        losses = {name: loss for name in rulings if (loss := self.routes[name].loss())}
        self.holm_p = holm({name: loss.p_value for name, loss in losses.items()})
        return {
            name: self._summarise(route, rulings.get(name, Ruling()))
            for name, route in self.routes.items()
        }

    def _summarise(self, route: FirstTokens, ruling: Ruling) -> MethodResult:
        loss, unanswered, band = route.loss(), len(route.failures()), self._band
        if loss is None:
            return ruling.unmeasured(unanswered, route.stopped)
        seen = (
            f"Over {loss.samples} one-token answers in {len(loss.contexts)} contexts, its KL from "
            f"the reference is {loss.loss:.3f} nats."
        )
        measured = {each.model.name: each for each in self.contexts}
        worst = sorted(loss.contexts, key=lambda name: -loss.contexts[name].bias_corrected_kl)
        return MethodResult(
            verdict=ruling.verdict,
            reason=ruling.reason(
                band, seen=seen, ruled_out=f"{band.limit:g} or more in these contexts"
            ),
            samples=loss.samples,
            unanswered=unanswered,
            effect=_effect_of(loss, self._risks[route.name]),
            tolerance=band.tolerance,
            limit=band.limit,
            examples=[_example(measured[name], loss.contexts[name]) for name in worst[:_EXAMPLES]],
            details={
                **self.sampling.details,
                "credible_interval": list(loss.credible_interval),
                "p_value": loss.p_value,
                "holm_p_value": self.holm_p.get(route.name),
                "contexts": {name: each.bias_corrected_kl for name, each in loss.contexts.items()},
            },
        )

    def explain_fail(self, name: str, ruling: Ruling, result: MethodResult) -> Finding:
        if self.routes[name].never_varies():
            return Finding(
                kind=Kind.CACHED_REPLIES,
                summary=f"It never varied its answer to a prompt in {result.samples} requests, "
                "where the reference does. Likely a response cache, or sampling is switched off.",
            )
        return Finding(
            kind=Kind.UNEXPLAINED,
            summary="It draws first tokens in other proportions than the reference. Changed "
            "sampling settings, lower precision or another model would each do that.",
        )


def _effect_of(loss: RouteLoss, risks: tuple[float, float]) -> Effect:
    low, high = loss.bounds(*risks)
    return Effect(
        name="KL in nats", estimate=loss.loss, low=min(low, loss.loss), high=max(high, loss.loss)
    )


def _example(context: Measured, loss: ContextLoss) -> Example:
    expected = context.model.pooled

    def shares(values: dict[str, float]) -> str:
        return ", ".join(
            f"{'other' if label == OTHER else repr(label)} {values[label]:.0%}"
            for label in expected
        )

    return contrast(
        context.messages,
        shares(expected),
        shares({label: count / loss.sample_size for label, count in loss.counts.items()}),
        f"The reference's probabilities for the first token, and the shares of {loss.sample_size} "
        f"answers: a KL of {loss.bias_corrected_kl:.3f} nats.",
        "afl",
    )


async def _start(audit: MethodContext) -> AflTest:
    sampling = await establish(audit, "AFL")
    contexts, warnings = await measure_contexts(audit, sampling, _planned_draws(audit.plan))
    return AflTest(audit, sampling, contexts, warnings)


def _planned_draws(plan: AuditPlan) -> int:
    """In each context."""
    return plan.samples.get("afl", _SAMPLES_PER_CONTEXT)


def _forecast(plan: AuditPlan, prompts: PromptSource, budget: int) -> list[Workload]:
    contexts = plan.afl.contexts or BUILT_IN
    chats = [saying(each.prompt) for each in contexts]
    if not plan.afl.contexts:
        own = [prompts.get("audit", n) for n in range(min(MOST_TRIED, plan.prompts.count or 12))]
        chats = own if plan.prompts.count else chats + own
    like = [ChatRequest(messages=chat, max_tokens=1) for chat in chats]
    draws = _fixed_draws(plan) or _SAMPLES_PER_CONTEXT * (len(plan.afl.contexts) or CONTEXTS)
    sampled = plan.endpoints if plan.sampling.baseline else plan.candidates
    return [
        reference.workload(plan),
        Workload(endpoint=plan.reference, requests=len(chats), like=like),
        *(Workload(endpoint=name, requests=min(budget, draws), like=like) for name in sampled),
    ]


def _fixed_draws(plan: AuditPlan) -> int:
    return plan.samples.get("afl", 0) * (len(plan.afl.contexts) or CONTEXTS)


AFL = Method(
    run=partial(run_test, _start),
    forecast=_forecast,
    candidate_requests=lambda plan: fixed_budget(_fixed_draws(plan)) or _DEFAULT_REQUESTS,
    reference_requests=lambda plan, budget: (
        budget + reference.MOST_REQUESTS + 3 * max(MOST_TRIED, len(plan.afl.contexts))
    ),
    samples_answers=True,
    study_samples=102,  # draws in each context
)
