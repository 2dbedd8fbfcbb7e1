"""Why a request gave no answer, and whether asking again can help."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from itertools import islice
from typing import Any

import msgspec

from modelvouch.wire.quotes import Wording


class FailureKind(StrEnum):
    # Asking again may work.
    RATE_LIMITED = "rate_limited"
    SERVER_ERROR = "server_error"
    TIMEOUT = "timeout"
    DISCONNECTED = "disconnected"
    UNREACHABLE = "unreachable"
    # This request will not work; others may.
    REFUSED = "refused"
    CONTEXT_OVERFLOW = "context_overflow"
    FILTERED = "filtered"
    FORBIDDEN = "forbidden"  # a 403 that says neither that it is the key nor the request
    UNKNOWN_ENDING = "unknown_ending"
    THINKING = "thinking"
    EMPTY_REPLY = "empty_reply"
    MALFORMED = "malformed"
    MISROUTED = "misrouted"
    CACHED = "cached"
    # No request will work until someone acts.
    BAD_KEY = "bad_key"
    NO_BALANCE = "no_balance"
    WRONG_URL = "wrong_url"
    THROTTLED = "throttled"


_K = FailureKind
_RETRYABLE = {_K.RATE_LIMITED, _K.SERVER_ERROR, _K.TIMEOUT, _K.DISCONNECTED, _K.UNREACHABLE}
_HOPELESS = {_K.BAD_KEY, _K.NO_BALANCE, _K.WRONG_URL, _K.THROTTLED}
_ABOUT_THE_PROMPT = {_K.CONTEXT_OVERFLOW, _K.FILTERED}
OUT_OF_TOKENS = "output limit was reached"
_WORDING = {
    _K.RATE_LIMITED: ("is rate limited", "Set its quota or lower its concurrency"),
    _K.SERVER_ERROR: ("has a server error", "Try again when it has recovered"),
    _K.TIMEOUT: ("timed out", "Raise its timeout or lower its concurrency"),
    _K.DISCONNECTED: ("dropped the connection", "Check its base_url and the network"),
    _K.UNREACHABLE: ("cannot be reached", "Check its base_url and that the server is up"),
    _K.REFUSED: ("refused the request", "Check its model, protocol and extra_body"),
    _K.CONTEXT_OVERFLOW: ("found the prompt too long", "Use shorter prompts"),
    _K.FILTERED: ("filtered the request", "Use other prompts"),
    _K.FORBIDDEN: ("forbade the request", "Check what its key and its content rules allow"),
    _K.UNKNOWN_ENDING: ("ended a reply in an unknown way", "Ask the provider what that means"),
    _K.THINKING: (
        "keeps thinking before it answers",
        "If it has a switch that turns thinking off, put that in its extra_body",
    ),
    _K.EMPTY_REPLY: ("sent an empty reply", "Check that its model is a chat model"),
    _K.MALFORMED: ("did not send a chat reply", "Check its base_url and protocol"),
    _K.MISROUTED: ("was answered by another host", "Check its provider routing and served_by"),
    _K.CACHED: ("was answered from a router's cache", "Turn response caching off for this key"),
    _K.BAD_KEY: ("rejected the key", "Check its api_key"),
    _K.NO_BALANCE: ("is out of credit", "Top up the account or raise its spending limit"),
    _K.WRONG_URL: (
        "has no such URL or model",
        "Check its base_url (often it ends in /v1) and model",
    ),
    _K.THROTTLED: ("asks for a longer wait than its deadline", "Try later, or raise its deadline"),
}


class Failure(msgspec.Struct, frozen=True):
    kind: FailureKind
    detail: str

    @property
    def retryable(self) -> bool:
        return self.kind in _RETRYABLE

    @property
    def hopeless(self) -> bool:
        return self.kind in _HOPELESS

    @property
    def is_about_the_prompt(self) -> bool:
        return self.kind in _ABOUT_THE_PROMPT

    @property
    def is_a_refusal(self) -> bool:
        """For a request that tries something out, this is an answer."""
        return self.kind in (_K.REFUSED, _K.CONTEXT_OVERFLOW, _K.FORBIDDEN)

    @property
    def ran_out_of_tokens(self) -> bool:
        """OpenAI's error in place of a reply that is all reasoning, which may be billed."""
        return OUT_OF_TOKENS in self.detail

    @property
    def is_all_thought(self) -> bool:
        """The limit on tokens came before any answer did."""
        ran_out = self.detail.endswith("length") or self.ran_out_of_tokens
        return self.kind is _K.EMPTY_REPLY and ran_out

    @property
    def cause(self) -> str:
        return _WORDING[self.kind][0]

    def refuses(self, parameter: str) -> bool:
        return self.kind is _K.REFUSED and parameter in self.detail.lower()

    def explain(self, endpoint: str) -> str:
        cause, remedy = _WORDING[self.kind]
        if self.is_all_thought:
            remedy = "If it spent its whole allowance on thinking, lower its reasoning effort"
        return f"Endpoint {endpoint!r} {cause} ({self.detail}). {remedy}."


