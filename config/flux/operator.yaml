# Installs the operator from a copy of this repository.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: aks-operator
  namespace: flux-system
spec:
  url: https://git.example.com/platform/aks-operator
  ref:
    branch: main
  interval: 1h
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: aks-operator
  namespace: flux-system
spec:
  interval: 1h
  releaseName: aks-operator
  targetNamespace: aks-operator-system
  install:
    createNamespace: true
  chart:
    spec:
      chart: charts/aks-operator
      sourceRef:
        kind: GitRepository
        name: aks-operator
  values:
    image:
      repository: registry.example.com/aks-operator
    defaultCredential:
      workloadIdentity:
        tenantId: 00000000-0000-0000-0000-000000000000
        clientId: 00000000-0000-0000-0000-000000000000
      allowedNamespaces: [platform]
      allowedScopes: [/subscriptions/00000000-0000-0000-0000-000000000000]
