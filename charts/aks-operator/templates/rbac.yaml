{{- define "aks-operator.credentialRules" -}}
- apiGroups: [aks-operator.io]
  resources: [akscredentials]
  verbs: [get, list, watch]
{{- end }}

{{- define "aks-operator.ownNamespaceRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update, patch]
# Client secrets of AksCredentials, the key that hashes secrets, and the bodies saved during a replacement.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update, delete]
{{- end }}

{{- define "aks-operator.watchedNamespaceRules" -}}
# Patch is for finalizers: the operator never writes to spec.
- apiGroups: [aks-operator.io]
  resources:
    {{- include "aks-operator.resources" "" | trim | nindent 4 }}
  verbs: [get, list, watch, patch]
- apiGroups: [aks-operator.io]
  resources:
    {{- include "aks-operator.resources" "/status" | trim | nindent 4 }}
    {{- include "aks-operator.resources" "/finalizers" | trim | nindent 4 }}
  verbs: [update]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
{{- if .Values.rbac.exports }}
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, create, update, delete]
{{- end }}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "aks-operator.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- include "aks-operator.grant" (dict "root" . "suffix" "credentials" "namespace" "" "rules" (include "aks-operator.credentialRules" .)) }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "aks-operator.grant" (dict "root" $ "suffix" "controller" "namespace" . "rules" (include "aks-operator.watchedNamespaceRules" $)) }}
{{- end }}
{{- include "aks-operator.grant" (dict "root" . "suffix" "state" "namespace" .Release.Namespace "rules" (include "aks-operator.ownNamespaceRules" .)) }}
