"""What an operator should know of a plan: what its judge costs, and what it does not measure."""

from modelvouch.clock import Clock
from modelvouch.config.loading import Config
from modelvouch.config.rollout import RolloutSettings
from modelvouch.endpoints.prices import cost_of, price_of
from modelvouch.wire.chat import Usage

_PAIR_TOKENS = 2000
_A_CALL = Usage(input_tokens=_PAIR_TOKENS + 300, output_tokens=16)  # with the rubric


def notes_on(
    config: Config, settings: RolloutSettings, judge: str, *, lacks_bleu: bool, lacks_fidelity: bool
) -> tuple[str, ...]:
    notes = ["Nothing reads the answers: with `judge: off`, a wrong fact can pass."]
    if judge:
        pairs, cost = settings.budget.daily_judged_pairs, ""
        if price := price_of(config.endpoint(judge), Clock().now()):
            total = 2 * pairs * cost_of(_A_CALL, price)
            cost = (
                f": at most {total:,.2f} {price.currency} if a request and its two replies have "
                f"{_PAIR_TOKENS:,} tokens, and it does not think"
            )
        notes = [f"As the judge, {judge} reads up to {pairs:,} pairs a day, twice each{cost}."]
    if lacks_bleu:
        notes.append("`bleu` is left out: rollout.replay has no data set with `expected`.")
    if lacks_fidelity:
        notes.append("`fidelity` is left out: both sides are one model at one host.")
    if judge and config.endpoint(settings.candidate).replace_system_prompt:
        notes.append(
            "The judge reads the client's system prompt, so it holds against the candidate "
            "whatever the new prompt does against the old one's instructions."
        )
    return tuple(notes)
