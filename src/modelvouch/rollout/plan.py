"""A rollout's settings, checked and resolved against its endpoints."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import msgspec

from modelvouch.clock import Clock
from modelvouch.config.capabilities import load_capabilities
from modelvouch.config.loading import Config
from modelvouch.config.rollout import (
    DEFAULT,
    Canary,
    RolloutSettings,
    Shadow,
    StageEntry,
    section_of,
)
from modelvouch.config.settings import Endpoint
from modelvouch.datasets.files import Dataset, Turn, skipped_rows
from modelvouch.datasets.sampling import draw_dialogues, identity_of, scored_part
from modelvouch.endpoints.prices import price_of, shared_currency
from modelvouch.errors import InputError
from modelvouch.guard.policy import Policy
from modelvouch.quality.metrics.own import FEEDBACK, SCORER
from modelvouch.quality.registry import CANARY, METRICS, SHADOW
from modelvouch.quality.text_scores import tokeniser_for
from modelvouch.rollout.margins import StageGate, gates_of, own_gates
from modelvouch.rollout.notes import notes_on
from modelvouch.rollout.scope import Scope
from modelvouch.rollout.states import Move, Phase, Standing, Stop
from modelvouch.runs.protocol import target_of

# The chance that equal endpoints are rolled back, over all gates and stages and all time.
FALSE_ALARMS = 0.01
SEED = 42
EVEN_SPLIT = 50.0  # the percentage at which a canary in steps waits for its feedback to pass
_CANARY_STEPS, _SHADOW_STEPS = (5.0, 25.0, 100.0), (10.0, 25.0, 50.0, 100.0)  # percentages
# Other fields of `extra_body` may choose a router's host.
_PARAMETERS = frozenset(
    [
        "temperature",
        "top_p",
        "top_k",
        "min_p",
        "seed",
        "stop",
        "max_tokens",
        "max_completion_tokens",
        "frequency_penalty",
        "presence_penalty",
        "repetition_penalty",
        "logit_bias",
        "verbosity",
        "reasoning",
        "reasoning_effort",
        "thinking",
        "enable_thinking",
        "thinking_budget",
        "chat_template_kwargs",
    ]
)


@dataclass(frozen=True, kw_only=True)
class Stage:
    phase: Phase
    title: str
    settings: Shadow | Canary
    gates: dict[str, StageGate]
    max_context: int | None = None
    steps: tuple[float, ...] = ()  # the percentages that it opens to, if it was given none
    earlier: "Stage | None" = None  # the canary whose traffic stays while this one opens

    def percent(self, standing: Standing) -> float:
        """Of sessions, now."""
        return standing.percent if self.steps and standing.percent else self.settings.percent

    @cached_property
    def takes_feedback(self) -> bool:
        return any(name.startswith(FEEDBACK) for name in self.gates)

    @property
    def needs_approval(self) -> bool:
        return not isinstance(self.settings, Canary) or self.settings.approve


@dataclass(frozen=True, kw_only=True)
class RolloutPlan:
    name: str
    scope: Scope
    settings: RolloutSettings
    stages: tuple[Stage, ...]
    digests: dict[str, str]
    known_as: tuple[str, ...]  # the candidate, in stops
    prompts: tuple[str, ...]  # that the two endpoints are given, and so may quote
    unmeasurable: dict[str, str] = field(default_factory=dict)  # by gate, what it lacks
    dialogues: tuple[tuple[Turn, ...], ...] = ()  # to replay, in a seeded order
    skipped: str = ""  # a sentence on the rows of their file that are of no use
    tokeniser: str = ""  # for BLEU on them
    move: Move | None = None  # if it ends with every session on the candidate
    judge: str = ""  # an endpoint, unless no stage has that gate
    notes: tuple[str, ...] = ()

    @property
    def risk_per_gate(self) -> float:
        gates = sum(len(each.gates) + 1 for each in self.stages)  # with `leaks`
        after_completion = 2  # `unanswered` and `leaks`
        return FALSE_ALARMS / (gates + after_completion + bool(self.settings.fidelity))

    def stage_of(self, standing: Standing) -> Stage:
        return self.stages[max(1, min(standing.stage, len(self.stages))) - 1]

    def stop_in(self, standing: Standing) -> Stop | None:
        """The rollback or kill that still holds for this candidate, in this rollout or before."""
        if not standing.stops:
            return None
        return next(filter(None, map(standing.stops.get, self.known_as)), None)

    def changes_from(self, standing: Standing) -> list[str]:
        """Once a rollout is complete, only what decides who gets the traffic still matters."""
        if standing.plan == self.digests:  # Every request asks.
            return []
        complete = standing.is_past_its_stages
        parts = ("endpoints", "stages") if complete else ("endpoints", "policy", "plan")
        return [
            each
            for each in parts
            if _of_settings(standing.plan.get(each, "")) != _of_settings(self.digests[each])
        ]


def _of_settings(digest: str) -> str:
    """A policy's version starts with that of the built-in rules. An upgrade pauses no rollout."""
    return digest.rpartition("-")[2]


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def _identity(config: Config, endpoint: Endpoint) -> tuple[object, ...]:
    """Who answers, and with what instructions."""
    replacement = filter(None, [endpoint.replace_system_prompt])
    return target_of(endpoint, config.secrets), endpoint.system_prompt, *replacement


