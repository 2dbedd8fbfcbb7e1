"""What is sent for a turn, and how the reply reads once it is back."""

from msgspec.structs import replace

from modelvouch.datasets.files import Turn
from modelvouch.evaluation.plan import AskSettings
from modelvouch.guard.policy import Policy
from modelvouch.guard.redaction import Redaction, restore_reply
from modelvouch.judging.asking import judge_request
from modelvouch.wire.chat import (
    Body,
    ChatRequest,
    Message,
    Reply,
    instructed,
    request_from,
)

_RESERVED_TOKENS = 4096  # for a reply that has no limit


def item_of(turn: Turn, *, again: bool = False) -> str:
    return f"{'again' if again else 'turn'}/{turn.id}"


class Outgoing:
    """One turn as it leaves: the same for both sides, and redacted if the policy says so."""

    def __init__(self, turn: Turn, policy: Policy) -> None:
        self._turn, self._redaction = turn, Redaction(policy.detector)
        body: Body = {
            "messages": turn.messages,
            "tools": list(turn.tools),
            "response_format": turn.response_format,
            **turn.parameters,
        }
        self._body = self._redaction.body(body) if policy.redacts else body

    def body(self, manner: AskSettings) -> Body:
        return self._body | {"messages": instructed(self._body["messages"], *manner.prompts)}

    def request(self, manner: AskSettings, max_tokens: int) -> ChatRequest:
        turn, body = self._turn, self.body(manner)
        tools = tuple(body.pop("tools"))
        usual = {"temperature": manner.temperature, "seed": manner.seed, "max_tokens": max_tokens}
        if manner.max_output and "max_tokens" in body:
            body["max_tokens"] = min(body["max_tokens"], manner.max_output)
        for name in turn.parameters.keys() & manner.unsupported:
            del body[name]
        body |= {name: value for name, value in usual.items() if not manner.follows(turn, name)}
        request = request_from(body, min(manner.max_output or _RESERVED_TOKENS, _RESERVED_TOKENS))
        parameters = {k: v for k, v in request.parameters.items() if k not in manner.unsupported}
        return replace(request, tools=tools, parameters=parameters, as_sent=bool(turn.logged))

    def restored(self, reply: Reply) -> Reply:
        is_json = bool(self._body["response_format"])
        return restore_reply(reply, self._redaction.values, is_json=is_json)


def request_to_judge(
    messages: list[Message], manner: AskSettings, context: int | None
) -> ChatRequest:
    takes_temperature = manner.temperature is not None
    return judge_request(
        messages, takes_temperature=takes_temperature, seed=manner.seed, context=context
    )
