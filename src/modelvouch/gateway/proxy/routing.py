"""The endpoints that could take a request, in the order in which they are offered it."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count

from modelvouch.endpoints.counting import ATTACHMENT_TOKENS, attachments
from modelvouch.endpoints.prices import TOOL_PREAMBLE_TOKENS
from modelvouch.errors import suggest
from modelvouch.gateway.proxy.call import Call, label
from modelvouch.gateway.proxy.config import AUTO, ProxySetup, UpstreamTarget
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.offloading import SHORT_BYTES
from modelvouch.gateway.proxy.rewrite import JSON_INSTRUCTION, as_read
from modelvouch.gateway.proxy.sinks import Sink
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.wire.protocols.clients.state import mark_of
from modelvouch.wire.protocols.native_request import NativeRequest

_EXPLORE_EVERY = 20
_FEW_MESSAGES = 32
# Apart from the loop's own threads, so that a flood of long prompts holds up nothing else.
_COUNTERS = ThreadPoolExecutor(4, thread_name_prefix="modelvouch-count")


class RouteCancelled(Exception):
    """The endpoint was stopped while a call was waiting on it."""


class Cancellation:
    """Takes back the calls that wait on an endpoint. From then on, none can begin under it."""

    def __init__(self) -> None:
        self._is_cancelled = False
        self._calls: dict[asyncio.Timeout, Sink | None] = {}

    def cancel(self) -> None:
        """A call whose output has begun to reach its client is left to finish."""
        self._is_cancelled = True
        for timer, sink in self._calls.items():
            if not (sink and sink.started):
                timer.reschedule(0)

    @asynccontextmanager
    async def scope(self, sink: Sink | None = None) -> AsyncIterator[None]:
        """Raises `RouteCancelled` in place of whatever the call is waiting for."""
        if self._is_cancelled:
            raise RouteCancelled
        try:
            async with asyncio.timeout(None) as timer:
                self._calls[timer] = sink
                yield
        except TimeoutError:
            if timer.expired():
                raise RouteCancelled from None
            raise
        finally:
            del self._calls[timer]


@dataclass(frozen=True, slots=True)
class Route:
    rule: str
    upstream: Upstream
    max_context: int | None = None  # the rule's own
    cancellation: Cancellation | None = None
    if_cancelled: "Route | None" = None  # where its calls then go

    @property
    def limit(self) -> int | None:
        """The longest prompt that it takes. The endpoint needs room for a token of answer."""
        own = self.upstream.target.max_context
        return min(own - 1, self.max_context or own) if own else self.max_context


class Routing:
    def __init__(self, setup: ProxySetup, upstreams: Mapping[str, Upstream]) -> None:
        self.upstreams = upstreams
        self._rules = [
            [Route(label(rule.name), upstreams[name], rule.max_context) for name in rule.to]
            for rule in setup.rules
        ]
        self._direct = {
            model: [Route("direct", upstreams[name])] for model, name in setup.models.items()
        }
        self.aliases = {
            model: [Route("alias", upstreams[name])]
            for model, name in setup.settings.aliases.items()
        }
        self._direct |= self.aliases
        name = setup.settings.fallback
        self.fallbacks = [Route("fallback", upstreams[name])] if name else []
        name = setup.settings.passthrough
        self.passthrough = Route("passthrough", upstreams[name].for_any_model()) if name else None
        self._readers = {
            mark_of(name): {other for other in upstreams if upstreams[other].is_twin_of(upstream)}
            for name, upstream in upstreams.items()
        }
        self._turns = count(1)

    @property
    def in_use(self) -> list[Upstream]:
        """Those that a client can reach without naming them."""
        groups = (*self._rules, *self.aliases.values(), self.fallbacks)
        return list({route.upstream: None for routes in groups for route in routes})

    def place(self, native: NativeRequest) -> None:
        """Tell it who holds what. State with no mark is from where the config alone sends it."""
        model = native.body["model"]
        routes = (
            [e for rule in self._rules for e in rule] if model == AUTO else self._direct.get(model)
        )
        speaking = (e.upstream for e in routes or filter(None, [self.passthrough]))
        native.home = next(
            (e.name for e in speaking if e.endpoint.protocol == native.protocol), None
        )
        native.readers = self._readers

    def pinned(self, native: NativeRequest, routes: list[Route]) -> tuple[list[Route], list[Route]]:
        """The routes that hold its state, and the fallbacks, where it goes without its thinking.

        A request that cannot do without its state has as good as named that endpoint.
        """
        state = native.state
        if not (readers := native.readers_of(state.holder)):
            return routes, self.fallbacks
        holder = next((e for e in readers if mark_of(e) == state.holder), native.home) or min(
            readers
        )
        own = [each for each in routes if each.upstream.name in readers]
        if state.needs:
            return [Route("direct", self.upstreams[holder])], []
        others = [each for each in routes if each not in own]
        return own or [Route("pinned", self.upstreams[holder])], others + self.fallbacks

    def routes(self, call: Call) -> list[Route]:
        model = call.model
        if model == AUTO:
            turn = next(self._turns)
            return [route for rule in self._rules for route in _fastest_first(rule, call, turn)]
        if routes := self._direct.get(model):
            return routes
        if self.passthrough:
            return [self.passthrough]
        advice = suggest(label(model), [AUTO, *self._direct])
        message = f"There is no model {label(model)!r}, and no gateway.passthrough. {advice}"
        raise GatewayError(404, "model_not_found", message, param="model")


def _fastest_first(routes: list[Route], call: Call, turn: int) -> list[Route]:
    if len(routes) == 1:
        return routes
    ordered = sorted(routes, key=lambda each: each.upstream.latencies[call.stream])
    if turn % _EXPLORE_EVERY == 0:  # Otherwise one slow spell would be held against it for ever.
        ordered.insert(0, ordered.pop(1 + turn // _EXPLORE_EVERY % (len(routes) - 1)))
    return ordered


async def is_within(call: Call, target: UpstreamTarget, limit: int) -> bool:
    # A word and its space are two bytes at least.
    if call.size > 2 * limit and target.counter.is_surely_over(call.body["messages"], limit):
        return False
    return (await tokens_unless_within(call, target, limit) or 0) <= limit


async def tokens_unless_within(call: Call, target: UpstreamTarget, limit: int) -> int | None:
    """The prompt's length, or None if its size alone shows that it is within the limit."""
    if target.name not in call.counts:
        body, native = call.written, call.native
        # No tokenizer makes more than one token of a byte.
        most = call.size + target.counter.overhead + 4 * sum(map(len, target.endpoint.prompts))
        attached = native.state.attachments if native else attachments(body["messages"])
        most += ATTACHMENT_TOKENS * attached
        most += TOOL_PREAMBLE_TOKENS * ("tools" in body)
        most += len(JSON_INSTRUCTION) * bool(native or "response_format" in body)
        if most <= limit:
            return None
        body = call.body
        work = partial(target.counter.count, as_read(body, target), max(limit, target.count_to))
        if call.size <= SHORT_BYTES and len(body["messages"]) <= _FEW_MESSAGES:
            call.counts[target.name] = work()
        else:
            loop = asyncio.get_running_loop()
            call.counts[target.name] = await loop.run_in_executor(_COUNTERS, work)
    return call.counts[target.name]
