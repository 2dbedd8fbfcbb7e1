# Alert rules for the gateway's /metrics. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: modelvouch-gateway
    rules:
      - alert: ClientsSeeErrors
        expr: |
          sum(rate(modelvouch_requests_total{status=~"5.."}[5m]))
            / sum(rate(modelvouch_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: Over 1% of chat requests end in a 5xx.}
      - alert: EndpointTimesOut
        expr: |
          sum by (endpoint) (rate(modelvouch_attempts_total{mode!="health", outcome="timeout"}[5m]))
            / sum by (endpoint) (rate(modelvouch_attempts_total{mode!="health"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of attempts at {{ $labels.endpoint }} time out."}
      - alert: EndpointIsDown
        expr: modelvouch_endpoint_up == 0 or modelvouch_breaker_open == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.endpoint }} is unhealthy, or its breaker is open."}
      - alert: FallbackIsServing
        expr: sum(rate(modelvouch_requests_total{route="fallback"}[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: Requests are being answered by the last resort.}
      - alert: StoreIsFailing
        expr: modelvouch_store_up == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: The gateway cannot use its database.}
      - alert: RecordsAreBeingLost
        expr: increase(modelvouch_records_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations: {summary: The queue of records is full.}
      - alert: ReloadFailed
        expr: increase(modelvouch_reloads_total{result="failed"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "The config file is bad, and a restart would fail."}
  # The gates hold the margins on latency, errors, cost, timeouts, bias, BLEU and leaks.
  - name: modelvouch-rollout
    rules:
      - alert: GateIsFailing
        expr: max by (rollout, gate) (modelvouch_gate_failed) == 1 and on (rollout) max by (rollout) (modelvouch_rollout_phase{phase=~"shadow|canary"}) == 1
        labels: {severity: warning}
        annotations: {summary: "In rollout {{ $labels.rollout }}, the candidate is past the margin of {{ $labels.gate }}."}
      - alert: RolloutHasStopped
        expr: max by (rollout, phase) (delta(modelvouch_rollout_phase{phase=~"paused|rolled_back|killed"}[15m])) > 0
        labels: {severity: page}
        annotations: {summary: "Rollout {{ $labels.rollout }} is {{ $labels.phase }}."}
      - alert: RolloutHasNoController
        expr: max by (rollout) (modelvouch_rollout_controlled) == 0 and max by (rollout) (modelvouch_rollout_phase{phase=~"shadow|canary"}) == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No gateway is judging rollout {{ $labels.rollout }}."}
      - alert: RolloutIsNotMeasured
        expr: max by (rollout, reason) (modelvouch_rollout_unmeasured) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "In rollout {{ $labels.rollout }}, the candidate gets no traffic, because of the {{ $labels.reason }}."}
      - alert: MirrorBudgetIsNearlySpent
        expr: max by (rollout) (modelvouch_mirror_budget_used) > 0.8
        labels: {severity: warning}
        annotations: {summary: "Rollout {{ $labels.rollout }} has spent 80% of its daily cost."}
