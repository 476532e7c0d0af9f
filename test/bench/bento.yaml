# Bento doing the same job, in the fastest of four settings tried.
# An input batching period makes it spin, so each shard must hold a multiple of 250 records.
http:
  enabled: false
logger:
  level: WARN
input:
  aws_kinesis:
    streams: [bench]
    start_from_oldest: true
    checkpoint_limit: ${CHECKPOINT_LIMIT}
    dynamodb:
      table: ${LEASE_TABLE}
      create: true
    batching:
      count: 250
output:
  aws_s3:
    bucket: bench
    path: good/${! uuid_v4() }.gz
    force_path_style_urls: true
    timeout: 60s
    batching:
      byte_size: 67108864
      period: 2s
      processors:
        - archive:
            format: lines
        - compress:
            algorithm: gzip
            level: -1
