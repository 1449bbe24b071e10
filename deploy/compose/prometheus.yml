global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - /etc/brinell/rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: brinell
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["monitor:9810"]
  - job_name: brinell-gateway
    static_configs:
      - targets: ["gateway:9910"]
