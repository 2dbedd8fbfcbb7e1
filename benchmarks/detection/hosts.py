"""Responders that replay the detection study's recording."""

import gzip
import json
import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, count
from pathlib import Path
from random import Random
from zlib import crc32

from benchmarks.detection import TEMPERATURE
from benchmarks.simulation.asker import Responder
from modelvouch.audit.methods.divergence import nonsense
from modelvouch.audit.methods.two_sample.source import MAX_TOKENS
from modelvouch.audit.prompts.source import PromptSet, PromptSource, shuffle_prompts
from modelvouch.wire.chat import ChatRequest, Reply, Token, Usage, saying
from modelvouch.wire.failures import Failure, FailureKind

REFERENCE = "reference"
_END = 2  # SmolLM2's end-of-text token
_COPY = "\0"  # follows a prompt that is used again, before a number that sets the copy apart
_PARTS = {"afl": "first", "efl": "long", "two-sample": "short"}
_UNRECORDED = Failure(FailureKind.REFUSED, "HTTP 400: not in the recording")


class Study:
    def __init__(self, path: Path) -> None:
        self._data = data = json.loads(gzip.decompress(path.read_bytes()))
        self._bytes = list(map(bytes.fromhex, data["bytes"]))
        self._prompts = data["prompts"]
        self._rows = {part: {p: n for n, p in enumerate(ps)} for part, ps in self._prompts.items()}
        self._places = {p: n for n, p in enumerate(p for ps in self._prompts.values() for p in ps)}
        self._whole, self._greedy = cache(self._whole), cache(self._greedy)
        self._scores = {
            (prompt, self._text(each["tokens"]).partition("\ufffd")[0].strip()): each
            for key, answers in data.items()
            if key.endswith("/long") or key == "witnesses"
            for prompt, each in zip(
                self._prompts["witness" if key == "witnesses" else "long"], answers, strict=True
            )
        }

    def has(self, host: str) -> bool:
        return f"{host}/counts" in self._data

    def prompts(self, method: str, seed: int) -> PromptSource:
        if method in _PARTS:
            return shuffle_prompts(list(map(saying, self._prompts[_PARTS[method]])), seed)

        def endless(random: Random) -> Iterator[str]:
            for lap in count():
                for prompt in random.sample(self._prompts["greedy"], len(self._prompts["greedy"])):
                    yield from [f"{prompt}{_COPY}{lap}"] * 2  # one is for calibration

        return PromptSource(PromptSet(generator=0), generator=endless(Random(seed)))

    def host(self, name: str, random: Random) -> Responder:
        asked_before: set[str] = set()

        def respond(request: ChatRequest) -> Reply | Failure:
            prompt = request.messages[-1]["content"].partition(_COPY)[0]
            row = {part: rows.get(prompt) for part, rows in self._rows.items()}
            if counted := self._data[f"{name}/counts"].get(prompt):
                return Reply(text="…", usage=Usage(input_tokens=counted, output_tokens=4))
            if request.max_tokens == nonsense.MAX_TOKENS and request.temperature == 0:
                return self._nonsense(name, prompt, bool(request.top_logprobs))
            if request.score_prompt:
                return self._score(prompt, request.prefix) if name == REFERENCE else _UNRECORDED
            if request.temperature == 0:
                return self._greedy(name, row["greedy"], bool(request.top_logprobs))
            if row["witness"] is not None:
                return self._whole(name, "witnesses", "witness", row["witness"], request.max_tokens)
            if request.max_tokens == 1:
                return self._first(name, row["first"], random, bool(request.top_logprobs))
            if row["short"] is not None:
                paths, weights = zip(*self._data[f"{name}/short"][row["short"]], strict=True)
                [path] = random.choices(paths, weights)
                if request.temperature < TEMPERATURE:  # Asked only to see that it has an effect.
                    path = paths[weights.index(max(weights))]
                return self._reply(name, prompt, path, len(path) if _END in path else MAX_TOKENS)
            if row["long"] is None or prompt in asked_before:
                # Asked only to see that it differs from another sampled answer.
                return Reply(
                    text=f"Sample {random.random()}", usage=Usage(input_tokens=60, output_tokens=48)
                )
            asked_before.add(prompt)
            return self._whole(name, f"{name}/long", "long", row["long"], request.max_tokens)

        return respond

    def _text(self, tokens: Sequence[int]) -> str:
        return b"".join(self._bytes[each] for each in tokens).decode(errors="replace")

    def _token(self, token: int, logprob: float, others: tuple[Token, ...] = ()) -> Token:
        return Token(self._text([token]), self._bytes[token], logprob, others)

    def _listed(self, answer: dict) -> tuple[Token, ...]:
        tokens = []
        for token, (ids, logprobs) in zip(answer["tokens"], answer["listed"], strict=True):
            own = logprobs[ids.index(token)] if token in ids else logprobs[-1] - 1
            tokens.append(self._token(token, own, tuple(map(self._token, ids, logprobs))))
        return tuple(tokens)

    def _reply(
        self,
        name: str,
        prompt: str,
        tokens: Sequence[int],
        billed: int,
        listed: tuple[Token, ...] = (),
    ) -> Reply:
        read = self._data[f"{name}/prompt_tokens"][self._places[prompt]]
        return Reply(
            text=self._text(tokens) or " ",
            finish_reason="stop" if tokens[-1] == _END else "length",
            usage=Usage(input_tokens=read, output_tokens=billed),
            tokens=listed,
        )

    def _whole(self, name: str, key: str, part: str, row: int, most: int) -> Reply:
        answer = self._data[key][row]
        tokens = answer["tokens"][:most]
        listed = self._listed(answer)[:most]
        return self._reply(name, self._prompts[part][row], tokens, len(tokens), listed)

    def _greedy(self, name: str, row: int, logprobs: bool) -> Reply:
        if logprobs or f"{name}/greedy" not in self._data:
            return self._whole(name, "scripts", "greedy", row, 48)
        # Recorded only as far as its first departure, and billed as long as the reference's.
        billed = len(self._data["scripts"][row]["tokens"])
        return self._reply(
            name, self._prompts["greedy"][row], self._data[f"{name}/greedy"][row], billed
        )

    def _nonsense(self, name: str, prompt: str, logprobs: bool) -> Reply | Failure:
        """Each audit makes up its own prompts, and each of those stands for a recorded one."""
        row = crc32(prompt.encode()) % len(self._data["nonsense"])
        script = self._data["nonsense"][row]
        if logprobs:
            return Reply(text=self._text(script["tokens"]), tokens=self._listed(script))
        answers = self._data.get(f"{name}/nonsense")
        return Reply(text=self._text(answers[row]) or " ") if answers else _UNRECORDED

    def _first(self, name: str, row: int, random: Random, logprobs: bool) -> Reply:
        ids, chances = self._data[f"{name}/first"][row]
        rare = len(self._bytes) - 1  # stands for every token that was not kept
        [token] = random.choices([*ids, rare], [*chances, max(0.0, 1 - sum(chances))])
        listed = ()
        if logprobs:
            top = [ids[:20], [math.log(max(each, 1e-9)) for each in chances[:20]]]
            listed = self._listed({"tokens": [token], "listed": [top]})
        return self._reply(name, self._prompts["first"][row], [token], 1, listed)

    def _score(self, prompt: str, text: str) -> Reply | Failure:
        if not (answer := self._scores.get((prompt, text.strip()))):
            return _UNRECORDED
        tokens = [each for each in self._listed(answer) if each.data]
        spelled = list(accumulate(each.data for each in tokens))
        kept = (
            next(
                (n for n, data in enumerate(spelled) if text.strip().encode() in data), len(tokens)
            )
            + 1
        )
        read = self._data[f"{REFERENCE}/prompt_tokens"][self._places[prompt]] + kept
        return Reply(
            text="",
            scored_prompt=tuple(tokens[:kept]),
            usage=Usage(input_tokens=read, output_tokens=1),
        )


def mixed(usual: Responder, other: Responder, share: float, random: Random) -> Responder:
    return lambda request: (other if random.random() < share else usual)(request)
