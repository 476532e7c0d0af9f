apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The alert rules name it too, in their job label.
namespace: s3-loader

resources:
  - namespace.yaml
  - serviceaccount.yaml
  - deployment.yaml
  - disruptionbudget.yaml
  # These two need the Prometheus Operator.
  - podmonitor.yaml
  - alerts.yaml

images:
  - name: s3-loader
    newName: 123456789012.dkr.ecr.us-east-1.amazonaws.com/s3-loader
    newTag: 1.2.3

# The map's name follows its content, so a changed config rolls the pods.
configMapGenerator:
  - name: s3-loader
    files: [loader.hocon]
