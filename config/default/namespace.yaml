apiVersion: v1
kind: Namespace
metadata:
  name: aks-operator-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
