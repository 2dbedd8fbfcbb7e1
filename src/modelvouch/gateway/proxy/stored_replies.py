"""Keeping a sample of replies: redacted, then encrypted, and all off the request's path."""

from collections.abc import Mapping
from datetime import datetime

from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.config import ProxySetup
from modelvouch.guard.redaction import Redaction
from modelvouch.quality.pair import reply_text
from modelvouch.store.replies import ReplySample
from modelvouch.wire.chat import Reply, message_text

_LONGEST_PROMPT, _LONGEST_REPLY = 8000, 100_000  # characters


def _shortened(text: str, most: int) -> str:
    """A question or a conclusion is often at the end."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most:,} characters left out]\n{text[-most // 2 :]}"


def make_sample(
    call: Call,
    replies: Mapping[str, Reply | None],
    setup: ProxySetup,
    now: datetime,
    rollout: int | None = None,
    hidden: Mapping[str, str] = {},
) -> ReplySample:
    """`hidden` has the values that were taken out of the call's body, if a reply may hold them.

    The whole request and the whole replies are read, so a long one belongs in a thread.
    """
    texts = [message_text(call.body["messages"][-1])]
    texts += [reply_text(each) if each else "" for each in replies.values()]
    redaction = Redaction(setup.policy.detector, one_way=True)
    redaction.adopt(hidden)
    # What shows a value to be one may be in a part that is not kept.
    redaction.learn(call.body)
    for reply in filter(None, replies.values()):
        redaction.learn([reply.reasoning, *({"arguments": c.arguments} for c in reply.tool_calls)])
    redacted = redaction.body({"texts": list(map(setup.mask, texts))})
    prompt, *answers = redacted["texts"]
    return ReplySample(
        created=now,
        request_id=call.ids.request,
        rollout=rollout,
        prompt=_shortened(prompt, _LONGEST_PROMPT),
        replies={
            name: _shortened(text, _LONGEST_REPLY)
            for name, text in zip(replies, answers, strict=True)
        },
        flags=call.flags,
    )
