"""The gateway's Prometheus metrics. Several workers add up through files that they all read."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_LATEST = "livemostrecent"
_LABELS = ("endpoint", "model", "version", "mode", "rule", "request_type", "shard")
# Each bound is at most half as much again as the last, which bounds a quantile's error.
_SECONDS = (
    *(0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.75, 1, 1.25),
    *(1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600),
)


class LabelledSeries:
    """The metrics of one set of labels, looked up once."""

    def __init__(self, metrics: "Metrics", labels: tuple[str, ...]) -> None:
        self.attempts = cache(lambda outcome: metrics.attempts.labels(*labels, outcome))
        self.cost = cache(lambda currency: metrics.cost.labels(*labels, currency))
        self.seconds = metrics.seconds.labels(*labels)
        self.first_chunk = cache(lambda: metrics.first_chunk.labels(*labels))
        self.input, self.cached, self.output = (
            metrics.tokens.labels(*labels, kind) for kind in ("input", "cached_input", "output")
        )


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.series = cache(lambda *labels: LabelledSeries(self, labels))
        requests = self.counter(
            "requests", "Clients' chat requests.", "rule", "route", "endpoint", "status"
        )
        self.requests = cache(requests.labels)
        self.attempts = self.counter("attempts", "Requests sent upstream.", *_LABELS, "outcome")
        self.tokens = self.counter("tokens", "Input includes cached input.", *_LABELS, "kind")
        self.cost = self.counter("cost", "At the configured prices.", *_LABELS, "currency")
        self.seconds = self._histogram("attempt_seconds", "To the last byte, or to a timeout.")
        self.first_chunk = self._histogram("first_chunk_seconds", "To a stream's first output.")
        self.redacted = self.counter("pii_redacted", "Values replaced in requests.", "kind")
        self.blocks = self.counter("guard_blocks", "Requests and replies held back.", "reason")
        self.shed = self.counter("mirrors_shed", "Copies left unsent for want of room.")
        self.phase = self.gauge(
            "rollout_phase", "1 for the present one.", _LATEST, "rollout", "phase"
        )
        self.controlled = self.gauge(
            "rollout_controlled", "1 if a controller is up.", _LATEST, "rollout"
        )
        self.unmeasured = self.gauge(
            "rollout_unmeasured",
            "1 while this keeps traffic from the candidate.",
            "livemax",
            "rollout",
            "reason",
        )
        self.budget = self.gauge(
            "mirror_budget_used", "Share of the daily cost.", _LATEST, "rollout"
        )
        self.gate_failed = self.gauge(
            "gate_failed", "1 if past its margin.", _LATEST, "rollout", "gate"
        )
        self.gate = self.gauge(
            "gate_value", "Over the stage.", _LATEST, "rollout", "gate", "side", "dataset", "seed"
        )
        self.dropped = self.counter("records_dropped", "Records that the store never got.")
        self.reloads = self.counter("reloads", "Attempts to reload the config.", "result")
        self.in_progress = self.gauge("requests_in_progress", "Clients' chat requests.", "livesum")
        self.waiting = self.gauge("records_waiting", "Not yet in the store.", "livesum")
        self.store_up = self.gauge("store_up", "0 if a worker cannot use the store.", "livemin")
        self.up = self.gauge("endpoint_up", "0 if it fails health checks.", "livemin", "endpoint")
        self.open = self.gauge("breaker_open", "1 if open in any worker.", "livemax", "endpoint")

    def counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"modelvouch_{name}", about, labels, registry=self._registry)

    def gauge(self, name: str, about: str, across_workers: str, *labels: str) -> Gauge:
        return Gauge(
            f"modelvouch_{name}",
            about,
            labels,
            registry=self._registry,
            multiprocess_mode=across_workers,  # type: ignore[arg-type]
        )

    def _histogram(self, name: str, about: str) -> Histogram:
        return Histogram(
            f"modelvouch_{name}", about, _LABELS, buckets=_SECONDS, registry=self._registry
        )

    def render(self) -> bytes:
        registry = self._registry
        if SHARED_FOLDER in os.environ:
            registry = CollectorRegistry()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)
