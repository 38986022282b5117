# For `promtool test rules`. Instance a has each fault, and b comes close.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="jagfeed", instance="a"}', values: 1 1 0 0 0}
      - {series: 'up{job="jagfeed", instance="b"}', values: 1 1 1 0 1}
      - {series: 'up{job="other", instance="c"}', values: 0x20}
    alert_rule_test:
      - {alertname: JagfeedDown, eval_time: 2m}
      - alertname: JagfeedDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: jagfeed, instance: a}
            exp_annotations: {summary: a does not answer. Trainers with no other replica time out.}
      - {alertname: JagfeedAbsent, eval_time: 8m}
      - alertname: JagfeedAbsent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: jagfeed}
            exp_annotations: {summary: Prometheus knows of no server.}

  - interval: 1m
    input_series:
      - {series: 'jagfeed_rpcs_total{instance="a", code="DATA_LOSS"}', values: _x5 1x40}
      - {series: 'jagfeed_rpcs_total{instance="a", code="RESOURCE_EXHAUSTED"}', values: _x5 1x24 2x15}
      - {series: 'jagfeed_rpcs_total{instance="b", code="NOT_FOUND"}', values: 0+9x45}
    alert_rule_test:
      - {alertname: JagfeedDataDamaged, eval_time: 4m}
      - alertname: JagfeedDataDamaged
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a has damaged files. Restore or reload the dataset.}
      - alertname: JagfeedCallsFailing
        eval_time: 6m
        exp_alerts: &exhausted
          - exp_labels: {severity: warning, instance: a, code: RESOURCE_EXHAUSTED}
            exp_annotations: {summary: a has ended calls with RESOURCE_EXHAUSTED.}
      - {alertname: JagfeedCallsFailing, eval_time: 20m}
      - {alertname: JagfeedCallsFailing, eval_time: 32m, exp_alerts: *exhausted}

  - interval: 1m
    input_series:
      - {series: 'jagfeed_wait_seconds_total{instance="a"}', values: 0+120x20}
      - {series: 'jagfeed_open_streams{instance="a"}', values: 8x20}
      - {series: 'jagfeed_wait_seconds_total{instance="b"}', values: 0+120x20}
      - {series: 'jagfeed_open_streams{instance="b"}', values: 64x20}
      - {series: 'jagfeed_sync_duration_seconds_sum{instance="a"}', values: 0+40x20}
      - {series: 'jagfeed_sync_duration_seconds_count{instance="a"}', values: 0+20x20}
      - {series: 'jagfeed_sync_duration_seconds_sum{instance="b"}', values: 0+40x20}
      - {series: 'jagfeed_sync_duration_seconds_count{instance="b"}', values: 0+50x20}
    alert_rule_test:
      - {alertname: JagfeedTrainersWaiting, eval_time: 9m}
      - alertname: JagfeedTrainersWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Trainers of a wait for data 25% of the time.}
      - {alertname: JagfeedSyncsSlow, eval_time: 9m}
      - alertname: JagfeedSyncsSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The disk of a takes 2s for each sync.}
