# The monitor has already debounced its verdicts, so the machine alerts have no `for`.
# They look back five minutes and drop `instance`: a missed scrape or a restart must not
# resolve an alert and then fire it again.
groups:
  - name: brinell-machines
    rules:
      - alert: MachineAlarm
        # An open incident bridges the lulls of a fault that comes and goes, and a stop.
        expr: >-
          max by (line, machine) (last_over_time(brinell_alarm[5m])) == 1
          or max by (line, machine) (last_over_time(brinell_incident_level[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.machine }} on {{ $labels.line }} is outside normal running"

      - alert: MachineWorsening
        expr: max by (line, machine) (last_over_time(brinell_incident_level[5m])) > 1
        labels:
          severity: critical
        annotations:
          summary: "The incident of {{ $labels.machine }} on {{ $labels.line }} has got worse"

      - alert: SensorFault
        expr: max by (line, machine, channel) (last_over_time(brinell_sensor_fault[5m])) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Channel {{ $labels.channel }} of {{ $labels.machine }} cannot be trusted"

      - alert: MachineSilent
        expr: max by (line, machine) (last_over_time(brinell_silent[5m])) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "No fresh data from {{ $labels.machine }} on {{ $labels.line }}"

  - name: brinell-pipeline
    rules:
      - alert: MonitorDown
        expr: up{job="brinell"} == 0 or absent(up{job="brinell"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A Brinell monitor cannot be scraped, so its machines are unwatched"

      - alert: MonitorBehind
        expr: min_over_time(brinell_lag_messages[5m]) > 1000 and deriv(brinell_lag_messages[5m]) >= 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The monitor of {{ $labels.line }} is not catching up"

      - alert: MessagesRejected
        expr: sum by (line, reason) (increase(brinell_rejected_messages_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Line {{ $labels.line }} is setting messages aside ({{ $labels.reason }})"

      - alert: MessagesLost
        expr: sum by (line, machine) (increase(brinell_events_total{kind="messages_lost"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Messages of {{ $labels.machine }} on {{ $labels.line }} never arrived"
