# Without the Prometheus Operator, what is under spec is a rules file as it stands.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: s3-loader
spec:
  groups:
    - name: s3-loader
      rules:
        # Freshness normally climbs to batching.maxDelay, so keep the threshold well above that.
        - alert: S3LoaderStale
          expr: |
            max by (job) (s3loader_freshness_seconds{job="s3-loader/s3-loader"}) > 600
            or absent(s3loader_freshness_seconds{job="s3-loader/s3-loader"})
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: Records have waited over 10 minutes to be stored, or no pod reports.

        - alert: S3LoaderNoLeases
          expr: sum by (job) (s3loader_leases{job="s3-loader/s3-loader"}) == 0
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: No pod holds a lease, so nothing is read.

        - alert: S3LoaderUnhealthy
          expr: max by (job) (s3loader_unhealthy{job="s3-loader/s3-loader"}) == 1
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A pod cannot read, store or keep its leases. Its /ready says why.

        # Pods that keep dying can report too briefly for the rules above.
        - alert: S3LoaderRestarting
          expr: max by (job) (changes(process_start_time_seconds{job="s3-loader/s3-loader"}[30m])) > 2
          labels: { severity: warning }
          annotations:
            summary: A pod keeps restarting.

        # increase() cannot see what a new pod counted before its first scrape; the second half can.
        - alert: S3LoaderBadRows
          expr: |
            sum by (job, cause) (
              increase(s3loader_bad_rows_total{job="s3-loader/s3-loader"}[15m]) > 0
              or s3loader_bad_rows_total{job="s3-loader/s3-loader"} > 0
                unless last_over_time(s3loader_bad_rows_total{job="s3-loader/s3-loader"}[1h] offset 15m)
            )
          labels: { severity: warning }
          annotations:
            summary: Records could not be loaded, and were kept as bad rows.

        - alert: S3LoaderExpiredPositions
          expr: |
            sum by (job) (
              increase(s3loader_expired_positions_total{job="s3-loader/s3-loader"}[15m]) > 0
              or s3loader_expired_positions_total{job="s3-loader/s3-loader"} > 0
                unless last_over_time(s3loader_expired_positions_total{job="s3-loader/s3-loader"}[1h] offset 15m)
            )
          labels: { severity: critical }
          annotations:
            summary: A checkpoint had left the stream's retention. Records may have expired unread.

        # Only a loader with output.mirror.table has these series.
        - alert: S3LoaderMirrorBehind
          expr: max by (job, source) (s3loader_mirror_lag_seconds{job="s3-loader/s3-loader"}) > 900
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A change has waited over 15 minutes in the log for its mirror.

        - alert: S3LoaderMirrorStuck
          expr: max by (job, source) (s3loader_mirror_stuck{job="s3-loader/s3-loader"}) == 1
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: A mirror cannot go on. s3-loader status says why.