def candidate_digests(config: Config, reference: str, candidate: str) -> tuple[str, ...]:
    """What a stop holds for: a URL and a model, or if the reference has the same, how it is asked.

    A stop is stored under the first, and bars the candidate under any.
    """

    def host(name: str) -> str:
        target = target_of(config.endpoint(name), config.secrets)
        return digest([target.base_url, target.model])

    if host(reference) != (own := host(candidate)):
        return (own,)
    return digest(_identity(config, config.endpoint(candidate))), own


def _differ_in_asking_alone(config: Config, endpoints: list[Endpoint]) -> bool:
    """Then an audit has nothing to find: it sends no prompts, and takes sampling for a fault."""
    hosts = []
    for each in endpoints:
        routing = {name: v for name, v in each.extra_body.items() if name not in _PARAMETERS}
        bare = each.model_copy(update={"extra_body": routing})
        hosts.append((target_of(bare, config.secrets), each.served_by))
    reference, candidate = (_identity(config, each) for each in endpoints)
    return hosts[0] == hosts[1] and reference != candidate


def make_plans(config: Config) -> dict[str, RolloutPlan]:
    return {name: make_plan(config, name) for name in config.settings.named_rollouts}


def make_plan(config: Config, name: str = DEFAULT) -> RolloutPlan:
    if not (settings := config.settings.named_rollouts.get(name)):
        raise InputError(
            f"The config file has no `{section_of(name)}`. `modelvouch init` writes an example."
        )
    try:
        return _plan(config, name, settings)
    except InputError as error:
        if name == DEFAULT:
            raise
        raise InputError(f"In {section_of(name)}: {error}") from None


