rule_files:
  - rules.yml

tests:
  - name: an alarm outlasts missed scrapes and a lull, and then resolves
    interval: 1m
    input_series:
      - series: brinell_alarm{line="a", machine="pump", instance="x"}
        values: 0 0 1 stale _ 1 0 0 0 0
      - series: brinell_incident_level{line="a", machine="pump", instance="x"}
        values: 0 0 1 stale _ 1 1 1 0 0
      - series: brinell_alarm{line="a", machine="fan", instance="x"}
        values: 0x9
    alert_rule_test:
      - { alertname: MachineAlarm, eval_time: 1m, exp_alerts: [] }
      - alertname: MachineAlarm
        eval_time: 4m
        exp_alerts: &alarm
          - exp_labels: { line: a, machine: pump, severity: warning }
            exp_annotations: { summary: pump on a is outside normal running }
      - { alertname: MachineAlarm, eval_time: 7m, exp_alerts: *alarm }
      - { alertname: MachineAlarm, eval_time: 9m, exp_alerts: [] }

  - name: trouble with a machine's data
    interval: 1m
    input_series:
      - series: brinell_incident_level{line="a", machine="pump"}
        values: 1 1 2x8
      - series: brinell_sensor_fault{line="a", machine="pump", channel="x"}
        values: 0 1x9
      - series: brinell_silent{line="a", machine="fan"}
        values: 0 1x9
      - series: brinell_events_total{line="a", machine="fan", kind="messages_lost"}
        values: 0 0 1x8
    alert_rule_test:
      - { alertname: MachineWorsening, eval_time: 1m, exp_alerts: [] }
      - alertname: MachineWorsening
        eval_time: 2m
        exp_alerts:
          - exp_labels: { line: a, machine: pump, severity: critical }
            exp_annotations: { summary: The incident of pump on a has got worse }
      - alertname: SensorFault
        eval_time: 2m
        exp_alerts:
          - exp_labels: { line: a, machine: pump, channel: x, severity: warning }
            exp_annotations: { summary: Channel x of pump cannot be trusted }
      - { alertname: MachineSilent, eval_time: 2m, exp_alerts: [] }
      - alertname: MachineSilent
        eval_time: 3m
        exp_alerts:
          - exp_labels: { line: a, machine: fan, severity: warning }
            exp_annotations: { summary: No fresh data from fan on a }
      - alertname: MessagesLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: { line: a, machine: fan, severity: warning }
            exp_annotations: { summary: Messages of fan on a never arrived }

  - name: trouble with a monitor
    interval: 1m
    input_series:
      - series: up{job="brinell", instance="x"}
        values: 1 0x14
      - series: brinell_lag_messages{line="falling-behind"}
        values: 2000+100x15
      - series: brinell_lag_messages{line="catching-up"}
        values: 9000-100x15
      - series: brinell_rejected_messages_total{line="a", reason="layout"}
        values: 0+1x15
    alert_rule_test:
      - alertname: MonitorDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: brinell, instance: x, severity: critical }
            exp_annotations: { summary: "A Brinell monitor cannot be scraped, so its machines are unwatched" }
      - alertname: MonitorBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: { line: falling-behind, severity: warning }
            exp_annotations: { summary: The monitor of falling-behind is not catching up }
      - alertname: MessagesRejected
        eval_time: 2m
        exp_alerts:
          - exp_labels: { line: a, reason: layout, severity: warning }
            exp_annotations: { summary: Line a is setting messages aside (layout) }
