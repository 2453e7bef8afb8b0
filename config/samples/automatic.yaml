# AKS Automatic. Azure hosts the system pods and makes nodes as workloads need them, so there is no AksNodePool.
apiVersion: aks-operator.io/v1alpha1
kind: AksCluster
metadata:
  name: automatic
spec:
  subscriptionId: 00000000-0000-0000-0000-000000000000
  resourceGroup: rg-aks
  location: westeurope
  sku:
    name: Automatic
    tier: Standard
  identity:
    type: SystemAssigned
  properties:
    dnsPrefix: automatic
    hostedSystemProfile:
      enabled: true
