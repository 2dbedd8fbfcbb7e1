"""Signs that the prompt which a reference scored is not the one that the host read."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from modelvouch.wire.chat import SYSTEM_ROLES, ChatRequest, message_text

_DATE_FORMATS = ("%Y-%m-%d", "%d%b%Y", "%d%B%Y", "%B%d,%Y")  # without their spaces
_UNSPELLED = re.compile(r"<[^<>]{1,40}>|\[[A-Z_/]+\]|\s+")  # Tokens' texts can lack these.
_DROPPED_CHARACTERS = 32  # that a template may take out, such as /no_think


def is_cut(request: ChatRequest, tokens: Sequence[str]) -> bool:
    """Whether the tokens are too few to spell the prompt. Some servers shorten one silently."""
    asked = (each for each in request.messages if each["role"] in (*SYSTEM_ROLES, "user"))
    wanted = sum(len(_UNSPELLED.sub("", message_text(each))) for each in asked)
    return sum(len(each.strip()) or 1 for each in tokens) < wanted - _DROPPED_CHARACTERS


def date_told(request: ChatRequest, prompt: str) -> str:
    """The date that the chat template added to the prompt, if any, as ISO 8601."""
    now, at = datetime.now(UTC), request.written.at if request.written else None
    # A server's today depends on its time zone.
    days = [*filter(None, [at]), *(now + timedelta(days=each) for each in (0, -1, 1))]
    # A plain request's one message is the whole prompt, with what the template added.
    given = "" if request.plain else _squeezed(str((request.messages, request.tools)))
    prompt = _squeezed(prompt)
    for day in days:
        if any(prompt.count(each) > given.count(each) for each in map(day.strftime, _DATE_FORMATS)):
            return f"{day:%F}"
    return ""


def _squeezed(text: str) -> str:
    return "".join(text.split())
