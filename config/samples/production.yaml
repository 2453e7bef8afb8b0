# A private cluster in three zones, with Cilium, Entra ID sign-in and workload identity.
# The subnet and the identity must exist, and the identity needs Network Contributor on the virtual network.
apiVersion: aks-operator.io/v1alpha1
kind: AksCluster
metadata:
  name: production
spec:
  subscriptionId: 00000000-0000-0000-0000-000000000000
  resourceGroup: rg-aks
  # Anything that drains or reimages nodes waits for a person, here and in the pools.
  requireApprovalFor: Disruptive
  exports:
    configMap:
      name: production-outputs
  location: westeurope
  tags:
    environment: production
  sku:
    name: Base
    tier: Standard
  identity:
    type: UserAssigned
    userAssignedIdentities:
      /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/rg-aks/providers/Microsoft.ManagedIdentity/userAssignedIdentities/production: {}
  properties:
    dnsPrefix: production
    kubernetesVersion: "1.34" # quoted, or YAML reads 1.30 as 1.3
    autoUpgradeProfile:
      nodeOSUpgradeChannel: NodeImage
    apiServerAccessProfile:
      enablePrivateCluster: true
    aadProfile:
      managed: true
      enableAzureRBAC: true
    disableLocalAccounts: true
    oidcIssuerProfile:
      enabled: true
    securityProfile:
      workloadIdentity:
        enabled: true
    networkProfile:
      networkPlugin: azure
      networkPluginMode: overlay
      networkDataplane: cilium
      networkPolicy: cilium
      podCidr: 192.168.0.0/16
      serviceCidr: 172.16.0.0/16
      dnsServiceIP: 172.16.0.10
    addonProfiles:
      azurepolicy:
        enabled: true
      azureKeyvaultSecretsProvider:
        enabled: true
        config:
          enableSecretRotation: "true"
---
apiVersion: aks-operator.io/v1alpha1
kind: AksNodePool
metadata:
  name: production-system
spec:
  clusterRef:
    name: production
  azureName: system
  properties:
    mode: System
    vmSize: Standard_D4s_v5
    osSKU: AzureLinux
    count: 3
    availabilityZones: ["1", "2", "3"]
    vnetSubnetID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/rg-network/providers/Microsoft.Network/virtualNetworks/production/subnets/nodes
    nodeTaints:
      - CriticalAddonsOnly=true:NoSchedule
---
apiVersion: aks-operator.io/v1alpha1
kind: AksNodePool
metadata:
  name: production-apps
spec:
  clusterRef:
    name: production
  azureName: apps
  properties:
    mode: User
    vmSize: Standard_D8s_v5
    osSKU: AzureLinux
    enableAutoScaling: true
    count: 3 # only the starting size; the autoscaler owns it from then on
    minCount: 3
    maxCount: 12
    availabilityZones: ["1", "2", "3"]
    vnetSubnetID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/rg-network/providers/Microsoft.Network/virtualNetworks/production/subnets/nodes
    upgradeSettings:
      maxSurge: 33%
---
# When Azure may replace node images.
apiVersion: aks-operator.io/v1alpha1
kind: AksMaintenanceConfiguration
metadata:
  name: production-node-os
spec:
  clusterRef:
    name: production
  azureName: aksManagedNodeOSUpgradeSchedule
  properties:
    maintenanceWindow:
      schedule:
        weekly:
          intervalWeeks: 1
          dayOfWeek: Sunday
      startTime: "02:00"
      durationHours: 4
      utcOffset: "+01:00"
