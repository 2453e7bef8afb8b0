{{- with .Values.defaultCredential }}
apiVersion: aks-operator.io/v1alpha1
kind: AksCredential
metadata:
  name: default
  labels:
    {{- include "aks-operator.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    {{- if not ($.Capabilities.APIVersions.Has "aks-operator.io/v1alpha1/AksCredential") }}
    {{- /*
    Helm refuses an object whose CRD comes in the same release, so the first install creates this one in a hook.
    The ownership annotations let the next upgrade take it over as an ordinary object.
    */}}
    helm.sh/hook: post-install,post-upgrade
    meta.helm.sh/release-name: {{ $.Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ $.Release.Namespace | quote }}
    {{- end }}
spec:
  {{- toYaml . | nindent 2 }}
{{- end }}
