"""Whether a share of requests goes to another model, from text alone."""

from modelvouch.audit.methods.checks.anchors import Anchored, Design, Questions
from modelvouch.audit.methods.checks.case import CheckContext, CheckOutcome, NotTested
from modelvouch.audit.prompts.stream import habit_prompts
from modelvouch.audit.results import Kind

NAME = "a share of requests"
QUESTIONS = 160
GREEDY = Design(
    greedy=True,
    anchors=16,
    needed=(1, 2, 3, 4, 5),
    steady=5,
    tolerance=0.01,
    limit=0.04,
    fewest=150,
    most=600,
    recorded=25,
)
SAMPLED = Design(
    anchors=16,
    needed=(0, 0, 2, 2, 3, 3, 4, 4),
    steady=6,
    tolerance=0.04,
    limit=0.17,
    stakes=(0.15, 0.35, 0.7),
    fewest=300,  # It takes a while to find the questions on which a relative differs.
    most=900,
    recorded=60,
    patience=10,
    doubt=1.2,
)


async def swapped_share(case: CheckContext) -> CheckOutcome:
    design = GREEDY if case.sampling is None else SAMPLED
    questions = Questions(name=NAME, prompts=habit_prompts(case.seed + 2, QUESTIONS))
    test = Anchored(case, design, questions)
    contest = await test.compare()
    if contest.verdict == "inconclusive" and not contest.is_suspect:
        raise NotTested("no loss was seen, but the reference is too unsteady to rule a share out")
    own, trusted = contest.totals
    seen = (
        f"To {len(test.anchors)} questions that the reference usually answers alike, it gave that "
        f"answer {own} times in {len(contest.pairs)}, and the reference {trusted} times."
    )
    other = "" if design.greedy else ", or else other sampling settings or rounded weights"
    return contest.outcome(
        NAME,
        seen,
        Kind.PARTIAL_SUBSTITUTION,
        f"Likely another model for a share of requests{other}.",
        f"giving {design.limit:.0%} of requests to an unrelated model",
    )
