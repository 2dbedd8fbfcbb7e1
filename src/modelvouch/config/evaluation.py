"""The `eval` section."""

import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PositiveInt, WithJsonSchema, create_model

from modelvouch.config.bias import BiasSettings
from modelvouch.config.fields import EndpointName, Lowered, Settings, shaped
from modelvouch.config.files import keyword
from modelvouch.config.scorers import MeasureName, ScorerSettings
from modelvouch.quality.registry import OFFLINE

OFF = "off"
_NUMBER = r"(\d{1,9}(?:\.\d{1,9})?)\s*"
_SCALES = {"": 1, "pp": 0.01, "ms": 0.001, "s": 1}


class Margin(NamedTuple):
    amount: float
    share: float  # of the reference's value


def read_margin(text: str) -> Margin:
    terms = [(float(number), unit) for number, unit in re.findall(rf"{_NUMBER}([a-z%]*)", text)]
    return Margin(
        amount=sum(number * _SCALES[unit] for number, unit in terms if unit != "%"),
        share=sum(number / 100 for number, unit in terms if unit == "%"),
    )


def _written_as(pattern: str, wanted: str, below: Margin | None = None) -> BeforeValidator:
    def check(value: object) -> str:
        text = OFF if value is False else keyword(str(value))
        if text == OFF:
            return text
        margin = read_margin(text) if re.fullmatch(pattern, text) else Margin(0, 0)
        # No sample can show a margin of nothing, and one of everything would pass anything.
        if not any(margin) or (below and any(a >= b for a, b in zip(margin, below, strict=True))):
            raise ValueError(f"should be off, or {wanted}")
        return text

    return BeforeValidator(check)


def _or_off(pattern: str, example: str) -> WithJsonSchema:
    return shaped(f"{OFF}|{pattern}", example, OFF, switch=True)


_POINTS, _PP, _PERCENT = f"{_NUMBER}%?", f"{_NUMBER}pp", f"{_NUMBER}%"
_TIME = rf"{_NUMBER}(%|m?s)(\s*\+\s*{_NUMBER}(%|m?s))?"
_Score = Annotated[
    str,
    _written_as(_POINTS, "points or a share, such as 1.5 or 15%", Margin(100, 1)),
    _or_off(_POINTS, "15%"),
]
_Rate = Annotated[
    str, _written_as(_PP, "percentage points, such as 2pp", Margin(1, 1)), _or_off(_PP, "2pp")
]
_Level = Annotated[
    str,
    _written_as(_NUMBER, "a level between 0 and 1, such as 0.9", Margin(1, 1)),
    _or_off(_NUMBER, "0.9"),
]
_JUDGED = f"{_NUMBER}(pp)?"
_Judged = Annotated[
    str,
    _written_as(_JUDGED, "percentage points, such as 5pp, or a share of wins", Margin(1, 1)),
    _or_off(_JUDGED, "5pp"),
]
_Share = Annotated[
    str, _written_as(_PERCENT, "a share of the reference's, such as 20%"), _or_off(_PERCENT, "20%")
]
_Delay = Annotated[str, _written_as(_TIME, "25%, 200ms or 25% + 200ms"), _or_off(_TIME, "25%")]


_BY_UNIT = {"rate": _Rate, "score": _Rate, "points": _Score, "seconds": _Delay}
_GATES: dict[str, Any] = {
    name: (
        _Judged
        if name == "judge"
        else _Level
        if metric.level
        else _BY_UNIT.get(metric.unit, _Share),
        Field(metric.offline, description=metric.description),
    )
    for name, metric in OFFLINE.items()
}
EvalGates: Any = create_model(
    "EvalGates",
    __base__=Settings,
    __doc__="How much worse than the reference the candidate may be, or the level to reach.",
    **_GATES,
)


class EvalSettings(Settings):
    sample: PositiveInt = 1000
    """The most turns to draw from the data set."""
    seed: int = 42
    """Of the sample, and of the requests."""
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    """For both sides. At most 0.2 if one is known not to honour a seed."""
    max_tokens: PositiveInt = 512
    """For each reply, its thinking included."""
    repeats: PositiveInt = 100
    """Turns that the candidate is asked twice, for repeatability."""
    bleu_tokenizer: Annotated[Literal["13a", "zh", "char", "intl"] | None, Lowered] = None
    """sacrebleu's, for BLEU. Default: chosen from the expected replies."""
    judge: EndpointName | None = None
    """The endpoint that reads both sides' replies. Default: the rollout's, or the reference."""
    scorers: dict[MeasureName, ScorerSettings] = Field(default_factory=dict)
    """Your own functions of a request and a reply, by name. The rollout's apply too."""
    bias: BiasSettings = BiasSettings()
    """The bias detector, which rollouts use too."""
    gates: EvalGates = EvalGates()
    """Each gate's margin or level, or off."""
