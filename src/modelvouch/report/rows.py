"""An audit's result as the rows and sentences that its reports share."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec import convert

from modelvouch.audit.blinding import WITHHELD
from modelvouch.audit.plan import A_LOG
from modelvouch.audit.results import AuditResult, CandidateResult, Effect, EndpointResult
from modelvouch.report.text import count, grouped, money, money_total
from modelvouch.runs.summary import EndpointUse

_MOST_NAMED = 4
BASELINE = "baseline"
ADVERTISED = ("Quant", "$/M in/out", "Uptime")
ADVERTISED_NOTE = "Quantisation, prices and uptime are as OpenRouter advertises them, not measured."


@dataclass(frozen=True, kw_only=True)
class Row:
    endpoint: EndpointResult
    role: str
    verdict: str = BASELINE
    rank: str = ""

    @property
    def tags(self) -> str:
        """What a reader must know beside the name."""
        role = {"reference": "against itself", "control": "control"}.get(self.role)
        return ", ".join(filter(None, [role, self.endpoint.source]))

    @property
    def verdict_and_level(self) -> str:
        level = self.endpoint.level if isinstance(self.endpoint, CandidateResult) else None
        return f"{self.verdict} ({level})" if level and self.verdict == "pass" else self.verdict

    @property
    def is_logged(self) -> bool:
        return self.endpoint.base_url == A_LOG

    @property
    def cost(self) -> str:
        return money(self.endpoint.cost, self.endpoint.currency) if self.cost_is_told else "–"

    @property
    def cost_is_told(self) -> bool:
        return not self.endpoint.base_url.endswith(WITHHELD)

    @property
    def price(self) -> str:
        if self.is_logged:
            return "From a log. It was sent nothing"
        if not (price := self.endpoint.price):
            return "No price was given" if self.cost_is_told else ""
        return f"{price.input:g} in, {price.output:g} out, in {price.currency} a million tokens"

    @property
    def advertised(self) -> tuple[str, str, str]:
        """Quantisation, input and output price, and uptime."""
        if not (claim := self.endpoint.advertised):
            return "", "", ""
        prices = (claim.input_price, claim.output_price)
        return (
            claim.quantization or "unknown",
            "/".join("?" if each is None else f"{each:.3g}" for each in prices),
            "?" if claim.uptime is None else f"{claim.uptime:.1f}%",
        )

    @property
    def checks(self) -> str:
        method = self.endpoint.methods.get("checks")
        verdicts = (each.verdict for each in (method.checks if method else ()))
        return "\n".join(outcomes(verdicts, inconclusive="undecided"))

    @property
    def failures(self) -> str:
        return failures_of(self.endpoint)


def outcomes(verdicts: Iterable[str], inconclusive: str = "inconclusive") -> list[str]:
    counts, words = Counter(verdicts), {"pass": "passed", "fail": "failed"}
    words["inconclusive"] = inconclusive
    return [f"{counts[verdict]} {word}" for verdict, word in words.items() if counts[verdict]]


def failures_of(endpoint: EndpointUse) -> str:
    return ", ".join(f"{n} {kind.replace('_', ' ')}" for kind, n in endpoint.failure_kinds.items())


def rows_of(result: AuditResult) -> list[Row]:
    """The baselines, then the candidates from best to worst."""
    rows = [Row(endpoint=result.reference, role="reference")] if result.reference else []
    if result.control:
        rows.append(Row(endpoint=result.control, role="control"))
    return rows + [
        Row(endpoint=each, role="candidate", verdict=each.verdict, rank=_rank(each, result))
        for each in result.candidates
    ]


def _rank(candidate: CandidateResult, result: AuditResult) -> str:
    if candidate.rank is None:
        return ""
    tied = sum(other.rank == candidate.rank for other in result.candidates) > 1
    return f"{candidate.rank}{'=' if tied else ''}"


def effect_text(effect: Effect | None) -> str:
    return f"{effect.estimate:.3f} [{effect.low:.3f}, {effect.high:.3f}]" if effect else "–"


@dataclass(frozen=True, kw_only=True)
class Part:
    """Of a log. It was judged alone too."""

    name: str
    verdict: str
    replies: int
    effect: Effect

    @property
    def meaning(self) -> str:
        if self.verdict == "fail":
            is_cold = self.effect.estimate < 0
            return "More predictable than was asked for" if is_cold else "Unlike the reference"
        return "Like the reference" if self.verdict == "pass" else "Not enough to tell on its own"


def splits_of(candidate: CandidateResult) -> dict[str, list[Part]]:
    """By what sets them apart."""
    parts: dict[str, list[Part]] = {}
    for method in candidate.methods.values():
        for each in method.details.get("splits", ()):
            parts.setdefault(each["by"], []).append(convert(each, Part))
    return parts


def methods_of(result: AuditResult) -> list[str]:
    return list(dict.fromkeys(name for each in result.candidates for name in each.methods))


def title(result: AuditResult) -> str:
    if not (reference := result.reference):
        return "Checks with no reference"
    return (
        f"Audit against {reference.name} (model {reference.model}), "
        f"by {', '.join(methods_of(result))}, at tolerance {result.tolerance}"
    )


def headline(result: AuditResult) -> str:
    parts = outcomes(each.verdict for each in result.candidates)
    return f"{count(len(result.candidates), 'candidate')}: {', '.join(parts)}"


def answer(result: AuditResult) -> str:
    """Who passed, by name while that is short."""
    candidates, words = result.candidates, {"pass": "passed", "fail": "failed"}
    if len(candidates) > _MOST_NAMED:
        return headline(result)
    groups = grouped((each.name, words.get(each.verdict, "got no verdict")) for each in candidates)
    return "; ".join(f"{names} {word}" for names, word in groups)


def cheapest(result: AuditResult) -> str | None:
    """Of several that passed at one level, the one that costs less whatever the traffic."""
    passed = [each for each in result.candidates if each.verdict == "pass"]
    prices = {each.name: each.price for each in passed if each.price}
    kinds = {(each.level, each.price and each.price.currency) for each in passed}
    if len(prices) < 2 or len(kinds) > 1:
        return None
    lowest = min(e.input for e in prices.values()), min(e.output for e in prices.values())
    names = [name for name, each in prices.items() if (each.input, each.output) == lowest]
    return names[0] if len(names) == 1 else None


def spending(result: AuditResult) -> str:
    rows = rows_of(result)
    unpriced = [r.endpoint.name for r in rows if r.cost_is_told and r.endpoint.cost is None]
    return spent([row.endpoint for row in rows], result.cost, unpriced)


def spent(endpoints: Sequence[EndpointUse], cost: Mapping[str, float], unpriced: list[str]) -> str:
    tokens = sum(each.input_tokens + each.output_tokens for each in endpoints)
    text = f"{count(sum(e.requests for e in endpoints), 'request')}, {count(tokens, 'token')}"
    if not cost:
        return f"{text}. No endpoint has a price, so the cost is not known."
    text += f", {money_total(cost)}"
    if unpriced:
        text += f" (leaving out those with no price: {', '.join(unpriced)})"
    unconfirmed: dict[str, float] = {}
    for each in endpoints:
        if each.unconfirmed_cost and each.currency:
            unconfirmed[each.currency] = unconfirmed.get(each.currency, 0) + each.unconfirmed_cost
    if unconfirmed:
        text += f". Requests that reported no usage may add up to {money_total(unconfirmed)}"
    return f"{text}."
