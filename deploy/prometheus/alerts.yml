# These expect the job to be named "jagfeed".
groups:
  - name: jagfeed
    rules:
      - alert: JagfeedDown
        expr: up{job="jagfeed"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Trainers with no other replica time out."

      - alert: JagfeedAbsent
        expr: absent(up{job="jagfeed"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus knows of no server.

      # Damage does not go away, so this lasts until the server restarts.
      - alert: JagfeedDataDamaged
        expr: sum by (instance) (jagfeed_rpcs_total{code="DATA_LOSS"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has damaged files. Restore or reload the dataset."

      # A code's series begins with its first failure, which increase() alone would miss.
      - alert: JagfeedCallsFailing
        expr: |
          sum by (instance, code) (
            increase(jagfeed_rpcs_total{code=~"RESOURCE_EXHAUSTED|INTERNAL|UNAUTHENTICATED"}[10m]) > 0
            or
            (jagfeed_rpcs_total{code=~"RESOURCE_EXHAUSTED|INTERNAL|UNAUTHENTICATED"}
              unless jagfeed_rpcs_total offset 10m)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has ended calls with {{ $labels.code }}."

      - alert: JagfeedTrainersWaiting
        expr: |
          rate(jagfeed_wait_seconds_total[5m])
            / clamp_min(avg_over_time(jagfeed_open_streams[5m]), 1) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Trainers of {{ $labels.instance }} wait for data {{ $value | humanizePercentage }} of the time."

      - alert: JagfeedSyncsSlow
        expr: |
          rate(jagfeed_sync_duration_seconds_sum[5m]) / rate(jagfeed_sync_duration_seconds_count[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} takes {{ $value | humanizeDuration }} for each sync."
