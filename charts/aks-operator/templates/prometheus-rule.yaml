{{- if .Values.prometheusRule.enabled }}
{{- $install := printf "job=%q, namespace=%q" (include "aks-operator.name" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "aks-operator.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job="aks-operator"` $install | nindent 2 }}
{{- end }}
