image:
  # No image is published yet: build one and name it here (docs/install.md).
  repository: aks-operator
  # Default: the chart's appVersion.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The name of the Deployment, its ServiceAccount, its Lease and its roles. Default: from the release's name.
fullnameOverride: ""

crds:
  # The CRDs upgrade with the chart and stay on uninstall. Of several installs, only one sets this.
  install: true

# The spec of the AksCredential named `default`, which is created once it names an identity:
#   workloadIdentity: {tenantId: ..., clientId: ...}
#   allowedNamespaces: [platform]
#   allowedScopes: [/subscriptions/ID/resourceGroups/GROUP]
defaultCredential: {}

workloadIdentity:
  # Mount a service account token for Entra ID to exchange. Azure's injecting webhook is not needed.
  enabled: true
  audience: api://AzureADTokenExchange

# Watch only these namespaces, with a Role in each and no cluster-wide access to Secrets. Empty: all of them.
watchNamespaces: []
# Manage only the AksClusters that match this label selector. Pools and other children follow their cluster.
selector: ""
# Part of the owner tag on each cluster. Give every management cluster its own, and keep it when you rebuild one.
instance: default

# Empty values leave the operator's defaults (docs/reference/flags.md).
operator:
  logFormat: json
  logLevel: info
  apiVersion: ""
  previewApiVersion: ""
  sweepInterval: ""
  childSweepInterval: ""
  pollInterval: ""
  retryDelay: ""
  leaseDuration: ""
  maxConcurrentRolls: ""
  rateLimitFactor: ""

# Probes and metrics. Use "[::]" on an IPv6 cluster.
listenAddress: 0.0.0.0
port: 8080

# One replica leads; the others stand by.
replicas: 2
podDisruptionBudget:
  enabled: true

# Enough for 1,000 clusters; docs/performance.md has the figures.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 512Mi

rbac:
  # Let the operator write the Secrets and ConfigMaps of `spec.exports`.
  exports: true
  # Create the ClusterRoles NAME-view and NAME-edit.
  userRoles: true
  # Fold them into Kubernetes' own view, edit and admin roles.
  aggregateUserRoles: true

serviceAccount:
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Default: prefer to keep the replicas on different nodes.
affinity: {}
topologySpreadConstraints: []
# For a proxy (HTTPS_PROXY, NO_PROXY) or a private CA (SSL_CERT_FILE and a volume).
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

networkPolicy:
  enabled: false
  # The peers that may read metrics. Empty: any.
  metricsFrom: []
  # Beyond DNS and TCP 443 and 6443. A managed identity or a proxy needs a rule here.
  extraEgress: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

grafanaDashboard:
  # A ConfigMap for Grafana's dashboard sidecar.
  enabled: false
  labels:
    grafana_dashboard: "1"
