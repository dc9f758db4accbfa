# Set the three secrets first, in the environment or in a file named .env. None has a default.
services:
  faultwatch:
    build: .
    restart: unless-stopped
    ports:
      - "${FAULTWATCH_BIND:-127.0.0.1}:8000:8000"
    environment:
      FAULTWATCH_DATABASE: postgresql://faultwatch@postgres/faultwatch
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a database password}
      FAULTWATCH_ADMIN_TOKEN: ${FAULTWATCH_ADMIN_TOKEN:?choose a long random token for the administrator}
      FAULTWATCH_METRICS_TOKEN: ${FAULTWATCH_METRICS_TOKEN:?choose another for Prometheus}
      FAULTWATCH_PUBLIC_URL: ${FAULTWATCH_PUBLIC_URL:-}
      FAULTWATCH_LOG_LEVEL: ${FAULTWATCH_LOG_LEVEL:-}
      FAULTWATCH_FUTURE_SECONDS: ${FAULTWATCH_FUTURE_SECONDS:-}
      FAULTWATCH_RETENTION_DAYS: ${FAULTWATCH_RETENTION_DAYS:-}
      FAULTWATCH_CACHE_MB: ${FAULTWATCH_CACHE_MB:-}
      FAULTWATCH_TRAINERS: ${FAULTWATCH_TRAINERS:-}
      FAULTWATCH_TRAINING_TIMEOUT: ${FAULTWATCH_TRAINING_TIMEOUT:-}
      FAULTWATCH_DASK_SCHEDULER: ${FAULTWATCH_DASK_SCHEDULER:-}
      FAULTWATCH_LINE_ASSET_TAG: ${FAULTWATCH_LINE_ASSET_TAG:-}
      FAULTWATCH_LINE_DROP: ${FAULTWATCH_LINE_DROP:-}
      FAULTWATCH_MQTT_URL: ${FAULTWATCH_MQTT_URL:-}
      FAULTWATCH_MQTT_TOPICS: ${FAULTWATCH_MQTT_TOPICS:-}
      FAULTWATCH_MQTT_GROUP: ${FAULTWATCH_MQTT_GROUP:-}
      FAULTWATCH_MQTT_CA_FILE: ${FAULTWATCH_MQTT_CA_FILE:-}
      # A container's host name changes, and the broker must know us again.
      FAULTWATCH_MQTT_CLIENT_ID: ${FAULTWATCH_MQTT_CLIENT_ID:-faultwatch}
    stop_grace_period: 30s
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: faultwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a database password}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=faultwatch]
      interval: 5s
      retries: 20

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:9090:9090"
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    secrets:
      - metrics_token

secrets:
  metrics_token:
    environment: FAULTWATCH_METRICS_TOKEN

volumes:
  postgres:
  prometheus:
