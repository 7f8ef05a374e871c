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
