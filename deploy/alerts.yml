# Prometheus rules that watch Faultwatch itself.
groups:
- name: faultwatch
  rules:
  - alert: FaultwatchDown
    expr: up{job="faultwatch"} == 0 or absent(up{job="faultwatch"})
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Faultwatch is not answering, so nothing is being monitored.
  - alert: FaultwatchDatabaseDown
    expr: faultwatch_database_up == 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Faultwatch cannot reach its database.
  - alert: FaultwatchRefusingRequests
    expr: rate(faultwatch_http_errors_total{status=~"5.."}[5m]) > 0
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: Faultwatch is overloaded, or cannot write to its database.
  - alert: FaultwatchRejectingReadings
    expr: rate(faultwatch_rejected_readings_total[10m]) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: Readings sent as {{ $labels.input }} keep being rejected.
  - alert: FaultwatchSlowIngest
    expr: histogram_quantile(0.99, sum by (instance, le) (rate(faultwatch_ingest_seconds_bucket[5m]))) > 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: One request in a hundred takes over a second to store.
  - alert: FaultwatchTrainingFailed
    expr: max(faultwatch_assets_training_failed) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: The last fit failed for some assets. Each says why in training_error.
  - alert: FaultwatchTrainingStalled
    expr: max(faultwatch_trainings_due) > 0 and sum(increase(faultwatch_trainings_total[30m])) == 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: Retrains are due, and none has ended for half an hour.
  - alert: FaultwatchNotificationsWaiting
    expr: max(faultwatch_notification_wait_seconds) > 300
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Alarms are not reaching a destination. `faultwatch notify list` says why.
  - alert: FaultwatchBrokerUnreachable
    expr: increase(faultwatch_mqtt_connections_total{outcome="failed"}[2m]) > 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: Faultwatch cannot connect to the MQTT broker.
