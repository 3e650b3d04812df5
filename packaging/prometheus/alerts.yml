# Example alerts for a job named halfway. Change the thresholds to suit your traffic.
groups:
  - name: halfway
    rules:
      - alert: HalfwayNodeDown
        expr: up{job="halfway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The node {{ $labels.instance }} does not answer."
      - alert: HalfwayListenersLost
        expr: sum by (namespace) (halfway_relay_listeners) < 0.9 * sum by (namespace) (halfway_relay_listeners offset 1h)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }} has lost a tenth of its listeners; the console shows which."
      - alert: HalfwayMessagesWaiting
        expr: halfway_entity_oldest_message_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited over ten minutes in {{ $labels.namespace }}/{{ $labels.path }}."
      - alert: HalfwayEntityNearlyFull
        expr: halfway_entity_bytes / halfway_entity_size_limit_bytes > 0.8
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.path }} will soon refuse sends."
      - alert: HalfwayDeadLettersGrowing
        expr: delta(halfway_namespace_messages{state="dead_letter"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages are being dead-lettered in {{ $labels.namespace }}."
      - alert: HalfwayGroupFallingBehind
        expr: sum by (namespace, path, group) (halfway_hub_lag_events) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is far behind on {{ $labels.namespace }}/{{ $labels.path }}."
      - alert: HalfwayManyRefusals
        expr: sum by (instance) (rate(halfway_refusals_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing callers; the audit log says whom."
      - alert: HalfwayAuditLogFailing
        expr: increase(halfway_audit_lost_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log."
      - alert: HalfwayFewDescriptorsLeft
        expr: process_open_fds{job="halfway"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit of open files."
