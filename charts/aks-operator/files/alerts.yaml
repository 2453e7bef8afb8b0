groups:
  - name: aks-operator
    rules:
      - alert: AksOperatorHasNoLeader
        expr: absent(aks_operator_leader{job="aks-operator"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so no change reaches Azure. Running clusters are not affected.
      - alert: AksOperatorIsNotSweeping
        expr: |
          time() - aks_operator_last_sweep_timestamp_seconds{job="aks-operator"} > 1800
          and aks_operator_leader{job="aks-operator"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The leader has not finished reading Azure for 30 minutes, so drift goes unnoticed.
      - alert: AksObjectsStalled
        expr: sum by (job, namespace, kind, reason) (aks_operator_objects{job="aks-operator", state="Stalled", reason!="ApprovalRequired"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} stalled with {{ $labels.reason }}. See: kubectl get aks --all-namespaces"
      - alert: AksApprovalWaiting
        expr: sum by (job, namespace, kind) (aks_operator_objects{job="aks-operator", state="Stalled", reason="ApprovalRequired"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} waited an hour for approval. Approve or revert the change."
      - alert: AksObjectsDrifted
        expr: sum by (job, namespace, kind) (aks_operator_drifted_objects{job="aks-operator"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} differed from Azure for an hour."
      - alert: AksOperationIsSlow
        expr: max by (job, namespace) (aks_operator_oldest_operation_age_seconds{job="aks-operator"}) > 4 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An Azure operation has run for over four hours. A PodDisruptionBudget may be blocking a drain.
      - alert: AksOperatorIsThrottled
        expr: sum by (job, namespace) (rate(aks_operator_arm_requests_total{job="aks-operator", code="429"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Azure has throttled the operator for 30 minutes. Other clients may share its subscription's quota.
      - alert: AksOperatorRequestsFail
        expr: |
          sum by (job, namespace) (rate(aks_operator_arm_requests_total{job="aks-operator", code!~"2..|404|409|412|429"}[10m]))
          / sum by (job, namespace) (rate(aks_operator_arm_requests_total{job="aks-operator"}[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the requests to Azure fail. The operator's log has the errors.
