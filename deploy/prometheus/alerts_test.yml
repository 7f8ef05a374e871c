# Run with: promtool test rules alerts_test.yml
# The fleet is healthy for 30 minutes, and then everything goes wrong.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'fuseline_slo_requests_total{result="inside"}', values: 0+1000x90}
      - {series: 'fuseline_slo_requests_total{result="outside"}', values: 0+5x30 1150+1000x60}
      - {series: 'fuseline_requests_total{result="ok"}', values: 0+1000x90}
      - {series: 'fuseline_requests_total{result="rate_limited"}', values: 0+1000x90}
      - {series: 'fuseline_requests_total{result="unavailable"}', values: 0x30 200+200x60}
      - {series: 'fuseline_shed_total{class="p3",layer="tenant"}', values: 0+1000x90}
      - {series: 'fuseline_shed_total{class="p0",layer="tenant"}', values: 0x30 1+1x60}
      - {series: 'fuseline_breaker_state{provider="a",country="DE",instance="1"}', values: 0x10 2 2 0x18 2x5 1 2x60}
      - {series: 'fuseline_breaker_state{provider="a",country="DE",instance="2"}', values: 0x10 2 2 0x18 2x5 1 2x60}
      - {series: 'fuseline_breaker_state{provider="b",country="*"}', values: 0x30 2x60}
      - {series: 'fuseline_unheard_total{provider="a",instance="1"}', values: 0x30 1+1x60}
      - {series: 'fuseline_unheard_total{provider="a",instance="2"}', values: 0x30 1+1x60}
      - {series: 'fuseline_unheard_total{provider="b",instance="1"}', values: 7x90}
      - {series: 'up{job="fuseline",instance="1"}', values: 1x30 0x60}
      - {series: 'fuseline_health_consumer_active{instance="1"}', values: 1x30 0x60}
      - {series: 'fuseline_health_consumer_active{instance="2"}', values: 0x90}
      - {series: fuseline_health_consumer_lag, values: 3x90}
      - {series: fuseline_audit_lag_seconds, values: 0x30 60+60x60}
      - {series: 'fuseline_audit_gaps_total{cause="trimmed"}', values: 0x30 1x60}
      - {series: 'fuseline_delivery_endpoint_state{endpoint="acme/main"}', values: 0x30 1x60}
      - {series: fuseline_config_last_reload_successful, values: 1x30 0x60}
      - {series: fuseline_fleet_configs, values: 1x10 2x5 1x14 2x60}
      - {series: fuseline_clock_skew_seconds, values: 0.01x30 -0.9x60}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="FuselineLatencyBudgetBurningFast"}', value: 1}
          - {labels: '{alertname="FuselineLatencyBudgetBurningSlowly"}', value: 1}
          - {labels: '{alertname="FuselineErrorBudgetBurning"}', value: 1}
          - {labels: '{alertname="FuselineP0Shed"}', value: 1}
          - {labels: '{alertname="FuselineBreakerOpen"}', value: 1}
          - {labels: '{alertname="FuselineProviderOff"}', value: 1}
          - {labels: '{alertname="FuselineProviderUnheard"}', value: 1}
          - {labels: '{alertname="FuselineProcessDown"}', value: 1}
          - {labels: '{alertname="FuselineHealthConsumerLagging"}', value: 1}
          - {labels: '{alertname="FuselineAuditorLagging"}', value: 1}
          - {labels: '{alertname="FuselineAuditGap"}', value: 1}
          - {labels: '{alertname="FuselineDeliveriesFailing"}', value: 1}
          - {labels: '{alertname="FuselineReloadFailed"}', value: 1}
          - {labels: '{alertname="FuselineConfigsDiffer"}', value: 1}
          - {labels: '{alertname="FuselineClockSkew"}', value: 1}

  # Each archivist has one fault from minute 30 on, apart from "well": it restarts, catches
  # up and scrubs an erasure in good time, and its one loss was long ago.
  - interval: 1m
    input_series:
      - {series: 'fuseline_history_stopped{instance="well"}', values: 0x10 1 0x110}
      - {series: 'fuseline_history_lag_seconds{instance="well"}', values: 0x10 300 200 100 0x110}
      - {series: 'fuseline_history_unscrubbed{instance="well"}', values: 0x10 1x8 0x110}
      - {series: 'fuseline_storage_losses_total{instance="well",stream="LANES"}', values: 1x120}
      - {series: 'process_start_time_seconds{instance="well"}', values: -86400x120}
      - {series: 'fuseline_history_stopped{instance="stopped"}', values: 0x30 1x90}
      - {series: 'fuseline_history_lag_seconds{instance="stopped"}', values: 0x30 60+60x90}
      - {series: 'fuseline_history_stopped{instance="slow"}', values: 0x120}
      - {series: 'fuseline_history_lag_seconds{instance="slow"}', values: 0x30 90x90}
      - {series: 'fuseline_storage_losses_total{instance="losing",stream="JOBS_HOLD"}', values: 0x30 1x90}
      - {series: 'fuseline_storage_losses_total{instance="restored",stream="VERDICTS"}', values: _x31 1x90}
      - {series: 'process_start_time_seconds{instance="restored"}', values: _x31 1850x90}
      - {series: 'fuseline_history_unscrubbed{instance="unscrubbed"}', values: 0x30 2x90}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname, instance, stream) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="FuselineArchivistStopped",instance="stopped"}', value: 1}
          - {labels: '{alertname="FuselineArchivistLagging",instance="slow"}', value: 1}
          - {labels: '{alertname="FuselineStorageLost",stream="JOBS_HOLD"}', value: 1}
          - {labels: '{alertname="FuselineStorageLost",stream="VERDICTS"}', value: 1}
          - {labels: '{alertname="FuselineErasureUnscrubbed",instance="unscrubbed"}', value: 1}
      - expr: ALERTS{alertname="FuselineStorageLost"}
        eval_time: 100m
        exp_samples: []
