"""Masking keys in prompts and answers, which are compared and must otherwise stay intact."""

import json
import re
from collections.abc import Iterable

from modelvouch.credentials import Scrubber
from modelvouch.wire.chat import Reply

# Local servers take stand-in keys such as "anything" or "12345678". Masking those where a text
# holds them innocently would make an honest host differ from its reference.
_STAND_IN = re.compile(r"[A-Za-z][a-z]{,14}|[0-9]{,15}")


def telling(secrets: Iterable[str]) -> list[str]:
    """Those that no text holds by chance."""
    return [each for each in secrets if len(each) >= 8 and not _STAND_IN.fullmatch(each)]


def text_scrubber(secrets: Iterable[str]) -> Scrubber:
    return Scrubber(telling(secrets))


def spells_a_key(reply: Reply, scrub: Scrubber) -> bool:
    """Whether a key shows once its tokens, or the pieces of its stream, are joined."""
    tokens = b"".join(each.data for each in (*reply.scored_prompt, *reply.tokens))
    scored = "".join(reply.scores.tokens) if reply.scores else ""
    texts = (scored, reply.text, reply.reasoning, *(each.arguments for each in reply.tool_calls))
    joined = "\n".join((tokens.decode(errors="replace"), *texts))
    return scrub(joined) != joined


def without_logprobs(body: str) -> str:
    def kept(fields: dict[str, object]) -> dict[str, object]:
        return {k: v for k, v in fields.items() if k not in ("logprobs", "prompt_logprobs")}

    return json.dumps(json.loads(body, object_hook=kept))
