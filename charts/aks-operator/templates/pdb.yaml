{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "aks-operator.metadata" . | nindent 2 }}
spec:
  # Not minAvailable: a single replica must not block the drain of its own node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "aks-operator.selectorLabels" . | nindent 6 }}
{{- end }}
