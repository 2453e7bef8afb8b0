# Deploys into a cluster once it is Ready. The AksCluster needs:
#   exports:
#     kubeconfig: {name: prod-kubeconfig, role: Admin}
#     configMap: {name: prod-outputs}
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: prod-workloads
  namespace: platform
spec:
  dependsOn:
    - name: clusters
  sourceRef:
    kind: GitRepository
    name: flux-system
    namespace: flux-system
  path: ./workloads/prod
  interval: 10m
  prune: true
  kubeConfig:
    secretRef:
      name: prod-kubeconfig
  postBuild:
    substituteFrom:
      - kind: ConfigMap
        name: prod-outputs
