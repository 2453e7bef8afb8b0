# Two pools that scale to zero: Spot nodes for work that can be interrupted, and GPU nodes.
apiVersion: aks-operator.io/v1alpha1
kind: AksCluster
metadata:
  name: batch
spec:
  subscriptionId: 00000000-0000-0000-0000-000000000000
  resourceGroup: rg-aks
  location: westeurope
  identity:
    type: SystemAssigned
  properties:
    dnsPrefix: batch
---
apiVersion: aks-operator.io/v1alpha1
kind: AksNodePool
metadata:
  name: batch-system
spec:
  clusterRef:
    name: batch
  azureName: system
  properties:
    mode: System
    vmSize: Standard_D4s_v5
    count: 2
---
# Azure taints Spot nodes with kubernetes.azure.com/scalesetpriority=spot:NoSchedule.
apiVersion: aks-operator.io/v1alpha1
kind: AksNodePool
metadata:
  name: batch-spot
spec:
  clusterRef:
    name: batch
  azureName: spot
  properties:
    mode: User
    vmSize: Standard_D8s_v5
    scaleSetPriority: Spot
    scaleSetEvictionPolicy: Delete
    spotMaxPrice: -1 # up to the on-demand price
    enableAutoScaling: true
    count: 0
    minCount: 0
    maxCount: 20
---
apiVersion: aks-operator.io/v1alpha1
kind: AksNodePool
metadata:
  name: batch-gpu
spec:
  clusterRef:
    name: batch
  azureName: gpu
  properties:
    mode: User
    vmSize: Standard_NC4as_T4_v3
    gpuProfile:
      driver: Install
    enableAutoScaling: true
    count: 0
    minCount: 0
    maxCount: 4
    nodeTaints:
      - sku=gpu:NoSchedule
