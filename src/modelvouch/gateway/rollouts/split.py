"""Which endpoints a rollout lets a request go to, and whether the request is copied."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from modelvouch.config.rollout import Canary, Shadow
from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.config import AUTO, ProxySetup
from modelvouch.gateway.proxy.plain.kills import check_kills
from modelvouch.gateway.proxy.proxy import ActiveConfig
from modelvouch.gateway.proxy.routing import Route
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.gateway.rollouts.assignments import Group
from modelvouch.gateway.rollouts.mirror import Mirror
from modelvouch.gateway.rollouts.state import DIAGNOSIS, HALTED, LocalState
from modelvouch.rollout.plan import CanaryShare, candidate_digests, share_of
from modelvouch.rollout.schedule import window_state
from modelvouch.rollout.scope import Scope
from modelvouch.rollout.states import RUNNING, STOPPED, Move, Phase, Standing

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


class Steering:
    """All rollouts, under one config."""

    def __init__(self, config: ActiveConfig) -> None:
        self.taking_feedback: list[Scope] = []
        self._config = config
        self._states: list[LocalState] = []
        self._splits: list[TrafficSplit] = []
        self._stops: list[LastingStop] = []

    def add(self, state: LocalState, mirror: Mirror | None) -> None:
        self._states.append(state)
        if mirror:
            self._splits.append(TrafficSplit(mirror))
            self.taking_feedback += [mirror.plan.scope] * bool(mirror.plan.settings.feedback)
            state.unmoved = tuple
        else:
            self._stops.append(stop := LastingStop(state, self._config))
            state.unmoved = stop.unmoved

    def decide(self, call: Call, *, is_measured: bool = True) -> RoutingDecision:
        routing, client, model = self._config.routing, call.ids.client, call.model
        if not (self._states or call.native or routing.passthrough):
            return RoutingDecision(routing.routes(call), routing.fallbacks)
        splits = [each for each in self._splits if each.plan.scope.covers(client, model)]
        moves = self._moves(client, model, splits)
        routes = _moved_routes(model, moves, self._config) if moves else []
        routes = _able_to_take(routes, call) if routes else routing.routes(call)
        if routes[0] is routing.passthrough:  # No other endpoint is known to have its model.
            check_kills(self.killed(client), routes[0].upstream, model)
            return RoutingDecision(routes, [])
        decision = RoutingDecision(routes, routing.fallbacks)
        if call.native:
            decision = RoutingDecision(*routing.pinned(call.native, routes))
        for stop in self._stops:
            standing = stop.state.standing
            if standing.scope.covers(client, model) and not any(
                standing.candidate in (each.reference, each.candidate)
                for each in self._later(standing, client, model)
            ):
                decision = stop.decide(decision)
        for split in splits:
            decision = split.decide(call, decision, is_measured=is_measured)
        return decision

    def killed(self, client: str | None) -> list[tuple[Upstream, Upstream]]:
        pairs = [e.killed(client) for e in self._splits] + [e.killed(client) for e in self._stops]
        return list(filter(None, pairs))

    def _later(self, standing: Standing, client: str | None, model: str) -> list[Standing]:
        """The rollouts that have taken up this request since that one, under other names."""
        others = (each.standing for each in self._states)
        return [e for e in others if e.id > standing.id and e.scope.covers(client, model)]

    def _moves(
        self, client: str | None, model: str, splits: "list[TrafficSplit]"
    ) -> dict[str, Move]:
        """Those in force for this request, but for what a rollout still steers, or has since."""
        moves = {}
        for state in self._states:
            if not (standing := state.standing).moves:
                continue
            steered = {each.plan.settings.reference for each in splits if each.state is state}
            steered.update(each.reference for each in self._later(standing, client, model))
            for name, move in standing.moves.items():
                is_its_own = name not in steered and move.scope.covers(client, model)
                if is_its_own and _names_stand(move, self._config.setup):
                    moves[name] = move
        return moves

    def in_use(self) -> list[Upstream]:
        upstreams = self._config.routing.in_use
        for stop in self._stops:
            upstreams = stop.in_use(upstreams)
        for split in self._splits:
            upstreams = split.in_use(upstreams)
        return list(dict.fromkeys([*upstreams, *filter(None, (e.on_trial for e in self._splits))]))

    def moved(self) -> dict[str, dict[str, str]]:
        moved = {
            state.name: {name: each.candidate for name, each in state.standing.moves.items()}
            for state in self._states
        }
        for stop in self._stops:
            moved[stop.state.name] |= stop.moved()
        return moved


def _able_to_take(moved: list[Route], call: Call) -> list[Route]:
    """Of the routes after a migration, the last of which is the oldest endpoint."""
    if call.is_hosted:
        return moved[-1:]
    if not ((native := call.native) and native.state.is_stored):
        return moved
    return [each for each in moved if each.upstream.endpoint.protocol == native.protocol] or moved


def _led_back(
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
        return _led_back(upstreams, self._reference, self._candidate, self.plan.scope)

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


class LastingStop:
    """Lets a rollback or kill take effect, and last, under a config with no `rollout` section."""

    def __init__(self, state: LocalState, config: ActiveConfig) -> None:
        self.state, self._config = state, config
        self._digests: dict[tuple[str, str], tuple[str, ...]] = {}

    def killed(self, client: str | None) -> tuple[Upstream, Upstream] | None:
        standing = self.state.standing
        if standing.phase is Phase.KILLED and standing.scope.covers_client(client) and self._holds:
            reference, candidate = self._sides()
            return (reference, candidate) if reference and candidate else None
        return None

    def decide(self, decision: RoutingDecision) -> RoutingDecision:
        routes, fallbacks, (reference, candidate) = (
            decision.routes,
            decision.fallbacks,
            self._sides(),
        )
        if not (reference and candidate):
            return decision
        state, holds = self.state, self._holds

        def steered(route: Route) -> Route:
            if route.upstream is not candidate:
                return route
            instead, is_named = replace(route, upstream=reference), route.rule == "direct"
            if holds and (state.standing.phase is Phase.KILLED or not is_named):
                return instead
            cancellation = state.on_kill if is_named else state.on_stop
            return replace(route, cancellation=cancellation, if_cancelled=instead)

        return RoutingDecision(list(map(steered, routes)), list(map(steered, fallbacks)))

    def in_use(self, upstreams: list[Upstream]) -> list[Upstream]:
        reference, candidate = self._sides()
        if reference and self._holds:
            return _led_back(upstreams, reference, candidate, self.state.standing.scope)
        return upstreams

    def moved(self) -> dict[str, str]:
        reference, candidate = self._sides()
        return {candidate.name: reference.name} if reference and candidate and self._holds else {}

    def unmoved(self) -> tuple[str, ...]:
        """What still leads to the candidate, after a pause or with no reference to go back to."""
        setup, standing = self._config.setup, self.state.standing
        if standing.phase not in HALTED or self.moved() or not self._sides()[1]:
            return ()
        name, settings = standing.candidate, setup.settings
        return (
            *(f"the rule {each.name!r}" for each in setup.rules if name in each.to),
            *(f"the alias {alias!r}" for alias, to in settings.aliases.items() if to == name),
            *(["the fallback"] if settings.fallback == name else []),
            *([f"the endpoint {name!r}"] if standing.phase is Phase.KILLED else []),
        )

    @property
    def _holds(self) -> bool:
        """A stop that the first release stored has no time, and ended with its section."""
        state = self.state
        is_recent = state.standing.stopped is not None or bool(state.unstored_orders)
        return state.standing.phase in STOPPED and is_recent

    def _sides(self) -> tuple[Upstream | None, Upstream | None]:
        """The latest rollout's. There is no candidate if its name now means another model."""
        standing, upstreams = self.state.standing, self._config.routing.upstreams
        reference, candidate = upstreams.get(standing.reference), upstreams.get(standing.candidate)
        if candidate:
            if (names := ((reference or candidate).name, candidate.name)) not in self._digests:
                self._digests[names] = candidate_digests(self._config.setup.config, *names)
            if standing.plan.get("candidate") not in (None, *self._digests[names]):
                candidate = None
        return reference, candidate


def _moved_routes(model: str, moves: Mapping[str, Move], config: ActiveConfig) -> list[Route]:
    """Keeps a finished migration in force, even after its `rollout` section has gone.

    It is for requests that still name the old model. What the config says outright goes first.
    """
    routing, setup, standing = config.routing, config.setup, dict(moves)
    if model in routing.aliases or (model == AUTO and setup.settings.rules):
        return []
    name = setup.rules[0].to[0] if model == AUTO else setup.models.get(model, model)
    if name not in setup.targets:
        name = next((n for n, each in standing.items() if each.reference_model == model), name)
    routes = [Route("alias", routing.upstreams[name])] if name in setup.targets else []
    if name not in standing:
        return []
    while move := standing.pop(name, None):  # The new model may have been replaced in its turn.
        name = move.candidate
        if name in setup.targets:
            routes.insert(0, Route("alias", routing.upstreams[name], move.max_context))
    return routes


def _names_stand(move: Move, setup: ProxySetup) -> bool:
    """Unless either name now means another model."""
    sides = (move.reference, move.reference_model), (move.candidate, move.candidate_model)
    return all(
        name not in setup.targets or setup.targets[name].endpoint.model == model
        for name, model in sides
    )
