"""Putting values back into text that arrives in pieces."""

from modelvouch.guard.redaction import Redaction

_LONGEST_PLACEHOLDER = 40


class Restorer:
    """Holds back only what could be the start of one of this request's placeholders."""

    def __init__(self, redaction: Redaction, *, in_json: bool) -> None:
        self._redaction, self._in_json = redaction, in_json
        self._held = ""

    def feed(self, piece: str, *, last: bool = False) -> str:
        text, self._held = self._held + piece, ""
        start = text.rfind("[", -_LONGEST_PLACEHOLDER)
        tail = text[start:] if start >= 0 and not last else "]"
        if "]" not in tail and any(each.startswith(tail) for each in self._redaction.values):
            text, self._held = text[:start], tail
        return self._redaction.restore(text, in_json=self._in_json)
