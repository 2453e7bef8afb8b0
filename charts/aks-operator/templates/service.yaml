apiVersion: v1
kind: Service
metadata:
  {{- include "aks-operator.metadata" . | nindent 2 }}
spec:
  # Only for finding the replicas to scrape.
  clusterIP: None
  selector:
    {{- include "aks-operator.selectorLabels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.port }}
      targetPort: http
