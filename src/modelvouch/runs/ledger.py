"""What a run's records add up to: answers, spending and failures."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from modelvouch.runs.asking import Exchange, Stopped
from modelvouch.runs.records import Halt, Outcome, Record, Run, Sent, Start, Stop
from modelvouch.wire.chat import ChatRequest, Reply
from modelvouch.wire.failures import Failure
from modelvouch.wire.replies import read_reply

_UNFINISHED = "The run ended before this was settled. Continue it with --resume."


@dataclass(kw_only=True)
class Account:
    """One endpoint's totals, over every attempt."""

    requests: int = 0
    answers: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    last_failure: Failure | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    # The worst case of requests that may have been billed but reported no usage.
    unconfirmed_cost: float = 0.0
    source: str | None = None  # "simulated" or "replayed", if the host said so


class Ledger:
    """Also the `Asker` of an offline analysis, which has only the recorded answers."""

    start: Start

    def __init__(self, run: Run) -> None:
        self.run = run
        self.stop: Stop | None = None
        self.accounts: defaultdict[str, Account] = defaultdict(Account)
        self.exchanges: dict[tuple[str, str], Exchange] = {}
        self.halts: dict[str, Halt] = {}
        self.attempts = 0
        self.warnings: list[str] = []
        self._unanswered: dict[int, Sent] = {}

    async def ask(self, endpoint: str, item: str, request: ChatRequest) -> Exchange:
        if exchange := self.exchanges.get((endpoint, item)):
            return exchange
        halt = self.halts.get(endpoint)
        raise Stopped(halt.reason if halt else _UNFINISHED)

    @property
    def committed_cost(self) -> float:
        return sum(each.cost + each.unconfirmed_cost for each in self.accounts.values())

    def add(self, record: Record, reply: Reply | None = None) -> None:
        """Take in the next record. `reply` saves parsing an outcome's body again."""
        match record:
            case Start():
                self._resume()
                self.start = record
            case Sent():
                self.attempts = record.attempt + 1
                self._unanswered[record.attempt] = record
                self.accounts[record.endpoint].requests += 1
                self.accounts[record.endpoint].unconfirmed_cost += record.reserved
            case Outcome():
                self._settle(self._unanswered.pop(record.attempt), record, reply)
            case Halt():
                self.halts[record.endpoint] = record
            case Stop():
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
        self.halts, self.stop = {}, None

    def _settle(self, sent: Sent, record: Outcome, reply: Reply | None) -> None:
        account = self.accounts[sent.endpoint]
        protocol = self.start.targets[sent.endpoint].protocol
        outcome = (
            record.failure or reply or read_reply(protocol, record.status or 0, record.body or "")
        )
        if isinstance(outcome, Failure):
            account.failures[outcome.kind] += 1
            account.last_failure = outcome
        else:
            account.answers += 1
        if record.usage:
            account.input_tokens += record.usage.input_tokens
            account.output_tokens += record.usage.output_tokens
        if record.cost is not None:
            account.cost += record.cost
            account.unconfirmed_cost = round(account.unconfirmed_cost - sent.reserved, 12)
        if (source := record.headers.get("x-modelvouch-source")) in ("simulated", "replayed"):
            account.source = source
        if record.last and not (isinstance(outcome, Failure) and outcome.hopeless):
            self.exchanges[sent.endpoint, sent.item] = Exchange(
                request=sent.request,
                outcome=outcome,
                headers=record.headers,
                latency_seconds=record.latency_seconds,
            )
