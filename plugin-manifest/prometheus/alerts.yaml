# Prometheus rules for the metrics of `kubectl kubeletcfg diff -o prometheus` and `audit -o prometheus`, run at least daily.
groups:
  - name: kubeletcfg
    rules:
      - alert: KubeletConfigDrifted
        expr: kubeletcfg_nodes{status="drift_detected"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} kubelets of {{ $labels.context }} differ from their references"
          description: "See how with: kubectl kubeletcfg diff"
      - alert: KubeletWouldFail
        expr: count by (context, when) (kubeletcfg_node_hazards{fatal="true"} > 0)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} kubelets of {{ $labels.context }} would fail at their next {{ $labels.when }}"
          description: "See why with: kubectl kubeletcfg diff"
      - alert: KubeletConfigNotKnown
        expr: kubeletcfg_nodes{status=~"unknown|skipped"} > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} nodes of {{ $labels.context }} are {{ $labels.status }}"
          description: "See why with: kubectl kubeletcfg diff"
      - alert: KubeletConfigChangeUnfinished
        expr: kubeletcfg_node_unfinished > 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "A change to the kubelet of {{ $labels.node }} was never finished"
          description: "Find out what it left with: kubectl kubeletcfg resume {{ $labels.node }}"
      - alert: KubeletConfigQuarantined
        expr: kubeletcfg_quarantined_values > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} values failed in {{ $labels.context }}, and apply refuses them"
          description: "List them with: kubectl kubeletcfg status"
      - alert: KubeletConfigNotChecked
        expr: time() - kubeletcfg_last_check_timestamp_seconds > 26 * 3600 or absent(kubeletcfg_last_check_timestamp_seconds)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Kubelet configuration has not been checked for more than a day"
          description: "Look at the job that runs: kubectl kubeletcfg diff -o prometheus"
  # Remove the group above if you do not run diff, and this one if you do not run audit.
  - name: kubeletcfg-audit
    rules:
      - alert: KubeletAuditFinding
        expr: count by (context, code) (kubeletcfg_audit_finding{severity=~"fatal|harmful"})
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} kubelets of {{ $labels.context }} have the finding {{ $labels.code }}"
          description: "See the fix with: kubectl kubeletcfg audit"
      - alert: KubeletAuditIncomplete
        expr: sum by (context) (kubeletcfg_audit_node_unread + kubeletcfg_audit_node_unmeasured) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} kubelets of {{ $labels.context }} could not be read or measured by audit"
          description: "See why with: kubectl kubeletcfg audit"
      - alert: KubeletAuditStale
        expr: time() - kubeletcfg_audit_timestamp_seconds > 26 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The kubelets of {{ $labels.context }} have not been audited for more than a day"
          description: "Look at the job that runs: kubectl kubeletcfg audit -o prometheus"
