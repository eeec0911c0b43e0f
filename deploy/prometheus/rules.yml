# For a scrape job named `tripmark`. docs/runbook.md says what to do for each kind of incident.
groups:
  - name: tripmark
    rules:
      - alert: TripmarkTampering
        expr: tripmark_incident{kind=~"fail|challenge-wrong|signature|replay|reset|enrollment"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }}: {{ $labels.kind }}"
      - alert: TripmarkCannotTell
        expr: tripmark_incident{kind!~"fail|challenge-wrong|signature|replay|reset|enrollment"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }}: {{ $labels.kind }}"
      - alert: TripmarkMonitorDown
        expr: up{job="tripmark"} == 0 or absent(up{job="tripmark"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The monitor cannot be scraped, so nothing is known of its fleet"
      - alert: TripmarkMonitorTrouble
        expr: tripmark_monitor_trouble == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A part of the monitor does not work: {{ $labels.part }}"
      - alert: TripmarkEventsWaiting
        expr: min_over_time(tripmark_events_waiting[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events are not reaching the sink {{ $labels.sink }}"
      - alert: TripmarkUnknownDevices
        expr: tripmark_devices{condition="unknown"} > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} devices report that are not in the fleet"
      - alert: TripmarkMessagesDropped
        expr: increase(tripmark_messages_total{outcome=~"oversized|malformed|flood|revoked"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages are dropped as {{ $labels.outcome }}"