class Broken(Exception):
    """A reply failed while it was being read."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure

    def given(self, asked: Wording) -> Failure:
        return self.failure


class ErrorInside(Broken):
    """A 200 told of an error, which may quote the request."""

    def __init__(self, error: object) -> None:
        super().__init__(classify(200, error))
        self._error = error

    def given(self, asked: Wording) -> Failure:
        return classify(200, self._error, asked)


_FAILED_FINISHES = {
    "error": _K.SERVER_ERROR,
    "schema_enforcement_failed": _K.SERVER_ERROR,
    "abort": _K.SERVER_ERROR,
    "insufficient_system_resource": _K.SERVER_ERROR,
    "network_error": _K.SERVER_ERROR,
    "content_filter": _K.FILTERED,
    "sensitive": _K.FILTERED,
}
NORMAL_FINISHES = {
    *("", "stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete"),
    *("length", "max_tokens", "model_length", "model_context_window_exceeded"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
}
# DashScope words its limit by the minute like OpenAI's empty account, but for such signs.
BY_THE_MINUTE = r"#token-limit|per.min|\b[RT]PM\b"
# Statuses alone mislead: an empty balance is a 429 at OpenAI and Kimi, a 400 or 429 at Anthropic
# and a 403 at SiliconFlow. The first of these phrases in the error's own words decides.
_MARKERS = {
    _K.CONTEXT_OVERFLOW: (
        "context_length_exceeded|maximum (context|prompt) length|prompt is too long"
        "|exceeded model token limit|input token length too long|exceed_context_size_error"
        "|exceeds the available context size|longer than the model's context length"
        "|exceeds the maximum allowed (input )?length|prompt exceeds max length|prompt ?超长"
        "|input token count.{0,20} exceeds|range of input length|exceed max message tokens"
        "|filter by context length|must be less than max_seq_len"
    ),
    _K.REFUSED: (
        "not allowed to request|no endpoints found that (can handle|support)"
        r"|(unknown|unrecognized|unsupported|unexpected) [a-z ]{0,30}\W{1,4}moderation"
        r"|moderation\W{1,4}(is not supported|extra inputs)"
    ),
    _K.FILTERED: (
        "content.?filter|content.(management.|safety.)?policy|moderation|data_?inspection_?failed|guardrail"
        "|SensitiveContentDetected|content exists risk|unsafe or sensitive content|敏感内容"
        "|invalid_prompt|censorship|prohibited.content|ResponsibleAIPolicy|policy.violation"
        "|(request|prompt|content|input|output|message).{0,60}violat.{0,40}(polic|guidelines)"
        "|(blocked|flagged|rejected).{0,40}(safety|usage polic)|inappropriate content|内容审核"
    ),
    _K.RATE_LIMITED: BY_THE_MINUTE + r"|per.second|try again in [\d.]+ ?m?s",
    _K.NO_BALANCE: (
        "insufficient_quota|credit_balance_exhausted|(usage|spend)_limit_(exceeded|reached)"
        "|billing_error|exceeded_current_quota|specified .{0,20}usage limits|key limit exceeded"
        "|insufficient (account )?(balance|credit|funds)|balance is (insufficient|too low)"
        "|used all available credits|prepayment credits are depleted"
        "|arrearage|AccountOverdue|余额不足|欠费"
    ),
    _K.BAD_KEY: "invalid.api.key|api.key.not.valid|incorrect api key",
    # Some hosts answer 400 for a model that they have retired.
    _K.WRONG_URL: "model_decommissioned|model_not_found|model_deprecated",
}
_ONLY_WITH = {_K.RATE_LIMITED: (429, 500), _K.FILTERED: (400, *range(403, 600))}  # statuses
# Fields that repeat the request, whose words say nothing about the error.
_QUOTING = ("input", "flagged_input", "body", "loc", "param")
# Fields that hold the provider's name for an error, which no request has a say in.
_NAMING = ("code", "type", "error_code", "error_type", "status")
_IN_QUOTES = re.compile(
    r"""(?<!\w)(?:"[^"]*"?|'.*?(?:'(?!\w)|$)|`[^`]*`?)|[“「][^”」]*""", re.DOTALL
)
_BY_TYPE = {"invalid_request_error": 400, "permission_error": 403}
_BY_STATUS = {
    401: _K.BAD_KEY,
    402: _K.NO_BALANCE,
    403: _K.FORBIDDEN,
    404: _K.WRONG_URL,
    405: _K.WRONG_URL,
    408: _K.TIMEOUT,
    409: _K.SERVER_ERROR,
    410: _K.WRONG_URL,
    413: _K.CONTEXT_OVERFLOW,
    429: _K.RATE_LIMITED,
    451: _K.FORBIDDEN,
}
_DETAIL_CHARACTERS = 300
_SEARCHED_CHARACTERS = 2**16
_SEARCHED_DEPTH = 6
_SEARCHED_PHRASES = 20


