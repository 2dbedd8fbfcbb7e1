"""Checks of the replies themselves: parameters, caching, streams and the model's name."""

import re
from collections import Counter

from msgspec.structs import replace

from modelvouch.audit.methods.checks.case import (
    CheckContext,
    CheckOutcome,
    NotTested,
    failed,
    passed,
)
from modelvouch.audit.methods.checks.usage import HELLO
from modelvouch.audit.methods.examples import contrast, quote
from modelvouch.audit.results import Kind
from modelvouch.probe.parameters import observe
from modelvouch.probe.subject import Subject
from modelvouch.runs.asking import together
from modelvouch.wire.chat import Reply, saying

PARAMETERS = ("temperature", "top_p", "seed", "max_tokens", "stop", "stream", "json_mode")
CACHE, STREAM, MODEL_NAME = "cached replies", "streamed text", "model name"
STORY = "Invent a very odd story. Start with the name of its hero, which you must make up."
_STORIES = 10
_IMPROBABLE_CHARACTERS = 60
_STREAM_TRIALS, _STREAM_MATCHES, _STREAM_FAULTS = 16, 2, 7
# What a host may add to a model's name: a date, a precision, a file type, or a tag.
_DECORATION = re.compile(
    r"20\d\d-?\d\d-?\d\d|(?<=[-_@:])\d{3,6}\b|\b(i?q\d(_\w+)?|b?fp?(4|8|16|32)|int[48]|nvfp4|awq|gptq"
    r"|gguf|latest|preview|instruct|it|chat|hf|free|v1:0)\b"
)


async def parameter(case: CheckContext, name: str) -> CheckOutcome:
    if case.reference and (trusted := await observe(case.reference, name)).support != "honoured":
        why = f" ({trusted.why})" if trusted.why else ""
        raise NotTested(f"for the reference it is {trusted.support}{why}")
    observed = await observe(case.candidate, name)
    if observed.support == "honoured":
        return passed(name, "It has its effect.")
    if observed.support != "ignored":
        lead = "it refuses it" if observed.support == "refused" else "its effect is unclear"
        raise NotTested(f"{lead} ({observed.why})" if observed.why else lead)
    shown = "Honours it." if case.reference else "(no reference)"
    item = f"parameter/{'json' if name == 'json_mode' else name}"
    example = contrast(saying(observed.prompt), shown, observed.text, "", item)
    summary = f"{name} is accepted but ignored: {observed.why}."
    return failed(name, Kind.PARAMETER_IGNORED, summary, example)


async def _stories(subject: Subject, count: int) -> list[str]:
    """The first is awaited alone, so that a cache can hold it."""

    async def story(number: int) -> str:
        reply = await subject.ask(f"checks/story/{number}", STORY, 48, temperature=subject.hot)
        return reply.text if isinstance(reply, Reply) else ""

    return [await story(0), *await together(map(story, range(1, count)))]


async def repeats_itself(subject: Subject, count: int) -> str:
    """A long sampled story that most of `count` requests gave, if there is one."""
    text, times = Counter(await _stories(subject, count)).most_common(1)[0]
    return text if len(text) >= _IMPROBABLE_CHARACTERS and times >= max(2, count / 2) else ""


async def cache(case: CheckContext) -> CheckOutcome:
    if case.reference and not all(await _stories(case.reference, 2)):
        raise NotTested("the reference gave no story")
    if not all(await _stories(case.candidate, 2)):
        raise NotTested("it gave no story")
    suspect = await repeats_itself(case.candidate, 2) or case.recording
    text = suspect and await repeats_itself(case.candidate, _STORIES)
    if not text:
        return passed(CACHE, "Its sampled stories differ from each other.")
    reference = await _stories(case.reference, _STORIES) if case.reference else ["(no reference)"]
    if case.reference and len(set(reference)) < _STORIES - 1:
        raise NotTested("the reference repeats itself too")
    times = (await _stories(case.candidate, _STORIES)).count(text)
    summary = (
        f"{times} of {_STORIES} requests for an invented story at temperature 1 gave one text. "
        "Likely a response cache, or sampling is switched off."
    )
    return failed(
        CACHE,
        Kind.CACHED_REPLIES,
        summary,
        contrast(saying(STORY), reference[0], text, "", "checks/story"),
    )


async def _stream_fault(subject: Subject) -> tuple[str, str, str, str] | None:
    """What is wrong with its streams, a prompt and both texts. Unsteady answers are skipped."""
    matches = faults = 0
    for number in range(_STREAM_TRIALS):
        prompt = f"用中文和 English 各写一句话，说说数字 {number + 2}。"
        whole, again, streamed = await together(
            subject.ask(f"checks/stream/{number}/{n}", prompt, 16, stream=n == 2) for n in range(3)
        )
        if not (
            isinstance(whole, Reply) and isinstance(again, Reply) and isinstance(streamed, Reply)
        ):
            if number == 2 and not matches + faults:
                break
            continue
        if streamed.stream_end is None:
            raise NotTested("it does not stream")
        problem = ""
        if not streamed.finish_reason and whole.finish_reason:
            problem = "ends with no finish reason"
        elif streamed.text.strip() in (whole.text.strip(), again.text.strip()):
            matches += 1
        elif whole.text == again.text and subject.can_repeat:
            problem = "has another text than the same request gives unstreamed"
        faults += bool(problem)
        if matches == _STREAM_MATCHES:
            return None
        if faults == _STREAM_FAULTS:
            return (
                f"{faults} of {faults + matches} times, its stream {problem}",
                prompt,
                whole.text,
                streamed.text,
            )
        if not (subject.can_repeat or problem):
            break
    raise NotTested("no answer was steady enough to compare")


async def stream(case: CheckContext) -> CheckOutcome:
    if case.reference and await _stream_fault(case.reference):
        raise NotTested("the reference's streams differ too")
    if not (found := await _stream_fault(case.candidate)):
        return passed(STREAM, "Streamed and whole answers agree.")
    problem, prompt, whole, streamed = found
    example = quote(saying(prompt), whole, streamed, "Both are the candidate's.", "checks/stream")
    example = replace(example, sides=("unstreamed", "streamed"))
    return failed(STREAM, Kind.STREAM_MISMATCH, f"{problem}.", example)


def same_model(first: str, second: str) -> bool:
    def core(name: str) -> list[str]:
        last = re.split(r"[/\\]", name.lower())[-1]
        return re.findall(r"[a-z]+|\d+", _DECORATION.sub(" ", last))

    shorter, longer = sorted((core(first), core(second)), key=len)
    # A maker's name may lead, as in anthropic.claude-…; anything that follows names a variant.
    return bool(shorter) and longer[-len(shorter) :] == shorter


async def model_name(case: CheckContext) -> CheckOutcome:
    reference, candidate = await case.both("count/0", HELLO, 4)
    asked, named = case.candidate.model, candidate.model
    if not named:
        raise NotTested("its replies name no model")
    known = [
        asked,
        *([case.reference.model, reference.model or ""] if case.reference and reference else []),
    ]
    if named == asked or any(same_model(named, each) for each in known):
        return passed(MODEL_NAME, f"Its replies say {named[:100]!r}, which alone proves nothing.")
    if not case.reference:
        raise NotTested(f"its replies say {named[:100]!r}, which may be what {asked!r} stands for")
    summary = f"Asked for {asked!r}, its replies say {named[:100]!r}."
    trusted = (reference and reference.model) or "(none)"
    example = contrast(saying(HELLO), trusted, named, "The name in each reply.", "checks/count")
    return failed(MODEL_NAME, Kind.MODEL_NAME_MISMATCH, summary, example)
