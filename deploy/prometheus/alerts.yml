# docs/operations.md has a runbook for each alert. The rules assume one fleet,
# scraped as job="fuseline". Gauges that every process reports for the whole
# fleet are combined with max.
groups:
  - name: fuseline-slo
    rules:
      # The SLO is a P99, so the budget is 1% of requests. At 14.4 times that,
      # an hour spends 2% of a month's budget; at 6 times, six hours spend 5%.
      - alert: FuselineLatencyBudgetBurningFast
        expr: |
          sum(rate(fuseline_slo_requests_total{result="outside"}[1h])) / sum(rate(fuseline_slo_requests_total[1h])) > 0.144
          and sum(rate(fuseline_slo_requests_total{result="outside"}[5m])) / sum(rate(fuseline_slo_requests_total[5m])) > 0.144
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $value | humanizePercentage }} of verifications missed the SLO in the last hour."}
      - alert: FuselineLatencyBudgetBurningSlowly
        expr: |
          sum(rate(fuseline_slo_requests_total{result="outside"}[6h])) / sum(rate(fuseline_slo_requests_total[6h])) > 0.06
          and sum(rate(fuseline_slo_requests_total{result="outside"}[30m])) / sum(rate(fuseline_slo_requests_total[30m])) > 0.06
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value | humanizePercentage }} of verifications missed the SLO in the last six hours."}
      # The same fast burn, of a 0.1% budget for 503s and 504s.
      - alert: FuselineErrorBudgetBurning
        expr: |
          sum(rate(fuseline_requests_total{result=~"unavailable|timeout"}[1h])) / sum(rate(fuseline_requests_total[1h])) > 0.0144
          and sum(rate(fuseline_requests_total{result=~"unavailable|timeout"}[5m])) / sum(rate(fuseline_requests_total[5m])) > 0.0144
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $value | humanizePercentage }} of requests got a 503 or 504 in the last hour."}
      - alert: FuselineP0Shed
        expr: sum by (layer) (increase(fuseline_shed_total{class="p0"}[5m])) > 0
        labels: {severity: page}
        annotations: {summary: "P0 requests were refused by the {{ $labels.layer }} limit."}

  - name: fuseline-providers
    rules:
      - alert: FuselineBreakerOpen
        expr: max by (provider, country) (fuseline_breaker_state{country!="*"}) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.provider }} has been out of use for {{ $labels.country }} for 5 minutes."}
      - alert: FuselineProviderOff
        expr: max by (provider) (fuseline_breaker_state{country="*"}) > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.provider }} is out of use in every country."}
      - alert: FuselineProviderUnheard
        expr: sum by (provider) (increase(fuseline_unheard_total[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "Verifications gave up on {{ $labels.provider }} without hearing it, so a swap may have gone unreported."}

  - name: fuseline-fleet
    rules:
      - alert: FuselineProcessDown
        expr: up{job="fuseline"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: FuselineStorageFailing
        expr: fuseline_storage_failing == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot store its work."}
      - alert: FuselineHealthConsumerLagging
        expr: max(fuseline_health_consumer_lag) > 10000 or max(fuseline_health_consumer_active) == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: Breakers are not keeping up with the outcomes of calls.}
      - alert: FuselineAuditorLagging
        expr: max(fuseline_audit_lag_seconds) > 60 or max(fuseline_audit_stopped) == 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: The audit log is behind or has stopped.}
      - alert: FuselineAuditGap
        expr: sum by (cause) (increase(fuseline_audit_gaps_total[1h])) > 0
        labels: {severity: ticket}
        annotations: {summary: "The audit log recorded a gap: {{ $labels.cause }}."}
      - alert: FuselineDeliveriesFailing
        expr: max by (endpoint) (fuseline_delivery_endpoint_state) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.endpoint }} is failing or disabled."}
      - alert: FuselineReloadFailed
        expr: fuseline_config_last_reload_successful == 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} refused a new config, and runs on its old one."}
      - alert: FuselineConfigsDiffer
        expr: max(fuseline_fleet_configs) > 1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The fleet's processes run {{ $value }} different configs."}
      - alert: FuselineClockSkew
        expr: abs(fuseline_clock_skew_seconds) > 0.5
        for: 2m
        labels: {severity: ticket}
        annotations: {summary: "The clock of {{ $labels.instance }} is {{ $value }} s ahead of that of NATS."}

  # Each archivist has a copy of its own, so these name the instance.
  - name: fuseline-history
    rules:
      # After 10 minutes the stream is trimmed without it, and it has to copy a peer.
      - alert: FuselineArchivistStopped
        expr: fuseline_history_stopped == 1
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} has stopped keeping history."}
      - alert: FuselineArchivistLagging
        expr: fuseline_history_lag_seconds > 60 unless fuseline_history_stopped == 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind the verdict stream."}
      # Most losses are found as a process starts, before its first scrape. So the
      # second half catches a count that increase() never saw rise.
      - alert: FuselineStorageLost
        expr: |
          max by (stream) (
            increase(fuseline_storage_losses_total[1h]) > 0
            or (fuseline_storage_losses_total > 0 and ignoring (stream) time() - process_start_time_seconds < 3600)
          )
        labels: {severity: page}
        annotations: {summary: "The stream {{ $labels.stream }} has lost stored data."}
      - alert: FuselineErasureUnscrubbed
        expr: fuseline_history_unscrubbed > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Erased data may still be in the files of {{ $labels.instance }} after 10 minutes."}