def _plan(config: Config, name: str, settings: RolloutSettings) -> RolloutPlan:
    if settings.reference == settings.candidate:
        raise InputError("rollout.reference and rollout.candidate are one endpoint. Name two.")
    if not settings.stages:
        raise InputError("rollout.stages is empty. Add a stage, such as `- shadow: {percent: 10}`.")
    endpoints = [config.endpoint(name) for name in (settings.reference, settings.candidate)]
    stages: tuple[Stage, ...] = ()
    for step in settings.stages:
        stages += (_stage(config, settings, step, stages[-1] if stages else None),)
    if settings.feedback and not any(each.takes_feedback for each in stages):
        raise InputError(
            "rollout.feedback compares two groups of sessions, so it needs a canary that leaves "
            "some with the reference. Add a canary with no percent, or with one under 100."
        )
    judge = (settings.judge or settings.reference) * any("judge" in e.gates for e in stages)
    if judge == settings.candidate:
        raise InputError("rollout.judge is the candidate, which is on trial. Name another.")
    (dialogues, skipped), bias = _dialogues(config, settings), config.settings.eval.bias
    priced = shared_currency(price_of(each, Clock().now()) for each in endpoints)
    if settings.budget.daily_cost and not priced:
        raise InputError(
            "rollout.budget.daily_cost needs prices for both endpoints, in one currency."
        )
    lacks = {
        "bias": "" if bias.classifier or bias.judge else "a detector in eval.bias",
        "prices": "" if priced else "prices for both endpoints, in one currency",
    }
    unmeasurable = {name: what for name, e in METRICS.items() if (what := lacks.get(e.needs))}
    if not (scored := scored_part(dialogues)):
        unmeasurable["bleu"] = f"a data set {'with `expected` ' * bool(dialogues)}in rollout.replay"
    whole, stages = stages, stages if scored else tuple(_without_bleu(e, settings) for e in stages)
    # Defaults are left out, so that a release with a new setting pauses no rollout.
    judged = settings.model_dump(
        mode="json",
        exclude={"webhook", "budget", "keep_replies", "requires", "clients", "models"},
        exclude_defaults=True,
    )
    if (judged.get("fidelity") or {}).get("tolerance") == "same-precision":
        del judged["fidelity"]["tolerance"]  # Stored digests leave this level out.
    judged["bias"] = bias.model_dump(mode="json", exclude_defaults=True)
    if scorers := config.settings.eval.scorers:
        judged["eval.scorers"] = {name: each.model_dump() for name, each in scorers.items()}
    judged["replay"] = settings.replay and [identity_of(dialogues), settings.replay.bleu_diff_min]
    scope = Scope.of(settings)
    scoped = [scope] * scope.is_narrow
    lacks_fidelity = bool(settings.fidelity) and _differ_in_asking_alone(config, endpoints)
    known_as = candidate_digests(config, settings.reference, settings.candidate)
    move = Move(
        scope=scope,
        reference=settings.reference,
        reference_model=endpoints[0].model,
        candidate=settings.candidate,
        candidate_model=endpoints[1].model,
        max_context=stages[-1].max_context,
    )
    takes_all = stages[-1].phase is Phase.CANARY and stages[-1].settings.percent == 100
    return RolloutPlan(
        move=move if takes_all else None,
        name=name,
        scope=scope,
        settings=settings.model_copy(update={"fidelity": None}) if lacks_fidelity else settings,
        known_as=known_as,
        prompts=tuple(text for each in endpoints for text in each.prompts if text),
        stages=stages,
        judge=judge,
        notes=notes_on(
            config, settings, judge, lacks_bleu=whole != stages, lacks_fidelity=lacks_fidelity
        ),
        digests={
            "endpoints": digest([_identity(config, each) for each in endpoints]),
            "candidate": known_as[0],
            "policy": Policy(config.settings.guard).version,
            "plan": digest([judged, [s.max_context for s in stages], *scoped]),
            "stages": digest(
                [*((s.phase, s.settings.percent, s.max_context) for s in stages), *scoped]
            ),
        },
        unmeasurable=unmeasurable,
        dialogues=dialogues,
        skipped=skipped,
        tokeniser=tokeniser_for([turn.expected or "" for each in scored for turn in each]),
    )


