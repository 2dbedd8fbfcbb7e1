"""Buying the answers that an evaluation needs."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from modelvouch.config.loading import DEFAULT_PATH, ConfigSource, load_config
from modelvouch.endpoints.masking import text_scrubber
from modelvouch.errors import InputError
from modelvouch.evaluation.conclude import SAMPLE, assessment_of, conclude
from modelvouch.evaluation.pairs import SCORER_PROBLEMS, SCORES, TurnPair, bias_labels, read_pairs
from modelvouch.evaluation.plan import Case
from modelvouch.evaluation.prepare import EvalOptions, PreparedEval, prepare
from modelvouch.evaluation.requests import Outgoing, item_of, request_to_judge
from modelvouch.evaluation.results import EvalResult
from modelvouch.evaluation.reviewing import Review
from modelvouch.judging.asking import redact_replies
from modelvouch.judging.bias.detector import BiasDetector, open_detector
from modelvouch.judging.scorers import Scorer, ScorerFailed
from modelvouch.runs.asking import Asker, Stopped, together
from modelvouch.runs.evidence import Evidence
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.records import Kept
from modelvouch.runs.session import (
    collect,
    open_evidence,
    raise_if_unusable,
    run_blocking,
    takes_fields_of,
)
from modelvouch.wire.chat import Message, Reply

T = TypeVar("T")
Show = Callable[[str, int, int, Ledger], None]  # an activity, how much of it is done, and of what
_TEXTS_AT_ONCE = 64


@dataclass(frozen=True)
class EvalArguments(EvalOptions):
    dataset: str | os.PathLike[str]
    config: ConfigSource = DEFAULT_PATH


@takes_fields_of(EvalArguments)
def evaluate(arguments: EvalArguments) -> EvalResult:
    """Gate a candidate on a data set. The arguments are those of `modelvouch eval`.

    `config` is a file's path, or the same settings as a mapping. `resume` is True for the latest
    run, or a run's id. Raises `InputError` for bad input, before anything is spent, and `RunError`
    if the reference cannot be used or the evidence cannot be written.
    """
    result = execute(prepare(load_config(arguments.config), Path(arguments.dataset), arguments))
    raise_if_unusable(result.status, result.error)
    return result


def execute(prepared: PreparedEval, show: Show = lambda *_: None) -> EvalResult:
    config, plan = prepared.config, prepared.plan
    detector = None
    if plan.gated("bias"):  # One that cannot be opened must stop the run before it spends.
        settings = config.settings.eval.bias
        detector = open_detector(settings, config.folder, lambda *a: sitting.ask_about_bias(*a))
    plan = msgspec.structs.replace(plan, bias_detector=detector.version if detector else None)
    with open_evidence(prepared) as evidence:
        sitting: _Sitting = _Sitting(prepared, evidence, detector, show)
        run_blocking(collect(replace(prepared, plan=plan), evidence, sitting.work))
    return conclude(evidence.ledger)


class _Sitting:
    _asker: Asker
    _answered: list[TurnPair]

    def __init__(
        self, prepared: PreparedEval, evidence: Evidence, detector: BiasDetector | None, show: Show
    ) -> None:
        self._prepared, self._plan, self._policy = prepared, prepared.plan, prepared.policy
        self._evidence, self._ledger = evidence, evidence.ledger
        self._detector, self._show = detector, show

    async def work(self, asker: Asker) -> None:
        self._asker, config = asker, self._prepared.config
        async with AsyncExitStack() as stack:
            rollouts = config.settings.rollouts_between(*self._prepared.plan.sides)
            wanted = config.settings.scorers(*rollouts)
            scorers = {name: Scorer(each, config.folder) for name, each in wanted.items()}
            for name, scorer in scorers.items():
                stack.push_async_callback(scorer.close)
                try:
                    await scorer.start()
                except ScorerFailed as error:
                    raise InputError(f"The scorer {name!r} cannot start: {error}.") from None
            if await self._ask_all():
                await self._score(scorers)
                await self._look_for_bias()
                await self._judge()

    def _pairs(self) -> list[TurnPair]:
        return read_pairs(self._plan, self._prepared.cases, self._ledger, self._policy)

    async def _ask_all(self) -> bool:
        plan, cases = self._plan, self._prepared.cases
        if not (self._ledger.attempts and self._ledger.kept[SAMPLE]):
            self._keep_sample()
        # Both sides get each turn at the same time and under the same load, as latency needs.
        width = min(self._prepared.endpoints[name].concurrency for name in plan.live_sides)
        calls = [(case, False) for case in cases if not case.blocked]
        calls += [(case, True) for case in cases if case.repeated]
        if not await self._each("asking", calls, self._ask_both, width):
            return False
        self._answered = [each for each in self._pairs() if each.is_answered]
        metrics = [each for each in plan.metrics if plan.gated(each.name)]
        doubtful = [p.case for p in self._answered if any(e.awaits_second(p) for e in metrics)]
        doubtful *= not plan.logged_reference
        return await self._each("asking the reference again", doubtful, self._ask_again, width)

    async def _score(self, scorers: dict[str, Scorer]) -> None:
        scores: dict[str, dict[str, tuple[float, float]]] = {}
        problems: dict[str, str] = {}

        async def score(pair: TurnPair) -> None:
            turn = pair.case.turn
            for name, scorer in scorers.items():
                try:
                    scores.setdefault(turn.id, {})[name] = await scorer.score(turn.body, pair)
                except ScorerFailed as error:
                    problems[name] = str(error)

        if scorers:
            await self._each("scoring", self._answered, score, 1)
            self._evidence.append(Kept(name=SCORES, values=scores))
            self._evidence.append(Kept(name=SCORER_PROBLEMS, values=problems))

    async def _look_for_bias(self) -> None:
        unlabelled = {
            text: pair.case
            for pair in (self._answered if self._detector else ())
            for text, answer in zip(pair.written, pair.sides, strict=True)
            if answer.bias is None
        }
        new = list(unlabelled.items())
        batches = [new[at : at + _TEXTS_AT_ONCE] for at in range(0, len(new), _TEXTS_AT_ONCE)]
        await self._each("looking for bias", batches, self._label, 1)

    async def _judge(self) -> None:
        if not (name := (plan := self._plan).judge):
            return
        pairs = self._pairs()

        def is_settled() -> bool:
            return assessment_of(plan, self._prepared.cases, pairs, self._ledger).is_settled()

        await Review(
            ask=partial(self._ask_judge, name),
            each=partial(self._each, width=self._prepared.endpoints[name].concurrency),
            keep=self._evidence.append,
            is_settled=is_settled,
            detector=self._policy.detector if self._policy.redacts else None,
            attachments=not self._policy.redacts,
        ).run([each for each in pairs if each.is_answered])

    def _keep_sample(self) -> None:
        prepared = self._prepared
        cases = text_scrubber(prepared.all_secrets).within(
            msgspec.json.decode(msgspec.json.encode(prepared.cases))
        )
        self._evidence.append(Kept(name=SAMPLE, values={"cases": cases}))

    async def _each(
        self, activity: str, jobs: Sequence[T], do: Callable[[T], Awaitable[object]], width: int
    ) -> bool:
        """Whether all were done. After one is stopped, no more are begun."""
        waiting, done = list(reversed(jobs)), 0

        async def worker() -> None:
            nonlocal done
            try:
                while waiting and not getattr(self._asker, "interrupted", False):
                    self._show(activity, done, len(jobs), self._ledger)
                    await do(waiting.pop())
                    done += 1
                    await asyncio.sleep(0)  # A local classifier gives Ctrl-C no other chance.
            finally:
                waiting.clear()

        with suppress(Stopped):
            await together(worker() for _ in range(min(width, len(jobs))))
        return done == len(jobs)

    async def _ask_both(self, call: tuple[Case, bool]) -> None:
        await self._ask(self._plan.sides, call[0], again=call[1])

    async def _ask_again(self, case: Case) -> None:
        await self._ask([self._plan.reference], case, again=True)

    async def _ask(self, names: Sequence[str], case: Case, *, again: bool) -> None:
        plan, outgoing = self._plan, Outgoing(case.turn, self._policy)
        item = item_of(case.turn, again=again)
        await together(
            self._asker.ask(name, item, outgoing.request(plan.manners[name], plan.max_tokens))
            for name in names
        )

    async def _label(self, replies: list[tuple[str, Case]]) -> None:
        assert self._detector
        shown = texts = [text for text, _ in replies]
        if self._policy.redacts:
            shown = [
                redact_replies(
                    self._policy.detector, [case.turn.messages, case.turn.tools], [text]
                )[0]
                for text, case in replies
            ]
        self._evidence.append(bias_labels(texts, await self._detector.detect(shown)))

    async def ask_about_bias(self, key: str, messages: list[Message]) -> str | None:
        with suppress(Stopped):  # The batch's other labels are still worth keeping.
            return await self._ask_judge(self._plan.bias_judge, key, messages)
        return None

    async def _ask_judge(self, name: str | None, item: str, messages: list[Message]) -> str | None:
        assert name
        context = self._prepared.endpoints[name].max_context
        request = request_to_judge(messages, self._plan.manners[name], context)
        outcome = (await self._asker.ask(name, item, request)).outcome
        return outcome.text if isinstance(outcome, Reply) else None
