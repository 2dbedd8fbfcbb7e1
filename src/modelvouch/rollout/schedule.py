"""When a shadow stage may copy traffic, and which sessions a share of them means."""

from datetime import date, datetime, timedelta
from functools import lru_cache
from hashlib import blake2b
from typing import Literal
from zoneinfo import ZoneInfo

from modelvouch.config.rollout import Shadow, read_window
from modelvouch.wire.chat import Body, message_text

_EDGE = timedelta(minutes=5)
_OPENING_CHARACTERS = 2000


def window_state(stage: Shadow, now: datetime) -> Literal["open", "warming", "draining", "closed"]:
    if _is_open(stage, now):
        return "open"
    if _is_open(stage, now + _EDGE):
        return "warming"
    return "draining" if _is_open(stage, now - _EDGE) else "closed"


def _is_open(stage: Shadow, now: datetime) -> bool:
    if not stage.timezone:
        return True
    local = now.astimezone(ZoneInfo(stage.timezone))
    if _is_holiday(stage.holidays, local.date()):
        return False
    if not stage.window:
        return True
    start, end = read_window(stage.window)
    return start <= local.time() < end if start < end else not end <= local.time() < start


@lru_cache(16)
def _is_holiday(named: tuple[str, ...], day: date) -> bool:
    countries = [each for each in named if each.isalpha()]
    if countries:
        import holidays

        if any(day in holidays.country_holidays(each) for each in countries):
            return True
    return day.isoformat() in named


def session_of(header: str | None, body: Body) -> tuple[str, bool]:
    """What names a request's session, and whether nothing ties the request to earlier ones."""
    if named := header or body.get("user"):
        return str(named), False
    opening: list[str] = []
    for message in body["messages"]:
        if message["role"] == "assistant":
            return "\n".join(opening), False
        opening.append(message_text(message)[-_OPENING_CHARACTERS:])
    return "\n".join(opening), True


def place_of(session: str) -> float:
    """From 0 to 100, and the same on every worker. A wider share keeps the sessions it had."""
    return int.from_bytes(blake2b(session.encode(), digest_size=6).digest()) * 100 / 2**48