def _stage(
    config: Config, settings: RolloutSettings, step: StageEntry, before: Stage | None
) -> Stage:
    margins = {name: each.margin for name, each in config.settings.scorers(settings).items()}
    scorers = own_gates(SCORER, margins)
    if shadow := step.shadow:
        when = f", {shadow.window} {shadow.timezone}" if shadow.window else ""
        gates = gates_of(SHADOW, settings.gates, shadow.gates) | scorers
        is_fixed = "percent" in shadow.model_fields_set or shadow.window
        return Stage(
            phase=Phase.SHADOW,
            title=f"Shadow {shadow.percent:g}%{when if is_fixed else ' or more'}",
            steps=() if is_fixed else _SHADOW_STEPS,
            settings=shadow,
            gates=gates,
        )
    canary = step.canary or Canary()
    limit = canary.max_context
    if isinstance(limit, str):
        limit = _context_of(config, settings.candidate) // (2 if limit == "half" else 1)
    stage = Stage(
        phase=Phase.CANARY,
        title=f"Canary {canary.percent:g}% up to {limit:,} tokens",
        settings=canary,
        gates=gates_of(CANARY, settings.gates, canary.gates) | scorers,
        max_context=limit,
    )
    feedback = own_gates(FEEDBACK, settings.feedback)
    if "percent" in canary.model_fields_set:
        return replace(stage, gates=stage.gates | feedback) if canary.percent < 100 else stage
    earlier = before if before and before.phase is Phase.CANARY else None
    reached = earlier.settings.percent if earlier and limit <= (earlier.max_context or 0) else 0
    # Where the earlier canary's traffic stays, the other sessions are not all the reference's.
    if (earlier and not reached) or reached >= EVEN_SPLIT:
        feedback = {}
    usual = sorted({*_CANARY_STEPS, EVEN_SPLIT}) if feedback else _CANARY_STEPS
    if not (steps := tuple(each for each in usual if each > reached)):
        return stage
    title = f"Canary {', '.join(f'{each:g}%' for each in steps)} up to {limit:,} tokens"
    return replace(stage, title=title, steps=steps, earlier=earlier, gates=stage.gates | feedback)


def _without_bleu(stage: Stage, settings: RolloutSettings) -> Stage:
    """Unless the user has asked for it, and then it holds the stage until it has its data."""
    if "bleu" in settings.gates | stage.settings.gates:
        return stage
    return replace(stage, gates={name: e for name, e in stage.gates.items() if name != "bleu"})


def _context_of(config: Config, name: str) -> int:
    """A length at which a probe stopped looking is no limit, but is known to work."""
    endpoint = config.endpoint(name)
    found = load_capabilities(config.folder, name, endpoint)
    if limit := endpoint.max_context or (found.max_context if found else None):
        return limit
    raise InputError(
        f"A canary stage goes up to the limit of {name!r}, which is unknown and is never guessed. "
        "Set its max_context, or run `modelvouch probe`."
    )


def _dialogues(
    config: Config, settings: RolloutSettings
) -> tuple[tuple[tuple[Turn, ...], ...], str]:
    """With a sentence on the rows that were skipped."""
    if not settings.replay:
        return (), ""
    path = config.folder / settings.replay.dataset.expanduser()
    dataset = Dataset(path, is_redacted=config.settings.guard.pii == "redact")
    dialogues = draw_dialogues(dataset, settings.replay.turns, SEED)
    return dialogues, skipped_rows(settings.replay.dataset, dataset.skipped)


class CanaryShare(NamedTuple):
    max_context: int | None
    stands_for: float  # how many requests its pair stands for. 0 if it is not mirrored


def share_of(place: float, stage: Stage, standing: Standing) -> CanaryShare | None:
    """None for a session that stays with the reference."""
    settings, earlier = stage.settings, stage.earlier
    assert isinstance(settings, Canary)
    percent = stage.percent(standing)
    if place < percent:
        # A step mirrors the sessions that the whole stage will, or evidence would come too slowly.
        # While the candidate looks worse, or the stage runs late, every request is mirrored.
        usual = settings.mirror_percent * settings.percent / 100
        mirrored = (
            percent if standing.suspicious or standing.short_of_pairs else min(percent, usual)
        )
        return CanaryShare(stage.max_context, percent / mirrored if place < mirrored else 0.0)
    if earlier and place < earlier.settings.percent:
        return CanaryShare(min(filter(None, (stage.max_context, earlier.max_context))), 0.0)
    return None
