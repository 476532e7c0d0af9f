# promtool's unit tests for examples/eks/alerts.yaml. Each check lists all the alerts that fire at that time.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: a deploy, a spare pod and a short fault raise nothing
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 0 60 120 0 60 120 0 60 120 0 stale
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="b"}'
        values: _x11 60x20
      - series: 's3loader_leases{job="s3-loader/s3-loader", pod="a"}'
        values: 4x9 stale
      - series: 's3loader_leases{job="s3-loader/s3-loader", pod="b"}'
        values: _x9 0 0 4x20
      - series: 's3loader_leases{job="s3-loader/s3-loader", pod="spare"}'
        values: 0x30
      - series: 's3loader_unhealthy{job="s3-loader/s3-loader", pod="b"}'
        values: _x11 0 1 1 1 0x20
      - series: 's3loader_bad_rows_total{job="s3-loader/s3-loader", pod="b", cause="line_break"}'
        values: _x11 0x20
      - series: 's3loader_expired_positions_total{job="s3-loader/s3-loader", pod="b"}'
        values: _x11 0x20
      - series: 'process_start_time_seconds{job="s3-loader/s3-loader", pod="b"}'
        values: _x11 100x5 200x15
    promql_expr_test:
      - expr: 'count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[30m]))'
        eval_time: 30m
        exp_samples: []

  - name: one pod falls behind
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x90
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="b"}'
        values: 0+60x20 0x5
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 15m
        exp_samples: []
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 16m
        exp_samples: [{ labels: '{alertname="S3LoaderStale"}', value: 1 }]
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 22m
        exp_samples: []

  - name: every pod goes silent
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x4 stale
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 9m
        exp_samples: []
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="S3LoaderStale"}', value: 1 }]

  - name: pods report, but hold no lease
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x90
      - series: 's3loader_leases{job="s3-loader/s3-loader", pod="a"}'
        values: 0x10
      - series: 's3loader_leases{job="s3-loader/s3-loader", pod="b"}'
        values: 0x10
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 4m
        exp_samples: []
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="S3LoaderNoLeases"}', value: 1 }]

  - name: one pod stays unhealthy
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x90
      - series: 's3loader_unhealthy{job="s3-loader/s3-loader", pod="a"}'
        values: 0x10
      - series: 's3loader_unhealthy{job="s3-loader/s3-loader", pod="b"}'
        values: 1x10
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 4m
        exp_samples: []
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="S3LoaderUnhealthy"}', value: 1 }]

  - name: a pod keeps restarting
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x90
      - series: 'process_start_time_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 100 100 200 200 300 300 400x60
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 6m
        exp_samples: [{ labels: '{alertname="S3LoaderRestarting"}', value: 1 }]
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 40m
        exp_samples: []

  - name: bad rows come, and stop
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x90
      - series: 's3loader_bad_rows_total{job="s3-loader/s3-loader", pod="a", cause="line_break"}'
        values: 0x19 3x40
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 19m
        exp_samples: []
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="S3LoaderBadRows"}', value: 1 }]
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 40m
        exp_samples: []

  - name: bad rows come before a pod's first scrape
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x90
      - series: 's3loader_bad_rows_total{job="s3-loader/s3-loader", pod="a", cause="line_break"}'
        values: _x5 3x40
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="S3LoaderBadRows"}', value: 1 }]
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 25m
        exp_samples: []

  - name: a position expires while a pod runs
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x90
      - series: 's3loader_expired_positions_total{job="s3-loader/s3-loader", pod="a"}'
        values: 0x19 1x40
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 19m
        exp_samples: []
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="S3LoaderExpiredPositions"}', value: 1 }]
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 40m
        exp_samples: []

  - name: a pod starts on an expired position, and later misses a scrape
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x90
      - series: 's3loader_expired_positions_total{job="s3-loader/s3-loader", pod="a"}'
        values: _x5 1x15 stale 1x40
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="S3LoaderExpiredPositions"}', value: 1 }]
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 25m
        exp_samples: []
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 36m
        exp_samples: []

  - name: a mirror is stuck, and falls behind
    interval: 1m
    input_series:
      - series: 's3loader_freshness_seconds{job="s3-loader/s3-loader", pod="a"}'
        values: 60x90
      - series: 's3loader_mirror_stuck{job="s3-loader/s3-loader", pod="a", source="shop.orders"}'
        values: 1x12 0x40
      - series: 's3loader_mirror_lag_seconds{job="s3-loader/s3-loader", pod="a", source="shop.orders"}'
        values: 0+60x52
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 9m
        exp_samples: []
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 11m
        exp_samples: [{ labels: '{alertname="S3LoaderMirrorStuck"}', value: 1 }]
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 25m
        exp_samples: [{ labels: '{alertname="S3LoaderMirrorBehind"}', value: 1 }]