def failed_finish(reason: str | None) -> FailureKind | None:
    return _FAILED_FINISHES.get((reason or "").lower())


def classify(status: int, error: object, asked: Wording | None = None) -> Failure:
    """Name the failure behind an HTTP status and the error's body, parsed or as text."""
    if 300 <= status < 400:
        return Failure(_K.WRONG_URL, f"HTTP {status}: a redirect, which is never followed")
    detail = f"HTTP {status}: {summarise(error)}"
    is_a_crash = status >= 500
    if status < 300:  # A failure inside a 200 may carry the status it stands for.
        fields = error if isinstance(error, dict) else {}
        code, usual = str(fields.get("code")), _BY_TYPE.get(str(fields.get("type")), 500)
        status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else usual
    if not _is_page(error):
        words = list(_own_words(error, _SEARCHED_DEPTH))
        names, text = (
            "\n".join(each for key, each in words if (key in _NAMING) is named)[
                :_SEARCHED_CHARACTERS
            ]
            for named in (True, False)
        )
        for kind, marker in _MARKERS.items():
            if status not in _ONLY_WITH.get(kind, (status,)):
                continue
            # A crash can quote the model's reply too, so its prose says nothing of the account.
            prose = "" if is_a_crash and kind in _HOPELESS else text
            if re.search(marker, names, re.IGNORECASE) or _says(prose, kind, asked, is_a_crash):
                return Failure(kind, detail)
    return Failure(_BY_STATUS.get(status, _K.SERVER_ERROR if status >= 500 else _K.REFUSED), detail)


def _says(text: str, kind: FailureKind, asked: Wording | None, is_a_crash: bool) -> bool:
    """Whether it has one of the kind's phrases, other than as a quote of the request.

    A prompt could hide a block by holding the filter's own words, so those take quotation marks.
    """
    for found in islice(re.finditer(_MARKERS[kind], text, re.IGNORECASE), _SEARCHED_PHRASES):
        if not (asked and asked.has(found[0])):
            return True
        if kind is _K.FILTERED and not is_a_crash:
            quotes = _IN_QUOTES.finditer(text)
            if not any(each.start() <= found.start() < each.end() for each in quotes):
                return True
    return False


def _own_words(error: object, depth: int, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text, after the name of its field."""
    if isinstance(error, str):
        yield key, error
    elif depth and isinstance(error, dict):
        for name, each in error.items():
            if name not in _QUOTING:
                yield from _own_words(_raw(each) if name == "raw" else each, depth - 1, name)
    elif depth and isinstance(error, list):
        for each in error:
            yield from _own_words(each, depth - 1)


def _raw(text: object) -> object:
    """A router passes on its host's error as text, which is mostly JSON."""
    with suppress(ValueError, RecursionError):
        if isinstance(text, str) and len(text) <= _SEARCHED_CHARACTERS:
            return json.loads(text)
    return text


def _innermost(error: Any) -> Any:
    for _ in range(_SEARCHED_DEPTH):
        match error:
            case [{"error": _} as inner, *_] | {"error": dict(inner)} if inner:
                error = inner
            case {"metadata": {"raw": raw}} if raw:
                error = _raw(raw)
    return error


def summarise(error: Any) -> str:
    """One short line for an error body of any shape."""
    error = _innermost(error)
    if isinstance(error, dict):
        parameter = error.get("param")
        error = str(error.get("message") or error.get("error") or error.get("detail") or error)
        if isinstance(parameter, str) and parameter not in error:
            error = f"{parameter}: {error}"
    elif _is_page(error):
        title = re.search(r"<title>([^<]{1,200})", error, re.IGNORECASE)
        error = "an HTML page" + (f" titled {html.unescape(title[1]).strip()!r}" if title else "")
    # Details reach terminals, where a control character from the host could rewrite the screen.
    text = "".join(c if c.isprintable() else " " for c in str(error)[: 4 * _DETAIL_CHARACTERS])
    return " ".join(text.split())[:_DETAIL_CHARACTERS] or "no body"


def _is_page(error: object) -> bool:
    return isinstance(error, str) and error.lstrip().startswith("<")
