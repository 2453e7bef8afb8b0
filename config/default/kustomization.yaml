# The chart's default install. Use it as a base: set the image, and add an AksCredential (docs/install.md).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../crds
  - namespace.yaml
  - operator.yaml
