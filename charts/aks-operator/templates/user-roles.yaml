{{- /* Neither role reaches AksCredentials or status: the first grant Azure access, the second records what has run. */}}
{{- if .Values.rbac.userRoles }}
{{- $roles := dict
  "view" (dict "verbs" (list "get" "list" "watch") "into" (list "view"))
  "edit" (dict "verbs" (list "get" "list" "watch" "create" "update" "patch" "delete" "deletecollection") "into" (list "edit" "admin"))
}}
{{- range $suffix, $role := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "aks-operator.name" $ }}-{{ $suffix }}
  labels:
    {{- include "aks-operator.labels" $ | nindent 4 }}
    {{- if $.Values.rbac.aggregateUserRoles }}
    {{- range $role.into }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
    {{- end }}
rules:
  - apiGroups: [aks-operator.io]
    resources:
      {{- include "aks-operator.resources" "" | trim | nindent 6 }}
      - aksnodepools/scale
    verbs: [{{ join ", " $role.verbs }}]
{{- end }}
{{- end }}
