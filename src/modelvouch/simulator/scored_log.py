"""A log that real weights wrote, and a reference that repeats its recorded scores of it."""

import gzip
from pathlib import Path

import msgspec

from modelvouch.runs.asking import Stopped
from modelvouch.runs.backends import own_target, recalled
from modelvouch.runs.records import Recalled
from modelvouch.simulator.replay import RECORDING
from modelvouch.wire.chat import ChatRequest, Message, Reply, Scores
from modelvouch.wire.scores import body_of

WEIGHTS = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOG = RECORDING.with_name("smollm2-135m-log.jsonl.gz")
SCORES = RECORDING.with_name("smollm2-135m-scores.jsonl.gz")


class ScoredReply(msgspec.Struct, frozen=True, kw_only=True):
    messages: list[Message]
    text: str
    scores: Scores


def read_scores() -> list[ScoredReply]:
    return msgspec.json.Decoder(ScoredReply).decode_lines(gzip.decompress(SCORES.read_bytes()))


class RecordedScores:
    """A `Backend`, in place of `LocalWeights`."""

    def __init__(self, source: str, folder: Path) -> None:
        self.target = own_target(source, "recorded scores")
        self._scores = {msgspec.json.encode((e.messages, e.text)): e.scores for e in read_scores()}

    async def answer(self, endpoint: str, item: str, request: ChatRequest) -> Recalled:
        key = msgspec.json.encode((request.messages, request.written and request.written.text))
        if key not in self._scores:
            raise Stopped("The recording has no scores of that reply.")
        return recalled(endpoint, item, request, body_of(Reply(text="", scores=self._scores[key])))
