"""The user's own requests, sent as they were written, and compared by what the answers do.

The reference answers each twice. Its second answer and the candidate's are both scored by how
well they agree with its first, so a request that leaves the model a free choice costs no one.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec

from modelvouch.audit.methods.checks.case import CheckContext, CheckOutcome, NotTested, not_tested
from modelvouch.audit.methods.checks.paired import Contest, Pair, sample
from modelvouch.audit.methods.checks.rates import shown
from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.methods.words import WORDS, words_of
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.results import Kind
from modelvouch.quality.validity import calls_are_valid
from modelvouch.runs.asking import Stopped
from modelvouch.wire.chat import ChatRequest, Reply
from modelvouch.wire.failures import Failure

WHEN, WITH_WHAT, ANSWERS = (
    "your requests: when tools are called",
    "your requests: tool arguments",
    "your requests: answers",
)
NAMES = (WHEN, WITH_WHAT, ANSWERS)
MOST = 400
# A kind of answer that is under a tenth of this many is not waited for.
_ENOUGH_TO_JUDGE = 60


def _overlap(first: set[object], second: set[object]) -> float:
    return 2 * len(first & second) / (len(first) + len(second)) if first or second else 1.0


def _tools(reply: Reply) -> set[str]:
    return {each.name for each in reply.tool_calls}


def _arguments(request: ChatRequest, reply: Reply) -> set[object]:
    """A long value counts by its opening, since honest hosts part ways in long text."""
    if not calls_are_valid(request.tools, reply):
        return {"invalid"}
    found: set[object] = {*_tools(reply)}
    for call in reply.tool_calls:
        values = json.loads(call.arguments.strip() or "{}")
        for name, value in values.items() if isinstance(values, dict) else ():
            found.add((call.name, name, *words_of(json.dumps(value, ensure_ascii=False))[:WORDS]))
    return found


def _wording(request: ChatRequest, reply: Reply) -> set[object]:
    """Greedy answers of honest hosts part for good at a near tie, so only openings compare."""
    words = words_of(reply.text)
    if request.temperature == 0:
        return {tuple(words[:WORDS])}
    return {*words, *pairwise(words)}


@dataclass
class _Contests:
    risk: float
    asked: int = 0
    by_name: dict[str, Contest] = field(init=False)

    def __post_init__(self) -> None:
        bounds = {WHEN: (0.03, 0.15), WITH_WHAT: (0.08, 0.25), ANSWERS: (0.3, 0.6)}
        self.by_name = {name: Contest(self.risk, a, b) for name, (a, b) in bounds.items()}

    def add(self, request: ChatRequest, first: Reply, second: Reply, candidate: Reply) -> None:
        self.asked += 1
        example = contrast(request.messages, shown(first), shown(candidate), "", "checks/own")
        both = second, candidate
        scores: dict[str, list[float]] = {}
        if request.tools:
            scores[WHEN] = [float(_tools(first) == _tools(each)) for each in both]
        name, of = (WITH_WHAT, _arguments) if first.tool_calls else (ANSWERS, _wording)
        scores[name] = [_overlap(of(request, first), of(request, each)) for each in both]
        for name, (trusted, tested) in scores.items():
            self.by_name[name].add_hits(Pair(trusted, tested, example))

    def take(self, steps: Sequence[tuple[ChatRequest, Reply, Reply, Reply]]) -> bool:
        for step in steps:
            self.add(*step)
        contests = self.by_name.values()
        if any(each.verdict == "fail" for each in contests):
            return True
        # Requests with tools come first, so one without shows that no more calls will.
        tools_are_over = bool(steps) and not steps[-1][0].tools
        return all(
            each.is_settled
            or (name != ANSWERS and tools_are_over)
            or (self.asked >= _ENOUGH_TO_JUDGE and 10 * len(each.pairs) < self.asked)
            for name, each in self.by_name.items()
        )

    def outcome(self, name: str) -> CheckOutcome:
        contest = self.by_name[name]
        count = len(contest.pairs)
        if contest.verdict == "inconclusive" and count < _ENOUGH_TO_JUDGE:
            return not_tested(name, f"{count} of the requests sent bear on it, which is too few")
        own, trusted = (each / count for each in contest.totals)
        seen = (
            f"Over {count} of your requests it agrees with the reference by {own:.0%}, and the "
            f"reference with itself by {trusted:.0%}."
        )
        kind, lead = {
            WHEN: (Kind.TOOL_CALLS_BROKEN, "It calls other tools, or at other times."),
            WITH_WHAT: (Kind.TOOL_CALLS_BROKEN, "Its calls are invalid, or have other arguments."),
            ANSWERS: (Kind.UNEXPLAINED, "Its answers are worded differently."),
        }[name]
        ruled_out = f"losing {contest.limit:.0%} of that agreement"
        return contest.outcome(name, seen, kind, lead, ruled_out)


async def compare(case: CheckContext, prompts: PromptSource) -> list[CheckOutcome]:
    if not (reference := case.reference):
        raise NotTested("it needs a reference")

    async def step(number: int) -> tuple[ChatRequest, Reply, Reply, Reply]:
        request = msgspec.structs.replace(prompts.request(number), tentative=True)
        replies = []
        for subject, draw in ((reference, 0), (reference, 1), (case.candidate, 1)):
            item = f"checks/own/{number}/{draw}"
            exchange = await subject.asker.ask(subject.name, item, request)
            request, outcome = (
                exchange.request,
                exchange.outcome,
            )  # Offline, only it has the request.
            if isinstance(outcome, Failure):
                if subject is reference:
                    raise NotTested(f"the reference gave no answer ({outcome.detail})")
                raise Stopped.by(outcome, subject.name)
            replies.append(outcome)
        return request, replies[0], replies[1], replies[2]

    contests = _Contests(case.risk)
    await sample(
        case, step, contests.take, most=min(MOST, prompts.identity.count or 0), recorded=150
    )
    return [*map(contests.outcome, NAMES)]
