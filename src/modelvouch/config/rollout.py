"""The `rollout` and `rollouts` sections."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time
from itertools import combinations
from typing import Annotated, Any, Literal, Self, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    model_validator,
)

from modelvouch.config.fields import (
    NUMBER,
    AsTyped,
    Duration,
    EndpointName,
    FilePath,
    Listed,
    Lowered,
    Name,
    Names,
    Seconds,
    SecretUrl,
    Settings,
    Share,
    Tolerance,
    one_of,
    shaped,
    shorthand,
)
from modelvouch.config.files import keyword
from modelvouch.config.gateway import GatewaySettings
from modelvouch.config.scorers import MeasureName, Points, ScorerSettings
from modelvouch.errors import InputError, suggest
from modelvouch.quality.registry import CANARY, METRICS, SHADOW

DAY = 86400.0
DEFAULT = "default"  # the name of the one under `rollout`
Requirement: TypeAlias = Literal["probe", "audit", "eval"]
_AMOUNT = rf"\+?\s*({NUMBER})\s*(%|pp|ms|s|)"
_SWITCHES = {"off": False, "false": False, "on": True, "true": True}
# By a metric's unit: those that its margins may have, and an example.
_UNITS = {
    "rate": (("pp",), "0.5pp"),
    "score": (("pp",), "0.5pp"),
    "seconds": (("s", "%"), "50ms or 15%"),
    "points": (("",), "0.5"),
}
_SCALES = {"%": 0.01, "pp": 0.01, "ms": 0.001, "s": 1.0, "": 1.0}


def _percent(value: object) -> object:
    return keyword(value).removesuffix("%") if isinstance(value, str) else value


def read_window(text: str) -> tuple[time, time]:
    numbers = re.fullmatch(r"(\d\d?):(\d\d)\s*[-–—~]\s*(\d\d?):(\d\d)", keyword(text))
    a, b, c, d = map(int, numbers.groups()) if numbers else (0, 0, 0, 0)
    if max(a, c) > 24 or max(b, d) > 59 or (a % 24, b) == (c % 24, d):
        raise ValueError('should be two different times of day, such as "14:00-17:00"')
    return time(a % 24, b), time(c % 24, d)


def _window(text: str) -> str:
    return "{:%H:%M}-{:%H:%M}".format(*read_window(text))


def _zone(name: str) -> str:
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name).key
    zones = {keyword(each): each for each in available_timezones()}  # Slow, so tried second.
    if keyword(name) not in zones:
        raise ValueError("should be a time zone's name, such as Asia/Shanghai or UTC")
    return zones[keyword(name)]


def _day_or_country(value: object) -> str:
    import holidays

    text = keyword(str(value)).upper()
    if text in holidays.list_supported_countries():
        return text
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError("should be a country's code, such as CN, or dates as 2027-01-31") from None


def is_rollout_name(name: str) -> bool:
    """It names a folder too."""
    return bool(re.fullmatch(r"\w[\w-]{0,63}", name))


def _rollout_name(name: str) -> str:
    if not is_rollout_name(name):
        raise ValueError("should be a name of up to 64 letters, digits, dashes and _")
    return name


RolloutName = Annotated[Name, AfterValidator(_rollout_name)]
Percent = Annotated[
    float, BeforeValidator(_percent), Field(gt=0, le=100), shaped(rf"{NUMBER}\s*%?", "10")
]


class Amount(Settings):
    """A margin as it was written: 50ms, 0.2pp, 15% or 0.5."""

    size: Annotated[float, Field(gt=0)]
    unit: str

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: Any) -> Any:
        if not (match := re.fullmatch(_AMOUNT, keyword(str(value)))):
            raise ValueError("should be an amount such as 50ms, 0.2pp or 15%")
        return {"size": float(match[1]) * _SCALES[match[2]], "unit": match[2].replace("ms", "s")}


_Amount = Annotated[Amount, shaped(_AMOUNT, "0.5pp", "15%", "50ms")]
_Short = Annotated[str, shaped("|".join([*_SWITCHES, _AMOUNT]), "0.5pp", "off", switch=True)]


class GateSettings(Settings):
    enabled: bool = True
    """Whether the gate is used."""
    margin: _Amount | None = None
    """How much worse the candidate may be and still be promoted."""
    rollback: _Amount | None = None
    """How much worse it must be to be rolled back."""
    sustain: Duration | None = None
    """For how long it must be that bad."""

    @model_validator(mode="before")
    @classmethod
    def _in_short(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        word = keyword(str(value))
        return {"enabled": _SWITCHES[word]} if word in _SWITCHES else {"margin": value}


def _in_their_units(gates: dict[str, GateSettings]) -> dict[str, GateSettings]:
    for name, gate in gates.items():
        units, example = _UNITS.get(METRICS[name].unit, (("%",), "10%"))
        if any(each and each.unit not in units for each in (gate.margin, gate.rollback)):
            raise ValueError(f"should give the margins of {name} as in {example}")
    return gates


_IN_THEIR_UNITS = AfterValidator(_in_their_units)
_Gate = Annotated[GateSettings, shorthand(_Short)]
_ShadowGate = Annotated[str, one_of("gate of a shadow stage", SHADOW)]
_CanaryGate = Annotated[str, one_of("gate of a canary stage", CANARY)]
_AnyGate = Annotated[str, one_of("gate", sorted(SHADOW | CANARY))]


class StageSettings(Settings):
    hold: Duration = 0.0
    """The least time in the stage. Time while paused, or with no controller, does not count."""
    max_duration: Seconds = 14 * DAY
    """After which the rollout pauses."""

    @model_validator(mode="after")
    def _can_end(self) -> Self:
        if self.hold >= self.max_duration:
            raise ValueError("should have a hold that is shorter than its max_duration")
        return self


class Shadow(StageSettings):
    percent: Percent = 10.0
    """Of sessions, to be copied to the candidate. If not given, more while traffic is thin."""
    window: Annotated[str, AfterValidator(_window)] | None = None
    """The hours in which to copy, such as "14:00-17:00". Default: all day."""
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    """Of the window and the holidays, such as Asia/Shanghai."""
    holidays: Annotated[tuple[Annotated[str, BeforeValidator(_day_or_country)], ...], Listed] = ()
    """Days without copies: countries' codes, such as CN, and dates."""
    gates: Annotated[dict[_ShadowGate, _Gate], _IN_THEIR_UNITS] = Field(default_factory=dict)
    """This stage's own settings for some gates."""

    @model_validator(mode="after")
    def _has_a_zone(self) -> Self:
        if (self.window or self.holidays) and not self.timezone:
            raise ValueError("needs a timezone for its window or holidays, such as Asia/Shanghai")
        return self


