# Adds the health check to argocd-cm. List this folder under `components` in the kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    options:
      disableNameSuffixHash: true
    files:
      - resource.customizations.health.aks-operator.io_AksCluster=health.lua
      - resource.customizations.health.aks-operator.io_AksNodePool=health.lua
      - resource.customizations.health.aks-operator.io_AksMaintenanceConfiguration=health.lua
      - resource.customizations.health.aks-operator.io_AksTrustedAccessRoleBinding=health.lua
      - resource.customizations.health.aks-operator.io_AksManagedNamespace=health.lua
      - resource.customizations.health.aks-operator.io_AksExtension=health.lua
      - resource.customizations.health.aks-operator.io_AksCredential=health.lua
