# Archives a stream of Snowplow enriched events.

purpose: ENRICHED_EVENTS

input:
  streamName: snowplow-enriched

  # The DynamoDB lease table; each loader needs its own.
  appName: s3-loader-enriched

output:
  good:
    path: s3://amzn-s3-demo-bucket/enriched

  # Where records that cannot be loaded go.
  bad:
    streamName: snowplow-bad-rows
