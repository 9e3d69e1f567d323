# For `promtool test rules`: each alert fires on its fault, and none on healthy traffic.
rule_files: [../../deploy/alerts.yml]
tests:
  - name: healthy, with a deliberate cap and a few faults
    interval: 1m
    input_series:
      - { series: 'up{job="lastword"}', values: 1x120 }
      - { series: lastword_workers, values: 2x120 }
      - { series: 'lastword_calls_total{model="m",outcome="whole",finish="stop"}', values: 0+1000x120 }
      - { series: 'lastword_calls_total{model="m",outcome="accepted",finish="length"}', values: 0+500x120 }
      - { series: 'lastword_calls_total{model="m",outcome="raised",finish="refusal"}', values: 0+5x120 }
      - { series: 'lastword_calls_total{model="rare",outcome="raised",finish="refusal"}', values: 0+0.1x120 }
      - { series: 'lastword_first_endings_total{model="m",finish="stop"}', values: 0+1000x120 }
      - { series: 'lastword_first_endings_total{model="m",finish="length"}', values: 0+510x120 }
      - { series: 'lastword_first_endings_total{model="m",finish="interrupted"}', values: 0+5x120 }
      - { series: 'lastword_first_endings_total{model="m",finish="unknown"}', values: 1x120 }
      - { series: 'lastword_gateway_errors_total{code="bad_header"}', values: 0+9x120 }
      - { series: 'lastword_responses_total{upstream="u",status="200"}', values: 0+1500x120 }
      - { series: 'lastword_responses_total{upstream="u",status="503"}', values: 0+15x120 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 110m, exp_samples: [] }

  - name: one of each fault
    interval: 1m
    input_series:
      - { series: 'up{job="lastword"}', values: 0x120 }
      - { series: 'lastword_calls_total{model="m",outcome="whole",finish="stop"}', values: 0+100x120 }
      - { series: 'lastword_calls_total{model="m",outcome="observed",finish="length"}', values: 0+3x120 }
      - { series: 'lastword_first_endings_total{model="m",finish="stop"}', values: 0+100x120 }
      - { series: 'lastword_first_endings_total{model="m",finish="length"}', values: 0+7x120 }
      - { series: 'lastword_first_endings_total{model="m",finish="interrupted"}', values: 0+3x120 }
      - { series: 'lastword_first_endings_total{model="m",finish="unknown"}', values: _x100 1x20 }
      - { series: 'lastword_gateway_errors_total{code="upstream_tls"}', values: 0+2x120 }
      - { series: 'lastword_responses_total{upstream="u",status="200"}', values: 0+100x120 }
      - { series: 'lastword_responses_total{upstream="down",status="503"}', values: 0+2x120 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - { labels: '{alertname="LastwordDown"}', value: 1 }
          - { labels: '{alertname="LastwordIncompleteAnswers"}', value: 1 }
          - { labels: '{alertname="LastwordCapsTooSmall"}', value: 1 }
          - { labels: '{alertname="LastwordStreamsDropping"}', value: 1 }
          - { labels: '{alertname="LastwordUnknownReason"}', value: 1 }
          - { labels: '{alertname="LastwordUpstreamFailing"}', value: 1 }
          - { labels: '{alertname="LastwordGatewayErrors"}', value: 1 }
