apiVersion: 1
providers:
  - name: Brinell
    folder: Brinell
    type: file
    options:
      path: /etc/grafana/dashboards
