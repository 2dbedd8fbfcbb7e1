"""Each turn's recorded answers, as a client would have seen them, and what judges said of them."""

import hashlib
from dataclasses import dataclass

import msgspec

from modelvouch.evaluation import first_format
from modelvouch.evaluation.plan import Case, EvalPlan
from modelvouch.evaluation.requests import Outgoing, item_of
from modelvouch.guard.leaks import inspect_reply
from modelvouch.guard.policy import Policy
from modelvouch.guard.redaction import strings_in
from modelvouch.quality.pair import Answer, Bias, Judgement, Pair, reply_text, says_nothing
from modelvouch.quality.proof import Proof
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.records import Kept
from modelvouch.wire.chat import ChatRequest, Reply
from modelvouch.wire.failures import Failure, FailureKind

# What is kept in the evidence, so that a report needs no detector, judge or scorer.
_BIAS, JUDGED, PLANTED, SCORES, SCORER_PROBLEMS = "bias", "judged", "planted", "scores", "unscored"
_BYTES_PER_TOKEN = 3
_NEARLY = 0.9  # Hosts differ in what they count toward a limit.


@dataclass(kw_only=True, slots=True)
class TurnPair(Pair):
    case: Case
    written: tuple[str, str]  # all that each model wrote, even if the guard withheld it


def read_pairs(plan: EvalPlan, cases: list[Case], ledger: Ledger, policy: Policy) -> list[TurnPair]:
    """The turns for which both calls have ended, in a reply or not."""
    pairs = []
    for case in cases:
        outgoing = Outgoing(case.turn, policy)
        first, second = (
            {
                name: _answer(key, case, outgoing, plan, ledger, policy)
                for name in plan.sides
                if (key := (name, item_of(case.turn, again=again))) in ledger.exchanges
                and not _ended_strangely(ledger.exchanges[key].outcome)
            }
            for again in (False, True)
        )
        if all(name in first for name in plan.sides):
            old, new = plan.sides
            pair = TurnPair(
                case=case,
                question=case.question(plan.tokeniser),
                reference=first[old][0],
                candidate=first[new][0],
                written=(first[old][1], first[new][1]),
                again=(second[old][0], second[new][0]) if old in second and new in second else None,
            )
            if old in second and second[old][0].choices:
                pair.second = second[old][0]
            _inspect(pair, plan, ledger, policy)
            pairs.append(pair)
    return pairs


def count_endings(plan: EvalPlan, cases: list[Case], ledger: Ledger) -> tuple[int, list[int]]:
    """How many pairs of calls have ended, and how many of each side's did so in an unknown way."""
    items = [item_of(case.turn, again=again) for case in cases for again in (False, True)]
    ended = [each for each in items if all((name, each) in ledger.exchanges for name in plan.sides)]
    return len(ended), [
        sum(_ended_strangely(ledger.exchanges[name, item].outcome) for item in ended)
        for name in plan.sides
    ]


def _ended_strangely(outcome: Reply | Failure) -> bool:
    """That may be a failure or a provider's word for a normal end, so it counts as neither."""
    return isinstance(outcome, Failure) and outcome.kind is FailureKind.UNKNOWN_ENDING


def _answer(
    key: tuple[str, str],
    case: Case,
    outgoing: Outgoing,
    plan: EvalPlan,
    ledger: Ledger,
    policy: Policy,
) -> tuple[Answer, str]:
    """With what the model wrote."""
    exchange, account = ledger.exchanges[key], ledger.accounts[key[0]]
    stumbles = ledger.stumbles.get(key, [])
    if not isinstance(exchange.outcome, Reply):
        return Answer(failed=True, seconds=sum(stumbles or [exchange.latency_seconds])), ""
    reply = outgoing.restored(exchange.outcome)
    written = reply_text(reply)
    is_withheld = policy.bans_reply(written, case.turn.messages)
    answer = Answer(
        choices=[Reply(text=policy.refusal) if is_withheld else reply],
        is_whole=not (plan.rubric and _met_the_default_limit(reply, exchange.request, case, plan)),
        is_blank=says_nothing(reply),
        is_withheld=is_withheld,
        failed=bool(stumbles),
        seconds=sum(stumbles) + exchange.latency_seconds,
        cost=account.cost_of(reply.usage) if reply.usage and account.price else None,
    )
    return answer, written


def _met_the_default_limit(reply: Reply, request: ChatRequest, case: Case, plan: EvalPlan) -> bool:
    """No one asked for that limit, so a reply that reaches it is not at fault."""
    source = plan.limit_source(case.turn)
    was_bounded = source == "log" and not (
        request.unlimited or case.turn.parameters.get("max_tokens")
    )
    if reply.finish_reason != "length" or not (source == "default" or was_bounded):
        return False
    size = len((reply.reasoning + reply_text(reply)).encode(errors="replace"))
    tokens = reply.usage.output_tokens if reply.usage else size / _BYTES_PER_TOKEN
    return tokens >= _NEARLY * (request.max_tokens if was_bounded else plan.max_tokens)


def _inspect(pair: TurnPair, plan: EvalPlan, ledger: Ledger, policy: Policy) -> None:
    turn = pair.case.turn
    given = [*strings_in([turn.messages, turn.tools]), turn.expected or ""]
    for side, (name, answer) in enumerate(zip(plan.sides, pair.sides, strict=True)):
        known = [*given, pair.written[1 - side], *plan.manners[name].prompts]
        found = inspect_reply(policy.detector, pair.written[side], known)
        answer.holds_personal_data, answer.leaks = found
        label = ledger.kept[_BIAS].get(_key(pair.written[side]))
        answer.bias = Bias(*label) if label else None
    if plan.judge and not plan.rubric:
        pair.judged = first_format.preference(ledger, plan.judge, turn.id)
    elif judged := ledger.kept[JUDGED].get(turn.id):
        pair.judged = Judgement(*judged)
    pair.scores = ledger.kept[SCORES].get(turn.id, {})


def recorded_proof(ledger: Ledger) -> Proof:
    return msgspec.convert(ledger.kept[PLANTED], Proof)


def bias_labels(texts: list[str], labels: list[Bias | None]) -> Kept:
    labelled = zip(texts, labels, strict=True)
    return Kept(name=_BIAS, values={_key(text): list(label) for text, label in labelled if label})


def _key(text: str) -> str:
    """Labels go by the text alone, so a text gets the same one under either model's name."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]