def _context(value: object) -> object:
    if value in ("max", "half") or (str(value).isdigit() and int(str(value))):
        return value
    raise ValueError("should be a number of tokens, half or max")


class Canary(StageSettings):
    max_context: Annotated[int | Literal["max", "half"], BeforeValidator(_context), Lowered] = "max"
    """The longest request to move: tokens, or half or max of the candidate's limit."""
    percent: Percent = 100.0
    """Of sessions, to be answered by the candidate. If not given, it opens to all in steps."""
    mirror_percent: Percent = 10.0
    """Of the candidate's requests, to be sent to the reference too as the baseline."""
    approve: bool = False
    """Wait for `modelvouch rollout approve` before the next stage."""
    hold: Duration = DAY
    """The least time in the stage."""
    gates: Annotated[dict[_CanaryGate, _Gate], _IN_THEIR_UNITS] = Field(default_factory=dict)
    """This stage's own settings for some gates."""


class StageEntry(Settings):
    model_config = ConfigDict(json_schema_extra={"maxProperties": 1})

    shadow: Shadow | None = None
    """The candidate gets copies of requests, and no client sees its answers."""
    canary: Canary | None = None
    """The candidate answers some real requests."""

    @model_validator(mode="before")
    @classmethod
    def _bare_is_default(cls, value: Any) -> Any:
        value = {value: None} if isinstance(value, str) else value
        if not (isinstance(value, dict) and len(value) == 1):
            raise ValueError("should be one `shadow:` or `canary:`, with its settings below it")
        return {key: {} if each is None else each for key, each in value.items()}


class MirrorBudget(Settings):
    daily_cost: Annotated[float, Field(gt=0)] | None = None
    """For copies, replays and judges in a UTC day. It warns at 80%, and stops a canary at 100%."""
    requests_per_minute: PositiveInt | None = None
    """Of those, to each endpoint."""
    daily_judged_pairs: Annotated[int, Field(ge=100)] = 2000
    """The pairs that the judge reads in a UTC day, planted ones included."""


class Slo(Settings):
    timeout_rate: Annotated[float, Field(ge=0, lt=1)] = 0.01
    """The share of requests that may time out."""


class Replay(Settings):
    dataset: FilePath
    """A data set or a log. BLEU takes 20 dialogues or more with `expected`."""
    turns: Annotated[int, Field(ge=10)] = 1000
    """How much of it to replay."""
    requests_per_minute: PositiveInt = 60
    """How fast to replay it."""
    bleu_diff_min: float | None = None
    """What the candidate's BLEU less the reference's must also reach."""


