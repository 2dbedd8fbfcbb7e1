"""How long a host thinks, what it bills for that, and where it puts the thought."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from random import Random
from statistics import fmean

from msgspec.structs import replace

from modelvouch.audit.methods.base import MethodContext
from modelvouch.audit.methods.checks import rates, sampler
from modelvouch.audit.methods.checks.case import (
    CheckContext,
    CheckOutcome,
    NotTested,
    failed,
    passed,
)
from modelvouch.audit.methods.checks.paired import Contest, Pair, capped_log, sample
from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.prompts.stream import pick
from modelvouch.audit.results import Kind
from modelvouch.probe.subject import Subject
from modelvouch.probe.tasks import Task
from modelvouch.runs.asking import Asker, Exchange, Stopped, together
from modelvouch.wire.chat import ChatRequest, Reply, saying
from modelvouch.wire.failures import Failure

LENGTH, BILLED, EFFORT, FINISHED, APART = (
    "thinking length",
    "thinking billed",
    "reasoning effort",
    "thinking to the end",
    "thinking kept apart",
)
MOST, MOST_EFFORTS = 150, 40
ANSWER_TOKENS = 256
_END = "</think>"
_SCREENED = 6
# Times the tokens, at high effort over low: for the reference to be of use, and for a pass.
_EFFORT_SHOWS, _LEAST_EFFECT = 1.6, 1.3


def puzzle(seed: int, number: int) -> str:
    """Takes some thought, and has a short answer."""
    random = Random(f"puzzle {seed} {number}")
    top, total, factor = (pick(each, random) for each in (range(120, 990), range(7, 17), (3, 4, 7)))
    return (
        f"How many whole numbers from 1 to {top} have digits that add up to {total} and are not "
        f"divisible by {factor}? Give only the number."
    )


@dataclass(frozen=True)
class ThoughtsApart:
    """An `Asker` that moves a thought out of a reply's text, so that a leak fails one check."""

    asker: Asker

    async def ask(self, endpoint: str, item: str, request: ChatRequest) -> Exchange:
        exchange = await self.asker.ask(endpoint, item, request)
        reply = exchange.outcome
        if not (isinstance(reply, Reply) and _END in reply.text):
            return exchange
        thought, _, text = reply.text.partition(_END)
        thought = reply.reasoning + thought.strip().removeprefix("<think>")
        return with_fields(exchange, outcome=replace(reply, text=text.lstrip(), reasoning=thought))


@dataclass(frozen=True)
class _RunningOut:
    """An `Asker` to which a thought that leaves no room for an answer is a reply with no text."""

    asker: Asker

    async def ask(self, endpoint: str, item: str, request: ChatRequest) -> Exchange:
        exchange = await self.asker.ask(endpoint, item, request)
        if isinstance(exchange.outcome, Failure) and exchange.outcome.is_all_thought:
            return with_fields(exchange, outcome=Reply(text="", finish_reason="length"))
        return exchange


def asking(case: CheckContext, asker: Asker) -> CheckContext:
    """Both sides through `asker`, and an answer that ran out of room is no outage."""
    asker = _RunningOut(asker)
    reference = case.reference and with_fields(case.reference, asker=asker)
    return with_fields(
        case, reference=reference, candidate=with_fields(case.candidate, asker=asker)
    )


async def _glimpse(subject: Subject, seed: int) -> tuple[Reply | Failure, bool]:
    """The start of an answer with no switch, and whether it had to be streamed.

    A few tokens show a thought, at no risk of paying for all of it. Some hosts think only in
    streams, and refuse the rest.
    """
    subject = with_fields(subject, asker=_RunningOut(subject.asker))
    for stream in (False, True):
        item = "checks/default mode" + "/streamed" * stream
        settings = {"allow_thinking": True, "temperature": subject.hot, "stream": stream}
        outcome = await subject.ask(item, puzzle(seed, -1), 32, **settings)
        if isinstance(outcome, Reply):
            return outcome, stream
        if not outcome.is_a_refusal:
            raise Stopped.by(outcome, subject.name)
    return outcome, False


def _has_begun_to_think(reply: Reply | Failure) -> bool:
    if isinstance(reply, Failure):
        return False
    counted = reply.usage and reply.usage.reasoning_tokens
    silent = reply.finish_reason == "length" and not reply.text.strip()
    return bool(reply.reasoning.strip() or counted or silent or "<think>" in reply.text)


