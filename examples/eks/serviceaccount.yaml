apiVersion: v1
kind: ServiceAccount
metadata:
  name: s3-loader
  annotations:
    # With EKS Pod Identity, remove this and associate the role with the account instead.
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/s3-loader
# The loader never calls Kubernetes. EKS mounts the token for AWS separately.
automountServiceAccountToken: false