class Fidelity(Settings):
    reference: EndpointName | None = None
    """What the candidate is audited against, such as local weights. Default: the rollout's."""
    tolerance: Tolerance | None = None
    """same-precision, 8-bit, same-model or a number. Default: the sharpest that can be tested."""
    interval: Seconds = 3600.0
    """Between audits."""
    daily_requests: Annotated[int, Field(ge=100)] = 5000
    """For the candidate in a UTC day."""
    daily_cost: Annotated[float, Field(gt=0)] | None = None
    """For both endpoints in a UTC day. Needs prices."""


class RolloutSettings(Settings):
    reference: EndpointName
    """The endpoint that has the traffic now."""
    candidate: EndpointName
    """The endpoint that is to take it."""
    clients: Names = ()
    """Names of gateway.keys, whose requests alone it moves. Default: every client."""
    models: Annotated[tuple[Annotated[Name, AsTyped], ...], Listed] = ()
    """Models as clients name them, such as auto. Default: all that lead to the reference."""
    requires: Annotated[tuple[Annotated[Requirement, Lowered], ...], Listed] = ("probe", "eval")
    """What must have passed before `rollout start`. It may be empty."""
    stages: tuple[Annotated[StageEntry, shorthand(Literal["shadow", "canary"])], ...] = ()
    """Shadow and canary stages, in order."""
    gates: Annotated[dict[_AnyGate, _Gate], _IN_THEIR_UNITS] = Field(default_factory=dict)
    """Margins for every stage, by gate."""
    judge: EndpointName | None = None
    """The endpoint that reads both sides' replies. Default: the reference."""
    feedback: dict[MeasureName, Points] = Field(default_factory=dict)
    """Metrics of `POST /v1/feedback`, and how much lower the candidate's mean may be."""
    scorers: dict[MeasureName, ScorerSettings] = Field(default_factory=dict)
    """Your own functions of a request and a reply, by name. Those of `eval` apply too."""
    rollback_on: Annotated[Literal["evidence", "threshold"], Lowered] = "evidence"
    """`threshold` also rolls back on the last five minutes' plain estimate."""
    min_samples: PositiveInt = 200
    """The pairs that `threshold` needs."""
    session_idle: Duration = 300.0
    """The silence that ends a session."""
    slo: Slo = Slo()
    """What the service promises its clients."""
    budget: MirrorBudget = MirrorBudget()
    """Limits on the requests that the rollout adds."""
    replay: Replay | None = None
    """Turns to replay to both endpoints in a shadow stage, for BLEU."""
    fidelity: Fidelity | None = None
    """For two hosts of one model: audits that go on after completion."""
    keep_replies: Share = 0.1
    """The share of pairs stored for the dashboard, beside leaks and each fault's first 20."""
    webhook: SecretUrl | None = None
    """Where decisions are posted."""


def section_of(name: str) -> str:
    """For messages."""
    return "rollout" if name == DEFAULT else f"rollouts.{name}"


def check_scopes(rollouts: Mapping[str, RolloutSettings], gateway: GatewaySettings) -> None:
    """Each names clients that exist, and no request can belong to two."""
    for name, rollout in rollouts.items():
        if unknown := [each for each in rollout.clients if each not in gateway.keys]:
            advice = suggest(unknown[0], gateway.keys) if gateway.keys else "It has none."
            raise InputError(
                f"{section_of(name)}.clients has {unknown[0]!r}, which is not the name of one of "
                f"gateway.keys. {advice}"
            )
    ruled = {name for rule in gateway.rules for name in rule.to}
    for (name, one), (other_name, other) in combinations(rollouts.items(), 2):
        both = f"The rollouts {name!r} and {other_name!r}"
        if name.casefold() == other_name.casefold():
            raise InputError(f"{both} differ only in letter case. Rename one.")
        if shared := _shared_requests(one, other, ruled):
            raise InputError(
                f"{both} overlap: both would take {shared}. "
                "Give each its own `clients` or `models`."
            )


def _shared_requests(one: RolloutSettings, other: RolloutSettings, ruled: set[str]) -> str:
    """In words. Empty if there are none."""
    clients = sorted(set(one.clients or other.clients) & set(other.clients or one.clients))
    if one.clients and other.clients and not clients:
        return ""
    requests = f"requests of {clients[0]!r}" if clients else "requests"
    if one.models and other.models:
        models = sorted(set(one.models) & set(other.models))
        return f"{requests} for the model {models[0]!r}" if models else ""
    sides = [{each.reference, each.candidate} for each in (one, other)]
    if endpoints := sorted(sides[0] & sides[1]):
        return f"{requests} for the endpoint {endpoints[0]!r}"
    takes_auto = "auto" in (one.models or other.models or ["auto"])
    is_ruled = takes_auto and all(each & ruled for each in sides)
    return f"{requests} for the model 'auto'" if is_ruled else ""
