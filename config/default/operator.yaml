# Generated from charts/aks-operator by `make generate`.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aks-operator
  namespace: "aks-operator-system"
  labels:
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/instance: "aks-operator"
    app.kubernetes.io/version: "0.1.0"
spec:
  # Not minAvailable: a single replica must not block the drain of its own node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: aks-operator
      app.kubernetes.io/instance: "aks-operator"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aks-operator
  namespace: "aks-operator-system"
  labels:
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/instance: "aks-operator"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: aks-operator
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/version: 0.1.0
  name: aks-operator-credentials
rules:
  - apiGroups: [aks-operator.io]
    resources: [akscredentials]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: aks-operator
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/version: 0.1.0
  name: aks-operator-controller
rules:
  # Patch is for finalizers: the operator never writes to spec.
  - apiGroups: [aks-operator.io]
    resources:
      - aksclusters
      - aksnodepools
      - aksmaintenanceconfigurations
      - akstrustedaccessrolebindings
      - aksmanagednamespaces
      - aksextensions
    verbs: [get, list, watch, patch]
  - apiGroups: [aks-operator.io]
    resources:
      - aksclusters/status
      - aksnodepools/status
      - aksmaintenanceconfigurations/status
      - akstrustedaccessrolebindings/status
      - aksmanagednamespaces/status
      - aksextensions/status
      - aksclusters/finalizers
      - aksnodepools/finalizers
      - aksmaintenanceconfigurations/finalizers
      - akstrustedaccessrolebindings/finalizers
      - aksmanagednamespaces/finalizers
      - aksextensions/finalizers
    verbs: [update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aks-operator-edit
  labels:
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/instance: "aks-operator"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [aks-operator.io]
    resources:
      - aksclusters
      - aksnodepools
      - aksmaintenanceconfigurations
      - akstrustedaccessrolebindings
      - aksmanagednamespaces
      - aksextensions
      - aksnodepools/scale
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aks-operator-view
  labels:
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/instance: "aks-operator"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [aks-operator.io]
    resources:
      - aksclusters
      - aksnodepools
      - aksmaintenanceconfigurations
      - akstrustedaccessrolebindings
      - aksmanagednamespaces
      - aksextensions
      - aksnodepools/scale
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: aks-operator
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/version: 0.1.0
  name: aks-operator-credentials
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: aks-operator-credentials
subjects:
  - kind: ServiceAccount
    name: aks-operator
    namespace: "aks-operator-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: aks-operator
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/version: 0.1.0
  name: aks-operator-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: aks-operator-controller
subjects:
  - kind: ServiceAccount
    name: aks-operator
    namespace: "aks-operator-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: aks-operator
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/version: 0.1.0
  name: aks-operator-state
  namespace: aks-operator-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, patch]
  # Client secrets of AksCredentials, the key that hashes secrets, and the bodies saved during a replacement.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: aks-operator
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/version: 0.1.0
  name: aks-operator-state
  namespace: aks-operator-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: aks-operator-state
subjects:
  - kind: ServiceAccount
    name: aks-operator
    namespace: "aks-operator-system"
---
apiVersion: v1
kind: Service
metadata:
  name: aks-operator
  namespace: "aks-operator-system"
  labels:
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/instance: "aks-operator"
    app.kubernetes.io/version: "0.1.0"
spec:
  # Only for finding the replicas to scrape.
  clusterIP: None
  selector:
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/instance: "aks-operator"
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aks-operator
  namespace: "aks-operator-system"
  labels:
    app.kubernetes.io/name: aks-operator
    app.kubernetes.io/instance: "aks-operator"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: aks-operator
      app.kubernetes.io/instance: "aks-operator"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: aks-operator
        app.kubernetes.io/name: aks-operator
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: aks-operator
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "aks-operator:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - "--listen=0.0.0.0:8080"
            - --lease-name=aks-operator
            - "--instance=default"
            - "--log-format=json"
            - "--log-level=info"
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: AZURE_FEDERATED_TOKEN_FILE
              value: /var/run/secrets/aks-operator/token
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: azure-token
              mountPath: /var/run/secrets/aks-operator
              readOnly: true
      volumes:
        - name: azure-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  audience: "api://AzureADTokenExchange"
                  expirationSeconds: 3600
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: aks-operator
                    app.kubernetes.io/instance: "aks-operator"
      nodeSelector:
        kubernetes.io/os: linux
