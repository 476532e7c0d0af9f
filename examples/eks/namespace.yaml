apiVersion: v1
kind: Namespace
metadata:
  name: s3-loader
  labels:
    pod-security.kubernetes.io/enforce: restricted
