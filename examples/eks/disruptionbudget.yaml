# Pods are not ready in an outage, so evictions wait until they can store what they hold.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: s3-loader
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: s3-loader
