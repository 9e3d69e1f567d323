# Prometheus rules for a scrape job named "lastword". The shares are starting points.
groups:
  - name: lastword
    rules:
      - alert: LastwordDown
        expr: up{job="lastword"} == 0 or lastword_workers == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "The gateway at {{ $labels.instance }} does not answer."

      - alert: LastwordIncompleteAnswers
        expr: |
          sum by (upstream, model, label) (increase(lastword_calls_total{outcome=~"raised|marked|observed"}[15m]))
            > 0.02 * sum by (upstream, model, label) (increase(lastword_calls_total{outcome!~"passed|left"}[15m]))
          and sum by (upstream, model, label) (increase(lastword_calls_total{outcome=~"raised|marked|observed"}[15m])) >= 5
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "Over 2% of the callers of {{ $labels.model }} get no whole answer."
          description: "The finish and cause labels of lastword_calls_total say why."

      - alert: LastwordCapsTooSmall
        expr: |
          sum by (upstream, model, label) (increase(lastword_first_endings_total{finish="length"}[1h]))
            - (sum by (upstream, model, label) (increase(lastword_calls_total{finish="length", outcome="accepted"}[1h]))
               or 0 * sum by (upstream, model, label) (increase(lastword_first_endings_total[1h])))
            > clamp_min(0.05 * sum by (upstream, model, label) (increase(lastword_first_endings_total[1h])), 10)
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "Over 5% of the first answers of {{ $labels.model }} run into a token limit."
          description: "Each repair pays for the prompt again. Run lastword audit on the journal for a cap that fits."

      - alert: LastwordStreamsDropping
        expr: |
          sum by (upstream) (increase(lastword_first_endings_total{finish="interrupted"}[15m]))
            > clamp_min(0.02 * sum by (upstream) (increase(lastword_first_endings_total[15m])), 5)
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "Over 2% of the answers from {{ $labels.upstream }} break off."
          description: "Look for a proxy's timeout on the route; lastword audit finds one in the journal."

      - alert: LastwordUnknownReason
        # A series is born at 1, which increase() does not see.
        expr: |
          sum by (upstream, model) (
            increase(lastword_first_endings_total{finish="unknown"}[1h]) > 0
            or (lastword_first_endings_total{finish="unknown"} unless lastword_first_endings_total offset 1h)
          )
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.model }} ends answers with a reason that lastword does not know."
          description: "The journal has it as raw. Give its meaning in the policy's reasons."

      - alert: LastwordUpstreamFailing
        # An HTTP error goes to the client as it is, so no rule about endings sees it.
        expr: |
          sum by (upstream) (increase(lastword_responses_total{status=~"5.."}[5m]))
            > 0.5 * sum by (upstream) (increase(lastword_responses_total{status!="499"}[5m]))
          and sum by (upstream) (increase(lastword_responses_total{status=~"5.."}[5m])) >= 3
        for: 3m
        labels: { severity: page }
        annotations:
          summary: "Most calls to {{ $labels.upstream }} get a 5xx status."

      - alert: LastwordGatewayErrors
        expr: |
          sum by (upstream, code) (increase(lastword_gateway_errors_total{code=~"upstream_.*|too_many_.*|internal_error"}[5m])) >= 5
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "Calls to {{ $labels.upstream }} fail with {{ $labels.code }}."
