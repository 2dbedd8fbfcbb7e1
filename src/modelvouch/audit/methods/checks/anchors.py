"""Questions that the reference usually answers in one way, asked of both sides again and again.

An *anchor* is how the reference usually opens its answer to a question. A faithful host gives it
about as often as the reference does. A relative shares some anchors, so most requests go to those
on which the candidate has lost most.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from typing import Any

from modelvouch.audit.methods.checks.case import CheckContext, NotTested
from modelvouch.audit.methods.checks.paired import BATCH, Contest, Pair, lean, sample
from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.methods.words import words_of
from modelvouch.stats.betting import STAKES
from modelvouch.wire.chat import Message, Reply, saying

MAX_TOKENS = 16
_WORDS = 3
_FEWEST_ANCHORS = 3
# Near ties are rare. To retire more anchors would leave only those that a relative shares.
_MISSES_TO_RETIRE, _MOST_RETIRED = 2, 2
# A little randomness shows which greedy answers are near ties, which honest hosts break either way.
_SCREENING_TEMPERATURE = 0.3


@dataclass(frozen=True, kw_only=True)
class Design:
    greedy: bool = False
    anchors: int
    needed: tuple[int, ...]  # after each draw, the answers that must agree for screening to go on
    steady: int  # of the draws. Less steady anchors only make up the number.
    tolerance: float
    limit: float
    stakes: tuple[float, ...] = STAKES
    fewest: int  # pairs, for a pass
    most: int
    recorded: int  # pairs for each anchor
    patience: float = 1.0  # the pairs that it takes to believe an anchor's loss
    doubt: float = math.inf  # standard errors of loss on one anchor, past which sampling goes on


@dataclass(frozen=True, kw_only=True)
class Questions:
    name: str  # of their answers in the evidence
    prompts: Sequence[str]
    settings: Mapping[str, Any] = field(default_factory=dict)
    dress: Callable[[str], list[Message]] = saying  # gives what is sent


@dataclass
class _Anchor:
    number: int
    words: list[str]
    agreeing: int
    turns: int = 0  # planned so far
    pairs: list[Pair] = field(default_factory=list)

    def promise(self, patience: float) -> float:
        """The loss seen so far, with a bonus for being little tried."""
        lost = sum(each.reference - each.candidate for each in self.pairs)
        return lost / (len(self.pairs) + patience) + 1.25 / math.sqrt(patience * (1 + self.turns))

    @property
    def misses(self) -> int:
        return sum(not each.candidate for each in self.pairs)


def first_words(reply: Reply) -> list[str]:
    return ([each.name for each in reply.tool_calls] + words_of(reply.text))[:_WORDS]


@dataclass
class Anchored:
    """One candidate's comparison with the reference."""

    case: CheckContext
    design: Design
    questions: Questions
    anchors: list[_Anchor] = field(default_factory=list)
    _retired: list[int] = field(default_factory=list)

    def _item(self, number: int) -> str:
        form = "greedy" if self.design.greedy else "sampled"  # These share no answers.
        return f"{self.questions.name}/{form}/{number}"

    async def _ask(self, number: int, item: str, *, trusted: bool, **settings: Any) -> list[str]:
        questions, side = self.questions, self.case.trusted if trusted else self.case.tested
        prompt = questions.dress(questions.prompts[number])
        settings = {**questions.settings, **settings}
        return first_words(
            await side(f"{self._item(number)}/{item}", prompt, MAX_TOKENS, **settings)
        )

    async def _screen(self, number: int) -> _Anchor | None:
        """The longest opening that enough of the reference's answers share."""
        seen, usual = list[list[str]](), list[list[str]]()
        for draw, needed in enumerate(self.design.needed):
            warmed = {"temperature": _SCREENING_TEMPERATURE} if draw and self.design.greedy else {}
            seen.append(await self._ask(number, f"screen/{draw}", trusted=True, **warmed))
            alike = ([each for each in seen if each and each[:1] == other[:1]] for other in seen)
            if len(usual := max(alike, key=len)) < needed:
                return None
        words = list(commonprefix(usual))
        if self.design.greedy:
            # Rounded weights miss an anchor every time or never, and are no concern here.
            own = await self._ask(number, "screen/0", trusted=False)
            if own[: len(words)] != words:
                return None
        return _Anchor(number, words, len(usual))

    async def _find(self) -> None:
        found, design = list[_Anchor](), self.design
        wanted = design.anchors * (2 if self.case.recording and design.greedy else 1)

        def take(screened: Sequence[_Anchor | None]) -> bool:
            found.extend(filter(None, screened))
            return sum(each.agreeing >= design.steady for each in found) >= wanted

        live = replace(self.case, recording=False, from_recording=False)
        await sample(live, self._screen, take, most=len(self.questions.prompts), recorded=0)
        if len(found) < _FEWEST_ANCHORS:
            raise NotTested("too few questions get one steady answer")
        self.anchors = sorted(found, key=lambda each: -each.agreeing)[:wanted]

    def _next(self) -> tuple[_Anchor, int] | None:
        """An anchor that keeps failing at temperature 0 may be a near tie, so it is retired."""
        case, design, retired = self.case, self.design, self._retired
        for each in self.anchors if design.greedy and not case.recording else ():
            if each.misses >= _MISSES_TO_RETIRE and each.number not in retired:
                retired += [each.number][: _MOST_RETIRED - len(retired)]
        most = design.recorded if case.recording or case.from_recording else math.inf
        if not (usable := [e for e in self.anchors if e.number not in retired and e.turns < most]):
            return None
        if design.greedy or case.recording:
            anchor = min(usable, key=lambda each: each.turns)
        else:
            anchor = max(usable, key=lambda each: each.promise(design.patience))
        anchor.turns += 1
        return anchor, anchor.turns - 1

    async def _pair(self, anchor: _Anchor, turn: int) -> Pair:
        reference = await self._ask(anchor.number, str(turn), trusted=True)
        candidate = await self._ask(anchor.number, str(turn), trusted=False)
        hits = [each[: len(anchor.words)] == anchor.words for each in (reference, candidate)]
        prompt = self.questions.dress(self.questions.prompts[anchor.number])
        shown = (
            " ".join(reference),
            " ".join(candidate),
            "The first words.",
            f"checks/{self._item(anchor.number)}/{turn}",
        )
        return Pair(hits[0], hits[1], contrast(prompt, *shown) if hits[0] > hits[1] else None)

    def _is_doubted(self, anchor: _Anchor) -> bool:
        kept = 1 - self.design.tolerance
        return lean([kept * e.reference - e.candidate for e in anchor.pairs]) > self.design.doubt

    async def compare(self) -> Contest:
        await self._find()
        design = self.design
        contest = Contest(
            self.case.risk, design.tolerance, design.limit, design.fewest, design.stakes
        )
        batch = [self._next() for _ in range(BATCH)]

        async def step(number: int) -> tuple[_Anchor, Pair] | None:
            planned = batch[number % BATCH]
            return planned and (planned[0], await self._pair(*planned))

        def take(steps: Sequence[tuple[_Anchor, Pair] | None]) -> bool:
            for anchor, pair in filter(None, steps):
                anchor.pairs.append(pair)
                contest.add_hits(pair)
            batch[:] = [self._next() for _ in range(BATCH)]
            if not contest.is_settled:
                return not any(batch)
            return contest.verdict == "fail" or not any(map(self._is_doubted, self.anchors))

        recorded = design.recorded * len(self.anchors)
        most = recorded if self.case.recording else design.most
        await sample(self.case, step, take, most=most, recorded=recorded)
        return contest