async def while_thinking(audit: MethodContext, case: CheckContext) -> CheckContext | None:
    """Both sides sampling, with thinking left on and equal room, if the reference thinks so."""
    sides = [case.reference or case.candidate, case.candidate]
    for side, subject in enumerate(sides):
        if not subject.manner.thinks:
            start, streamed = await _glimpse(subject, case.seed)
            if side == 0 and not _has_begun_to_think(start):
                return None
            sides[side] = with_fields(subject, must_stream=streamed)
    sides = [await audit.thinking(each) for each in sides]
    lead, candidate = (with_fields(each, room=min(e.room for e in sides)) for each in sides)
    case = with_fields(case, reference=case.reference and lead, candidate=candidate)
    return await sampler.alike(audit, case)


def _tokens(reply: Reply) -> int:
    return max(reply.usage.output_tokens, reply.usage.reasoning_tokens) if reply.usage else 0


def _shown(reply: Reply) -> int:
    return len(reply.reasoning) + len(reply.text) if reply.reasoning.strip() else 0


def _described(reply: Reply) -> str:
    return f"{_tokens(reply):,} output tokens, {len(reply.reasoning):,} characters of thought"


def _thought_tokens(reply: Reply) -> int:
    """Some hosts count none apart, or only a summary's. The answer has about four bytes a token."""
    if not (reply.usage and _tokens(reply)):
        return 0
    return max(1, reply.usage.reasoning_tokens, _tokens(reply) - len(reply.text.encode()) // 4)


def _thought_text(reply: Reply) -> int:
    return len(reply.reasoning.strip())


def _lengths(reference: Reply, candidate: Reply) -> tuple[int, int]:
    """By tokens or by text, whichever favours the candidate: either can be an honest summary."""
    measured = [(of(reference), of(candidate)) for of in (_thought_tokens, _thought_text)]
    if not (usable := [each for each in measured if all(each)]):
        raise NotTested("thinking is neither shown nor counted by both sides")
    return max(usable, key=lambda each: each[1] / each[0])


async def _compare(case: CheckContext, contest: Contest, *, billing: bool) -> None:
    async def step(number: int) -> Pair:
        prompt, item = puzzle(case.seed, number), f"thinking/{number}"
        reference = await case.trusted(item, prompt, ANSWER_TOKENS)
        candidate = await case.tested(item, prompt, ANSWER_TOKENS)
        example = contrast(
            saying(prompt), _described(reference), _described(candidate), "", f"checks/{item}"
        )
        if not billing:
            return Pair(*_lengths(reference, candidate), example)
        if not (_tokens(reference) and _tokens(candidate)):
            raise NotTested("usage is not reported")
        if _shown(reference) and _shown(candidate):
            trusted, own = (_tokens(each) / _shown(each) for each in (reference, candidate))
            return Pair(trusted, own, example)
        return Pair(_tokens(reference), _tokens(candidate), example)

    def take(pairs: Sequence[Pair]) -> bool:
        for pair in pairs:
            contest.add_sizes(pair)
        return contest.is_settled

    await sample(case, step, take, most=MOST, recorded=80)


async def length(case: CheckContext) -> CheckOutcome:
    contest = Contest(case.risk, tolerance=0.9, limit=0.6)
    await _compare(case, contest, billing=False)
    seen = (
        f"Over {len(contest.pairs)} prompts, it thinks {contest.ratio:.2f} times as long as the "
        "reference."
    )
    lead = "Likely a lower reasoning effort, or a cap on thinking."
    return contest.outcome(LENGTH, seen, Kind.REASONING_REDUCED, lead, "0.6 times or less")


async def billed(case: CheckContext) -> CheckOutcome:
    contest = Contest(case.risk, tolerance=1.25, limit=2.0)
    await _compare(case, contest, billing=True)
    seen = (
        f"Over {len(contest.pairs)} prompts, it bills {contest.ratio:.2f} times the reference's "
        "tokens: for as much thought where both show it, and otherwise for the same prompt."
    )
    lead = "Its thinking costs too much."
    return contest.outcome(BILLED, seen, Kind.USAGE_INFLATED, lead, "twice or more")


async def effort(case: CheckContext) -> CheckOutcome:
    """Each side is measured by how much longer it thinks at high effort than at low."""

    async def spread(number: int, *, trusted: bool) -> float:
        ask, prompt = case.trusted if trusted else case.tested, puzzle(case.seed, 1000 + number)
        low, high = await together(
            ask(f"effort/{number}/{n}", prompt, ANSWER_TOKENS, parameters={"reasoning_effort": n})
            for n in ("low", "high")
        )
        short, long = (_thought_tokens(each) or _thought_text(each) or 1 for each in (low, high))
        return long / short

    async def step(number: int) -> Pair:
        sides = await spread(number, trusted=True), await spread(number, trusted=False)
        reference, candidate = (f"{each:.1f} times as long at high effort" for each in sides)
        prompt = saying(puzzle(case.seed, 1000 + number))
        return Pair(*sides, contrast(prompt, reference, candidate, "", f"checks/effort/{number}"))

    def take(pairs: Sequence[Pair]) -> bool:
        for pair in pairs:
            contest.add_sizes(pair)
            contest.for_pass[-1] = capped_log(pair.candidate / _LEAST_EFFECT)
        return contest.is_settled

    def keep(spreads: Sequence[float]) -> bool:
        screened.extend(spreads)
        return False

    # A thought at high effort can outrun its room, which must not end the check.
    screened: list[float] = []
    await sample(
        case, lambda n: spread(-n - 1, trusted=True), keep, most=_SCREENED, recorded=_SCREENED
    )
    if fmean(map(math.log, screened)) < math.log(_EFFORT_SHOWS):
        raise NotTested("the reference shows no clear effect of reasoning_effort")
    contest = Contest(case.risk, tolerance=0.9, limit=0.5)
    await sample(case, step, take, most=MOST_EFFORTS, recorded=25)
    own = math.exp(fmean(math.log(each.candidate) for each in contest.pairs))
    seen = (
        f"Over {len(contest.pairs)} prompts, high effort makes it think {own:.1f} times as long as "
        f"low, and the reference {own / contest.ratio:.1f} times."
    )
    if contest.verdict == "inconclusive" and abs(math.log(contest.ratio)) < math.log(_EFFORT_SHOWS):
        contest.suspect_past = math.inf  # A gap so small is the noise of four thoughts.
        if contest.verdict == "inconclusive":
            raise NotTested("effort changes the two sides' thinking too little to compare")
    lead = "reasoning_effort is accepted but ignored, wholly or in part."
    return contest.outcome(EFFORT, seen, Kind.REASONING_REDUCED, lead, "that it is ignored")


def _unfinished(reply: Reply) -> str:
    ran_out = reply.finish_reason == "length" and not reply.text.strip()
    return "it was cut off while thinking, and gave no answer" if ran_out else ""


async def finished(case: CheckContext) -> CheckOutcome:
    """Both sides have equal room, and these are the answers whose lengths are compared."""
    if not case.reference:
        raise NotTested("it needs a reference")

    def task(number: int) -> Task:
        messages = saying(puzzle(case.seed, number))
        return Task(messages=messages, max_tokens=ANSWER_TOKENS, fault=_unfinished)

    drill = rates.Drill(name="thinking", task=task, fewest=12, most=78, recorded=78, excess=0.03)
    trials = await rates.run_drill(asking(case, case.candidate.asker), drill, case.risk)
    lead = "Likely a silent cap on output, or thoughts that never end."
    return rates.rule(case, FINISHED, trials, case.risk, Kind.OUTPUT_DEGRADED, lead)


async def kept_apart(case: CheckContext) -> CheckOutcome:
    """`case` must give replies as they came."""

    def leaks(reply: Reply | None) -> bool:
        thought, end, _ = (reply.text if reply else "").partition(_END)
        return bool(end and thought.replace("<think>", "").strip())

    prompts = [puzzle(case.seed, number) for number in range(3)]
    pairs = await together(
        case.both(f"thinking/{number}", each, ANSWER_TOKENS) for number, each in enumerate(prompts)
    )
    if any(leaks(reference) for reference, _ in pairs):
        raise NotTested("the reference leaves its thought in the answer too")
    leaked = [n for n, (_, candidate) in enumerate(pairs) if leaks(candidate)]
    if not leaked:
        return passed(APART, f"None of {len(pairs)} answers holds its thought.")
    reference, candidate = pairs[leaked[0]]
    shown = reference.text if reference else "(no reference)"
    summary = (
        f"{len(leaked)} of {len(pairs)} answers hold the thought, up to {_END}, in their content. "
        "Likely the host has no reasoning parser for this model."
    )
    example = contrast(saying(prompts[leaked[0]]), shown, candidate.text, "", "checks/thinking")
    return failed(APART, Kind.REASONING_LEAKED, summary, example)
