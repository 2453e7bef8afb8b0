{{- define "aks-operator.name" -}}
{{- $fromRelease := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- .Values.fullnameOverride | default $fromRelease | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "aks-operator.selectorLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "aks-operator.labels" -}}
{{ include "aks-operator.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's namespace. It ends with the labels, so that a caller can add more. */}}
{{- define "aks-operator.metadata" -}}
name: {{ include "aks-operator.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "aks-operator.labels" . | nindent 2 }}
{{- end }}

{{/* The namespaced kinds, as a list of RBAC resources. The argument is a subresource, or "". */}}
{{- define "aks-operator.resources" -}}
{{- range list "aksclusters" "aksnodepools" "aksmaintenanceconfigurations" "akstrustedaccessrolebindings" "aksmanagednamespaces" "aksextensions" }}
- {{ . }}{{ $ }}
{{- end }}
{{- end }}

{{/* A role and its binding to the operator. Takes root, suffix, rules and a namespace ("" for the whole cluster). */}}
{{- define "aks-operator.grant" -}}
{{- $name := include "aks-operator.name" .root }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" (printf "%s-%s" $name .suffix) "labels" (include "aks-operator.labels" .root | fromYaml) }}
{{- if .namespace }}{{ $_ := set $metadata "namespace" .namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
