"""This process's Prometheus counters. No label holds an asset's name, so their number is small."""

from prometheus_client import Counter, Gauge, Histogram

READINGS = Counter(
    "faultwatch_readings", "Readings taken, by what became of them.", ["input", "outcome"]
)
REJECTS = Counter(
    "faultwatch_rejected_readings", "Readings and messages that were refused.", ["input"]
)
TURNED_AWAY = Counter(
    "faultwatch_turned_away",
    "Readings, or whole requests, by token and reason.",
    ["sender", "reason"],
)
SKIPPED_FIELDS = Counter("faultwatch_skipped_fields", "Text fields that were left out.")
INGEST_SECONDS = Histogram(
    "faultwatch_ingest_seconds",
    "From a parsed batch to its commit.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5),
)
ERRORS = Counter("faultwatch_http_errors", "Requests answered with an error.", ["status"])
ALARMS = Counter("faultwatch_alarms_raised", "Alarms raised.", ["kind"])
TRAININGS = Counter("faultwatch_trainings", "Fits, by how they ended.", ["outcome"])
TRAINING_SECONDS = Histogram(
    "faultwatch_training_seconds",
    "From claiming a fit to its end.",
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)
DELIVERIES = Counter(
    "faultwatch_notifications", "Attempts to deliver a notification.", ["kind", "outcome"]
)
MQTT_CONNECTS = Counter("faultwatch_mqtt_connections", "Attempts to reach the broker.", ["outcome"])
MQTT_FAILURES = Counter("faultwatch_mqtt_failures", "Trouble with the broker.", ["cause"])
MQTT_CONNECTED = Gauge("faultwatch_mqtt_connected", "1 while connected to a broker.")

# A series must exist at zero for `increase` to see its first event.
for _input in ("json", "csv", "line", "mqtt"):
    REJECTS.labels(_input)
for _kind in ("anomaly", "limit", "silent", "stuck", "unfamiliar"):
    ALARMS.labels(_kind)
for _outcome in ("published", "failed", "crashed"):
    TRAININGS.labels(_outcome)
ERRORS.labels("503")
