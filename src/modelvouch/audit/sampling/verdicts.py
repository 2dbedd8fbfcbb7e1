"""From an effect's interval to a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass

from modelvouch.audit.results import Effect

PASS_RISK = 0.05
MAX_UNANSWERED_SHARE = 0.1
_CLEARLY = 0.01


@dataclass(frozen=True)
class Band:
    tolerance: float
    limit: float

    def is_beyond(self, effect: Effect) -> bool:
        return effect.low > self.tolerance

    def is_within(self, effect: Effect, p_value: float) -> bool:
        """A host that clearly differs, and seems to by more than the tolerance, gets no pass."""
        doubtful = effect.estimate > self.tolerance and p_value < _CLEARLY
        return effect.high < self.limit and not (doubtful or self.is_beyond(effect))

    def stands_out(self, accused: Effect, control: Effect) -> bool:
        """Whether an honest host, measured the same way, fails to explain the accused's effect."""
        return control.estimate <= self.tolerance or accused.low > control.high


def band_for(tolerance: str, named: Mapping[str, Band]) -> Band:
    """A number is in the method's own unit, with a limit as far above it as the default's is."""
    if tolerance in named:
        return named[tolerance]
    default = named["same-precision"]
    return Band(float(tolerance), round(float(tolerance) + default.limit - default.tolerance, 6))


def rank_by_interval(effects: Mapping[str, Effect]) -> dict[str, int]:
    """Smallest first. A candidate shares the rank above unless its interval clears the leader's."""
    ranks: dict[str, int] = {}
    leader = None
    for place, name in enumerate(sorted(effects, key=lambda n: effects[n].estimate), start=1):
        if leader is None or effects[name].low > effects[leader].high:
            leader, ranks[name] = name, place
        else:
            ranks[name] = ranks[leader]
    return ranks


def control_strays(control: str) -> str:
    return (
        f"The honest host {control!r} is as far from the reference's logprobs, so they do not "
        "describe how the reference samples. Use a steadier reference, or a wider --tolerance."
    )
