"""What a candidate's verdict covers: the level of its identity test, and the conditions tried."""

from collections.abc import Mapping

from modelvouch.audit.methods.divergence.levels import LEVELS
from modelvouch.audit.methods.registry import METHODS
from modelvouch.audit.plan import SAME_MODEL, AuditPlan
from modelvouch.audit.results import MethodResult, Untested, Verdict

PRECISION = "precision"
_GREEDY, _SAMPLED, _SAMPLER = "greedy answers", "sampled answers", "sampler settings"
_SHARE = "a share of requests"
_SHOWN_BY = {
    "divergence": (_GREEDY, _SHARE),
    "two-sample": (_SAMPLED,),
    "afl": (_SAMPLED, _SAMPLER),
    "efl": (_SAMPLED, _SAMPLER),
}
_BY_DEFAULT = "Only a new audit of the default methods, or one from a new recording, tests it."
# A reader takes a pass to cover these, so each is listed even where nothing tried it.
_EXPECTED = {
    _GREEDY: "That takes the divergence method.",
    _SAMPLED: _BY_DEFAULT,
    PRECISION: "That takes logprobs from the reference, and a level sharper than same-model.",
    _SAMPLER: "A slightly changed temperature or top-p takes --method afl or efl.",
    _SHARE: _BY_DEFAULT,
    "answers while thinking": _BY_DEFAULT,
    "answers beside tools": _BY_DEFAULT,
    "answers to long prompts": _BY_DEFAULT,
    "thinking length": _BY_DEFAULT,
    "long answers": _BY_DEFAULT,
    "tool loop": _BY_DEFAULT,
}


def level_of(plan: AuditPlan, results: Mapping[str, MethodResult]) -> str | None:
    """The level that its tests of identity could hold it to."""
    methods = [METHODS[name] for name in results if name != "checks"]
    if not methods:
        return None
    if list(results) in (["score"], ["score", "checks"]):
        return str(results["score"].details.get("level", plan.tolerance))
    if plan.tolerance in LEVELS and not any(each.sees_precision for each in methods):
        return SAME_MODEL
    return plan.tolerance


def coverage(
    results: Mapping[str, MethodResult], level: str | None
) -> tuple[list[str], list[Untested]]:
    """A condition is tested if it ended in a pass or a fail."""
    tested, reasons = [], dict(_EXPECTED)
    for name, result in results.items():
        conditions = [*_SHOWN_BY.get(name, ())]
        if conditions and METHODS[name].sees_precision and level != SAME_MODEL:
            conditions.append(PRECISION)
        if result.verdict is Verdict.INCONCLUSIVE:
            reasons |= dict.fromkeys(conditions, f"The {name} test was inconclusive.")
        else:
            tested += conditions
        if name == "score":  # What it covers depends on the replies.
            tested += result.details.get("tested", ())
            reasons |= result.details.get("not_tested") or dict.fromkeys(
                reasons, "Too little was scored."
            )
        if name == "checks" and not result.checks:
            reasons = {k: result.reason if v == _BY_DEFAULT else v for k, v in reasons.items()}
        for check in result.checks:
            if check.verdict in ("pass", "fail"):
                tested.append(check.name)
            else:
                reasons[check.name] = check.summary
    untested = [Untested(condition=k, reason=v) for k, v in reasons.items() if k not in tested]
    return list(dict.fromkeys(tested)), untested
