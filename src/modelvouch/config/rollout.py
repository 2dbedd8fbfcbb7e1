"""The `rollout` section."""

import re
from datetime import date, time
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from modelvouch.config.fields import (
    Lowered,
    Name,
    OneOrMany,
    Seconds,
    SecretUrl,
    Settings,
    to_seconds,
)

DAY = 86400.0
Requirement: TypeAlias = Literal["probe", "audit", "eval"]
_AMOUNT = re.compile(r"\+?\s*(\d+(?:\.\d+)?)\s*(%|pp|ms|s|)")
_SCALES = {"%": 0.01, "pp": 0.01, "ms": 0.001, "s": 1.0, "": 1.0}


def _percent(value: object) -> object:
    return value.strip().removesuffix("%") if isinstance(value, str) else value


def read_window(text: str) -> tuple[time, time]:
    numbers = re.fullmatch(r"\s*(\d\d?)[:：](\d\d)\s*[-–—~]\s*(\d\d?)[:：](\d\d)\s*", text)
    a, b, c, d = map(int, numbers.groups()) if numbers else (0, 0, 0, 0)
    if max(a, c) > 24 or max(b, d) > 59 or (a % 24, b) == (c % 24, d):
        raise ValueError('should be two different times of day, such as "14:00-17:00"')
    return time(a % 24, b), time(c % 24, d)


def _window(text: str) -> str:
    return "{:%H:%M}-{:%H:%M}".format(*read_window(text))


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (LookupError, ValueError, OSError):
        raise ValueError("should be a time zone's name, such as Asia/Shanghai or UTC") from None


def _day_or_country(value: object) -> str:
    import holidays

    text = str(value).strip().upper()
    if text in holidays.list_supported_countries():
        return text
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError("should be a country's code, such as CN, or dates as 2027-01-31") from None


Percent = Annotated[float, BeforeValidator(_percent), Field(gt=0, le=100)]
Duration = Annotated[float, BeforeValidator(to_seconds)]


class Amount(Settings):
    """A margin as it was written: 50ms, 0.2pp, 15% or 0.5."""

    size: Annotated[float, Field(gt=0)]
    unit: str

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: Any) -> Any:
        if not (match := _AMOUNT.fullmatch(str(value).strip().lower())):
            raise ValueError("should be an amount such as 50ms, 0.2pp or 15%")
        return {"size": float(match[1]) * _SCALES[match[2]], "unit": match[2].replace("ms", "s")}


class GateSettings(Settings):
    enabled: bool = True
    margin: Amount | None = None  # to promote within
    rollback: Amount | None = None  # to roll back beyond
    sustain: Duration | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_short(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        switches = {"off": False, "false": False, "on": True, "true": True}
        word = str(value).strip().lower()
        return {"enabled": switches[word]} if word in switches else {"margin": value}


class Stage(Settings):
    hold: Duration = 0.0
    max_duration: Seconds = 14 * DAY
    gates: dict[str, GateSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_end(self) -> Self:
        if self.hold >= self.max_duration:
            raise ValueError("should have a hold that is shorter than its max_duration")
        return self


class Shadow(Stage):
    percent: Percent = 10.0
    window: Annotated[str, AfterValidator(_window)] | None = None
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    holidays: Annotated[
        tuple[Annotated[str, BeforeValidator(_day_or_country)], ...], OneOrMany
    ] = ()

    @model_validator(mode="after")
    def _has_a_zone(self) -> Self:
        if (self.window or self.holidays) and not self.timezone:
            raise ValueError("needs a timezone for its window or holidays, such as Asia/Shanghai")
        return self


def _context(value: object) -> object:
    if value in ("max", "half") or (str(value).isdigit() and int(str(value))):
        return value
    raise ValueError("should be a number of tokens, half or max")


class Canary(Stage):
    max_context: Annotated[int | Literal["max", "half"], BeforeValidator(_context), Lowered] = "max"
    percent: Percent = 100.0
    mirror_percent: Percent = 10.0
    approve: bool = False
    hold: Duration = DAY


class Step(Settings):
    shadow: Shadow | None = None
    canary: Canary | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_is_default(cls, value: Any) -> Any:
        value = {value: None} if isinstance(value, str) else value
        if not (isinstance(value, dict) and len(value) == 1):
            raise ValueError("should be one `shadow:` or `canary:`, with its settings below it")
        return {key: each or {} for key, each in value.items()}


class MirrorBudget(Settings):
    daily_cost: Annotated[float, Field(gt=0)] | None = None
    requests_per_minute: PositiveInt | None = None


class Slo(Settings):
    timeout_rate: Annotated[float, Field(ge=0, lt=1)] = 0.01


class Replay(Settings):
    dataset: Path
    turns: Annotated[int, Field(ge=10)] = 1000
    requests_per_minute: PositiveInt = 60
    bleu_diff_min: float | None = None


class Fidelity(Settings):
    tolerance: str = "same-precision"
    interval: Seconds = 3600.0
    daily_requests: Annotated[int, Field(ge=100)] = 5000
    daily_cost: Annotated[float, Field(gt=0)] | None = None


class RolloutSettings(Settings):
    reference: Name
    candidate: Name
    requires: Annotated[tuple[Annotated[Requirement, Lowered], ...], OneOrMany] = ("probe", "eval")
    stages: tuple[Step, ...] = ()
    gates: dict[str, GateSettings] = Field(default_factory=dict)
    rollback_on: Annotated[Literal["evidence", "threshold"], Lowered] = "evidence"
    min_samples: PositiveInt = 200
    session_idle: Duration = 300.0
    slo: Slo = Slo()
    budget: MirrorBudget = MirrorBudget()
    replay: Replay | None = None
    fidelity: Fidelity | None = None
    keep_replies: Annotated[float, Field(ge=0, le=1)] = 0.1
    webhook: SecretUrl | None = None
