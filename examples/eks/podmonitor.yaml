# Its series get the label job="<namespace>/s3-loader".
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: s3-loader
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: s3-loader
  podMetricsEndpoints:
    - { port: http, path: /metrics, interval: 30s }
