"""From the user's options to a checked plan."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from modelvouch.config.capabilities import load_capabilities
from modelvouch.config.evaluation import OFF
from modelvouch.config.loading import Config
from modelvouch.config.rollout import RolloutSettings
from modelvouch.config.settings import Endpoint
from modelvouch.datasets.files import Dataset, Turn, nothing_left
from modelvouch.datasets.sampling import draw_turns
from modelvouch.errors import InputError
from modelvouch.evaluation.conclude import recorded_plan
from modelvouch.evaluation.logged_reference import (
    NOT_IN_A_LOG,
    UNNAMED,
    LoggedReference,
    answered_by,
)
from modelvouch.evaluation.plan import COMMAND, AskSettings, Case, EvalPlan
from modelvouch.evaluation.requests import Outgoing
from modelvouch.evaluation.reviewing import most_planted, planted_calls
from modelvouch.evaluation.sampling import Census, make_cases, usable_turns
from modelvouch.guard.policy import Policy
from modelvouch.judging import pairwise
from modelvouch.probe.lengths import context_limit, counter_for
from modelvouch.quality.metrics.own import SCORER
from modelvouch.quality.text_scores import tokeniser_for
from modelvouch.runs.budget import limits_for
from modelvouch.runs.session import PreparedRun, find_resumed
from modelvouch.wire.protocols.registry import PROTOCOLS

_HOTTEST_WITHOUT_SEED = 0.2
_SETTINGS = ("temperature", "seed", "max_tokens")  # that a row can have too
_SAMPLED = "the replies are sampled at random. Set eval.temperature to 0 to measure it"
_SPARE_REQUESTS = 20  # for learning an endpoint's dialect, and for resuming after an outage


@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    """None leaves a choice to the run that is being resumed, or else to the settings."""

    reference: str | None = None
    candidate: str | None = None
    sample: int | None = None
    seed: int | None = None
    max_requests: int | None = None
    max_cost: float | None = None
    resume: bool | str = False
    logged_reference: bool = False

    def continuing(self, begun: EvalPlan) -> "EvalOptions":
        return replace(
            self,
            reference=self.reference or begun.reference,
            candidate=self.candidate or begun.candidate,
            sample=self.sample or begun.sample,
            seed=begun.seed if self.seed is None else self.seed,
            logged_reference=self.logged_reference or begun.logged_reference,
        )


@dataclass(frozen=True, kw_only=True)
class PreparedEval(PreparedRun[EvalPlan]):
    config: Config
    cases: list[Case]
    policy: Policy


def prepare(config: Config, dataset: Path, options: EvalOptions) -> PreparedEval:
    if options.sample is not None and options.sample < 1:
        raise InputError(f"--sample cannot be {options.sample}. Give 1 or more.")
    settings, guard = config.settings.eval, config.settings.guard
    resumes, earlier = find_resumed(config.state_dir, COMMAND, options.resume)
    begun = recorded_plan(earlier) if earlier else None
    explicit = _explicit(config, options, begun)
    if begun:
        options = options.continuing(begun)
    sample = options.sample or settings.sample
    seed = settings.seed if options.seed is None else options.seed
    if not 0 <= seed < 2**31:
        raise InputError(f"The seed cannot be {seed}. Give one from 0 to {2**31 - 1}.")

    sides, is_logged = _sides(config, options), options.logged_reference
    live = sides[is_logged:]
    rollouts = config.settings.rollouts_between(*sides)
    judge = _judge(config, rollouts, None if is_logged else sides[0])
    bias_judge = None if settings.gates.bias == OFF else settings.bias.judge
    if is_logged and sides[0] in (judge, bias_judge):
        raise InputError(
            f"With --logged-reference, {sides[0]!r} is sent nothing, so it cannot be a judge. "
            "Name another endpoint as the judge."
        )
    endpoints = {name: config.endpoint(name) for name in (*live, judge, bias_judge) if name}
    manners, policy = _manners(config, endpoints, live, seed, explicit), Policy(guard)
    fits = _fitting(config, {name: manners[name] for name in live}, policy)
    source = Dataset(
        dataset,
        answers_are_logged=is_logged,
        is_redacted=policy.redacts,
        as_sent=explicit is not None,
    )
    census, usable = Census(), usable_turns(source, policy)
    if is_logged:
        manners[sides[0]] = AskSettings(temperature=None, seed=None, system_prompt="")
        usable = answered_by(sides[0], config, source, usable)
    if not (turns := draw_turns(census.of(usable), sample, seed)):
        raise nothing_left(source)
    repeats = 0 if is_logged or settings.gates.repeatability == OFF else settings.repeats
    cases = make_cases(turns, repeats=repeats, guard=guard, fits=fits)
    scorers = config.settings.scorers(*rollouts)
    usual = tuple({"repeatability"} - settings.gates.model_fields_set)
    left_out = NOT_IN_A_LOG if is_logged else _left_out(cases, manners[sides[1]], usual)
    plan = EvalPlan(
        reference=sides[0],
        candidate=sides[1],
        judge=judge,
        bias_judge=bias_judge,
        manners=manners,
        max_tokens=settings.max_tokens,
        seed=seed,
        dataset=dataset.name,
        sha256=census.sha256,
        rows=census.rows,
        sample=sample,
        repeats=repeats,
        cases_sha256=_digest(cases),
        tokeniser=settings.bleu_tokenizer
        or (begun.tokeniser if begun else None)
        or tokeniser_for([t.expected for t in turns if t.expected]),
        gates=settings.gates.model_dump() | {SCORER + n: e.margin for n, e in scorers.items()},
        rubric=pairwise.VERSION,
        scorers={name: each.function for name, each in scorers.items()},
        usual_levels=usual,
        guard=guard.model_dump(),
        # An upgrade of the built-in rules stops no run. A change to `guard`, or to its cases, does.
        policy=begun.policy if begun else policy.version,
        as_sent=source.as_sent,
        logged_reference=is_logged,
        skipped=dict(source.skipped),
        left_out=left_out,
        following={
            name: count
            for name in _SETTINGS
            if (count := sum(manners[sides[1]].follows(turn, name) for turn in turns))
        },
    )
    may_change: tuple[str, ...] = ("dataset", "skipped")
    if begun and not begun.rubric:  # Its replies are kept, and get today's gates and judge too.
        may_change += ("gates", "rubric", "judge", "usual_levels", "left_out")
        plan = msgspec.structs.replace(plan, gates=plan.gates | begun.gates)
    max_requests, max_cost = options.max_requests, options.max_cost
    caps = {
        name: max_requests or count * (endpoints[name].retries + 1) + _SPARE_REQUESTS
        for name, count in calls_needed(plan, cases).items()
    }
    return PreparedEval(
        command=COMMAND,
        config=config,
        plan=plan,
        cases=cases,
        policy=policy,
        endpoints=endpoints,
        backends={sides[0]: LoggedReference(turns, config.secrets)} if is_logged else {},
        limits=limits_for(
            endpoints, caps, max_requests=max_requests, max_cost=max_cost, earlier=earlier
        ),
        secrets=config.secrets,
        state_dir=config.state_dir,
        resumes=resumes,
        may_change=may_change,
        may_be_blank=sides[1:],
    )


def calls_needed(plan: EvalPlan, cases: list[Case]) -> Counter[str]:
    """By endpoint, if nothing fails and no two replies are the same."""
    asked, again = sum(not each.blocked for each in cases), sum(each.repeated for each in cases)
    needed = Counter(dict.fromkeys(plan.live_sides, asked + again))
    if not plan.logged_reference:  # Its second answers.
        needed[plan.reference] = 2 * asked
    for judge in filter(None, (plan.judge, plan.bias_judge)):
        needed[judge] += 2 * asked
    if plan.judge:
        needed[plan.judge] += planted_calls(most_planted(asked))
    return needed


def _judge(config: Config, rollouts: list[RolloutSettings], reference: str | None) -> str | None:
    settings = config.settings.eval
    if settings.gates.judge == OFF:
        return None
    return settings.judge or next((e.judge for e in rollouts if e.judge), reference)


def _explicit(
    config: Config, options: EvalOptions, begun: EvalPlan | None
) -> tuple[str, ...] | None:
    """The settings that the user gave. None in a run from before rows had any of their own."""
    if begun and not begun.as_sent:
        return None
    given = set(config.settings.eval.model_fields_set)
    if begun:  # Naming its seed again, or not, changes nothing.
        given = given - {"seed"} | {"seed"}.intersection(begun.manners[begun.candidate].explicit)
    elif options.seed is not None:
        given.add("seed")
    return tuple(name for name in _SETTINGS if name in given)


def _left_out(cases: list[Case], manner: AskSettings, usual: tuple[str, ...]) -> dict[str, str]:
    turns = (c.turn for c in cases if c.repeated and manner.follows(c.turn, "temperature"))
    is_sampled = any(turn.parameters.get("temperature") != 0 for turn in turns)
    is_sampled |= bool(usual) and (manner.temperature or 0) > _HOTTEST_WITHOUT_SEED
    return {"repeatability": _SAMPLED} if is_sampled else {}


def _sides(config: Config, options: EvalOptions) -> tuple[str, str]:
    reference, candidate = options.reference, options.candidate
    pairs = {
        (reference or each.reference, candidate or each.candidate)
        for each in config.settings.rollouts_between(reference, candidate)
    }
    if len(pairs) == 1:
        [(reference, candidate)] = pairs
    elif pairs and not (candidate and options.logged_reference):
        raise InputError(
            "There are several rollouts. Name one's endpoints with --reference and --candidate."
        )
    if options.logged_reference:
        reference = reference or UNNAMED
    if not (reference and candidate):
        raise InputError(
            "Name two endpoints with --reference and --candidate, or under `rollout` in the config."
        )
    if reference == candidate:
        raise InputError(f"{reference!r} is both reference and candidate. Name two endpoints.")
    return reference, candidate


def _manners(
    config: Config,
    endpoints: Mapping[str, Endpoint],
    sides: tuple[str, ...],
    seed: int,
    explicit: tuple[str, ...] | None,
) -> dict[str, AskSettings]:
    support: dict[str, dict[str, str]] = {}
    for_rows: dict[str, dict[str, Any]] = {}
    for name, endpoint in endpoints.items():
        found = load_capabilities(config.folder, name, endpoint)
        lacking = list(endpoint.unsupported)
        if "seed" in PROTOCOLS[endpoint.protocol].lacks:
            lacking.append("seed")
        if found and found.manner and not found.manner.greedy:
            lacking.append("temperature")
        support[name] = {**(found.parameters if found else {}), **dict.fromkeys(lacking, "refused")}
        if explicit is not None and name in sides:
            refused = (key for key, how in support[name].items() if how == "refused")
            probed = found.max_output if found and found.beyond_output == "refused" else None
            for_rows[name] = {
                "explicit": explicit,
                "unsupported": tuple(sorted(refused)),
                "max_output": endpoint.max_output or probed,
            }
    temperature = config.settings.eval.temperature
    if any(support[name].get("seed") in ("refused", "ignored") for name in sides):
        temperature = min(temperature, _HOTTEST_WITHOUT_SEED)
    return {
        name: AskSettings(
            temperature=None if support[name].get("temperature") == "refused" else temperature,
            seed=None if support[name].get("seed") == "refused" else seed,
            system_prompt=endpoint.system_prompt,
            replace_system_prompt=endpoint.replace_system_prompt,
            **for_rows.get(name, {}),
        )
        for name, endpoint in endpoints.items()
    }


def _fitting(
    config: Config, sides: Mapping[str, AskSettings], policy: Policy
) -> Callable[[Turn], bool]:
    """Whether a turn leaves room for its reply on both sides, which must see the same history."""
    rooms, max_tokens = [], config.settings.eval.max_tokens
    for name, manner in sides.items():
        endpoint = config.endpoint(name)
        found = load_capabilities(config.folder, name, endpoint)
        if not (context := context_limit(endpoint, found)):
            continue
        if context <= max_tokens:
            raise InputError(
                f"Endpoint {name!r} has a context of {context} tokens, which leaves no room for a "
                f"prompt beside a reply of {max_tokens}. Lower eval.max_tokens."
            )
        rooms.append((counter_for(endpoint, found, config.folder), manner, context))

    def fits(turn: Turn) -> bool:
        for counter, manner, context in rooms:
            room = context - max_tokens
            if manner.follows(turn, "max_tokens") and (limit := turn.parameters.get("max_tokens")):
                # A limit that leaves no room for any history is not met by cutting it all.
                room = max(context - min(limit, manner.max_output or limit), context // 4)
            if counter.count(Outgoing(turn, policy).body(manner), room) > room:
                return False
        return True

    return fits


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
