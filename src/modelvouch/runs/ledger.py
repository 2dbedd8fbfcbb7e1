"""What a run's records add up to: answers, spending and failures."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from modelvouch.config.settings import Price
from modelvouch.errors import InputError
from modelvouch.runs.accounts import Account
from modelvouch.runs.asking import Cause, Exchange, Stopped, halted
from modelvouch.runs.records import (
    AttemptOutcome,
    Halt,
    Kept,
    Recalled,
    Record,
    Run,
    Sent,
    SittingEnd,
    Start,
    Target,
)
from modelvouch.wire.chat import ChatRequest, Reply
from modelvouch.wire.failures import Failure, FailureKind
from modelvouch.wire.quotes import without_quotes
from modelvouch.wire.replies import read_reply

_UNFINISHED = "The run ended before this was settled. Continue it with --resume."


class Ledger:
    """Also the `Asker` of an offline analysis, which has only the recorded answers."""

    start: Start

    def __init__(self, run: Run) -> None:
        self.run = run
        self.stop: SittingEnd | None = None
        self.sittings: list[Start] = []
        self.accounts: defaultdict[str, Account] = defaultdict(Account)
        self.exchanges: dict[tuple[str, str], Exchange] = {}
        self.targets: dict[str, Target] = {}  # of every sitting, since one may leave some out
        self.halts: dict[str, Halt] = {}
        self.kept: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        # By endpoint and item, the seconds of each attempt that failed and that a retry could cure.
        self.stumbles: dict[tuple[str, str], list[float]] = {}
        # By endpoint, the parameters that a request had to go without, or to be given.
        self.adapted: defaultdict[str, set[str]] = defaultdict(set)
        self._refused: dict[tuple[str, str], Sent] = {}
        # By endpoint, the items that allow no thinking: those answered, and those asked again after
        # a reply with thinking. Looking for a sitting's switch, before any answer, does not count.
        self.answered_plainly: defaultdict[str, set[str]] = defaultdict(set)
        self.thought_anyway: defaultdict[str, set[str]] = defaultdict(set)
        self._plain_since: dict[str, int] = {}  # an attempt's number
        self.attempts = 0
        self.warnings: list[str] = []
        self._unanswered: dict[int, Sent] = {}
        self._shown: dict[str, str] = {}  # failures' details without quotes, by the recorded ones

    async def ask(self, endpoint: str, item: str, request: ChatRequest) -> Exchange:
        if exchange := self.exchanges.get((endpoint, item)):
            return exchange
        if halt := self.halts.get(endpoint):
            raise halted(endpoint, halt.reason, outage=halt.outage)
        raise Stopped(_UNFINISHED, [Cause("unfinished")])

    @property
    def committed_cost(self) -> float:
        return sum(each.cost + each.unconfirmed_cost for each in self.accounts.values())

    @property
    def _has_users_prompts(self) -> bool:
        """An evaluation's data set or an audit's file, and not prompts that were generated."""
        match self.start.plan:
            case {"dataset": str()} | {"prompts": {"count": int()}}:
                return True
        return False

    def require(self, endpoints: Iterable[str]) -> None:
        """Those of the run's plan."""
        if not self.targets.keys() >= {*endpoints}:
            raise InputError(
                f"The evidence of run {self.run.id} is damaged: its plan names an endpoint that "
                "it does not describe."
            )

    def add(self, record: Record, reply: Reply | None = None) -> None:
        """Take in the next record. `reply` saves parsing an outcome's body again.

        Raises `ValueError` or `LookupError` for a record that cannot follow those before it.
        """
        if not isinstance(record, Start) and not self.sittings:
            raise ValueError("the run has not started")
        match record:
            case Run():
                raise ValueError("a second run")
            case Start():
                self._resume()
                self.start = record
                self.sittings.append(record)
                self.targets |= record.targets
                self._set_prices()
            case Sent():
                if record.attempt != self.attempts or record.endpoint not in self.start.targets:
                    raise ValueError("an attempt out of turn, or to an unknown endpoint")
                self.attempts += 1
                self._unanswered[record.attempt] = record
                self.accounts[record.endpoint].open(record)
                self._note_adapting(record)
            case AttemptOutcome():
                self._settle(self._unanswered.pop(record.attempt), record, reply)
            case Recalled():
                self._keep(record, record.outcome, None)
                self.accounts[record.endpoint].note_source(record.outcome)
            case Kept():
                self.kept[record.name] |= record.values
            case Halt():
                reason = record.reason
                for detail, shown in self._shown.items():
                    reason = reason.replace(f"({detail})", f"({shown})")
                self.halts[record.endpoint] = replace(record, reason=reason)
            case SittingEnd():
                self.stop = record

    def _resume(self) -> None:
        """Forget the failures of endpoints that were down or misconfigured, to ask them again."""
        broken = {name for name, halt in self.halts.items() if halt.outage}
        broken |= {name for name, account in self.accounts.items() if not account.answers}
        self.exchanges = {
            key: exchange
            for key, exchange in self.exchanges.items()
            if key[0] not in broken or isinstance(exchange.outcome, Reply)
        }
        self.stumbles = {k: v for k, v in self.stumbles.items() if self.accounts[k[0]].answers}
        self.halts, self.stop, self._plain_since = {}, None, {}

    def _set_prices(self) -> None:
        prices = {name: Price(**rates) for name, rates in self.start.prices.items()}
        for name, rates in self.start.prices.items():
            # Evidence may be older than some of a price's fields.
            if "currency" not in rates or rates != prices[name].model_dump(include=set(rates)):
                raise ValueError("a price is not given in full")
        for name in self.start.targets:
            self.accounts[name].price = prices.get(name)

    def _note_adapting(self, sent: Sent) -> None:
        request, body = sent.request, sent.body
        if refused := self._refused.pop((sent.endpoint, sent.item), None):
            changed = {key for key, value in refused.body.items() if body.get(key) != value}
            asked = {"temperature", "top_p", "seed", "stop", "output_config", *request.parameters}
            self.adapted[sent.endpoint] |= changed & asked
            if request.allow_thinking:
                self.adapted[sent.endpoint] |= (body.keys() - refused.body) & {"enable_thinking"}
        protocol = self.start.targets[sent.endpoint].protocol
        loses_a_stop = protocol == "anthropic" and not all(map(str.strip, request.stop))
        if loses_a_stop or (protocol == "responses" and request.stop):
            self.adapted[sent.endpoint].add("stop")

    def _settle(self, sent: Sent, record: AttemptOutcome, reply: Reply | None) -> None:
        outcome = self._keep(sent, record, reply)
        self.accounts[sent.endpoint].settle(sent, record, outcome)
        self._note_thinking(sent, outcome, is_last=record.last)
        # Being told to slow down says more about the asker's pace than about the endpoint.
        failure = record.failure
        if failure and failure.is_a_refusal and not record.last:
            self._refused[sent.endpoint, sent.item] = sent
        if failure and failure.retryable and failure.kind is not FailureKind.RATE_LIMITED:
            self.stumbles.setdefault((sent.endpoint, sent.item), []).append(record.latency_seconds)

    def _note_thinking(self, sent: Sent, outcome: Reply | Failure, *, is_last: bool) -> None:
        if sent.request.allow_thinking or (sent.request.http and sent.request.http.get):
            return
        has_switch = sent.attempt >= self._plain_since.get(sent.endpoint, self.attempts)
        if isinstance(outcome, Reply):
            self.answered_plainly[sent.endpoint].add(sent.item)
            self._plain_since.setdefault(sent.endpoint, self.attempts)
        elif outcome.kind is FailureKind.THINKING and has_switch and not is_last:
            self.thought_anyway[sent.endpoint].add(sent.item)

    def _keep(
        self, asked: Sent | Recalled, record: AttemptOutcome, reply: Reply | None
    ) -> Reply | Failure:
        protocol = self.start.targets[asked.endpoint].protocol
        status, body = record.status or 0, record.body or ""
        outcome = record.failure or reply or read_reply(protocol, status, body, asked.request)
        if isinstance(outcome, Failure) and self._has_users_prompts and _may_quote(outcome, status):
            self._shown[outcome.detail] = without_quotes(outcome.detail, asked.request)
            outcome = Failure(outcome.kind, self._shown[outcome.detail])
        if record.last and not (isinstance(outcome, Failure) and outcome.hopeless):
            self.exchanges[asked.endpoint, asked.item] = Exchange(
                request=asked.request,
                outcome=outcome,
                headers=record.headers,
                latency_seconds=record.latency_seconds,
                status=status,
                body=body if asked.request.http else "",
            )
        return outcome


def _may_quote(failure: Failure, status: int) -> bool:
    """With no status, only the error for a response that is not HTTP has the endpoint's words."""
    return bool(status) or failure.kind is FailureKind.DISCONNECTED
