"""Before a fail: does the reference's own text survive the same scoring?

A mistake in rebuilding a reply looks like a bad host, and so does a reference that is noisy itself.
"""

import math

from msgspec.structs import replace

from modelvouch.audit.methods.base import MethodContext
from modelvouch.audit.methods.score.hearing import scores_for
from modelvouch.audit.methods.score.readings import Reader, Reading
from modelvouch.audit.methods.score.trial import Rules, Trial
from modelvouch.runs.asking import Stopped, together
from modelvouch.scoring.servers import Way
from modelvouch.scoring.templates import effort_in
from modelvouch.scoring.traffic import written_of
from modelvouch.wire.chat import Reply

REPLIES = 8
_ANSWER_TOKENS, THINKING_TOKENS = 256, 8192
_MOST_SUSPICION = math.log(4)


async def check_reference(
    audit: MethodContext, name: str, way: Way, worst: list[Reading], rules: Rules
) -> None:
    """It answers the requests of the worst replies, greedily. Raises `Stopped` if that shows it."""
    reference = audit.plan.reference

    async def own_reply(number: int, accused: Reading) -> Reading | None:
        most = THINKING_TOKENS if written_of(accused.reply, None).reasoning else _ANSWER_TOKENS
        request = replace(
            accused.request,
            temperature=0,
            top_p=None,
            stream=False,
            max_tokens=most,
            unlimited=False,
            tentative=True,
            parameters=effort_in(accused.request)
            | {k: v for k, v in accused.request.parameters.items() if k != "stream_options"},
        )
        exchange = await audit.asker.ask(reference, f"score/own/{name}/{number}", request)
        scores = await scores_for(audit, way, f"score/of/own/{name}/{number}", exchange)
        if not (scores and isinstance(reply := exchange.outcome, Reply)) or isinstance(scores, str):
            return None
        has_thought = written_of(accused.reply, None).reasoning
        if written_of(reply, None).reasoning and not (has_thought or accused.reply.usage):
            raise Stopped(
                "The reference thinks, and the log has neither thinking nor token counts."
            )
        return Reader().read(exchange.request, reply, None, scores)

    asked = await together(own_reply(*each) for each in enumerate(worst[:REPLIES]))
    own = [each for each in asked if each and not each.doubt]
    if 2 * len(own) < len(asked):
        raise Stopped(
            f"Its replies are unlike the reference's, but only {len(own)} of {len(asked)} of the "
            "reference's own could be rebuilt to check the scoring. Check its chat template."
        )
    if max(each.suspicion for each in Trial(own, rules).standings) > _MOST_SUSPICION:
        raise Stopped(
            "Its replies are unlike the reference's, but so are the reference's own when they are "
            "scored. Either its chat template rebuilds them wrongly, or it is too noisy for "
            f"the level {rules.level}."
        )
