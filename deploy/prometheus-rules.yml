# These watch the pipeline itself. Alerts about machines go to SCADA. Scrape the workers as the job "driftwarden".
groups:
  - name: driftwarden
    rules:
      - alert: DriftwardenNoWorker
        expr: absent(driftwarden_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No driftwarden worker is ready, so no machine is watched.
      - alert: DriftwardenWorkerDown
        expr: up{job="driftwarden"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.instance }} does not answer."
      - alert: DriftwardenFallingBehind
        expr: sum(driftwarden_lag_messages) > 10000 and sum(deriv(driftwarden_lag_messages[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Unread input is growing. Add workers, up to the number of partitions.
      - alert: DriftwardenCheckpointOld
        expr: driftwarden_checkpoint_age_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.instance }} has work over 30 minutes old that no checkpoint holds."
      - alert: DriftwardenRejecting
        expr: sum(rate(driftwarden_rejects_total[10m])) > 0.01 * sum(rate(driftwarden_rows_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the input is rejected. The rejects topic gives the reasons.
