global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: faultwatch
    authorization:
      credentials_file: /run/secrets/metrics_token
    static_configs:
      - targets: [faultwatch:8000]
