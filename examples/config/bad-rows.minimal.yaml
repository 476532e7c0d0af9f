# Archives a stream of Snowplow bad rows, in a folder for each schema.

purpose: SELF_DESCRIBING

input:
  streamName: snowplow-bad-rows

  # The DynamoDB lease table; each loader needs its own.
  appName: s3-loader-bad-rows

output:
  good:
    path: s3://amzn-s3-demo-bucket/bad-rows

  # Where records that cannot be loaded go.
  bad:
    path: s3://amzn-s3-demo-bucket/loader-failures
