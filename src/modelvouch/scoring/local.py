"""Weights on this machine, as a reference that scores."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from modelvouch.endpoints.counting import Counter, locate_tokenizer, with_tokenizer
from modelvouch.errors import InputError
from modelvouch.extras import missing_extra
from modelvouch.runs.asking import Stopped, background
from modelvouch.runs.backends import own_target, recalled
from modelvouch.runs.records import Recalled
from modelvouch.scoring.templates import Unscorable, rebuild
from modelvouch.wire.chat import ChatRequest, Reply, Scores, Token
from modelvouch.wire.failures import Failure, FailureKind
from modelvouch.wire.scored_prompts import date_told
from modelvouch.wire.scores import MOST_ALTERNATIVES, Span, body_of, locate, pieces, scores_of

if TYPE_CHECKING:
    from modelvouch.scoring.network import Network, Place

SOURCE = "local weights"


@dataclass(frozen=True)
class _Job:
    request: ChatRequest
    prompt: list[int]
    reply: list[int]
    starts: list[int]
    spans: list[Span]
    date: str

    def __len__(self) -> int:
        return len(self.prompt) + len(self.reply)


class LocalWeights:
    """A `Backend`. The weights are loaded, and fetched if need be, for the first reply."""

    def __init__(self, source: str, folder: Path = Path()) -> None:
        if not all(map(find_spec, ("torch", "transformers"))):
            raise missing_extra("local", needed_for="Scoring with local weights")
        path = folder / Path(source).expanduser()
        if not path.is_dir() and (path.exists() or source.count("/") != 1):
            raise InputError(
                f"The weights {source!r} are neither a folder nor a name on the Hugging Face hub, "
                "such as HuggingFaceTB/SmolLM2-360M-Instruct."
            )
        self.target = own_target(source, SOURCE)
        self._source = str(path) if path.is_dir() else source
        self._template = with_tokenizer(Counter(), source, folder, templated=True)
        if not self._template.template:
            raise InputError(f"The weights {source!r} come with no chat template.")
        from transformers import TokenizersBackend

        file = str(locate_tokenizer(source, folder))
        self._tokenizer: Any = TokenizersBackend(tokenizer_file=file)
        self._spell = cache(self._spelling)
        self._network: Network | None = None
        self._waiting: list[tuple[_Job, asyncio.Future[Scores | Failure]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def answer(self, endpoint: str, item: str, request: ChatRequest) -> Recalled:
        if not request.written:
            raise Stopped(f"{endpoint!r} is local weights, which score replies and write none.")
        outcome: Scores | Failure
        try:
            job = self.prepare(request)
        except Unscorable as reason:
            outcome = Failure(FailureKind.REFUSED, str(reason))
        else:
            done = asyncio.get_running_loop().create_future()
            self._waiting.append((job, done))
            if not self._worker or self._worker.done():
                self._worker = background(self._work())
            outcome = await done
        if isinstance(outcome, Failure):
            return recalled(endpoint, item, request, outcome)
        return recalled(endpoint, item, request, body_of(Reply(text="", scores=outcome)))

    def prepare(self, request: ChatRequest) -> _Job:
        """Raises `Unscorable`. The prompt is tokenised apart, as the host's was."""
        prompt, reply = rebuild(self._template, request)
        if not (spans := locate(pieces(request), reply)):
            raise Unscorable("the chat template leaves out a part of them")
        read = self._tokenizer(prompt, add_special_tokens=False)["input_ids"]
        # After the prompt's end, or some tokenizers would give the reply a leading space.
        lead = prompt[-1:] if prompt[-1:].isspace() and not reply[:1].isspace() else ""
        said = self._tokenizer(lead + reply, add_special_tokens=False, return_offsets_mapping=True)
        kept = [
            (token, start - len(lead))
            for token, (start, end) in zip(said["input_ids"], said["offset_mapping"], strict=True)
            if (end > len(lead) or not lead) and start - len(lead) <= spans[-1].end
        ]
        if not (read and kept):
            raise Unscorable("the chat template leaves out a part of them")
        tokens, starts = [each[0] for each in kept], [each[1] for each in kept]
        return _Job(request, read, tokens, starts, spans, date_told(request, prompt))

    async def _work(self) -> None:
        try:
            network = await asyncio.to_thread(self.load)
            while waiting := [each for each in self._waiting if not each[1].done()]:
                # The oldest, with those nearest to it in length, which wastes little on padding.
                oldest = len(waiting[0][0])
                waiting.sort(key=lambda each: abs(len(each[0]) - oldest))
                batch = waiting[:1]
                for each in waiting[1:]:
                    if (len(batch) + 1) * max(len(e[0]) for e in (*batch, each)) > network.room:
                        break
                    batch.append(each)
                outcomes = await asyncio.to_thread(self.score, [job for job, _ in batch])
                for (_, done), outcome in zip(batch, outcomes, strict=True):
                    if not done.done():
                        done.set_result(outcome)
                self._waiting = [each for each in self._waiting if not each[1].done()]
        except Exception as error:  # Loading and running a model can fail in any way.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            stopped = Stopped(f"The weights {self.target.model!r} could not be run: {cause}")
            for _, done in self._waiting:
                if not done.done():
                    done.set_exception(stopped)

    def load(self) -> "Network":
        from modelvouch.scoring.network import Network

        self._network = self._network or Network(self._source)
        return self._network

    def score(self, jobs: Sequence[_Job]) -> list[Scores | Failure]:
        """In one batch. Blocks."""
        from modelvouch.scoring.network import Row

        network = self.load()
        fitting = [job for job in jobs if not 0 < network.context < len(job)]
        rows = [Row(job.prompt + job.reply, len(job.prompt)) for job in fitting]
        places = network.score(rows, MOST_ALTERNATIVES) if rows else []
        scores = {id(j): self._scores(j, each) for j, each in zip(fitting, places, strict=True)}
        too_long = Failure(FailureKind.REFUSED, "they are longer than the weights' context")
        return [scores.get(id(job), too_long) for job in jobs]

    def _scores(self, job: _Job, places: "list[Place]") -> Scores:
        spell = self._spell
        tokens = [
            Token(
                spell(token),
                b"",
                own,
                tuple(Token(spell(each), b"", p) for each, p in zip(listed, logprobs, strict=True)),
            )
            for token, (own, listed, logprobs) in zip(job.reply, places, strict=True)
        ]
        scores = scores_of(
            job.request,
            tokens,
            job.starts,
            job.spans,
            before=set(map(spell, job.prompt)),
            prompt_tokens=(len(job.prompt), len(job.prompt)),
            width=MOST_ALTERNATIVES,
        )
        return replace(scores, can_think="think" in self._template.template, date=job.date)

    def _spelling(self, token: int) -> str:
        text: str = self._tokenizer.decode([token])
        # Some tokenizers drop the space that a lone token starts with.
        is_spaced = (self._tokenizer.convert_ids_to_tokens(token) or "").startswith("▁")
        return f" {text}" if is_spaced and not text.startswith(" ") else text
