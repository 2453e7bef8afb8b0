# The least that makes a cluster. Everything left out is Azure's to choose.
apiVersion: aks-operator.io/v1alpha1
kind: AksCluster
metadata:
  name: minimal
spec:
  subscriptionId: 00000000-0000-0000-0000-000000000000
  resourceGroup: rg-aks # must exist
  location: westeurope
  identity:
    type: SystemAssigned
  properties:
    dnsPrefix: minimal
---
apiVersion: aks-operator.io/v1alpha1
kind: AksNodePool
metadata:
  name: minimal-system
spec:
  clusterRef:
    name: minimal
  azureName: system
  properties:
    mode: System
    vmSize: Standard_D4s_v5
    count: 2
