"""A rollback or kill that outlasts its `rollout` section."""

from dataclasses import replace

from modelvouch.gateway.proxy.proxy import ActiveConfig
from modelvouch.gateway.proxy.routing import Route
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.gateway.rollouts.sides.split import RoutingDecision, led_back
from modelvouch.gateway.rollouts.state import HALTED, LocalState
from modelvouch.rollout.plan import candidate_digests
from modelvouch.rollout.states import STOPPED, Phase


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
            return led_back(upstreams, reference, candidate, self.state.standing.scope)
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
