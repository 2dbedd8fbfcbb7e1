"""Whether long prompts are read whole, band by band."""

from functools import partial

from modelvouch.audit.methods.checks.case import (
    CheckContext,
    CheckOutcome,
    NotTested,
    failed,
    passed,
)
from modelvouch.audit.methods.checks.rates import Drill, rule, run_drill
from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.results import Effect, Kind
from modelvouch.probe.limits import UNCERTAINTY, make_ruler
from modelvouch.probe.tasks import recall_task
from modelvouch.wire.chat import Reply

_SHORTEST = 500
_WORDS_PER_TOKEN = 0.88
_MOST_TRIALS = 14
MOST_PROMPTS = _MOST_TRIALS + 8  # of one band, with the search for a cut and without retries


def bands(max_context: int) -> list[int]:
    """Each is four times the one before, up to the longest."""
    shorter = (_SHORTEST * 4**n for n in range(8))
    return [*(each for each in shorter if 1.5 * each <= max_context), max_context]


def band_name(tokens: int) -> str:
    return f"context of {tokens:,}"


def words_in(tokens: int) -> int:
    return int(_WORDS_PER_TOKEN * tokens)


def recorded(tokens: int) -> int:
    """Spare answers in a recording are dear here, so the longest bands have none."""
    return 10 if tokens <= 2000 else 1


async def read_whole(case: CheckContext, tokens: int) -> CheckOutcome:
    name, words = band_name(tokens), words_in(tokens)
    drill = Drill(
        name=name,
        task=partial(recall_task, words),
        fewest=1,
        most=_MOST_TRIALS,
        recorded=recorded(tokens),
        excess=0.5,
    )
    task = drill.task(0)
    reference, candidate = await case.both(f"{name}/0", task.messages, task.max_tokens)
    fault = task.fault(candidate)
    if not (fault or case.recording):
        return passed(name, "It recalled code words at the start, in the middle and at the end.")
    if fault and (cut := await _find_cut(case, words, reference, candidate)):
        billed = candidate.usage.input_tokens if candidate.usage else 0
        summary = (
            f"It cuts long prompts without saying so: about {cut:,} tokens are usable. Of about "
            f"{tokens:,} it reported {billed:,}, and {fault}."
        )
        shown = reference.text if reference else "(no reference)"
        note = f"The prompt has about {tokens:,} tokens, and ends by asking for three code words."
        example = contrast(task.messages, shown, candidate.text, note, f"checks/{name}/0")
        size = Effect(name="usable tokens", estimate=cut, low=cut, high=round(UNCERTAINTY * cut))
        return failed(name, Kind.CONTEXT_TRUNCATED, summary, example, size)
    if reference is None:
        raise NotTested(f"{fault}, and only a reference could show whether the model is at fault")
    risk = case.risk / len(bands(case.max_context))
    trials = await run_drill(case, drill, risk)
    # Nonsense loses the last code word too, which cutting a prompt never does.
    cut_off = not any("end" in each for each in trials.faults)
    kind = Kind.CONTEXT_TRUNCATED if cut_off else Kind.UNEXPLAINED
    return rule(case, name, trials, risk, kind, f"It loses track of prompts of {tokens:,} tokens.")


async def _find_cut(
    case: CheckContext, words: int, reference: Reply | None, candidate: Reply
) -> int | None:
    """The usable length, if the candidate's own counts show that it read less than it was sent."""
    ruler = await make_ruler(case.candidate)
    if not (ruler and ruler.was_cut(words, candidate)):
        return None
    if reference and reference.usage and reference.usage.input_tokens < words / 2:
        raise NotTested("the reference cuts it too")
    usable = await ruler.narrow(100, words)
    # In the reference's tokens, since the candidate's count can hold a hidden prompt.
    return (
        reference.usage.input_tokens * ruler.words(usable) // words
        if reference and reference.usage
        else usable
    )
