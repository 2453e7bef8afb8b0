# Run with `promtool test rules`. Each case lists every alert that fires, so the others are shown to be quiet.
rule_files: [../files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy install with a standby
    interval: 1m
    input_series:
      - {series: 'aks_operator_leader{job="aks-operator", pod="a"}', values: 1x120}
      - {series: 'aks_operator_leader{job="aks-operator", pod="b"}', values: 0x120}
      - {series: 'aks_operator_last_sweep_timestamp_seconds{job="aks-operator", pod="a"}', values: 0+60x120}
      - {series: 'aks_operator_last_sweep_timestamp_seconds{job="aks-operator", pod="b"}', values: 0x120}
      - {series: 'aks_operator_objects{job="aks-operator", kind="AksCluster", state="Ready", reason="Synced"}', values: 9x120}
      - {series: 'aks_operator_objects{job="aks-operator", kind="AksCluster", state="Stalled", reason="Invalid"}', values: 0x109 1x10}
      - {series: 'aks_operator_drifted_objects{job="aks-operator", kind="AksCluster"}', values: 0x120}
      - {series: 'aks_operator_oldest_operation_age_seconds{job="aks-operator"}', values: 0+60x120}
      - {series: 'aks_operator_arm_requests_total{job="aks-operator", code="200"}', values: 0+10x120}
      - {series: 'aks_operator_arm_requests_total{job="aks-operator", code="404"}', values: 0+10x120}
      - {series: 'aks_operator_arm_requests_total{job="aks-operator", code="500"}', values: 0+1x120}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples: []

  - name: only a standby
    interval: 1m
    input_series:
      - {series: 'aks_operator_leader{job="aks-operator"}', values: 0x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="AksOperatorHasNoLeader"}', value: 1}]

  - name: waiting for approval is not a stall
    interval: 1m
    input_series:
      - {series: 'aks_operator_leader{job="aks-operator"}', values: 1x120}
      - {series: 'aks_operator_objects{job="aks-operator", kind="AksNodePool", state="Stalled", reason="ApprovalRequired"}', values: 2x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - expr: *firing
        eval_time: 2h
        exp_samples: [{labels: '{alertname="AksApprovalWaiting"}', value: 1}]

  - name: everything else at once
    interval: 1m
    input_series:
      - {series: 'aks_operator_leader{job="aks-operator"}', values: 1x120}
      - {series: 'aks_operator_last_sweep_timestamp_seconds{job="aks-operator"}', values: 60x120}
      - {series: 'aks_operator_objects{job="aks-operator", kind="AksCluster", state="Stalled", reason="Forbidden"}', values: 3x120}
      - {series: 'aks_operator_drifted_objects{job="aks-operator", kind="AksCluster"}', values: 1x120}
      - {series: 'aks_operator_oldest_operation_age_seconds{job="aks-operator"}', values: 10000+60x120}
      - {series: 'aks_operator_arm_requests_total{job="aks-operator", code="429"}', values: 0+1x120}
      - {series: 'aks_operator_arm_requests_total{job="aks-operator", code="503"}', values: 0+5x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="AksOperatorIsNotSweeping"}', value: 1}
          - {labels: '{alertname="AksObjectsStalled"}', value: 1}
          - {labels: '{alertname="AksObjectsDrifted"}', value: 1}
          - {labels: '{alertname="AksOperationIsSlow"}', value: 1}
          - {labels: '{alertname="AksOperatorIsThrottled"}', value: 1}
          - {labels: '{alertname="AksOperatorRequestsFail"}', value: 1}
    alert_rule_test:
      - alertname: AksObjectsStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: aks-operator, kind: AksCluster, reason: Forbidden}
            exp_annotations:
              summary: "3 AksCluster stalled with Forbidden. See: kubectl get aks --all-namespaces"
