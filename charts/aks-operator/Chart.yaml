apiVersion: v2
name: aks-operator
description: Run Azure Kubernetes Service declaratively, with a plan you can trust
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [azure, aks, operator, gitops]
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
