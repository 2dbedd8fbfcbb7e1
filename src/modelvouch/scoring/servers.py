"""Asking for a reply's scores, and finding out whether a server gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec.structs import replace

from modelvouch.endpoints.counting import Counter, locate_tokenizer, with_tokenizer
from modelvouch.endpoints.tokenizing import read_tokenizer
from modelvouch.runs.asking import Asker, Exchange
from modelvouch.runs.backends import recalled
from modelvouch.runs.evidence import Evidence
from modelvouch.scoring.templates import Unscorable, rebuild, switches_for
from modelvouch.wire.chat import ChatRequest, Reply, Written, saying
from modelvouch.wire.failures import Failure, FailureKind
from modelvouch.wire.scores import MOST_ALTERNATIVES

# With `prompt_logprobs` the server applies its own chat template. With `echo` the caller does.
Way: TypeAlias = Literal["weights", "prompt_logprobs", "echo"]
SERVER_WAYS: tuple[Way, ...] = ("prompt_logprobs", "echo")
_QUESTION, _ANSWER = "Name a river.\n", "The Danube runs through ten countries."


def scoring_request(request: ChatRequest, written: Written, way: Way) -> ChatRequest:
    """Of the request, only what shapes the prompt."""
    if not request.allow_thinking:
        request = replace(request, parameters={"enable_thinking": False})
    return ChatRequest(
        messages=request.messages,
        tools=request.tools,
        forbid_tools=bool(request.tools),
        stop=request.stop,
        parameters={"chat_template_kwargs": switches_for(request, written)},
        written=written,
        max_tokens=1,
        top_logprobs=MOST_ALTERNATIVES,
        score_prompt=way != "echo",
        plain=way == "echo",
        allow_thinking=True,
        tentative=True,
    )


async def find_way(asker: Asker, endpoint: str, ways: Sequence[Way]) -> Way | None:
    """The first that works. Raises `Stopped`."""
    asked = ChatRequest(messages=saying(_QUESTION), max_tokens=1)
    for way in ways:
        if way == "weights":
            return way
        request = scoring_request(asked, Written(text=_ANSWER), way)
        request = replace(request, prefix=_ANSWER if request.plain else "")
        outcome = (await asker.ask(endpoint, f"score/way/{way}", request)).outcome
        if isinstance(outcome, Reply) and outcome.scores:
            return way
    return None


@dataclass(frozen=True)
class PlainPrompts:
    """A model's chat template, for a server that scores only plain prompts."""

    template: Counter
    start: str  # what the server's tokenizer adds, so that the prompt must not have it too

    @classmethod
    def of(cls, tokenizer: str, folder: Path) -> "PlainPrompts | None":
        template = with_tokenizer(Counter(), tokenizer, folder, templated=True)
        if not template.template:
            return None
        adds = read_tokenizer(locate_tokenizer(tokenizer, folder), is_rendered=False)("")
        return cls(template, dict(template.special_tokens).get("bos_token", "") if adds else "")

    def around(self, asker: Asker, evidence: Evidence) -> Asker:
        return _Rendering(self, asker, evidence)


@dataclass(frozen=True)
class _Rendering:
    """What cannot be rebuilt goes into the evidence, so that a report needs no template."""

    prompts: PlainPrompts
    asker: Asker
    evidence: Evidence

    async def ask(self, endpoint: str, item: str, request: ChatRequest) -> Exchange:
        is_known = (endpoint, item) in self.evidence.ledger.exchanges
        if request.written and request.plain and not (request.prefix or is_known):
            try:
                prompt, reply = rebuild(self.prompts.template, request)
            except Unscorable as reason:
                failure = Failure(FailureKind.REFUSED, str(reason))
                self.evidence.append(recalled(endpoint, item, request, failure))
            else:
                prompt = prompt.removeprefix(self.prompts.start)
                request = replace(request, messages=saying(prompt), prefix=reply)
        return await self.asker.ask(endpoint, item, request)
