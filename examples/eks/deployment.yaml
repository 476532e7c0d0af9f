apiVersion: apps/v1
kind: Deployment
metadata:
  name: s3-loader
  labels:
    app.kubernetes.io/name: s3-loader
spec:
  # One pod reads a shard, so pods beyond the shard count are spares.
  replicas: 2
  minReadySeconds: 15
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      app.kubernetes.io/name: s3-loader
  template:
    metadata:
      labels:
        app.kubernetes.io/name: s3-loader
    spec:
      serviceAccountName: s3-loader
      # A Service named s3-loader-something would set variables that look like settings.
      enableServiceLinks: false
      # A drain ends as soon as it can. The rest is for riding out a fault.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: s3-loader
      containers:
        - name: s3-loader
          image: s3-loader
          args: [--config, /etc/s3-loader/loader.hocon]
          env:
            - name: AWS_REGION
              value: us-east-1
            # If the account's role is not set up, fail, and never load as the node's role.
            - name: AWS_EC2_METADATA_DISABLED
              value: "true"
            - name: S3_LOADER_INPUT__WORKER_IDENTIFIER
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          ports:
            - { name: http, containerPort: 8000 }
          # /live passes during an outage, when a restart would only throw the buffer away.
          livenessProbe:
            httpGet: { path: /live, port: http }
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            # The loader sizes its heap and its parallelism from these.
            limits: { cpu: "2", memory: 512Mi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/s3-loader, readOnly: true }
            # The loader writes no file, but verify and load may, when you run them in the pod.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: s3-loader }
        - name: tmp
          emptyDir: {}
