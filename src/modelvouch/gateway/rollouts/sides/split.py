"""Which endpoints a rollout lets a request go to, and whether the request is copied."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from modelvouch.config.rollout import Canary, Shadow
from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.routing import Route
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.gateway.rollouts.mirror import Mirror
from modelvouch.gateway.rollouts.sides.assignments import Group
from modelvouch.gateway.rollouts.state import DIAGNOSIS, HALTED
from modelvouch.rollout.plan import CanaryShare, share_of
from modelvouch.rollout.schedule import window_state
from modelvouch.rollout.scope import Scope
from modelvouch.rollout.states import RUNNING, STOPPED, Phase, Standing

_COUNTED = (*RUNNING, Phase.COMPLETE)
_TICK_SECONDS = 0.02


class RoutingDecision(NamedTuple):
    routes: list[Route]
    fallbacks: list[Route]
    mirror: Mirror | None = None  # if it is observed: the candidate may answer it, or get a copy
    copy_mode: str = ""  # if it is to have a copy: shadow or baseline
    stands_for: float = 1.0  # requests, if it has a baseline
    session: str | Callable[[], str] = ""  # a function, if routing had no need to find it out
    group: Group | None = None  # if feedback on it is compared


def led_back(
    upstreams: list[Upstream], reference: Upstream, candidate: Upstream | None, scope: Scope
) -> list[Upstream]:
    """Requests outside a scope still go where they did."""
    return [reference if e is candidate else e for e in upstreams] + upstreams * scope.is_narrow


class TrafficSplit:
    """For one plan under one config."""

    def __init__(self, mirror: Mirror) -> None:
        self.plan, self.state, self._mirror = mirror.plan, mirror.state, mirror
        upstreams = mirror.config.routing.upstreams
        self._reference = upstreams[self.plan.settings.reference]
        self._candidate = upstreams[self.plan.settings.candidate]
        self._seen: tuple[Standing, object] | None = None
        self._found: tuple[Shadow | Canary | None, bool] = None, False

    def in_use(self, upstreams: list[Upstream]) -> list[Upstream]:
        if self.state.phase_of(self.plan) not in HALTED:
            return upstreams
        return led_back(upstreams, self._reference, self._candidate, self.plan.scope)

    @property
    def on_trial(self) -> Upstream | None:
        """The candidate, if a stage gives it anything now, or soon will."""
        stage = self.state.stage(self.plan)
        is_due = isinstance(stage, Canary) or (
            stage and window_state(stage, self.state.clock.now()) in ("warming", "open")
        )
        return self._candidate if is_due else None

    def killed(self, client: str | None) -> tuple[Upstream, Upstream] | None:
        is_killed = self.state.phase_of(self.plan) is Phase.KILLED
        holds = is_killed and self.plan.scope.covers_client(client)
        return (self._reference, self._candidate) if holds else None

    def decide(
        self, call: Call, decision: RoutingDecision, *, is_measured: bool
    ) -> RoutingDecision:
        """`decision` is what it would be without this rollout."""
        reference, candidate, state = self._reference, self._candidate, self.state
        routes, fallbacks = decision.routes, decision.fallbacks
        reached = [each.upstream for each in routes]
        has_candidate = candidate in reached
        falls_back = bool(fallbacks) and any(each.upstream is candidate for each in fallbacks)
        if not (has_candidate or falls_back or reference in reached):
            return decision
        phase = state.phase_of(self.plan)
        if falls_back:
            kept = (e for e in fallbacks if not (e.upstream is candidate and phase in HALTED))
            decision = decision._replace(fallbacks=list(map(self._cancellable, kept)))
        if routes[0].rule == "direct" and reached[0] is candidate:
            instead = Route("direct", reference)
            named = Route("direct", candidate, None, state.on_kill, instead)
            return decision._replace(routes=[instead if phase is Phase.KILLED else named])
        native, names = call.native, (reference.name, candidate.name)
        protocol = candidate.endpoint.protocol
        is_held = not native.can_move(*names, protocol) if native else call.is_hosted
        holders = native.readers_of(native.state.holder) if native and is_held else ()
        if has_candidate and candidate.name in holders and phase not in HALTED:
            return decision._replace(routes=list(map(self._cancellable, routes)))
        if has_candidate:
            decision = decision._replace(routes=self._by_the_rules(routes, phase))
        if is_measured and phase in _COUNTED and (has_candidate or reference in reached):
            state.count_request(is_held=is_held)
        if is_held or not is_measured:
            return decision
        # After an earlier migration a request can lead to two references. One rollout observes it.
        if phase is Phase.IDLE or decision.mirror or not (has_candidate or reference in reached):
            return decision
        decision = self._staged(call, decision)
        if phase in STOPPED or state.standing.vetted != self.plan.digests["candidate"]:
            return decision
        # It has been trusted with customers, so it is better than no answer.
        rescue = [Route("fallback", candidate, None, state.on_stop, Route("fallback", reference))]
        if not reference.healthy:
            return decision._replace(routes=decision.routes + rescue, mirror=self._mirror)
        return decision._replace(fallbacks=decision.fallbacks + rescue, mirror=self._mirror)

    def _by_the_rules(self, routes: list[Route], phase: Phase) -> list[Route]:
        """While a rollout runs or is stopped, the rules cannot give the candidate anything."""
        reference, candidate = self._reference, self._candidate
        moved = [replace(e, upstream=reference) if e.upstream is candidate else e for e in routes]
        if phase not in (Phase.IDLE, Phase.COMPLETE):
            return moved
        own = list(map(self._cancellable, routes))
        return own if phase is Phase.IDLE else own + moved

    def _cancellable(self, route: Route) -> Route:
        """If it leads to the candidate, a stop sends its calls to the reference."""
        if route.upstream is not self._candidate:
            return route
        instead = replace(route, upstream=self._reference)
        return replace(route, cancellation=self.state.on_stop, if_cancelled=instead)

    def _in_force(self) -> tuple[Shadow | Canary | None, bool]:
        """The stage, and whether it may mirror. What time alone changes is seen within a tick."""
        state, plan = self.state, self.plan
        since = state.renewed_at, state.leaked_in, state.clock.monotonic() // _TICK_SECONDS
        if self._seen != (state.standing, since):
            stage = None if state.unmeasured(plan) else state.stage(plan)
            self._seen = state.standing, since
            self._found = stage, bool(stage and state.may_mirror(plan, stage))
        return self._found

    def _staged(self, call: Call, decision: RoutingDecision) -> RoutingDecision:
        """Finding a session reads the messages, so it is done only where its place decides."""
        state, plan, standing = self.state, self.plan, self.state.standing
        stage, may_mirror = self._in_force()
        if not stage or state.is_inquiring:
            return decision
        planned = plan.stage_of(standing)
        percent = stage.percent if stage is DIAGNOSIS else planned.percent(standing)
        header = call.ids.session
        if isinstance(stage, Shadow):
            if not may_mirror:
                return decision
            place, session = state.sessions.of(header, call.body)
            if place < percent:
                routes, fallbacks = decision.routes, decision.fallbacks
                return RoutingDecision(routes, fallbacks, self._mirror, "shadow", session=session)
            state.note_no_pair("share")
            return decision
        if percent >= 100 and not may_mirror:
            unredacted = None if call.native else call.body  # Another API's takes translating.
            return RoutingDecision(
                self._canary(decision.routes, CanaryShare(planned.max_context, 0.0)),
                decision.fallbacks,
                self._mirror,
                session=lambda: state.sessions.of(header, unredacted or call.body).name,
            )
        (place, session), group = state.sessions.of(header, call.body), None
        if planned.takes_feedback and percent < 100 and standing.phase is Phase.CANARY:
            canary = Route("canary", self._candidate, planned.max_context)
            group = Group(plan.name, standing.epoch, place, percent, canary)
        share = share_of(place, planned, standing)
        if not (share and share.stands_for):
            state.note_no_pair("share")
        if not share:
            return decision._replace(session=session, group=group)
        is_copied = bool(share.stands_for) and may_mirror
        return RoutingDecision(
            self._canary(decision.routes, share),
            decision.fallbacks,
            self._mirror,
            "baseline" if is_copied else "",
            share.stands_for if is_copied else 1.0,
            session,
            group,
        )

    def _canary(self, routes: list[Route], share: CanaryShare) -> list[Route]:
        """With the candidate before the reference, wherever that is."""
        staged = []
        for route in routes:
            if route.upstream is self._reference:
                limit = min(filter(None, (share.max_context, route.max_context)))
                staged.append(Route("canary", self._candidate, limit, self.state.on_stop))
            staged.append(route)
        return staged
