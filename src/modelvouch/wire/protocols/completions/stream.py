"""Replies to a plain prompt as chat replies."""

from modelvouch.wire.chat import Body
from modelvouch.wire.documents import shaped
from modelvouch.wire.protocols.openai.reply import Choice
from modelvouch.wire.protocols.openai.stream import TranslatingRelay


class PlainRelay(TranslatingRelay):
    def __init__(self, *, wants_usage: bool = True, created: int = 0) -> None:
        super().__init__(wants_usage=wants_usage, created=created)
        self._begun: set[int] = set()

    def _as_completion(self, document: Body) -> Body:
        return self._reword(document, "chat.completion", "message")

    def _as_chunks(self, document: Body) -> list[Body]:
        return [self._reword(document, "chat.completion.chunk", "delta")]

    def _reword(self, document: Body, kind: str, key: str) -> Body:
        choices: list[Body] = []
        for each in shaped(document.get("choices") or [], list[Choice]):
            index = each.index or 0
            # A client joins every text field of the deltas, the role too.
            role = {} if index in self._begun else {"role": "assistant"}
            self._begun.add(index)
            said = role | {"content": each.text or ""}
            choices.append({"index": index, key: said, "finish_reason": each.finish_reason})
        return document | {"object": kind, "choices": choices}
