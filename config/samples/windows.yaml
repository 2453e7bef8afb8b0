# A cluster with Windows nodes. The administrator's password comes from a Secret in the same namespace:
#   kubectl create secret generic windows-admin --from-literal=password="Aa1-$(openssl rand -hex 12)"
apiVersion: aks-operator.io/v1alpha1
kind: AksCluster
metadata:
  name: windows
spec:
  subscriptionId: 00000000-0000-0000-0000-000000000000
  resourceGroup: rg-aks
  secrets:
    windowsAdminPassword:
      name: windows-admin
      key: password
  location: westeurope
  identity:
    type: SystemAssigned
  properties:
    dnsPrefix: windows
    windowsProfile:
      adminUsername: azureuser
    networkProfile:
      networkPlugin: azure
      networkPluginMode: overlay
---
apiVersion: aks-operator.io/v1alpha1
kind: AksNodePool
metadata:
  name: windows-system
spec:
  clusterRef:
    name: windows
  azureName: system
  properties:
    mode: System
    vmSize: Standard_D4s_v5
    count: 2
---
apiVersion: aks-operator.io/v1alpha1
kind: AksNodePool
metadata:
  name: windows-win
spec:
  clusterRef:
    name: windows
  azureName: win # at most six characters for a Windows pool
  properties:
    mode: User
    vmSize: Standard_D4s_v5
    osType: Windows
    osSKU: Windows2022
    count: 2
