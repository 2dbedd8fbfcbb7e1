"""Whether the same model answers under conditions that the test of identity did not try."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from modelvouch.audit.methods.checks.anchors import (
    MAX_TOKENS,
    Anchored,
    Design,
    Questions,
    first_words,
)
from modelvouch.audit.methods.checks.case import CheckContext, CheckOutcome, NotTested
from modelvouch.audit.methods.checks.context import words_in
from modelvouch.audit.methods.checks.paired import Contest, Pair, sample
from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.prompts.stream import habit_prompts, short_prompts
from modelvouch.audit.results import Kind
from modelvouch.probe.tasks import TOOLS, recall_task
from modelvouch.wire.chat import Message, saying

LONG_TOKENS = 5000
_MOST_GREEDY, _MOST_SCREENED = 80, 40
_SAMPLING = Design(
    anchors=10,
    needed=(0, 0, 2, 2, 3),
    steady=4,
    tolerance=0.2,
    limit=0.6,
    fewest=30,
    most=160,
    recorded=20,
    patience=2,
    doubt=0.5,
)
# Every audit samples, so there one stray miss must not prolong it.
_PLAIN_SAMPLING = replace(_SAMPLING, doubt=1.0)
MOST_REQUESTS = _SAMPLING.most + len(_SAMPLING.needed) * _MOST_SCREENED  # to the reference


@dataclass(frozen=True)
class Condition:
    name: str
    when: str
    settings: dict[str, Any] = field(default_factory=dict)
    is_long: bool = False

    def prompt(self, question: str) -> list[Message]:
        """The long one has the shape of an application's: a system prompt, and earlier turns."""
        if not self.is_long:
            return saying(question)
        return [
            {"role": "system", "content": f"Here are some notes. {_padding()}"},
            *saying("Set the notes aside for now."),
            {"role": "assistant", "content": "I will."},
            *saying(question),
        ]


GREEDY = Condition("greedy answers", "at temperature 0")
SAMPLED = Condition("sampled answers", "when it samples")
THINKING = Condition("answers while thinking", "while it thinks")
BESIDE_TOOLS = Condition("answers beside tools", "when tools are sent", {"tools": TOOLS})
AS_AN_AGENT = Condition(
    "answers beside tools, while thinking", "while it thinks and tools are sent", {"tools": TOOLS}
)
LONG = Condition(
    "answers to long prompts",
    f"after a system prompt of {LONG_TOKENS:,} tokens and an earlier turn",
    is_long=True,
)


@lru_cache(1)
def _padding() -> str:
    """The same for every prompt, so that a host's prompt cache can make it cheap."""
    text: str = recall_task(words_in(LONG_TOKENS), 0).messages[0]["content"]
    return ". ".join(each for each in text.split(". ") if "code word" not in each)


async def _greedily(case: CheckContext, condition: Condition) -> Contest:
    """At temperature 0 every question has an anchor, so each is asked once."""
    contest = Contest(case.risk, tolerance=0.3, limit=0.6)
    questions = short_prompts(case.seed + 1, _MOST_GREEDY)

    async def step(turn: int) -> tuple[Pair, bool]:
        prompt = condition.prompt(questions[turn])

        async def ask(item: str, *, trusted: bool = True) -> list[str]:
            side, item = case.trusted if trusted else case.tested, f"greedy/{turn}/{item}"
            reply = await side(f"{condition.name}/{item}", prompt, MAX_TOKENS, **condition.settings)
            return first_words(reply)

        if not (anchor := await ask("anchor")):
            raise NotTested("the reference gave no words")
        # Until the candidate has missed, the reference is taken to repeat itself.
        rerun = case.recording or any(not each.candidate for each in contest.pairs)
        reference = await ask("again") if rerun else anchor
        candidate = await ask("again", trusted=False)
        shown = (
            " ".join(reference),
            " ".join(candidate),
            "The first words.",
            f"checks/{condition.name}/greedy/{turn}",
        )
        trusted, own = (each[: len(anchor)] == anchor for each in (reference, candidate))
        return Pair(trusted, own, None if own else contrast(prompt, *shown)), rerun

    def take(steps: Sequence[tuple[Pair, bool]]) -> bool:
        for pair, rerun in steps:
            contest.add_hits(pair, may_accuse=rerun)
        return contest.is_settled

    await sample(case, step, take, most=_MOST_GREEDY, recorded=40 if condition.is_long else 60)
    return contest


async def same_model(case: CheckContext, condition: Condition) -> CheckOutcome:
    if case.sampling is None:
        contest, other = await _greedily(case, condition), ""
    else:
        questions = Questions(
            name=condition.name,
            prompts=habit_prompts(case.seed + 1, _MOST_SCREENED),
            settings=condition.settings,
            dress=condition.prompt,
        )
        design = _PLAIN_SAMPLING if condition is SAMPLED else _SAMPLING
        contest = await Anchored(case, design, questions).compare()
        other = ", or very different sampling settings,"
        if contest.verdict == "inconclusive" and not contest.is_suspect:
            raise NotTested("the reference's answers recur too seldom")
    own, trusted = contest.totals
    seen = (
        f"It opened as the reference does in {own} of {len(contest.pairs)} answers, where the "
        f"reference itself counts {trusted}."
    )
    return contest.outcome(
        condition.name,
        seen,
        Kind.DIFFERENT_MODEL,
        f"Likely another model{other} {condition.when}.",
        f"giving {contest.limit:.0%} of such requests to an unrelated model",
    )
