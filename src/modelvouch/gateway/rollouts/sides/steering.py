"""Routing a request through every rollout, and through the migrations that have finished."""

from collections.abc import Mapping

from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.config import AUTO, ProxySetup
from modelvouch.gateway.proxy.plain.kills import check_kills
from modelvouch.gateway.proxy.proxy import ActiveConfig
from modelvouch.gateway.proxy.routing import Route
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.gateway.rollouts.mirror import Mirror
from modelvouch.gateway.rollouts.sides.lasting_stop import LastingStop
from modelvouch.gateway.rollouts.sides.split import RoutingDecision, TrafficSplit
from modelvouch.gateway.rollouts.state import LocalState
from modelvouch.rollout.scope import Scope
from modelvouch.rollout.states import Move, Standing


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
