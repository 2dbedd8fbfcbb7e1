"""How to word a request so that one endpoint accepts it, learnt from its refusals."""

from dataclasses import dataclass, replace

import msgspec

from modelvouch.config.settings import Endpoint
from modelvouch.endpoints.profiles import Profile
from modelvouch.endpoints.retrying import (
    LIMIT_FIELDS,
    NO_THINKING,
    lacking_parameter,
    limit_field,
    requires_no_thinking,
)
from modelvouch.wire.chat import Body, ChatRequest
from modelvouch.wire.failures import Failure, FailureKind
from modelvouch.wire.protocols.registry import protocol_for

_FEWER_LOGPROBS = 5
_SWITCH_WORDS = ("thinking", "reasoning", "chat_template_kwargs")
_USUALLY_ONE = ("temperature", "top_p", "n")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    profile: Profile
    switch: int = 0  # into the profile's thinking switches, or past them for none
    switch_untested: bool = True
    seen_thinking: bool = False
    lacking: tuple[str, ...] = ()  # parameters
    fewer_logprobs: bool = False
    takes_one_sampler: bool = False  # of temperature and top_p
    must_not_think: bool = False

    def body(self, request: ChatRequest, endpoint: Endpoint) -> Body:
        protocol = protocol_for(endpoint.protocol, request)
        neutral = {} if request.as_sent else self.profile.neutral_body
        model = (request.http and request.http.model) or endpoint.model
        body = {**neutral, **protocol.encode(self._reduced(request), model)}
        if protocol.optional_limit:
            if request.unlimited:
                body.pop(protocol.optional_limit, None)
        elif not protocol.required_limit:
            limit = body.pop("max_tokens")
            if not (request.unlimited or endpoint.extra_body.keys() & LIMIT_FIELDS):
                body[limit_field(self.profile.max_tokens_field, self.lacking)] = limit
        for name in body.keys() & protocol.logprob_counts if self.fewer_logprobs else ():
            body[name] = min(body[name], _FEWER_LOGPROBS)
        body |= protocol.thinking_switch(self._switch(request))
        body |= NO_THINKING if self.must_not_think and not _tests_thinking(request) else {}
        body |= endpoint.extra_body
        routing = body.get("provider", {})
        # What the router drops for a host would look like something that the host ignores.
        if self.profile.drops_parameters and request.tentative and isinstance(routing, dict):
            body["provider"] = {"require_parameters": True} | routing
        return body

    def after(self, request: ChatRequest, failure: Failure) -> "Dialect | None":
        """The next wording to try after a failure, if wording can be its cause."""
        if failure.refuses("top_p") and failure.refuses("cannot both"):
            single = replace(self, takes_one_sampler=True)
            return single if single._reduced(request) != self._reduced(request) else None
        optional = {self.profile.max_tokens_field, *_dispensable(request)} - {*self.lacking}
        if name := lacking_parameter(failure, optional):
            return replace(self, lacking=(*self.lacking, name))
        if requires_no_thinking(failure) and not (self.must_not_think or _tests_thinking(request)):
            return replace(self, must_not_think=True)
        asked_many = (request.top_logprobs or 0) > _FEWER_LOGPROBS and not request.score_prompt
        if failure.refuses("logprobs") and asked_many and not self.fewer_logprobs:
            return replace(self, fewer_logprobs=True)
        thought = failure.kind is FailureKind.THINKING
        more = self.switch + 1 < len(self.profile.thinking_switches)
        if (more and thought) or self.refused_switch(request, failure):
            return replace(
                self,
                switch=self.switch + 1,
                switch_untested=True,
                seen_thinking=self.seen_thinking or thought,
            )
        return None

    def refused_switch(self, request: ChatRequest, failure: Failure) -> bool:
        """Whether a refusal is best explained by the thinking switch that was sent."""
        if failure.kind is not FailureKind.REFUSED or not self._switch(request):
            return False
        # If the endpoint answered without this switch, the switch is all that changed.
        unexplained = self.seen_thinking and self.switch_untested
        return unexplained or any(map(failure.refuses, _SWITCH_WORDS))

    def _switch(self, request: ChatRequest) -> Body:
        switches = self.profile.thinking_switches
        return (
            {} if request.allow_thinking or self.switch >= len(switches) else switches[self.switch]
        )

    def _reduced(self, request: ChatRequest) -> ChatRequest:
        """Without what the endpoint refuses and the request can do without."""
        if not (self.lacking or self.takes_one_sampler):
            return request
        dispensable = _dispensable(request)
        dropped = dispensable.intersection(self.lacking)
        if self.takes_one_sampler and None not in (request.temperature, request.top_p):
            dropped |= {"temperature" if request.temperature == 1 else "top_p"} & dispensable
        fields = {name: () if name == "stop" else None for name in dropped - {*request.parameters}}
        rest = {name: value for name, value in request.parameters.items() if name not in dropped}
        return msgspec.structs.replace(request, parameters=rest, **fields)


def _tests_thinking(request: ChatRequest) -> bool:
    """With thinking switched off for it, one side of a comparison would be in another mode."""
    return request.tentative and request.allow_thinking


def _dispensable(request: ChatRequest) -> set[str]:
    """A user's request gives way as it would in the gateway. An audit's must keep its meaning."""
    is_a_users = not request.tentative
    own = {name: getattr(request, name) for name in ("temperature", "top_p", "seed")}
    given = own | {"stop": request.stop or None} | request.parameters
    return {
        name
        for name, value in given.items()
        if value is not None
        and (
            (name in _USUALLY_ONE and value == 1)
            or (name == "seed" and not request.tentative)
            or (name != "n" and is_a_users and (request.as_sent or name in request.parameters))
        )
    }
