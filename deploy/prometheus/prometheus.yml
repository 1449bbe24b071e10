global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # One target for each line: 9810, 9811 and so on. Gateways begin at 9910.
  - job_name: brinell
    static_configs:
      - targets: ["127.0.0.1:9810"]
