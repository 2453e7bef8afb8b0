# Applies a folder of AksClusters and their pools, and is Ready when Azure has finished.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: clusters
  namespace: platform
spec:
  sourceRef:
    kind: GitRepository
    name: flux-system
    namespace: flux-system
  path: ./clusters
  targetNamespace: platform
  interval: 10m
  # Pruning an object leaves its cluster running, unless it says `deletionPolicy: Delete`.
  prune: true
  # Flux reads Ready, Reconciling and Stalled as they are; no custom health check is needed.
  wait: true
  timeout: 30m
