"""Billed tokens, against the reference's own counts for the same text."""

from statistics import fmean

from modelvouch.audit.methods.checks.case import (
    CheckContext,
    CheckOutcome,
    NotTested,
    failed,
    passed,
)
from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.results import Effect, Kind
from modelvouch.probe.service import TEXTS
from modelvouch.wire.chat import Reply, Usage, saying

PROMPT_TOKENS, OUTPUT_TOKENS = "prompt tokens", "output tokens"
HELLO = "Hello"
# Other tokenizers count Chinese and code in other proportions, which a multiplier does not.
COUNTED = (HELLO, *TEXTS.values(), TEXTS["english"] * 5)
# Hosts differ on counting a start token or an empty thinking block.
TEMPLATE_SLACK = 4
_LONGEST_TEMPLATE = 300
_MULTIPLIER = 1.03
_COPIES = (
    "The kettle is on.",
    "Two trains left at dawn.",
    "明天早上八点出发。",
    "Keep to the left.",
)
_END_TOKEN = 1


def tokens_added(count: int) -> Effect:
    """A count that was the same on every prompt, and so has no interval."""
    return Effect(name="prompt tokens added", estimate=count, low=count, high=count)


def _usage(reply: Reply | None) -> Usage:
    if not (reply and reply.usage):
        raise NotTested("usage is not reported")
    return reply.usage


async def prompt_tokens(case: CheckContext) -> CheckOutcome:
    reference, candidate = [], []
    for number, prompt in enumerate(COUNTED if case.reference else COUNTED[:1]):
        trusted, tested = await case.both(f"count/{number}", prompt, 4)
        candidate.append(_usage(tested).input_tokens)
        reference.append(_usage(trusted).input_tokens if case.reference else 0)
    example = contrast(
        saying(HELLO),
        f"{reference[0]} prompt tokens" if case.reference else "(no reference)",
        f"{candidate[0]} prompt tokens",
        "As each reported them.",
        "checks/count",
    )
    if not case.reference:
        if candidate[0] <= _LONGEST_TEMPLATE:
            return passed(
                PROMPT_TOKENS,
                f"One word counts as {candidate[0]} tokens, which a template can explain.",
            )
        summary = f"Likely hidden instructions: one word is billed as {candidate[0]} prompt tokens."
        return failed(PROMPT_TOKENS, Kind.HIDDEN_PROMPT, summary, example)

    slope = (candidate[-1] - candidate[0]) / max(1, reference[-1] - reference[0])
    on_line = all(
        abs(y - candidate[0] - slope * (x - reference[0])) <= 2 + 0.01 * y
        for x, y in zip(reference, candidate, strict=True)
    )
    added = round(candidate[0] / slope - reference[0]) if slope > 0 else 0
    multiplied, ratio = on_line and slope >= _MULTIPLIER, sum(candidate) / max(1, sum(reference))
    found = []
    if on_line and added > TEMPLATE_SLACK * (1 if abs(slope - 1) < 0.01 else 5):
        summary = (
            f"Likely a hidden prompt or another chat template: it adds {added} prompt tokens to "
            f"each of {len(reference)} prompts of different lengths."
        )
        size = tokens_added(added)
        found.append(failed(PROMPT_TOKENS, Kind.HIDDEN_PROMPT, summary, example, size))
    if multiplied or (not on_line and ratio > 1.05):
        factor = round(slope if multiplied else ratio, 2)
        how = "at every length" if multiplied else "overall, perhaps with another tokenizer"
        summary = f"It bills {factor:g} times the reference's prompt tokens {how}."
        # A multiplier is known but for rounding; other ratios vary with the text.
        seen = [y / max(1, x) for x, y in zip(reference, candidate, strict=True)]
        ends = (factor - 0.01, factor + 0.01) if multiplied else (min(seen), max(seen))
        low, high = (round(each, 2) for each in ends)
        size = Effect(name="times the prompt tokens", estimate=factor, low=low, high=high)
        found.append(failed(PROMPT_TOKENS, Kind.USAGE_INFLATED, summary, example, size))
    if found:
        return CheckOutcome(
            found[0].check, [finding for each in found for finding in each.findings]
        )
    return passed(
        PROMPT_TOKENS, f"It counts {ratio:.2f} times the reference's over {len(reference)} prompts."
    )


async def output_tokens(case: CheckContext) -> CheckOutcome:
    """Only answers that match to the letter are compared, so no tokenizer is needed."""
    gaps = []
    for number, text in enumerate(_COPIES):
        prompt = f"Repeat this exactly, and add nothing: {text}"
        reference = await case.trusted(f"copy/{number}", prompt, 12)
        candidate = await case.tested(f"copy/{number}", prompt, 12)
        thinks = case.candidate.manner.thinks or (case.reference and case.reference.manner.thinks)
        usages = _usage(reference), _usage(candidate)
        if thinks and not all(each.reasoning_tokens for each in usages):
            raise NotTested("thinking is not counted apart")
        if reference.text == candidate.text:
            fair, billed = (each.output_tokens - each.reasoning_tokens for each in usages)
            gaps.append(billed - fair)
            example = contrast(
                saying(prompt), f"{fair} tokens", f"{billed} tokens", "For one text.", "checks/copy"
            )
    if len(gaps) < len(_COPIES) - 1:
        raise NotTested("the two sides gave too few identical answers to compare their counts")
    if min(gaps) <= _END_TOKEN:
        return passed(
            OUTPUT_TOKENS, f"Its counts match the reference's on {len(gaps)} identical answers."
        )
    summary = (
        f"It bills about {fmean(gaps):.0f} more output tokens than the reference for each of "
        f"{len(gaps)} identical short answers."
    )
    size = Effect(name="output tokens added", estimate=fmean(gaps), low=min(gaps), high=max(gaps))
    return failed(OUTPUT_TOKENS, Kind.USAGE_INFLATED, summary, example, size)
